"""Mail, chat services and SMS, through Apprise."""

from apprise import Apprise
from pydantic import SecretStr

from roadwatch.console.notifications.channels import TIMEOUT_S, DeliveryError
from roadwatch.console.notifications.wording import Message
from roadwatch.console.settings import Recipient
from roadwatch.telemetry.errors import InputError

_NOTIFY_TYPES = {"info": "info", "warning": "warning", "critical": "failure"}


class AppriseChannel:
    def __init__(self, name: str, url: SecretStr, recipient: Recipient) -> None:
        self._apprise = Apprise()
        if not self._apprise.add(url.get_secret_value()):
            raise InputError(f"console.notify.{name}.apprise is not a URL that Apprise understands")

    def send(self, message_id: str, message: Message) -> None:
        result = self._apprise.notify(
            message.text, message.title, _NOTIFY_TYPES[message.severity], body_format="text", timeout=4 * TIMEOUT_S
        )
        if not result:
            raise DeliveryError(f"Apprise could not deliver it ({result.status.name.lower()})")
