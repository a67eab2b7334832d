"""Ways to send a message, one a file; `console.settings.CHANNELS` lists them.

Addresses hold secrets, so no error or log line may repeat one.
"""

import logging
from pkgutil import resolve_name
from typing import Any, Protocol

import requests
from pydantic import SecretStr

from roadwatch.console.notifications.channels.causes import cause_of
from roadwatch.console.notifications.message import Message
from roadwatch.console.settings import CHANNELS, Recipient
from roadwatch.telemetry.errors import RoadwatchError

TIMEOUT_S = 15

# Both log the URLs that they call.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
    logging.getLogger(_library).propagate = False


class DeliveryError(RoadwatchError):
    """The other side did not take the message."""


class Channel(Protocol):
    """Built from the recipient's name, address and settings. A bad address is an `InputError`."""

    def send(self, message_id: str, message: Message) -> None:
        """Raise `DeliveryError` unless the message was taken. The id stays the same across retries.

        A channel with several addresses notes each success in `message.receipts`, and skips those noted before.
        """


def call(method: str, url: SecretStr, **options: Any) -> None:
    """Make an HTTP request. A redirect is a failure: following it would turn a POST into a GET."""
    try:
        with requests.request(
            method, url.get_secret_value(), timeout=TIMEOUT_S, allow_redirects=False, stream=True, **options
        ) as response:
            status = response.status_code
    except requests.RequestException as error:
        raise DeliveryError(cause_of(error)) from None
    if not 200 <= status < 300:
        raise DeliveryError(f"it answered HTTP {status}")


def open_channel(name: str, recipient: Recipient) -> Channel:
    (kind,) = recipient.channels
    channel: Channel = resolve_name(f"{__name__}.{CHANNELS[kind]}")(name, getattr(recipient, kind), recipient)
    return channel
