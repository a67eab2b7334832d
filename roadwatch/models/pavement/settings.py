"""Settings of sensor checks, forecasts and icing alerts."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, FiniteFloat, HttpUrl, SecretStr, field_validator, model_validator

from roadwatch.telemetry.section import Section
from roadwatch.telemetry.wire import is_id

MAX_PLACES = 1000

Graded = Literal[
    "surface_temp", "air_temp", "dew_point", "humidity", "pressure", "wind_speed", "precipitation", "visibility"
]


class Credit(NamedTuple):
    """To be shown wherever a weather service's forecasts are, or what is made from them."""

    text: str
    url: str | None = None


Service = Literal["open-meteo", "met-norway"]
SERVICE_URLS: dict[Service, str] = {
    "open-meteo": "https://api.open-meteo.com/v1/forecast",
    "met-norway": "https://api.met.no/weatherapi/locationforecast/2.0/complete",
}
_CREDITS: dict[Service, Credit] = {
    "open-meteo": Credit("Based on weather data by Open-Meteo.com (CC BY 4.0)", "https://open-meteo.com/"),
    "met-norway": Credit("Based on data from MET Norway (CC BY 4.0)", "https://api.met.no/doc/License"),
}


class WeatherSettings(Section):
    """An outside weather forecast: from a file, or from a server with Open-Meteo's or MET Norway's interface."""

    service: Service | None = None
    url: HttpUrl | None = None  # of the service, where it is not the public one
    file: Path | None = None
    api_key: SecretStr | None = None
    contact: str | None = Field(None, pattern=r"^[ -~]+$", max_length=200)  # an email address or a web site
    credit: str | None = Field(None, max_length=200)  # for a file's forecasts
    poll_minutes: float = Field(60, ge=1, le=720)

    @property
    def interface(self) -> Service:
        """That of `service`, or else the one that `url` suggests."""
        return self.service or ("met-norway" if "/locationforecast/" in str(self.url) else "open-meteo")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.url is None and self.service is None):
            raise ValueError("set either file, or service or url")
        if self.interface == "met-norway" and not re.search(r"\w\.\w", self.contact or ""):
            raise ValueError("MET Norway's terms require `contact`: your email address or web site")
        if self.interface == "met-norway" and self.api_key:
            raise ValueError("MET Norway takes no api_key")
        if self.credit and not self.file:
            raise ValueError("`credit` is for a file; a service has its own")
        return self


class Place(Section):
    """A point with no station, such as a bridge. Its forecast is estimated from those of the stations around it."""

    name: str = Field("", max_length=200)
    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=180)
    offset: float = Field(0, ge=-10, le=10)  # °C; how much warmer than the stations a thermal survey found it


class PavementSettings(Section):
    """Settings of sensor checks, forecasts and icing alerts."""

    grace_seconds: float = Field(60, ge=0, le=840)
    silent_minutes: float = Field(90, ge=15, le=1440)
    warn_hours: int = Field(3, ge=1, le=12)
    warn_chance: float = Field(0.2, gt=0, lt=1)
    retrain_days: float = Field(7, ge=0, le=365)  # 0 turns retraining off, on drift too
    grades: dict[Graded, list[FiniteFloat]] = {}  # ascending upper bounds
    places: dict[str, Place] = Field({}, max_length=MAX_PLACES)  # by id, which routes use as they do a station's
    weather: WeatherSettings | None = Field(None, exclude=True)  # may hold a key, so it stays out of the journal

    @property
    def weather_credit(self) -> Credit | None:
        if self.weather and self.weather.file:
            return Credit(self.weather.credit) if self.weather.credit else None
        return _CREDITS[self.weather.interface] if self.weather else None

    @field_validator("places")
    @classmethod
    def _ids_are_safe(cls, places: dict[str, Place]) -> dict[str, Place]:
        if unsafe := [id for id in places if not is_id(id)]:
            raise ValueError(f"{unsafe[0]!r} is no id: use up to 64 letters, digits, - and _, and give a `name`")
        return places

    @field_validator("grades")
    @classmethod
    def _edges_ascend(cls, grades: dict[Graded, list[float]]) -> dict[Graded, list[float]]:
        for name, edges in grades.items():
            if not 1 <= len(edges) <= 15 or any(low >= high for low, high in pairwise(edges)):
                raise ValueError(f"{name} needs 1 to 15 edges in ascending order")
        return grades
