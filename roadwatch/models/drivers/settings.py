"""Settings of the drivers' trees, and of the words in which all rules describe a time and a speed."""

from datetime import date
from typing import Annotated

from pydantic import Field

from roadwatch.telemetry.section import Section

Share = Annotated[float, Field(ge=0, le=1)]


class DriverTreeSettings(Section):
    # Each period's first local hour; it lasts until the next begins.
    periods: dict[str, Annotated[int, Field(ge=0, le=23)]] = Field(
        {"morning peak": 7, "daytime": 9, "evening peak": 17, "evening": 19, "night": 22}, min_length=1
    )
    speed_bands: list[Annotated[float, Field(gt=0)]] = Field([10, 20, 30, 40, 50, 70, 90, 110], min_length=1)  # km/h
    days_off: list[date] = []  # besides the weekends and public holidays of the group's country
