"""The training report: the key factors and their rules, and the forecaster."""

import numpy as np
import pandas as pd
from plotly.graph_objects import Bar, Figure, Scatter

from roadwatch.models.pavement import key_factors
from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.key_factors import CANDIDATES, SURFACE, Factor, Selection
from roadwatch.models.pavement.leads import LEADS, SCORED_LEADS
from roadwatch.telemetry.events import moment
from roadwatch.trainer.pavement.cases import Cases
from roadwatch.trainer.report import Report

RULES_SHOWN = 6  # for each surface grade


def label(field: str) -> str:
    return field.replace("_temp", " temperature").replace("_", " ")


def _verdict(factor: Factor, key: list[str]) -> str:
    by_rules = abs(factor.shift) >= key_factors.MIN_SHIFT
    if factor.name in key:
        return "key" if by_rules and factor.is_key else "key, by its correlation alone"
    if by_rules:
        return "dropped: it does not correlate with the surface"
    why = "in the rules of under two surface grades" if np.isnan(factor.shift) else "its grade stays put"
    return f"dropped: {why}"


def describe_factors(report: Report, selection: Selection) -> None:
    key, factors, surface = selection.key, selection.factors, selection.gradings[SURFACE]
    report.heading("Key factors").text(
        f"The key factors are: {', '.join(map(label, key))}. A factor is key when it appears in the rules of several "
        "surface grades and its own grade changes with them. The middle columns give its mean grade in the rules for "
        "each surface grade, counted from 1. Pearson's r with the surface temperature is the cross-check."
    )
    grades = sorted({grade for factor in factors for grade in factor.mean_grades})
    columns = {f"Surface {surface.name(g)}": [f.mean_grades.get(g, np.nan) + 1 for f in factors] for g in grades}
    table = {
        "Factor": [label(factor.name) for factor in factors],
        "Hours measured": [factor.coverage for factor in factors],
        **columns,
        "Pearson's r": [factor.pearson_r for factor in factors],
        "Verdict": [_verdict(factor, key) for factor in factors],
    }
    report.table(pd.DataFrame(table), {"Hours measured": ".0%", "Pearson's r": "+.2f", **dict.fromkeys(columns, ".1f")})
    if absent := [label(name) for name in CANDIDATES if name not in selection.gradings]:
        report.text(f"Not considered, being constant or seldom measured: {', '.join(absent)}.")
    bars = [
        Bar(name=name, x=[label(f.name) for f in chosen], y=[f.pearson_r for f in chosen])
        for name, wanted in (("key", True), ("dropped", False))
        if (chosen := [factor for factor in factors if (factor.name in key) == wanted])
    ]
    axis = {"title": "Pearson's r with the surface", "range": [-1, 1]}
    report.figure(Figure(bars, {"yaxis": axis, "height": 320}))
    _describe_rules(report, selection)


def _describe_rules(report: Report, selection: Selection) -> None:
    rules, gradings = selection.rules, selection.gradings
    report.heading("Grades and rules", 3)
    edges = [(label(name), ", ".join(f"{edge:g}" for edge in g.edges), g.unit) for name, g in gradings.items()]
    report.table(pd.DataFrame(edges, columns=["Quantity", "Edges between its grades", "Unit"]))
    report.text(
        f"Apriori found {len(rules):,} rules that no shorter rule explains, in {rules.rows:,} station hours, with "
        f"support {selection.min_support:.2g}, confidence {key_factors.MIN_CONFIDENCE} and at most "
        f"{key_factors.MAX_BODY} conditions. These are the commonest for each surface grade."
    )
    by_support = rules[np.argsort(-rules.count, kind="stable")]
    shown = [
        (
            " and ".join(f"{label(name)} {gradings[name].name(grade)}" for name, grade in rule.body),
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


def describe_forecaster(report: Report, cases: Cases, change: Values, width: Values, key: list[str]) -> None:
    """`change` and `width` are forecasts for `cases`, which are later than the forecaster's training data."""
    truth = cases.change
    forecasts = {
        "Forecast": change,
        "No change": np.zeros_like(truth),
        "As yesterday": np.nan_to_num(cases.features.ahead["shape.yesterday"]),
    }
    errors = {name: np.nanmean(np.abs(forecast - truth), axis=1) for name, forecast in forecasts.items()}
    counts = (~np.isnan(truth)).sum(axis=1)
    inside = (np.abs(change - truth) <= width).sum(axis=1) / counts
    table = pd.DataFrame({"Lead (h)": LEADS, **errors, "Inside the 80% interval": inside, "Cases": counts})
    report.heading("The forecast").text(
        f"The forecaster sees the history of the surface{''.join(f', {name}' for name in key)} and the sun. "
        f"These are its mean absolute errors in °C from {moment(cases.time[0]):%Y-%m-%d} to "
        f"{moment(cases.time[-1]):%Y-%m-%d}, having learned only from earlier hours. The bundle then learned from "
        "all hours. In service, each station's errors and the interval's width are also corrected as readings arrive."
    )
    table = table[table["Lead (h)"].isin(SCORED_LEADS)]
    if lost := ", ".join(f"+{lead} h" for lead in table["Lead (h)"][table["Forecast"] >= table["No change"]]):
        report.warning(f"At {lost} the forecast is no better than assuming no change. More history may help.")
    report.table(table, formats={"Inside the 80% interval": ".0%"})
    figure = Figure([Scatter(x=LEADS, y=error, name=name) for name, error in errors.items()])
    report.figure(figure.update_layout(xaxis_title="Hours ahead", yaxis_title="Mean absolute error (°C)"))
