"""Fits the alert map and the drivers' tendencies, and gives each training hour its expected alerts."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from math import ceil
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.position_codes import BANDS
from roadwatch.models.driving.risk_trees.alert_map import SPEED_BITS, VIEWS, AlertMap, Tendencies, keys_of
from roadwatch.models.driving.risk_trees.hours import PastHour
from roadwatch.telemetry.readings import Column, Floats, Mask
from roadwatch.telemetry.units import DAY_S

History = Mapping[str, Sequence[PastHour]]

_FOLDS = 5
_MAX_ALERTS = 12
_MAX_KEYS = 30_000  # of one view
_MAX_POSITIONS = 500_000
_PRIOR = 3.0  # a factor is (seen + this) / (expected + this)
_MIN_DRIVERS = 2  # a square that one driver alone has passed may be their home
_LEAST_GAIN = 0.02  # in the mean log-likelihood of a held-out alert's type


class _Points(NamedTuple):
    """Sampled readings and alerts, each with its position."""

    position: Column
    hour: Column
    driver: Column
    readings: Floats  # how many it stands for; 0 for an alert
    alerts: Floats  # a column for each kind

    def where(self, chosen: Mask) -> "_Points":
        return _Points(*(column[chosen] for column in self))


class FittedAlertMap(NamedTuple):
    alert_map: AlertMap | None
    tendencies: dict[str, Tendencies]
    history: History  # with each hour's `expected` from a map of other days, so that its own alerts do not leak in


def fit_alert_map(history: History, with_tendencies: Collection[str]) -> FittedAlertMap:
    """There is no map unless, on days that it has not seen, places say more about the alert than speed and driver."""
    hours = list(chain.from_iterable(history.values()))
    counts = Counter(alert for hour in hours for alert, _ in hour.alert_positions)
    alerts = sorted(alert for alert, _ in counts.most_common(_MAX_ALERTS))
    if len(alerts) < 2 or len(history) < _MIN_DRIVERS:
        return FittedAlertMap(None, {}, history)
    points = _points(history, alerts)
    has_tendencies = np.array([driver in with_tendencies for driver in history])
    folds = np.unique([hour.when.start // DAY_S for hour in hours], return_inverse=True)[1] % _FOLDS

    expected, gain = np.zeros((len(hours), len(alerts))), 0.0
    for fold in range(folds.max() + 1):
        held_out = folds[points.hour] == fold
        seen, unseen = points.where(~held_out), points.where(held_out)
        with_places = _rates(*_fit(seen, alerts, has_tendencies, len(VIEWS)), unseen)
        speed_only = _rates(*_fit(seen, alerts, has_tendencies, 1), unseen)
        expected += _sums(unseen.hour, with_places * unseen.readings[:, None], len(hours))
        gain += _log_likelihood(with_places, unseen) - _log_likelihood(speed_only, unseen)
    if gain < max(_LEAST_GAIN * points.alerts.sum(), _PRIOR):
        return FittedAlertMap(None, {}, history)

    alert_map, tendencies = _fit(points, alerts, has_tendencies, len(VIEWS))
    rows = (dict(zip(alerts, row, strict=True)) if any(row) else {} for row in expected.tolist())
    return FittedAlertMap(
        alert_map,
        dict(zip(history, tendencies.round(3).tolist(), strict=True)),
        {driver: [replace(hour, expected=next(rows)) for hour in own] for driver, own in history.items()},
    )


def _points(history: History, alerts: list[str]) -> _Points:
    kinds = {alert: place for place, alert in enumerate(alerts)}
    rows = []
    sampled = sum(len(codes) for own in history.values() for hour in own for codes, _ in hour.positions)
    step = max(1, ceil(sampled / _MAX_POSITIONS))
    hours = ((driver, hour) for driver, own in enumerate(history.values()) for hour in own)
    for number, (driver, hour) in enumerate(hours):
        positions = [(code, number, driver, weight * step, -1) for codes, weight in hour.positions for code in codes]
        rows += positions[number % step :: step]
        rows += [(code, number, driver, 0, kinds[alert]) for alert, code in hour.alert_positions if alert in kinds]
    position, hour_of, driver_of, weight, kind = np.array(rows).T
    return _Points(position, hour_of, driver_of, weight.astype(float), (kind[:, None] == np.arange(len(alerts))) * 1.0)


def _fit(points: _Points, alerts: list[str], has_tendencies: Mask, views: int) -> tuple[AlertMap, Floats]:
    """Fits the views in turn, each as a correction to those before it."""
    overall = (points.alerts.sum(axis=0) + 1) / (points.readings.sum() + 1)
    expected = points.readings[:, None] * overall
    keys, factors, fleet_size = [], [], len(has_tendencies)
    for view, of_points in enumerate(keys_of(points.position)[:views]):
        distinct, group = np.unique(of_points, return_inverse=True)
        seen, predicted = _sums(group, points.alerts, len(distinct)), _sums(group, expected, len(distinct))
        evidence = (seen + predicted).sum(axis=1)
        if view:
            drivers = np.bincount(np.unique(group * fleet_size + points.driver) // fleet_size, minlength=len(distinct))
            evidence[drivers < _MIN_DRIVERS] = 0
        kept = np.sort(np.argsort(-evidence, kind="stable")[: min(_MAX_KEYS, np.count_nonzero(evidence >= 1))])
        factor = np.ones_like(seen)
        factor[kept] = (seen[kept] + _PRIOR) / (predicted[kept] + _PRIOR)
        expected = expected * factor[group]
        keys.append(distinct[kept].astype("<i8").tobytes())
        factors.append(np.log(factor[kept]).astype("<f4").tobytes())

    general = _factors(points.driver, points.alerts, expected, fleet_size)
    by_band = points.driver * BANDS + (points.position & SPEED_BITS)
    banded = _factors(by_band, points.alerts, expected * general[points.driver], fleet_size * BANDS)
    tendencies = general[:, None] * banded.reshape(fleet_size, BANDS, -1)
    tendencies[~has_tendencies] = 1
    return AlertMap(alerts, b"".join(keys), b"".join(factors), overall.tolist()), tendencies


def _rates(alert_map: AlertMap, tendencies: Floats, points: _Points) -> Floats:
    rates: Floats = alert_map.rates_at(points.position, None) * tendencies[points.driver, points.position & SPEED_BITS]
    return rates


def _log_likelihood(rates: Floats, points: _Points) -> float:
    return float((points.alerts * np.log(rates / rates.sum(axis=1, keepdims=True))).sum())


def _factors(group: Column, seen: Floats, expected: Floats, count: int) -> Floats:
    return (_sums(group, seen, count) + _PRIOR) / (_sums(group, expected, count) + _PRIOR)


def _sums(group: Column, values: Floats, count: int) -> Floats:
    return np.column_stack([np.bincount(group, column, count) for column in values.T]).astype(float)
