"""Settings of the MQTT connection."""

from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator

from roadwatch.telemetry.section import Section


class BrokerSettings(Section):
    urls: list[str] = []  # tried in turn; with none, `serve` runs the embedded broker, and the others use that
    embedded_port: int = 1883
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None  # a private CA for mqtts://
    # A broker that ties client ids to user names gives a user one connection. Each of these defaults to `username`.
    worker_username: str | None = None
    worker_password: SecretStr | None = None
    doctor_username: str | None = None
    doctor_password: SecretStr | None = None
    console_username: str | None = None
    console_password: SecretStr | None = None

    @field_validator("urls")
    @classmethod
    def _check_urls(cls, urls: list[str]) -> list[str]:
        for parts in map(urlsplit, urls):
            if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or parts.port == 0:
                raise ValueError("write a broker as mqtt://HOST:PORT or mqtts://HOST:PORT")
            if parts.username or parts.password:
                raise ValueError("put credentials in broker.username and broker.password, since URLs reach logs")
        return urls

    @property
    def addresses(self) -> list[str]:
        return self.urls or [f"mqtt://127.0.0.1:{self.embedded_port}"]

    def for_service(self, service: Literal["worker", "console", "doctor"]) -> "BrokerSettings":
        """With the service's own login, if it has one."""
        username, password = getattr(self, f"{service}_username"), getattr(self, f"{service}_password")
        return self.model_copy(update={"username": username, "password": password}) if username else self
