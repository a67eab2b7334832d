"""From hourly station rows to the key factors and the surface estimator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from roadwatch.models.pavement.estimator import AIR, NEAR, SurfaceEstimator, Widening, column_of, weather_start
from roadwatch.models.pavement.grades import Edges
from roadwatch.models.pavement.key_factors import MIN_HOURS, SURFACE, Selection, select_factors
from roadwatch.progress import progress
from roadwatch.telemetry.events import Score
from roadwatch.telemetry.readings import Floats
from roadwatch.trainer.pavement.estimator_report import HEADING, describe_estimator
from roadwatch.trainer.pavement.fit_estimator import MAX_ROWS, PARAMETERS, TREES, columns_of, fit_estimator, sample_of
from roadwatch.trainer.pavement.report import describe_factors
from roadwatch.trainer.report import Report

TEST_SHARE = 1 / 3
WEATHER_SCORE = "MAE of the surface estimated from the weather (°C)"
NEIGHBOUR_SCORE = "MAE of the surface estimated with the neighbours (°C)"


@dataclass(frozen=True)
class Factors:
    key: list[str]
    estimator: SurfaceEstimator | None  # None with no weather readings or neighbours, or too few to test it on
    scores: list[Score]


def fit_factors(hourly: pd.DataFrame, edges: Edges, report: Report | None = None) -> Factors:
    """`hourly` has `time`, `place`, `surface_temp` and the estimator's features. Rivals are fitted only for a report.

    The result learns from every hour. Its scores are from a trial of the same steps, selection included, done on the
    earlier two thirds of the hours and tried on the rest, at places that its trees did not learn from.
    """
    rows = hourly.dropna(subset=SURFACE)
    is_later = rows["time"] > rows["time"].quantile(1 - TEST_SHARE)
    selection, trial = select_factors(rows, edges), select_factors(rows[~is_later], edges)
    if report and selection.key:
        describe_factors(report, selection)
    folds = _folds(_estimable(rows[~is_later], trial.key), _estimable(rows[is_later], trial.key))
    if not folds:
        if report:
            report.heading(HEADING).warning(
                "Too few hours have a surface temperature, and weather readings or neighbours, to fit and test a model "
                "of the surface. A station whose surface sensor fails gets an estimate from its neighbours and its air "
                "temperature, if it has either, with no trees to correct it."
            )
        return Factors(selection.key, None, [])
    with progress("Fitting the surface model", len(folds) + 1) as advance:
        results = []
        for earlier, later in folds:
            results.append(_trial(earlier, later, trial, with_rivals=report is not None))
            advance(1)
        tried = pd.concat(results)
        estimator = _calibrated(fit_estimator(rows, selection.key), tried)
        advance(1)
    naive = "the air temperature" if AIR in trial.key else "the earlier mean"
    scores = [
        *_score(WEATHER_SCORE, tried, "weather", "naive", naive),
        *_score(NEIGHBOUR_SCORE, tried, "estimate", "plain", "distance-weighting"),
    ]
    if report:
        describe_estimator(report, tried, scores, estimator, trial.key, held_out=len(folds) > 1)
    return Factors(selection.key, estimator, scores)


def _estimable(rows: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    features = columns_of(rows)
    known = ~np.isnan(column_of(features, NEAR))
    return rows[known | ~np.isnan(weather_start(features, key)) if key else known]


def _folds(earlier: pd.DataFrame, later: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Rows to learn from and rows to test on. Given enough places, each half is tested by the other's model."""
    half = np.union1d(earlier["place"], later["place"])[::2]
    learn, test = earlier["place"].isin(half), later["place"].isin(half)
    for folds in ([(earlier[learn], later[~test]), (earlier[~learn], later[test])], [(earlier, later)]):
        if all(len(part) >= MIN_HOURS for fold in folds for part in fold):
            return [(sample_of(a, MAX_ROWS // len(folds)), sample_of(b, MAX_ROWS // len(folds))) for a, b in folds]
    return []


def _trial(earlier: pd.DataFrame, later: pd.DataFrame, selection: Selection, with_rivals: bool) -> pd.DataFrame:
    """A row for each of `later`, with the error of each model, and the width of our two intervals."""
    key, features, truth = selection.key, columns_of(later), later[SURFACE].to_numpy(float)
    estimator = fit_estimator(earlier, key)
    estimate, alone = estimator.predict(features), estimator.predict({**features, NEAR: np.nan})
    estimates = {
        "estimate": np.where(np.isnan(column_of(features, NEAR)), np.nan, estimate.surface),
        "plain": column_of(features, "near.plain"),
        "weather": alone.surface,
        "naive": column_of(features, AIR) if AIR in key else np.full(len(later), earlier[SURFACE].mean()),
        **(_rivals(earlier, later, selection) if with_rivals and key else {}),
    }
    errors = pd.DataFrame({name: values - truth for name, values in estimates.items()})
    return errors.assign(estimate_width=estimate.width, weather_width=alone.width, time=later["time"].to_numpy())


def _calibrated(estimator: SurfaceEstimator, tried: pd.DataFrame) -> SurfaceEstimator:
    """Drops the weather's trees if they lost to the naive answer, and widens an interval that held too few errors.

    None is narrowed: a few sites or weeks cannot show that a new site will be as easy.
    """
    errors, weather = tried.abs(), "weather"
    if errors["weather"].mean() >= errors["naive"].mean():
        estimator, weather = replace(estimator, weather_trees=None), "naive"
    needed = (errors[weather] / errors["weather_width"], errors["estimate"] / errors["estimate_width"])
    return replace(estimator, widening=Widening(*(float(np.fmax(ratio.quantile(0.8), 1)) for ratio in needed)))


def _score(name: str, tried: pd.DataFrame, ours: str, baseline: str, baseline_name: str) -> list[Score]:
    errors = tried[[ours, baseline]].dropna().abs()
    if errors.empty:
        return []
    return [Score(name, float(errors[ours].mean()), float(errors[baseline].mean()), baseline_name, len(errors))]


def _rivals(earlier: pd.DataFrame, later: pd.DataFrame, selection: Selection) -> dict[str, Floats]:
    """Other models of the station's own weather, by their names in the report."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.linear_model import LinearRegression
    from xgboost import XGBRegressor

    key, every, features = selection.key, [factor.name for factor in selection.factors], columns_of(later)
    estimates = {}
    if every != key:
        estimates["GBDT on every factor"] = fit_estimator(earlier, every).from_weather(features)
    others: dict[str, Any] = {
        "GBDT as published, on the key factors' present values": XGBRegressor(n_estimators=TREES, **PARAMETERS),
        "Random forest of 12 trees": RandomForestRegressor(12, random_state=0),
        "Linear regression": LinearRegression(),
    }
    complete, no_weather = earlier.dropna(subset=key), np.isnan(weather_start(features, key))
    if len(complete) >= MIN_HOURS:
        for name, model in others.items():
            model.fit(complete[key], complete[SURFACE])
            estimates[name] = np.where(no_weather, np.nan, model.predict(later[key].fillna(complete[key].mean())))
    return estimates
