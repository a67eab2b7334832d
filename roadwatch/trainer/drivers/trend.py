"""Alerts per driving hour, day by day, and whether they rise or fall."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Literal, NamedTuple

import pandas as pd
from scipy.stats import kendalltau

from roadwatch.models.driving.risk_trees.hours import Hour
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Trip
from roadwatch.telemetry.units import HOUR_S

_MIN_DAYS = 8
_MIN_HOURS_A_DAY = 0.25  # a rate from a few minutes is mostly noise
_LEAST_CHANGE = 0.1
_SIGNIFICANCE = 0.01  # strict, since a fleet has many drivers and one day resembles the next


class Trend(NamedTuple):
    verdict: Literal["falling", "rising", "no clear change", "not enough data"]
    earlier: float | None  # alerts per hour in the first half of the days
    later: float | None


def daily_driving(
    history: Mapping[str, Sequence[Hour]], trips: Sequence[Trip], settings: GroupSettings
) -> pd.DataFrame:
    """`driver`, `day`, `alerts` and `hours`. A trip over midnight is shared between its days by their length in it."""

    def day(time: float) -> date:
        return datetime.fromtimestamp(time, settings.timezone).date()

    rows = [(driver, day(h.when.start), sum(h.alerts.values()), 0.0) for driver in history for h in history[driver]]
    for trip in trips:
        start = trip.start.timestamp()
        length = trip.end.timestamp() - start if trip.end else trip.driving_s
        parts = 1 if day(start) == day(start + length) else int(length // 60) + 1
        hours = trip.driving_s / HOUR_S / parts
        rows += [(trip.driver or trip.device, day(start + length * k / parts), 0, hours) for k in range(parts)]
    frame = pd.DataFrame(rows, columns=["driver", "day", "alerts", "hours"])
    return frame.groupby(["driver", "day"], as_index=False).sum()


def daily_rates(days: pd.DataFrame) -> pd.DataFrame:
    """With `rate`, for the days that have enough driving."""
    driven = days[days["hours"] >= _MIN_HOURS_A_DAY]
    return driven.assign(rate=driven["alerts"] / driven["hours"])


def trend(days: pd.DataFrame) -> Trend:
    """By Mann and Kendall's test on the daily rates, so that one bad day is no trend."""
    rates = daily_rates(days)
    if len(rates) < _MIN_DAYS:
        return Trend("not enough data", None, None)
    halves = rates[: len(rates) // 2], rates[len(rates) // 2 :]
    earlier, later = (float(half["alerts"].sum() / half["hours"].sum()) for half in halves)
    tau, chance = kendalltau(range(len(rates)), rates["rate"])
    if chance < _SIGNIFICANCE and tau * (later - earlier) > 0 and abs(later - earlier) >= _LEAST_CHANGE * earlier:
        return Trend("rising" if tau > 0 else "falling", earlier, later)
    return Trend("no clear change", earlier, later)
