"""How rules describe a time and a speed: the kind of day, the period of the day, the speed band."""

from bisect import bisect_right
from datetime import date, datetime
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from roadwatch.models.driving.kinds import speed_number
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.errors import InputError

if TYPE_CHECKING:
    from holidays import HolidayBase

WORKDAY, DAY_OFF = "workday", "day off"
# Every time zone's offset, and every change of it, falls on a quarter of an hour.
_QUARTER_S = 900


class LocalHour(NamedTuple):
    start: float  # epoch seconds
    day: str  # WORKDAY or DAY_OFF
    period: str
    clock: int  # 0 to 23


class Calendar:
    """A group's local hours. Weekends and public holidays are its country's; with none, Saturday and Sunday."""

    def __init__(self, settings: GroupSettings) -> None:
        self._zone = settings.timezone
        self._days_off = frozenset(settings.trees.days_off)
        self._holidays = _public_holidays(settings.country) if settings.country else None
        starts = sorted((hour, name) for name, hour in settings.trees.periods.items())
        first_hours = [hour for hour, _ in starts]
        self._periods = [starts[bisect_right(first_hours, hour) - 1][1] for hour in range(24)]
        self._hour_of_quarter = lru_cache(maxsize=4096)(self._look_up)

    def hour(self, time: float) -> LocalHour:
        return self._hour_of_quarter(int(time // _QUARTER_S))

    def _look_up(self, quarter: int) -> LocalHour:
        local = datetime.fromtimestamp(quarter * _QUARTER_S, self._zone)
        start = float(quarter * _QUARTER_S - local.minute * 60)
        day = WORKDAY if self._is_workday(local.date()) else DAY_OFF
        return LocalHour(start, day, self._periods[local.hour], local.hour)

    def _is_workday(self, day: date) -> bool:
        if day in self._days_off:
            return False
        return day.weekday() < 5 if self._holidays is None else self._holidays.is_working_day(day)


def _public_holidays(code: str) -> "HolidayBase":
    from holidays import country_holidays

    country, _, region = code.upper().partition("-")
    try:
        return country_holidays(country, subdiv=region or None)
    except NotImplementedError:
        raise InputError(f"country: no calendar for {code!r}; give an ISO 3166 code such as LT or IN-KA") from None


class SpeedBands:
    """Names such as "30-40 km/h", in the group's unit. A band includes its lower edge."""

    def __init__(self, settings: GroupSettings) -> None:
        self.edges = sorted(set(settings.trees.speed_bands))
        unit = settings.speed_unit
        shown = [speed_number(edge, unit) for edge in self.edges]
        between = [f"{low}-{high} {unit}" for low, high in pairwise(shown)]
        self.names = [f"under {shown[0]} {unit}", *between, f"{shown[-1]} {unit} or more"]

    def name(self, speed: float | None) -> str | None:
        return None if speed is None or speed != speed else self.names[bisect_right(self.edges, speed)]
