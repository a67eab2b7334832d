"""A JSON POST, signed by the Standard Webhooks scheme."""

from datetime import UTC, datetime

import msgspec
from pydantic import SecretStr
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from roadwatch.console.notifications.channels import call
from roadwatch.console.notifications.message import Message
from roadwatch.console.settings import Recipient
from roadwatch.telemetry.errors import InputError

_FIELDS = ("topic", "groups", "severity", "title", "text", "alerts", "report")


class WebhookChannel:
    def __init__(self, name: str, url: SecretStr, recipient: Recipient) -> None:
        self._url = url
        try:
            self._signer = Webhook(recipient.secret.get_secret_value() if recipient.secret else "")
        except (ValueError, EmptyWebhookSecretError):
            raise InputError(f"console.notify.{name}.secret is not base64: use `openssl rand -base64 32`") from None

    def send(self, message_id: str, message: Message) -> None:
        fields = {name: getattr(message, name) for name in _FIELDS}
        body = msgspec.json.encode({"version": 1, "group": next(iter(message.groups), None), **fields})
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message_id, now, body),
        }
        call("POST", self._url, data=body, headers=headers)
