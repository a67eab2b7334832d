"""From hourly station rows to the key factors and the surface estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from roadwatch.models.pavement.estimator import AIR, PARAMETERS, TREES, SurfaceEstimator
from roadwatch.models.pavement.grades import Edges
from roadwatch.models.pavement.key_factors import CANDIDATES, MIN_HOURS, SURFACE, Selection, select_factors
from roadwatch.progress import progress
from roadwatch.telemetry.events import Score
from roadwatch.telemetry.readings import Floats
from roadwatch.trainer.pavement.report import ESTIMATOR_HEADING, describe_estimator, describe_factors, label
from roadwatch.trainer.report import Report

TEST_SHARE = 1 / 3
MAX_ROWS = 30_000  # for each fit: a few factors and shallow trees gain nothing from more
SCORE_NAME = "MAE of the surface estimated from the weather (°C)"


@dataclass(frozen=True)
class Factors:
    key: list[str]
    estimator: SurfaceEstimator | None  # None with no weather readings, or too few to test it on
    scores: list[Score]


def fit_factors(hourly: pd.DataFrame, edges: Edges, report: Report | None = None) -> Factors:
    """`hourly` has `time`, `surface_temp` and any of `CANDIDATES`. Models to compare with are fitted only for a report.

    The result learns from every hour. Its score is that of the same steps, selection included, done on the earlier
    two thirds of the hours and tried on the rest.
    """
    rows = hourly.dropna(subset=SURFACE)
    is_later = rows["time"] > rows["time"].quantile(1 - TEST_SHARE)
    selection, trial = select_factors(rows, edges), select_factors(rows[~is_later], edges)
    earlier, later = _sample(rows[~is_later], trial.key), _sample(rows[is_later], trial.key)
    if report and selection.key:
        describe_factors(report, selection)
    if not selection.key or len(later) < MIN_HOURS:
        if report:
            report.heading(ESTIMATOR_HEADING).warning(
                "Too few hours have both weather readings and a surface temperature to fit and test a model of the "
                "surface. A station whose surface sensor fails will have no estimate."
            )
        return Factors(selection.key, None, [])

    truth = later[SURFACE].to_numpy(float)
    naive_name, naive = _naive(earlier, later, trial.key)
    with progress("Fitting the surface model", 3 if report else 2) as advance:
        estimate = _fit(earlier, trial.key).predict(_weather(later))
        mae, naive_mae = (float(np.nanmean(np.abs(values - truth))) for values in (estimate, naive))
        score = Score(SCORE_NAME, mae, naive_mae, naive_name, len(later))
        advance(1)
        estimator = _fit(_sample(rows, selection.key), selection.key, score.value)
        advance(1)
        if report:
            ours = f"GBDT on the key factors of those hours ({', '.join(map(label, trial.key))})"
            estimates = {ours: estimate, **_comparison_estimates(earlier, later, trial), naive_name.capitalize(): naive}
            describe_estimator(report, estimates, later, score)
    return Factors(selection.key, estimator, [score])


def _sample(rows: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """Up to `MAX_ROWS` of the rows for which a model on these factors gives an estimate."""
    usable = rows[rows[[AIR] if AIR in key else key].notna().any(axis=1)]
    return usable.sample(min(len(usable), MAX_ROWS), random_state=0)


def _weather(rows: pd.DataFrame) -> dict[str, Floats]:
    return {name: rows[name].to_numpy(float) for name in CANDIDATES if name in rows}


def _fit(rows: pd.DataFrame, factors: Sequence[str], mae: float = np.nan) -> SurfaceEstimator:
    return SurfaceEstimator.fit(_weather(rows), rows[SURFACE].to_numpy(float), factors, mae)


def _naive(earlier: pd.DataFrame, later: pd.DataFrame, key: list[str]) -> tuple[str, Floats]:
    if AIR in key:
        return "the air temperature", later[AIR].to_numpy(float)
    return "the earlier mean", np.full(len(later), earlier[SURFACE].mean())


def _comparison_estimates(earlier: pd.DataFrame, later: pd.DataFrame, selection: Selection) -> dict[str, Floats]:
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.linear_model import LinearRegression
    from xgboost import XGBRegressor

    key, every = selection.key, [factor.name for factor in selection.factors]
    estimates = {}
    if every != key:
        estimates["GBDT on every factor"] = _fit(earlier, every).predict(_weather(later))
    others: dict[str, Any] = {
        "Random forest of 12 trees": RandomForestRegressor(12, random_state=0),
        "Linear regression": LinearRegression(),
    }
    if AIR in key:
        others["GBDT as published, not starting from the air"] = XGBRegressor(n_estimators=TREES, **PARAMETERS)
    complete = earlier.dropna(subset=key)
    if len(complete) >= MIN_HOURS:
        for name, model in others.items():
            model.fit(complete[key], complete[SURFACE])
            estimates[name] = model.predict(later[key].fillna(complete[key].mean()))
    return estimates
