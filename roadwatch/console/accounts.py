"""Users and API tokens, with their roles and groups. Only digests of their secrets are stored."""

import hashlib
import json
import logging
import re
import secrets
import sqlite3
import time
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from roadwatch.broker.topics import checked_id
from roadwatch.console.database import OPEN_ENDED, Database
from roadwatch.console.settings import ALL_GROUPS
from roadwatch.store.later_changes import tell_backups
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.units import DAY_S, HOUR_S

log = logging.getLogger(__name__)

Role = Literal["viewer", "operator"]
AccountKind = Literal["user", "token"]
CredentialKind = Literal["session", "link", "token"]

FIRST_USER = "admin"
PASSWORD_LENGTHS = range(10, 1025)
LIFETIME_S: dict[CredentialKind, float] = {"session": 30 * DAY_S, "link": HOUR_S, "token": OPEN_ENDED}
_RENEW_AFTER_S = DAY_S
_hasher = PasswordHasher()


class Account(NamedTuple):
    name: str
    kind: AccountKind
    role: Role
    groups: list[str]

    def sees(self, group: str) -> bool:
        return group in self.groups or ALL_GROUPS in self.groups


def _account(name: str, kind: AccountKind, role: Role, groups: str) -> Account:
    return Account(name, kind, role, json.loads(groups))


def _encode_groups(groups: Sequence[str]) -> str:
    return json.dumps([group if group == ALL_GROUPS else checked_id(group, "group") for group in groups])


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def _hashed(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        raise InputError(f"a password has {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters")
    return _hasher.hash(password)


@cache
def _decoy_hash() -> str:
    return _hasher.hash(secrets.token_urlsafe())


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, account: Account, password: str | None = None) -> None:
        if not re.fullmatch(r"\w[\w.@-]{0,63}", account.name):
            raise InputError("a name has up to 64 letters, digits and the signs _ . @ -, and starts with no sign")
        row = (*account[:3], _encode_groups(account.groups), None if password is None else _hashed(password))
        try:
            self._database.sql.execute("INSERT INTO accounts VALUES (?, ?, ?, ?, ?)", row)
        except sqlite3.IntegrityError:
            raise InputError(f"there is already a user or token named {account.name}") from None
        self._tell_backups()

    def add_token(self, name: str, role: Role, groups: list[str]) -> str:
        """Return the new token. Only its digest is stored, so it cannot be shown again."""
        self.add(Account(name, "token", role, groups))
        token = self.issue(name, "token")
        self._tell_backups()
        return token

    def all(self, kind: AccountKind) -> list[Account]:
        query = "SELECT name, kind, role, groups FROM accounts WHERE kind = ? ORDER BY name"
        return [_account(*row) for row in self._database.sql.execute(query, [kind])]

    def get(self, name: str, kind: AccountKind) -> Account:
        if not (found := [account for account in self.all(kind) if account.name == name]):
            raise InputError(f"there is no {kind} named {name}")
        return found[0]

    def remove(self, name: str, kind: AccountKind) -> None:
        self._database.sql.execute("DELETE FROM accounts WHERE name = ?", [self.get(name, kind).name])
        self._tell_backups()

    def change(self, name: str, role: Role | None, groups: Sequence[str] | None) -> None:
        with self._database.writing() as sql:
            user = self.get(name, "user")
            changed = (role or user.role, _encode_groups(groups or user.groups), name)
            sql.execute("UPDATE accounts SET role = ?, groups = ? WHERE name = ?", changed)
        self._tell_backups()

    def set_password(self, name: str, password: str) -> None:
        """Also signs the user out everywhere."""
        changed = (_hashed(password), self.get(name, "user").name)
        with self._database.writing() as sql:
            sql.execute("UPDATE accounts SET password = ? WHERE name = ?", changed)
            sql.execute("DELETE FROM credentials WHERE account = ?", [name])
        self._tell_backups()

    def _tell_backups(self) -> None:
        for folder in tell_backups(self._database.folder):
            log.warning("%s could not be told: until it has a new backup, a restore from it would undo this.", folder)

    def verify_password(self, name: str, password: str) -> bool:
        """This takes as long for an unknown name, so that its timing does not reveal which names exist."""
        row = self._database.sql.execute("SELECT password FROM accounts WHERE name = ?", [name]).fetchone()
        try:
            return _hasher.verify((row and row[0]) or _decoy_hash(), password)
        except VerificationError:
            return False

    def issue(self, name: str, kind: CredentialKind) -> str:
        secret = f"rw_{secrets.token_urlsafe(32)}"
        row = (_digest(secret), name, kind, time.time() + LIFETIME_S[kind])
        self._database.sql.execute("INSERT INTO credentials VALUES (?, ?, ?, ?)", row)
        return secret

    def revoke(self, secret: str) -> None:
        self._database.sql.execute("DELETE FROM credentials WHERE digest = ?", [_digest(secret)])

    def holder(self, secret: str, kind: CredentialKind) -> Account | None:
        """The account that a secret belongs to. Using a session renews it, so that a wall screen stays signed in."""
        sql, now = self._database.sql, time.time()
        row = sql.execute(
            """SELECT expires, name, accounts.kind, role, groups FROM credentials JOIN accounts ON name = account
            WHERE digest = ? AND credentials.kind = ? AND expires > ?""",
            (_digest(secret), kind, now),
        ).fetchone()
        if row is None:
            return None
        renewed = now + LIFETIME_S[kind]
        if kind == "session" and renewed - row[0] > _RENEW_AFTER_S:
            sql.execute("UPDATE credentials SET expires = ? WHERE digest = ?", (renewed, _digest(secret)))
        return _account(*row[1:])

    def sign_in_link(self, name: str, console_url: str) -> str:
        return f"{console_url}/login?link={self.issue(self.get(name, 'user').name, 'link')}"

    def first_link(self, console_url: str) -> str | None:
        """A sign-in link for the first user, as long as nobody has a password."""
        sql = self._database.sql
        if not sql.execute("SELECT 1 FROM accounts WHERE kind = 'user' OR name = ?", [FIRST_USER]).fetchone():
            self.add(Account(FIRST_USER, "user", "operator", [ALL_GROUPS]))
        has_password = sql.execute("SELECT 1 FROM accounts WHERE password IS NOT NULL").fetchone()
        if has_password or all(user.name != FIRST_USER for user in self.all("user")):
            return None
        return self.sign_in_link(FIRST_USER, console_url)
