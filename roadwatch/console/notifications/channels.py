"""The ways out: a signed webhook, Apprise, and the heartbeat. Addresses hold secrets, so no error repeats one."""

import logging
from datetime import UTC, datetime
from typing import Any

import msgspec
import requests
from pydantic import SecretStr
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from roadwatch.console.notifications.wording import Message
from roadwatch.console.settings import Recipient
from roadwatch.telemetry.errors import InputError, RoadwatchError

TIMEOUT_S = 15
_NOTIFY_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}

# Both log the URLs that they call.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
    logging.getLogger(_library).propagate = False


class DeliveryError(RoadwatchError):
    """The other side did not take the message."""


def call(method: str, url: SecretStr, **options: Any) -> None:
    """A redirect is a failure, since following one would turn the POST into a GET and lose the message."""
    try:
        with requests.request(
            method, url.get_secret_value(), timeout=TIMEOUT_S, allow_redirects=False, stream=True, **options
        ) as response:
            status = response.status_code
    except requests.RequestException as error:
        raise DeliveryError(f"no answer ({type(error).__name__})") from None
    if not 200 <= status < 300:
        raise DeliveryError(f"it answered HTTP {status}")


class WebhookChannel:
    def __init__(self, name: str, url: SecretStr, secret: SecretStr) -> None:
        self._url = url
        try:
            self._signer = Webhook(secret.get_secret_value())
        except (ValueError, EmptyWebhookSecretError):
            raise InputError(f"console.notify.{name}.secret is not base64: use `openssl rand -base64 32`") from None

    def send(self, message_id: str, message: Message) -> None:
        body, now = msgspec.json.encode(message), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body),
        }
        call("POST", self._url, data=body, headers=headers)


class AppriseChannel:
    def __init__(self, name: str, url: SecretStr) -> None:
        from apprise import Apprise  # slow to load, and only some need it

        self._apprise = Apprise()
        if not self._apprise.add(url.get_secret_value()):
            raise InputError(f"console.notify.{name}.apprise is not a URL that Apprise understands")

    def send(self, message_id: str, message: Message) -> None:
        result = self._apprise.notify(
            message.text, message.title, _NOTIFY_TYPES[message.severity], body_format="text", timeout=4 * TIMEOUT_S
        )
        if not result:
            raise DeliveryError(f"Apprise could not deliver it ({result.status.name.lower()})")


Channel = WebhookChannel | AppriseChannel


def open_channel(name: str, recipient: Recipient) -> Channel:
    if recipient.apprise:
        return AppriseChannel(name, recipient.apprise)
    assert recipient.webhook is not None and recipient.secret is not None
    return WebhookChannel(name, recipient.webhook, recipient.secret)
