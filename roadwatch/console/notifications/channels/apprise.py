"""Mail, chat services and SMS, through Apprise.

Three private names of Apprise are used, since it has no public way to measure a message, or to remember between
calls which targets have one. The tests run each of them against stand-ins for the services.
"""

import copy
import hashlib
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar, copy_context
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, cast

from apprise import Apprise, AppriseAsset, NotifyFormat, OverflowMode
from apprise.plugins.base import _delivery_tracker
from apprise.plugins.email import NotifyEmail
from pydantic import SecretStr

from roadwatch.console.notifications.channels import TIMEOUT_S, DeliveryError
from roadwatch.console.notifications.channels.causes import cause_of, without_secrets
from roadwatch.console.notifications.message import Message, Receipts, one_line
from roadwatch.console.settings import Recipient
from roadwatch.telemetry.errors import InputError

_NOTIFY_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}
# In the body of a refusal, as Apprise logs it: a JSON field, or one bare word such as Slack's `channel_not_found`.
_REFUSAL = re.compile(
    r"""Response Details:.*?(?:"(?:error|message)": ?"([^"]+)"|^b'(\w+)'$)""", re.DOTALL | re.MULTILINE
)
_EVERY_TARGET = "every target"
_TWO_UTF16_UNITS = re.compile("[\U00010000-\U0010ffff]")
_causes: ContextVar[list[str]] = ContextVar("causes")


def _note_cause(record: logging.LogRecord) -> bool:
    """Apprise returns only success or failure. It logs the cause, while it handles the exception if there is one."""
    causes, text, error = _causes.get([]), record.getMessage(), sys.exception()
    if record.levelno >= logging.WARNING:
        causes.append(text.rstrip("."))
    elif error and "Exception: " in text:
        causes.append(cause_of(error))
    elif refusal := _REFUSAL.match(text):
        causes.append(refusal[1] or refusal[2])
    return False  # its records hold secrets, so no handler gets them


logging.getLogger("apprise").addFilter(_note_cause)
logging.getLogger("apprise").setLevel(logging.DEBUG)


class _Destination(NamedTuple):
    """One mail address, or one URL of another service with all of its targets."""

    service: Any
    identity: str  # may be secret, so only its hash is stored
    address: str = ""


class _TargetsReached:
    """Serves as the set in which Apprise's services note each target that has taken a message."""

    def __init__(self, destination: _Destination, receipts: Receipts) -> None:
        self._identity, self._receipts = destination.identity, receipts

    def __contains__(self, target: object) -> bool:
        return self._key(target) in self._receipts

    def add(self, target: object) -> None:
        self._receipts.add(self._key(target))

    def _key(self, target: object) -> str:
        return hashlib.blake2b(repr((self._identity, target)).encode(), digest_size=8).hexdigest()


class AppriseChannel:
    def __init__(self, name: str, url: SecretStr, recipient: Recipient) -> None:
        self._url, services = url, Apprise(asset=AppriseAsset(service_timeout=0))
        if not services.add(url.get_secret_value()):
            raise InputError(f"console.notify.{name}.apprise is not a URL that Apprise understands")
        self._services: list[Any] = list(services)
        self._destinations = [
            each
            for place, service in enumerate(self._services)
            for each in _destinations(service, f"{place} {url.get_secret_value()}")
        ]
        for destination in self._destinations:
            destination.service.retry = 0  # the queue retries, and Apprise's retries would replace its receipts
            destination.service.throttle = _Throttle(destination.service)

    def send(self, message_id: str, message: Message) -> None:
        outcomes = [copy_context().run(_send, destination, message) for destination in self._destinations]
        failures = list(filter(None, outcomes))
        for service in self._services:
            if isinstance(service, NotifyEmail):
                failures += [f"{target} is not a mail address" for target in service.invalid_targets]
        if failures:
            raise DeliveryError(one_line(self._without_secrets("; ".join(failures))))

    def _without_secrets(self, text: str) -> str:
        public = [each.address for each in self._destinations]
        for service in self._services:
            public += service.invalid_targets if isinstance(service, NotifyEmail) else []
            # Chats and channels say which target failed, and are of no use without the token.
            targets = repr([getattr(service, name, ()) for name in ("targets", "channels")])
            public += re.findall(r"(?<![\w-])(?:[#@][\w-]+|[-+]?\d+)(?![\w-])", targets)
        passwords = [service.password for service in self._services]
        return without_secrets(text, self._url.get_secret_value(), passwords, map(str, public))


def _destinations(service: Any, identity: str) -> Iterator[_Destination]:
    """Apprise sends a copy to `cc` and `bcc` with each `to`, and fails all if one is refused. So each gets its own."""
    if not isinstance(service, NotifyEmail):
        yield _Destination(service, identity)
        return
    names = dict.fromkeys(sorted(service.cc | service.bcc), False) | {to: name for name, to in service.targets}
    for address, name in names.items():
        single = copy.copy(service)
        single.targets, single.cc, single.bcc = [(name, address)], set(), set()
        yield _Destination(single, address.lower(), address)


class _Throttle:
    """Replaces Apprise's, which goes by the wall clock: with that set back by a day, it would sleep for a day."""

    def __init__(self, service: Any) -> None:
        self._service, self._last = service, -float("inf")

    def __call__(self, last_io: datetime | None = None, wait: float | None = None) -> None:
        pause = self._service.request_rate_per_sec - (time.monotonic() - self._last) if wait is None else wait
        time.sleep(min(max(pause, 0), TIMEOUT_S))
        self._last = time.monotonic()


def _send(destination: _Destination, message: Message) -> str:
    """Return the cause of a failure, or nothing. It sets context variables, so run it in a context of its own."""
    service, causes, reached = destination.service, list[str](), _TargetsReached(destination, message.receipts)
    if _EVERY_TARGET in reached:
        return ""
    title, text = _fitted(service, message)
    _causes.set(causes)
    _delivery_tracker.set(cast(Any, reached))
    timeout = 4 * TIMEOUT_S * max(len(service), 1)
    result = Apprise(service).notify(text, title, _NOTIFY_TYPES[message.severity], body_format="text", timeout=timeout)
    if result:
        reached.add(_EVERY_TARGET)
        return ""
    if destination.address:  # the warnings about mail add nothing to the exception
        causes = [cause for cause in causes if not cause.startswith(("Sending email", "Connection error"))]
    cause = ", ".join(dict.fromkeys(causes)) or result.status.name.lower()
    return f"{destination.address or service.service_name}: {cause}"


def _fitted(service: Any, message: Message) -> tuple[str, str]:
    """One message that the service takes whole, unless the URL asks Apprise to split or attach a long one."""
    if service.overflow_mode in (OverflowMode.SPLIT, OverflowMode.ATTACH):
        return message.title, message.text
    # A service with no field for the title gets it as the first line.
    title = message.title[: service.title_maxlen or service.body_maxlen // 2 or None]
    return title, message.text_that(partial(_fits, service, title))


def _fits(service: Any, title: str, text: str) -> bool:
    """Measured as it will be sent, after any markup. Apprise counts an emoji once, where Telegram counts it twice."""
    title, text = (_TWO_UTF16_UNITS.sub(r"\g<0>.", each) for each in (title, text))
    (call,) = service._build_send_calls(text, title, overflow=OverflowMode.UPSTREAM, body_format=NotifyFormat.TEXT)
    return bool(service._fits_one_message(call))
