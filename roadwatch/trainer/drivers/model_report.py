"""The last part of the drivers' report: how far to trust the trees, and what Apriori's selection did for them."""

from datetime import datetime

import pandas as pd

from roadwatch.models.driving.risk_trees.scores import tree_scores
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.text import counted
from roadwatch.trainer.drivers.trial import Result, Trial
from roadwatch.trainer.report import Report

_FEW_HOURS = 100


def describe_model(report: Report, trees: FleetTrees, trial: Trial | None, settings: GroupSettings) -> None:
    report.heading("The model's figures").text(
        "A tree names the commonest alert of an hour from the circumstances of that hour. These learned from "
        f"{counted(trees.fleet.hours, 'local hour')}. The fleet's tree serves drivers with fewer than "
        f"{settings.trees.min_hours}."
    )
    if settings.country is None:
        report.text("No country is set, so Saturday and Sunday are the days off, and public holidays are workdays.")
    if trial is None:
        report.warning("The recording lies within one hour, so the trees could not be tested on later driving.")
        return
    _add_scores(report, trial, settings)
    report.heading("For each driver", 3)
    rows = [
        (driver, accuracy.cases, accuracy.value, accuracy.baseline)
        for driver, outcomes in trial.selected.by_driver.items()
        for accuracy in tree_scores(outcomes)[:1]
    ]
    table = pd.DataFrame(rows, columns=["Driver", "Hours tested", "Tree right", "Commonest right"])
    report.table(table, {"Tree right": ".0%", "Commonest right": ".0%"})


def _add_scores(report: Report, trial: Trial, settings: GroupSettings) -> None:
    accuracy, macro_f1 = trial.selected.scores
    report.text(
        f"Trees learned from the hours before {datetime.fromtimestamp(trial.cut, settings.timezone):%Y-%m-%d %H:%M}, "
        f"and were tested on the other {accuracy.cases:,}. Macro-F1 weighs alike each label that has at least 1% of "
        "the hours. Nodes and features are means over the drivers' trees."
    )
    rows = [
        _row("With Apriori's selection", trial.selected),
        _row("Without selection", trial.unselected),
        {"Answer": "The driver's commonest label", "Accuracy": accuracy.baseline, "Macro-F1": macro_f1.baseline},
    ]
    report.table(pd.DataFrame(rows), {"Accuracy": ".1%", "Nodes": ".1f", "Features offered": ".1f"})
    if accuracy.cases < _FEW_HOURS:
        report.warning(f"The test has only {counted(accuracy.cases, 'hour')}, too few to judge the trees by.")
    if accuracy.value <= accuracy.baseline or macro_f1.value <= macro_f1.baseline:
        report.warning("The trees are no better than naming each driver's commonest label. Do not coach by them.")
    report.text(
        "Speed gates some alerts: speeding needs it, and collision-avoidance units give some types only in a band of "
        "speeds. So speed predicts the type partly by design, and no pattern above uses it for those alerts. A unit "
        "that reports only its alerts is not seen while it has none: its hours are too few, and its rate too high."
    )


def _row(name: str, result: Result) -> dict[str, object]:
    accuracy, macro_f1 = result.scores
    figures = {"Accuracy": accuracy.value, "Macro-F1": macro_f1.value}
    return {"Answer": name, **figures, "Nodes": float(result.nodes), "Features offered": float(result.features)}
