"""From hourly station rows to the key factors, the model of the surface now, and their part of the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Bar, Figure

from roadwatch.models.pavement import key_factors
from roadwatch.models.pavement.estimator import ANCHOR, PARAMETERS, TREES, SurfaceEstimator
from roadwatch.models.pavement.grades import Edges
from roadwatch.models.pavement.key_factors import CANDIDATES, SURFACE, Factor, Selection, select_factors
from roadwatch.progress import progress
from roadwatch.telemetry.events import Score, moment
from roadwatch.telemetry.readings import Floats
from roadwatch.trainer.report import Report

TEST_SHARE = 1 / 3
MAX_ROWS = 30_000  # for each fit: a few factors and shallow trees gain nothing from more
RULES_SHOWN = 6  # for each surface grade
SCORE_NAME = "MAE of the surface estimated from the weather (°C)"
MODEL_HEADING = "The surface now, from the weather now"


@dataclass(frozen=True)
class Factors:
    key: list[str]
    estimator: SurfaceEstimator | None  # None with no weather to go by, or too little to test it on
    scores: list[Score]


def fit_factors(hourly: pd.DataFrame, edges: Edges | None = None, report: Report | None = None) -> Factors:
    """`hourly` has `time`, `surface_temp` and any of `CANDIDATES`. Rival models are fitted only for a report.

    The result learns from every hour. Its score is that of the same steps, selection included, done on the earlier
    two thirds of the hours and tried on the rest.
    """
    rows = hourly.dropna(subset=SURFACE)
    is_later = rows["time"] > rows["time"].quantile(1 - TEST_SHARE)
    selection, trial = select_factors(rows, edges or {}), select_factors(rows[~is_later], edges or {})
    earlier, later = _sample(rows[~is_later], trial.key), _sample(rows[is_later], trial.key)
    if report and selection.key:
        _describe_factors(report, selection)
        _describe_rules(report, selection)
    if not selection.key or len(later) < key_factors.MIN_HOURS:
        if report:
            report.heading(MODEL_HEADING).warning(
                "Too few hours have both weather readings and a surface temperature to fit and test a model of the "
                "surface. A station whose surface sensor fails will have no estimate."
            )
        return Factors(selection.key, None, [])

    truth = later[SURFACE].to_numpy(float)
    naive_name, naive = _naive(earlier, later, trial.key)
    with progress("Fitting the surface model", 3 if report else 2) as advance:
        estimate = _fit(earlier, trial.key).predict(_weather(later))
        score = Score(SCORE_NAME, _mae(estimate, truth), _mae(naive, truth), naive_name, len(later))
        advance(1)
        estimator = _fit(_sample(rows, selection.key), selection.key, score.value)
        advance(1)
        if report:
            ours = f"GBDT on the key factors of those hours ({', '.join(map(_label, trial.key))})"
            estimates = {ours: estimate, **_rivals(earlier, later, trial), naive_name.capitalize(): naive}
            _describe_models(report, estimates, later, score)
    return Factors(selection.key, estimator, [score])


def _sample(rows: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """Rows for which a model on these factors has something to go by."""
    usable = rows[rows[[ANCHOR] if ANCHOR in key else key].notna().any(axis=1)]
    return usable.sample(min(len(usable), MAX_ROWS), random_state=0)


def _weather(rows: pd.DataFrame) -> dict[str, Floats]:
    return {name: rows[name].to_numpy(float) for name in CANDIDATES if name in rows}


def _fit(rows: pd.DataFrame, factors: Sequence[str], mae: float = np.nan) -> SurfaceEstimator:
    return SurfaceEstimator.fit(_weather(rows), rows[SURFACE].to_numpy(float), factors, mae)


def _mae(estimate: Floats, truth: Floats) -> float:
    return float(np.nanmean(np.abs(estimate - truth)))


def _naive(earlier: pd.DataFrame, later: pd.DataFrame, key: list[str]) -> tuple[str, Floats]:
    if ANCHOR in key:
        return "the air temperature", later[ANCHOR].to_numpy(float)
    return "the earlier mean", np.full(len(later), earlier[SURFACE].mean())


def _rivals(earlier: pd.DataFrame, later: pd.DataFrame, selection: Selection) -> dict[str, Floats]:
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.linear_model import LinearRegression
    from xgboost import XGBRegressor

    key, every = selection.key, [factor.name for factor in selection.factors]
    estimates = {}
    if every != key:
        estimates["GBDT on every factor"] = _fit(earlier, every).predict(_weather(later))
    rivals: dict[str, Any] = {
        "Random forest of 12 trees": RandomForestRegressor(12, random_state=0),
        "Linear regression": LinearRegression(),
    }
    if ANCHOR in key:
        rivals["GBDT as published, not starting from the air"] = XGBRegressor(n_estimators=TREES, **PARAMETERS)
    complete = earlier.dropna(subset=key)
    if len(complete) >= key_factors.MIN_HOURS:
        for name, model in rivals.items():
            model.fit(complete[key], complete[SURFACE])
            estimates[name] = model.predict(later[key].fillna(complete[key].mean()))
    return estimates


def _label(field: str) -> str:
    return field.replace("_temp", " temperature").replace("_", " ")


def _verdict(factor: Factor, key: list[str]) -> str:
    by_rules = abs(factor.shift) >= key_factors.MIN_SHIFT
    if factor.name in key:
        return "key" if by_rules and factor.is_key else "key, by its correlation alone"
    if by_rules:
        return "dropped: it does not correlate with the surface"
    return "dropped: " + (
        "in the rules of under two surface grades" if np.isnan(factor.shift) else "its grade stays put"
    )


def _describe_factors(report: Report, selection: Selection) -> None:
    key, factors, surface = selection.key, selection.factors, selection.gradings[SURFACE]
    report.heading("Key factors").text(
        f"The key factors are: {', '.join(map(_label, key))}. A factor is key when it appears in the rules of several "
        "surface grades and its own grade changes with them. The middle columns give its mean grade in the rules for "
        "each surface grade, counted from 1. Pearson's r with the surface temperature is the cross-check."
    )
    grades = sorted({grade for factor in factors for grade in factor.mean_grades})
    columns = {f"Surface {surface.name(g)}": [f.mean_grades.get(g, np.nan) + 1 for f in factors] for g in grades}
    table = {
        "Factor": [_label(factor.name) for factor in factors],
        "Hours measured": [factor.coverage for factor in factors],
        **columns,
        "Pearson's r": [factor.pearson_r for factor in factors],
        "Verdict": [_verdict(factor, key) for factor in factors],
    }
    report.table(pd.DataFrame(table), {"Hours measured": ".0%", "Pearson's r": "+.2f", **dict.fromkeys(columns, ".1f")})
    if absent := [_label(name) for name in CANDIDATES if name not in selection.gradings]:
        report.text(f"Not considered, being constant or seldom measured: {', '.join(absent)}.")
    bars = [
        Bar(name=name, x=[_label(f.name) for f in chosen], y=[f.pearson_r for f in chosen])
        for name, wanted in (("key", True), ("dropped", False))
        if (chosen := [factor for factor in factors if (factor.name in key) == wanted])
    ]
    axis = {"title": "Pearson's r with the surface", "range": [-1, 1]}
    report.figure(Figure(bars, {"yaxis": axis, "height": 320}))


def _describe_rules(report: Report, selection: Selection) -> None:
    rules, gradings = selection.rules, selection.gradings
    report.heading("Grades and rules", 3)
    edges = [(_label(name), ", ".join(f"{edge:g}" for edge in g.edges), g.unit) for name, g in gradings.items()]
    report.table(pd.DataFrame(edges, columns=["Quantity", "Edges between its grades", "Unit"]))
    report.text(
        f"Apriori found {len(rules):,} rules that no shorter rule explains, in {rules.rows:,} station hours, with "
        f"support {selection.min_support:.2g}, confidence {key_factors.MIN_CONFIDENCE} and at most "
        f"{key_factors.MAX_BODY} conditions. These are the commonest for each surface grade."
    )
    by_support = rules[np.argsort(-rules.count, kind="stable")]
    shown = [
        (
            " and ".join(f"{_label(name)} {gradings[name].name(grade)}" for name, grade in rule.body),
            gradings[SURFACE].name(rule.head[1]),
            rule.hits,
            rule.confidence,
            rule.lift,
        )
        for head in range(len(rules.heads))
        for rule in by_support[by_support.head == head][:RULES_SHOWN]
    ]
    table = pd.DataFrame(shown, columns=["If", "The surface is", "Hours", "Confidence", "Lift"])
    report.table(table, {"Confidence": ".1%", "Lift": ".2f"})


def _describe_models(report: Report, estimates: dict[str, Floats], later: pd.DataFrame, score: Score) -> None:
    truth = later[SURFACE].to_numpy(float)
    report.heading(MODEL_HEADING).text(
        "This model stands in for a surface sensor that has failed. It is no forecast. Each model below learned from "
        f"the hours before {moment(later['time'].min()):%Y-%m-%d %H:%M} UTC and is scored on {len(later):,} station "
        "hours from then on. The model in use is built like the first, from the whole span."
    )
    errors = [
        (name, np.nanmean((e - truth) ** 2), _mae(e, truth), np.nanmean(e - truth)) for name, e in estimates.items()
    ]
    columns = ["Model", "MSE (°C²)", "MAE (°C)", "Mean error (°C)"]
    report.table(pd.DataFrame(errors, columns=columns), dict(zip(columns[1:], (".2f", ".2f", "+.2f"), strict=True)))
    if score.value >= 0.95 * score.baseline:
        report.warning(f"On these hours the model is little or no better than taking {score.baseline_name}.")
