"""The gate that a rule must pass before anyone is shown it, whether it comes from a tree or from online mining.

A rule must be *actionable*, which depends on its words, and *reliable*, which depends on the driving behind it.
"""

from collections.abc import Iterable
from math import sqrt
from typing import NamedTuple

import numpy as np

from roadwatch.models.driving.kinds import MANOEUVRES
from roadwatch.telemetry.readings import Column, Floats, Mask
from roadwatch.telemetry.units import DAY_S, HOUR_S

MIN_HOURS = 10
_MIN_DAYS, _MIN_LATER_DAYS = 4, 2  # with the alert; each driver's day counts
_Z_99 = 2.326

# What a driver knows beforehand, by the names that trees and mined rules use. The alert map's expectation and the
# previous hour's alert are not here: they would explain alerts by alerts.
_CIRCUMSTANCES = frozenset({"vehicle", "day", "period", "clock", "hours_driven", "area", "road_kind", "speed_limit"})
_SPEED = frozenset({"mean_speed", "speed"})
_ROAD_STATE = frozenset({"road_state", "road"})


def actionable_features(behaviour: str) -> frozenset[str]:
    """Those that a rule about this behaviour may name. None is part of the behaviour's own definition."""
    features = _CIRCUMSTANCES
    # Speeding and the duration rules are defined by speed, and collision-avoidance units warn only in bands of it.
    if behaviour in MANOEUVRES:
        features |= _SPEED
    return features if behaviour == "too_fast_for_conditions" else features | _ROAD_STATE


def is_actionable(features: Iterable[str], behaviour: str) -> bool:
    named = set(features)
    return bool(named) and named <= actionable_features(behaviour)


class Cases(NamedTuple):
    """Pieces of driving, such as hours or stints, with how often each had one kind of alert."""

    time: Floats
    driver: Column  # numbered from 0
    peers: Column  # numbered from 0; the usual rate for a case is that of all cases with the same number
    stints: Column
    alerts: Column


class Excess(NamedTuple):
    """The alerts of some cases, against what their usual rates would give."""

    hours: int  # of the clock, for each driver
    days_with_alert: int
    lift: float
    least_lift: float  # with 99% confidence


def excess(cases: Cases, covered: Mask, since: float = -np.inf) -> Excess:
    """Of the covered cases from `since` on. The usual rates are those of the same span."""
    in_span = cases.time >= since
    usual_rates = np.bincount(cases.peers, cases.alerts * in_span) / np.maximum(
        np.bincount(cases.peers, cases.stints * in_span), 1
    )
    places = np.flatnonzero(covered & in_span)
    time, driver, peers, stints, alerts = Cases._make(column[places] for column in cases)
    drivers = cases.driver.max() + 1
    hours = len(np.unique(time // HOUR_S * drivers + driver))
    if not alerts.any():
        return Excess(hours, 0, 0.0, 0.0)
    day = np.unique(time // DAY_S * drivers + driver, return_inverse=True)[1]
    seen, expected = np.bincount(day, alerts), np.bincount(day, stints * usual_rates[peers])
    lift = float(seen.sum() / expected.sum())
    # Alerts come in bursts, so they count for as many independent ones as the scatter between days suggests.
    residuals = seen - lift * expected
    independent = seen.sum() / max(1.0, residuals @ residuals / seen.sum() * len(seen) / max(len(seen) - 1, 1))
    # Byar's approximation to the lower limit of a Poisson count, as a share of the count.
    least_share = max(0.0, 1 - 1 / (9 * independent) - _Z_99 / (3 * sqrt(independent))) ** 3
    return Excess(hours, int(np.count_nonzero(seen)), lift, lift * float(least_share))


def is_reliable(cases: Cases, covered: Mask, later: float, min_lift: float) -> bool:
    """Whether the covered cases clearly have more alerts than usual: on the whole, and again from `later` on."""
    whole = excess(cases, covered)
    if whole.hours < MIN_HOURS or whole.days_with_alert < _MIN_DAYS or whole.least_lift < min_lift:
        return False
    again = excess(cases, covered, later)
    return again.days_with_alert >= _MIN_LATER_DAYS and again.least_lift > 1


def has_faded(cases: Cases, covered: Mask, min_lift: float) -> bool:
    """Whether the latest covered cases contradict a rule that was reliable. Too few of them do not."""
    if not covered.any():
        return False
    times = np.sort(cases.time[covered])
    lately = excess(cases, covered, min(last_third(times), times[-MIN_HOURS:][0]))
    return lately.hours >= MIN_HOURS and lately.lift < min_lift


def last_third(times: Floats) -> float:
    """The time at which the last third of some cases begins."""
    return float(np.sort(times)[2 * len(times) // 3])
