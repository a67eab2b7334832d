"""Settings of the drivers' trees, and of the words in which all rules describe a time and a speed."""

from datetime import date
from typing import Annotated

from pydantic import Field

from roadwatch.telemetry.section import Section
from roadwatch.telemetry.speeds import Speed

HISTORY_DAYS = 91  # that retraining learns from

Share = Annotated[float, Field(ge=0, le=1)]


class DriverTreeSettings(Section):
    # Each period's first local hour; it lasts until the next begins.
    periods: dict[str, Annotated[int, Field(ge=0, le=23)]] = Field(
        {"morning peak": 7, "daytime": 9, "evening peak": 17, "evening": 19, "night": 22}, min_length=1
    )
    speed_bands: list[Annotated[Speed, Field(gt=0)]] = Field([10, 20, 30, 40, 50, 70, 90, 110], min_length=1)  # km/h
    days_off: list[date] = []  # besides the weekends and public holidays of the group's country
    # Of the rules that select features. A rule that is shown needs the lift too, with 99% confidence.
    min_support: float = Field(0.01, gt=0, le=1)
    min_lift: float = Field(1.2, ge=1)
    # Pre-pruning; 0 turns it off.
    min_gain: float = Field(0.001, ge=0)
    min_share: Share = 0.002
    min_hours: int = Field(20, ge=4)  # with fewer, a driver gets the fleet's tree
    # A rule gives advisories if, with 99% confidence, it is right in at least this share of its hours. 1 gives none.
    min_reliability: Share = 0.5
    retrain_days: float = Field(7, ge=0, le=365)  # 0 turns retraining off
