"""From station history to a pavement bundle."""

from typing import NamedTuple

import numpy as np

from roadwatch.models.bundle import REPORT_FILE, Bundle
from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.forecaster import ChangeModel, Forecaster
from roadwatch.models.pavement.key_factors import select_factors
from roadwatch.models.pavement.leads import LEADS, SCORED_LEADS
from roadwatch.models.pavement.model import PavementModel
from roadwatch.models.pavement.water import WaterModel, above_dew_point
from roadwatch.models.settings import GroupSettings
from roadwatch.store.starter import starter
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Score, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S
from roadwatch.trainer.pavement.cases import CaseHistory, Cases, gather
from roadwatch.trainer.pavement.factors import NEIGHBOUR_SCORE, WEATHER_SCORE, fit_factors
from roadwatch.trainer.pavement.fit import ENOUGH_CASES, MIN_CASES, can_fit, fit_forecaster
from roadwatch.trainer.pavement.fit_water import can_fit_water, fit_water
from roadwatch.trainer.pavement.report import describe_forecaster
from roadwatch.trainer.report import Report

HISTORY_DAYS = 183  # half a year, which reaches back to a season with the same sun
TEST_SHARE = 0.2
TRIAL_HOURS = 48
_TRIAL_CASES = _WATER_CASES = 40_000
_WATER_LEAD = 6


class _Trial(NamedTuple):
    lender: ChangeModel | None
    forecaster: Forecaster
    change: Values
    width: Values
    scores: list[Score]

    @classmethod
    def of(cls, earlier: Cases, later: Cases, key_factors: list[str], lender: ChangeModel | None) -> "_Trial":
        forecaster = fit_forecaster(earlier, key_factors, lender)
        change, width = forecaster.predict(later.features)
        return cls(lender, forecaster, change, width, _scores(later, change, np.zeros_like(change), "no change"))


def train(readings: Readings, settings: GroupSettings, *, is_starter: bool = False) -> Bundle:
    """Learns from all the readings. The scores are from a trial that is tested on their last fifth."""
    cases, hourly = gather(readings)
    start = float(np.quantile(np.unique(cases.time), 1 - TEST_SHARE, method="higher"))
    earlier, later = cases.sample(_TRIAL_CASES).before(start), _measured_from(cases, start)
    if not (can_fit(earlier) and _can_score(later)):
        days = np.ptp(cases.time) / DAY_S
        raise InputError(
            f"too little history to train on: {len(hourly):,} station-hours over {days:.1f} days. "
            f"Training needs about a week, with {MIN_CASES} station-hours whose next day is known. "
            "Until then the starter model gives forecasts."
        )
    report = Report("Pavement temperature model")
    factors = fit_factors(hourly, settings.pavement.grades, report)
    # A small network mostly gains from beginning with the starter, but not one that is quite unlike it.
    lenders = [None] if is_starter or len(cases) >= ENOUGH_CASES else [None, starter().model.forecaster.change]
    trials = [_Trial.of(earlier, later, factors.key, lender) for lender in lenders]
    lender, trial, change, width, scores = min(trials, key=lambda tried: _mean_ratio(tried.scores))
    water = None if is_starter else starter().model.water
    if _mean_ratio(scores) >= 1:
        worst = max(scores, key=_ratio)
        raise InputError(
            "a model of this history does worse on its last fifth than assuming no change "
            f"({worst.name}: {worst.value:.2f} against {worst.baseline:.2f}), so the live model stays. "
            "Train on a longer history."
        )
    forecaster = fit_forecaster(cases, factors.key, lender)
    describe_forecaster(report, later, change, width, factors.key)
    scores += _water_scores(_water_of(earlier, trial, water), later, change)
    model = PavementModel(forecaster, factors.estimator, _water_of(cases, forecaster, water))
    files = model.to_files() | {REPORT_FILE: report.html().encode()}
    return Bundle("pavement", moment(cases.time[0]), moment(readings.time.max()), scores + factors.scores, files)


