"""Learns the fleet's map of alerts and the drivers' leanings, and tells each hour what they would have expected."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.risk_trees.alert_map import SPEED_BITS, VIEWS, Leaning, Roads, keys_of
from roadwatch.models.driving.risk_trees.hours import PastHour
from roadwatch.models.driving.spots import BANDS
from roadwatch.telemetry.readings import Column, Floats, Mask

History = Mapping[str, Sequence[PastHour]]

_FOLDS = 5
_DAY_S = 86_400
_MAX_ALERTS = 12
_MAX_KEYS = 30_000  # of one view
_PRIOR = 3.0  # a factor is (seen + this) / (expected + this)
_MIN_DRIVERS = 2  # a square that one driver alone has passed may be their home
_LEAST_GAIN = 0.02  # in the log of the chance given to an unseen alert's type, on average


class _Points(NamedTuple):
    """Sampled readings and alerts, each with its spot."""

    spot: Column
    hour: Column
    driver: Column
    readings: Floats  # that it stands for; 0 for an alert
    alerts: Floats  # a column for each kind

    def where(self, chosen: Mask) -> "_Points":
        return _Points(*(column[chosen] for column in self))


class Survey(NamedTuple):
    roads: Roads | None
    leanings: dict[str, Leaning]
    history: History  # each hour with what a map of the other days expects, so never from its own alerts


def survey(history: History, with_leaning: Collection[str]) -> Survey:
    """There is no map unless, on days that it has not seen, places say more about the alert than speed and driver."""
    hours = [hour for own in history.values() for hour in own]
    counts = Counter(alert for hour in hours for alert, _ in hour.alert_spots)
    alerts = sorted(alert for alert, _ in counts.most_common(_MAX_ALERTS))
    if len(alerts) < 2 or len(history) < _MIN_DRIVERS:
        return Survey(None, {}, history)
    points = _points(history, alerts)
    leans = np.array([driver in with_leaning for driver in history])
    folds = np.unique([hour.when.start // _DAY_S for hour in hours], return_inverse=True)[1] % _FOLDS

    expected, gain = np.zeros((len(hours), len(alerts))), 0.0
    for fold in range(folds.max() + 1):
        held_out = folds[points.hour] == fold
        seen, unseen = points.where(~held_out), points.where(held_out)
        placed, placeless = (_rates(*_fit(seen, alerts, leans, views), unseen) for views in (len(VIEWS), 1))
        expected += _sums(unseen.hour, placed * unseen.readings[:, None], len(hours))
        gain += _log_chance(placed, unseen) - _log_chance(placeless, unseen)
    if gain < max(_LEAST_GAIN * points.alerts.sum(), _PRIOR):
        return Survey(None, {}, history)

    roads, leanings = _fit(points, alerts, leans, len(VIEWS))
    rows = (dict(zip(alerts, row, strict=True)) if any(row) else {} for row in expected.tolist())
    return Survey(
        roads,
        {driver: leaning.round(3).tolist() for driver, leaning in zip(history, leanings, strict=True)},
        {driver: [replace(hour, expected=next(rows)) for hour in own] for driver, own in history.items()},
    )


def _points(history: History, alerts: list[str]) -> _Points:
    kinds = {alert: place for place, alert in enumerate(alerts)}
    rows = []
    hours = ((driver, hour) for driver, own in enumerate(history.values()) for hour in own)
    for number, (driver, hour) in enumerate(hours):
        rows += [(spot, number, driver, weight, -1) for spots, weight in hour.spots for spot in spots]
        rows += [(spot, number, driver, 0, kinds[alert]) for alert, spot in hour.alert_spots if alert in kinds]
    spot, hour_of, driver_of, weight, kind = np.array(rows).T
    return _Points(spot, hour_of, driver_of, weight.astype(float), (kind[:, None] == np.arange(len(alerts))) * 1.0)


def _fit(points: _Points, alerts: list[str], leans: Mask, views: int) -> tuple[Roads, Floats]:
    """Each factor corrects what those before it expect."""
    overall = (points.alerts.sum(axis=0) + 1) / (points.readings.sum() + 1)
    expected = points.readings[:, None] * overall
    keys, factors = [], []
    for view, of_points in enumerate(keys_of(points.spot)[:views]):
        distinct, group = np.unique(of_points, return_inverse=True)
        seen, due = _sums(group, points.alerts, len(distinct)), _sums(group, expected, len(distinct))
        evidence = (seen + due).sum(axis=1)
        if view:
            drivers = np.bincount(np.unique(group * len(leans) + points.driver) // len(leans), minlength=len(distinct))
            evidence[drivers < _MIN_DRIVERS] = 0
        kept = np.sort(np.argsort(-evidence, kind="stable")[: min(_MAX_KEYS, np.count_nonzero(evidence >= 1))])
        factor = np.ones_like(seen)
        factor[kept] = (seen[kept] + _PRIOR) / (due[kept] + _PRIOR)
        expected = expected * factor[group]
        keys.append(distinct[kept].astype("<i8").tobytes())
        factors.append(np.log(factor[kept]).astype("<f4").tobytes())

    general = _factors(points.driver, points.alerts, expected, len(leans))
    by_band = points.driver * BANDS + (points.spot & SPEED_BITS)
    banded = _factors(by_band, points.alerts, expected * general[points.driver], len(leans) * BANDS)
    leanings = general[:, None] * banded.reshape(len(leans), BANDS, -1)
    leanings[~leans] = 1
    return Roads(alerts, b"".join(keys), b"".join(factors), overall.tolist()), leanings


def _rates(roads: Roads, leanings: Floats, points: _Points) -> Floats:
    rates: Floats = roads.rates_at(points.spot, None) * leanings[points.driver, points.spot & SPEED_BITS]
    return rates


def _log_chance(rates: Floats, points: _Points) -> float:
    return float((points.alerts * np.log(rates / rates.sum(axis=1, keepdims=True))).sum())


def _factors(group: Column, seen: Floats, expected: Floats, count: int) -> Floats:
    return (_sums(group, seen, count) + _PRIOR) / (_sums(group, expected, count) + _PRIOR)


def _sums(group: Column, values: Floats, count: int) -> Floats:
    return np.column_stack([np.bincount(group, column, count) for column in values.T]).astype(float)
