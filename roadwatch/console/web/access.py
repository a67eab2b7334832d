"""Who is asking, and what they may see and change."""

import hashlib
import hmac
import threading
import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from roadwatch.console.accounts import Account, Accounts
from roadwatch.console.core import Console, Group, NotFoundError

CSRF_HEADER = "x-csrf-token"
GUESSING_WINDOW_S = 15 * 60
# Wrong passwords allowed in that time: for one name from one address, from one address, and for one name.
# The last is highest, since anyone can use it to lock a user out.
_PER_PAIR, _PER_ADDRESS, _PER_NAME = 5, 20, 50

_bearer = HTTPBearer(auto_error=False, description="A token from `roadwatch token add`.")


@dataclass(frozen=True)
class Visitor:
    """Every view is reached through `groups`, which holds only those that the account may see."""

    console: Console
    account: Account
    groups: list[Group]
    session: str | None  # None for a token

    def group(self, name: str) -> Group:
        for group in self.groups:
            if group.name == name:
                return group
        raise NotFoundError("There is no such group.")

    def chosen(self, name: str | None) -> list[Group]:
        return [self.group(name)] if name else self.groups

    @property
    def csrf_token(self) -> str:
        return hmac.new((self.session or "").encode(), b"csrf", hashlib.sha256).hexdigest()


def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


def cookie_name(console: Console) -> str:
    """Browsers share cookies between a host's ports, where two consoles would sign each other out."""
    return f"roadwatch_{console.settings.address[1]}"


def _visitor(request: Request, token: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> Visitor:
    console = console_of(request)
    accounts = Accounts(console.database)
    session = None if token else request.cookies.get(cookie_name(console), "")
    account = accounts.holder(token.credentials, "token") if token else accounts.holder(session or "", "session")
    if account is None:
        raise HTTPException(401, "Sign in, or send a token.", {"www-authenticate": "Bearer"})
    visitor = Visitor(console, account, [group for group in console.groups() if account.sees(group.name)], session)
    sent = request.headers.get(CSRF_HEADER, "")
    if session and request.method != "GET" and not hmac.compare_digest(sent.encode(), visitor.csrf_token.encode()):
        raise HTTPException(403, "This page is out of date. Reload it and try again.")
    return visitor


Viewer = Annotated[Visitor, Depends(_visitor)]


async def _operator(visitor: Viewer) -> Visitor:
    if visitor.account.role != "operator":
        raise HTTPException(403, "Only an operator may change this.")
    return visitor


Operator = Annotated[Visitor, Depends(_operator)]


class Guesses:
    """Counts an attempt before the password is checked, so that parallel attempts gain nothing."""

    def __init__(self) -> None:
        self._attempts: list[tuple[float, str, str]] = []  # time, name, address
        self._lock = threading.Lock()

    def allow(self, name: str, address: str) -> bool:
        with self._lock:
            now = time.monotonic()
            self._attempts = [attempt for attempt in self._attempts if attempt[0] >= now - GUESSING_WINDOW_S]
            from_address = [tried for _, tried, source in self._attempts if source == address]
            for_name = sum(tried == name for _, tried, _ in self._attempts)
            if from_address.count(name) >= _PER_PAIR or len(from_address) >= _PER_ADDRESS or for_name >= _PER_NAME:
                return False
            self._attempts.append((now, name, address))
            return True

    def forgive(self, name: str, address: str) -> None:
        with self._lock:
            self._attempts = [attempt for attempt in self._attempts if attempt[1:] != (name, address)]
