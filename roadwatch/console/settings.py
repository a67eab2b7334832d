"""Settings of the console and its notifications."""

from datetime import time
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from roadwatch.telemetry.events import Severity
from roadwatch.telemetry.section import Section

ALL_GROUPS = "*"
# The field of `Recipient` that holds a channel's address, and the channel's class in `notifications.channels`.
CHANNELS = {"webhook": "webhook:WebhookChannel", "apprise": "apprise:AppriseChannel"}


def _web_address(url: str | SecretStr) -> str | SecretStr:
    parts = urlsplit(url if isinstance(url, str) else url.get_secret_value())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it must be an http:// or https:// URL")
    return url


Url = Annotated[str, AfterValidator(_web_address)]
SecretUrl = Annotated[SecretStr, AfterValidator(_web_address)]


class Recipient(Section):
    """One table under `console.notify`: where messages go, and which."""

    groups: list[str] = Field(min_length=1)  # no default, so that nobody is sent a fleet's drivers by oversight
    webhook: SecretUrl | None = None
    secret: SecretStr | None = None
    apprise: SecretStr | None = None
    send: list[Literal["alerts", "outlook", "plan", "summary"]] = ["alerts", "outlook", "plan", "summary"]
    routes: list[str] = []  # whose plans they are told of; empty is every route
    kinds: list[str] = []  # empty is every kind
    min_severity: Severity = "warning"
    quiet_hours: tuple[time, time] | None = None
    wake_for_critical: bool = True
    gather_seconds: float = Field(15, ge=0)
    digest_minutes: float = Field(5, ge=0)
    escalate_minutes: float = Field(15, gt=0)
    escalate_to: str | None = None
    outlook_at: time = time(15)
    summary_at: time = time(7)

    @field_validator("kinds")
    @classmethod
    def _star_is_every_kind(cls, kinds: list[str]) -> list[str]:
        return [] if "*" in kinds else kinds

    @field_validator("quiet_hours")
    @classmethod
    def _are_local(cls, hours: tuple[time, time] | None) -> tuple[time, time] | None:
        """They are in the group's zone, whatever offset is written, and one with an offset cannot be compared."""
        return hours and (hours[0].replace(tzinfo=None), hours[1].replace(tzinfo=None))

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if len(self.channels) != 1:
            raise ValueError(f"give either {' or '.join(f'`{kind}`' for kind in CHANNELS)}")
        if (self.webhook is None) != (self.secret is None):
            raise ValueError("`webhook` and `secret` go together: make a secret with `openssl rand -base64 32`")
        return self

    @property
    def channels(self) -> list[str]:
        return [kind for kind in CHANNELS if getattr(self, kind) is not None]

    def covers(self, group: str) -> bool:
        return group in self.groups or ALL_GROUPS in self.groups


class ConsoleSettings(Section):
    http: str = "127.0.0.1:8080"
    public_url: Url | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    tiles: Url | None = None
    tiles_credit: str = ""
    retention_days: float = Field(180, gt=0)
    plan_log_days: float = Field(3650, ge=2)  # a claim can come years after the night
    treated_hours: float = Field(4, gt=0, le=24)
    heartbeat_url: SecretUrl | None = None
    heartbeat_seconds: float = Field(60, gt=0)
    device_kinds: list[str] = []  # kinds of alert that devices raise themselves, so that `kinds` may name them
    notify: dict[str, Recipient] = {}

    @field_validator("http")
    @classmethod
    def _is_host_and_port(cls, address: str) -> str:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or parts.port is None:
            raise ValueError("write it as HOST:PORT, such as 127.0.0.1:8080")
        return address

    @field_validator("tiles")
    @classmethod
    def _names_a_tile(cls, url: str | None) -> str | None:
        if url and (not all(f"{{{axis}}}" in url for axis in "zxy") or "{" in urlsplit(url).netloc):
            raise ValueError("write it as https://HOST/{z}/{x}/{y}.png")
        return url

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.tls_key and not self.tls_certificate:
            raise ValueError("`tls_key` needs `tls_certificate`")
        for name, recipient in self.notify.items():
            if recipient.escalate_to is None:
                continue
            if recipient.escalate_to not in self.notify:
                raise ValueError(f"notify.{name}.escalate_to names no table under console.notify")
            if not all(map(self.notify[recipient.escalate_to].covers, recipient.groups)):
                raise ValueError(f"notify.{recipient.escalate_to}.groups must include those of notify.{name}")
        return self

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(f"//{self.http}")
        return parts.hostname or "", parts.port or 0

    @property
    def url(self) -> str:
        """Where people reach the console, for links."""
        host, port = self.address
        local = f"localhost:{port}" if host in ("0.0.0.0", "::") else self.http
        return (self.public_url or f"{'https' if self.tls_certificate else 'http'}://{local}").rstrip("/")
