"""Settings of the series store."""

from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from roadwatch.telemetry.section import Section


class StoreSettings(Section):
    influx: str | None = None  # with none, series go to SQLite in the data folder
    database: str = Field("roadwatch", pattern=r"^[A-Za-z0-9_-]+$")
    token: SecretStr | None = None  # InfluxDB 2 and 3
    username: str | None = None  # InfluxDB 1
    password: SecretStr | None = None
    ca_file: str | None = None
    retention_days: float = Field(400, gt=0)  # as store/retention.py counts them

    @field_validator("influx")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "http://unset")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("write InfluxDB's address as http://HOST:PORT or https://HOST:PORT")
        if parts.username or parts.password:
            raise ValueError("put credentials in store.token, or store.username and store.password: URLs reach logs")
        return url
