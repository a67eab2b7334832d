"""Settings of sensor checks, forecasts and icing alerts."""

from itertools import pairwise
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, FiniteFloat, HttpUrl, SecretStr, field_validator, model_validator

from roadwatch.telemetry.section import Section

Graded = Literal[
    "surface_temp", "air_temp", "dew_point", "humidity", "pressure", "wind_speed", "precipitation", "visibility"
]


class WeatherSettings(Section):
    """An outside weather forecast: from a file, or from a server with Open-Meteo's interface."""

    file: Path | None = None
    url: HttpUrl | None = None
    api_key: SecretStr | None = None
    poll_minutes: float = Field(60, ge=1, le=720)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.url is None):
            raise ValueError("set either file or url")
        return self


class PavementSettings(Section):
    """Settings of sensor checks, forecasts and icing alerts."""

    grace_seconds: float = Field(60, ge=0, le=840)
    silent_minutes: float = Field(90, ge=15, le=1440)
    warn_hours: int = Field(3, ge=1, le=12)
    warn_chance: float = Field(0.2, gt=0, lt=1)
    retrain_days: float = Field(7, ge=0, le=365)  # 0 turns retraining off, on drift too
    grades: dict[Graded, list[FiniteFloat]] = {}  # ascending upper bounds
    weather: WeatherSettings | None = Field(None, exclude=True)  # may hold a key, so it stays out of the journal

    @field_validator("grades")
    @classmethod
    def _edges_ascend(cls, grades: dict[Graded, list[float]]) -> dict[Graded, list[float]]:
        for name, edges in grades.items():
            if not 1 <= len(edges) <= 15 or any(low >= high for low, high in pairwise(edges)):
                raise ValueError(f"{name} needs 1 to 15 edges in ascending order")
        return grades