def retrain(history: CaseHistory, present: Bundle | None, settings: GroupSettings) -> Bundle | None:
    """A new bundle, if it beats the present one (or the starter) on the latest hours, which neither learned from."""
    if not len(history):
        return None
    cases, hourly = history.cases()
    hours = np.unique(cases.time)
    start = hours[-min(TRIAL_HOURS, len(hours))]
    if present:
        start = max(start, present.trained_until.timestamp())
    later, cases = _measured_from(cases, start), cases.before(start)
    if not (can_fit(cases) and _can_score(later)):
        return None
    live = PavementModel.of(present) if present else starter().model
    hourly, grades = hourly[hourly["time"] < start], settings.pavement.grades
    forecaster = fit_forecaster(cases, select_factors(hourly, grades).key, starter().model.forecaster.change)
    ours, theirs = (model.predict(later.features)[0] for model in (forecaster, live.forecaster))
    scores = _scores(later, ours, theirs, "the bundle before" if present else "the starter model")
    if _mean_ratio(scores) >= 1:
        return None
    scores = _scores(later, ours, np.zeros_like(ours), "no change") + scores
    water = _water_of(cases, forecaster, starter().model.water)
    scores += _water_scores(water, later, ours)
    estimator = live.estimator
    # The estimator is slow to fit, and a week adds little to it.
    if present is None or present.trained_until.month != moment(start).month:
        factors = fit_factors(hourly, grades)
        estimator, scores = factors.estimator or estimator, scores + factors.scores
    else:
        scores += [score for score in present.scores if score.name in (WEATHER_SCORE, NEIGHBOUR_SCORE)]
    files = PavementModel(forecaster, estimator, water).to_files()
    return Bundle("pavement", moment(cases.time[0]), moment(start), scores, files)


def _water_of(cases: Cases, forecaster: Forecaster, start: WaterModel | None) -> WaterModel | None:
    cases = cases[np.flatnonzero(~np.isnan(cases.wet).all(axis=0))].sample(_WATER_CASES)
    if not can_fit_water(cases):
        return None
    return fit_water(cases, forecaster.change.rough(cases.features), start)


def _water_scores(water: WaterModel | None, cases: Cases, change: Values) -> list[Score]:
    now, then = cases.features.state["water.now"], cases.wet[_WATER_LEAD - 1]
    if water is None or not (known := ~np.isnan(now + then)).any():
        return []
    chance = water.predict(cases.features, above_dew_point(cases.features, change))[_WATER_LEAD - 1]
    ours, naive = (float(np.mean((answer - then)[known] ** 2)) for answer in (chance, now))
    return [Score(f"Brier score of a wet road at +{_WATER_LEAD} h", ours, naive, "no change", int(known.sum()))]


def _mean_ratio(scores: list[Score]) -> float:
    """To the baseline, so that the large errors of long leads do not outweigh the short leads that crews act on."""
    return float(np.mean([_ratio(score) for score in scores]))


def _ratio(score: Score) -> float:
    return score.value / max(score.baseline, 1e-6)


def _measured_from(cases: Cases, start: float) -> Cases:
    return cases[(cases.time >= start) & ~cases.cold_start]


def _can_score(cases: Cases) -> bool:
    return bool((~np.isnan(cases.change)).any(axis=1).all())


def _scores(cases: Cases, change: Values, baseline: Values, baseline_name: str) -> list[Score]:
    ours, theirs = (np.nanmean(np.abs(forecast - cases.change), axis=1).tolist() for forecast in (change, baseline))
    counts = (~np.isnan(cases.change)).sum(axis=1).tolist()
    return [
        Score(f"MAE at +{lead} h (°C)", ours[row], theirs[row], baseline_name, counts[row])
        for row, lead in enumerate(LEADS)
        if lead in SCORED_LEADS
    ]
