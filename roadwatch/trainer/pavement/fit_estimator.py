"""Fits the surface estimator's trees."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xgboost

from roadwatch.models.pavement.estimator import (
    AIR,
    NEAR,
    Columns,
    SurfaceEstimator,
    Trees,
    Widening,
    column_of,
    matrix_of,
    weather_start,
)
from roadwatch.models.pavement.estimator_features import HISTORY, NEIGHBOURHOOD
from roadwatch.models.pavement.key_factors import CANDIDATES, MIN_HOURS, SURFACE

MAX_ROWS = 30_000  # for each fit: a few factors and shallow trees gain nothing from more
TREES = 1000
PARAMETERS = {"objective": "reg:squarederror", "eta": 0.01, "max_depth": 4, "max_bin": 64}
_NEIGHBOUR_TREES = 100
_NEIGHBOUR_PARAMETERS = {
    "objective": "reg:pseudohubererror",
    "base_score": 0,
    "huber_slope": 0.3,
    "eta": 0.06,
    "max_depth": 4,
    "min_child_weight": 50,
    "colsample_bytree": 0.5,
    "max_bin": 64,
}
_SUN = ("sun.height", "sun.warmth")
_BLANKED = 0.04  # the share of rows in which each kind of input is hidden, so that the trees learn to do without


def fit_estimator(rows: pd.DataFrame, factors: Sequence[str]) -> SurfaceEstimator:
    """`rows` has `place`, `surface_temp` and features. The trees see the key factors, and no other weather."""
    weather, neighbours = _fit_weather(rows, factors), _fit_neighbours(rows, factors)
    return SurfaceEstimator(list(factors), weather, neighbours, Widening(1.0, 1.0))


def columns_of(rows: pd.DataFrame) -> Columns:
    return {str(name): values.to_numpy() for name, values in rows.items()}


def sample_of(rows: pd.DataFrame, count: int = MAX_ROWS) -> pd.DataFrame:
    return rows.sample(min(len(rows), count), random_state=0)


def _fit_weather(rows: pd.DataFrame, factors: Sequence[str]) -> Trees | None:
    if not factors:
        return None
    start = weather_start(columns_of(rows), factors)
    rows = sample_of(rows.assign(target=rows[SURFACE] - start).dropna(subset="target"))
    return _fit(rows, _weather_inputs(factors), PARAMETERS, TREES)


def _fit_neighbours(rows: pd.DataFrame, factors: Sequence[str]) -> Trees | None:
    error = rows[SURFACE] - column_of(columns_of(rows), NEAR)
    # Each site has an offset of its own. Trees would learn to recognise the sites, which misleads them at a new one.
    error -= error.groupby(rows["place"]).transform("median")
    inputs = _weather_inputs(factors) + _allowed(NEIGHBOURHOOD, factors)
    return _fit(
        sample_of(rows.assign(target=error).dropna(subset="target")), inputs, _NEIGHBOUR_PARAMETERS, _NEIGHBOUR_TREES
    )


def _weather_inputs(factors: Sequence[str]) -> list[str]:
    # Temperatures enter as differences from the air's. From their levels, trees learn the season of their training.
    levels = [name for name in factors if AIR not in factors or name not in (AIR, "dew_point")]
    return [*levels, *_allowed(("dew_point.spread", *HISTORY), factors), *_SUN]


def _allowed(names: Sequence[str], factors: Sequence[str]) -> list[str]:
    return [name for name in names if name.split(".")[0] not in set(CANDIDATES) - set(factors)]


def _fit(rows: pd.DataFrame, inputs: list[str], parameters: dict[str, object], rounds: int) -> Trees | None:
    if len(rows) < MIN_HOURS:
        return None
    matrix, random = matrix_of(columns_of(rows), inputs), np.random.default_rng(0)
    sensors = [[name for name in inputs if name.split(".")[0] == factor] for factor in CANDIDATES if factor != AIR]
    for kind in (HISTORY, _SUN, *sensors, [name for names in sensors for name in names]):
        matrix[np.ix_(random.random(len(rows)) < _BLANKED, np.isin(inputs, kind))] = np.nan
    return Trees(xgboost.train(parameters, xgboost.DMatrix(matrix, rows["target"].to_numpy()), rounds), inputs)
