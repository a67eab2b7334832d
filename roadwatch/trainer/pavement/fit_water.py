"""Fits the model of the road's water."""

import numpy as np
from scipy.special import expit

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.imputer import Imputer
from roadwatch.models.pavement.water import WaterModel, above_dew_point, is_water_input, water_curves
from roadwatch.trainer.pavement.cases import Cases
from roadwatch.trainer.pavement.fit_perceptron import blank_perceptron, fit_perceptron

MIN_CHANGES = 10  # times that a road turned wet, and that one dried; with fewer, the sensors may be dead
_NODES, _NOISE = 48, 0.3
_COLD, _COLD_WEIGHT = 2.0, 4  # water matters on a road below this


def can_fit_water(cases: Cases) -> bool:
    now, next_hour = cases.features.state["water.now"], cases.wet[0]
    return bool(min((now < next_hour).sum(), (now > next_hour).sum()) >= MIN_CHANGES)


def fit_water(cases: Cases, change: Values, start: WaterModel | None) -> WaterModel:
    """`change` is the forecast of the temperature, since in service the model will have only that.

    A small network sees few showers, so it adjusts the model that it is given as a `start`.
    """
    features = cases.features
    imputer = start.imputer if start else Imputer.fit(features, list(filter(is_water_input, features.measured())))
    inputs = imputer.softened(imputer.fill(features)[0])
    curves = water_curves(features, above_dew_point(features, change))
    weights = np.where(features.state["surface.now"] + change.min(axis=0) < _COLD, _COLD_WEIGHT, 1)
    drawn = np.random.default_rng(0).choice(len(cases), len(cases), p=weights / weights.sum())
    noise = np.full(len(imputer.names), _NOISE, np.float32)
    network = start.network if start else blank_perceptron(inputs, curves, _NODES)
    return WaterModel(
        imputer, fit_perceptron(network, inputs[drawn], curves[drawn], cases.wet[:, drawn], _slope, noise)
    )


def _slope(log_odds: Values, wet: Values) -> Values:
    return np.asarray(expit(log_odds) - wet)
