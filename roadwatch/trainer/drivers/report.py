"""The report of `train drivers`: how far to trust the trees, and each driver's rules and trend."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

import pandas as pd
from plotly.graph_objects import Figure

from roadwatch.models.driving.risk_trees import rule_text
from roadwatch.models.driving.risk_trees.fitting import fit_tree
from roadwatch.models.driving.risk_trees.hours import EXPECTED_ALERT, NO_ALERT, Hour
from roadwatch.models.driving.risk_trees.scores import Outcome, tree_scores
from roadwatch.models.driving.risk_trees.trees import DriverTree, FleetTrees
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Score
from roadwatch.telemetry.text import counted
from roadwatch.trainer.drivers.trend import Trend, daily_rates, trend
from roadwatch.trainer.report import Report

_RULES_SHOWN = 12
_MAX_CHARTS = 60  # more make a browser crawl
_FEW_HOURS = 100
_FEATURE_NAMES = {
    "day": "workday or not",
    "clock": "time of day",
    "previous": "the hour before",
    "hours_driven": "time into the trip",
    EXPECTED_ALERT: "the alert that the alert map expects",
}


def write_report(
    trees: FleetTrees,
    history: Mapping[str, Sequence[Hour]],
    scores: Sequence[Score],
    predictions: Mapping[str, Counter[Outcome]],
    cut: float,
    days: pd.DataFrame,
    settings: GroupSettings,
) -> str:
    report = Report("Drivers' alert patterns")
    report.text(
        f"{counted(len(history), 'driver')} and {trees.fleet.hours:,} local hours ({settings.timezone.key}), from "
        f"{days['day'].min()} to {days['day'].max()}. A vehicle stands for its driver where none is named. A tree "
        "names the commonest alert of an hour from the circumstances of that hour. It shows what goes together, "
        "not what causes what."
    )
    if settings.country is None:
        report.text("No country is set, so Saturday and Sunday are the days off, and public holidays are workdays.")
    _add_scores(report, scores, datetime.fromtimestamp(cut, settings.timezone))

    days_of = {str(driver): rows for driver, rows in days.groupby("driver")}
    trends = {driver: trend(days_of[driver]) for driver in history}
    overview = pd.DataFrame(
        [_overview(driver, trees, days_of[driver], trends[driver], predictions.get(driver)) for driver in history]
    ).sort_values("Alerts per hour", ascending=False)
    report.heading("Drivers").text(
        "Routes and equipment differ, so a higher rate alone does not make a worse driver. A unit that reports only "
        "its alerts is not seen while it has none: its hours are too few, and its rate too high."
    )
    formats = {"Driving hours": ",.1f", "Alerts per hour": ",.1f", "Tree right": ".0%", "Commonest right": ".0%"}
    report.table(overview, formats)

    report.heading("The fleet's tree").text(f"It serves drivers with fewer than {settings.trees.min_hours} hours.")
    fleet_days = days.groupby("day", as_index=False)[["alerts", "hours"]].sum()
    _add_trend(report, trend(fleet_days), fleet_days, with_chart=True)
    _add_rules(report, trees.fleet, settings)
    report.heading("Each driver")
    if trees.alert_map:
        report.text(
            "The alert map gives the alerts that each place and speed tend to bring, from those of the whole fleet, "
            "scaled by the driver's own tendencies. Rules that use it predict best, but the route is not the driver's "
            "doing: the rules without it say more about what to coach. Those are not scored and give no advisories."
        )
    for place, driver in enumerate(overview["Driver"]):
        report.heading(driver, 3)
        _add_trend(report, trends[driver], days_of[driver], with_chart=place < _MAX_CHARTS)
        if driver in trees.drivers:
            _add_rules(report, trees.drivers[driver], settings)
            if any(c.feature == EXPECTED_ALERT for rule in trees.drivers[driver].rules for c in rule.conditions):
                report.text("Without the alert map:")
                report.table(_rules(fit_tree(history[driver], settings), settings).iloc[:, :3], {"Right": ".0%"})
        else:
            report.text(f"Too few hours ({len(history[driver])}) for a tree of their own: the fleet's applies.")
    return report.html()


def _add_scores(report: Report, scores: Sequence[Score], cut: datetime) -> None:
    report.heading("How far to trust the trees")
    if not scores:
        report.warning("The recording lies within one hour, so the trees could not be tested on later driving.")
        return
    report.text(
        f"Trees learned from the hours before {cut:%Y-%m-%d %H:%M} and were tested on the rest, beside always naming "
        "the driver's commonest label. Macro-F1 weighs alike each label that has at least 1% of the hours. The rules "
        "below then learned from all the hours, and are counted on those same hours, which flatters them."
    )
    columns = ["Measure", "Trees", "Driver's commonest", "Hours tested"]
    report.table(pd.DataFrame([(s.name, s.value, s.baseline, s.cases) for s in scores], columns=columns))
    accuracy, macro_f1 = scores[:2]
    if accuracy.cases < _FEW_HOURS:
        report.warning(f"The test has only {counted(accuracy.cases, 'hour')}, too few to judge the trees by.")
    if accuracy.value <= accuracy.baseline or macro_f1.value <= macro_f1.baseline:
        report.warning("The trees are no better than naming each driver's commonest label. Do not coach by them.")
    report.warning(
        "Speed gates some alerts: speeding needs it, and collision-avoidance units give some types only in a band of "
        "speeds (UFCW at a crawl, lane departure when fast). So speed predicts the type partly by design, the more so "
        "where a unit reports its speed only with an alert."
    )


def _overview(
    driver: str, trees: FleetTrees, days: pd.DataFrame, change: Trend, outcomes: Counter[Outcome] | None
) -> dict[str, object]:
    hours, alerts = float(days["hours"].sum()), int(days["alerts"].sum())
    accuracy = next(iter(tree_scores(outcomes or Counter())), None)
    return {
        "Driver": driver,
        "Driving hours": hours,
        "Alerts": alerts,
        "Alerts per hour": alerts / hours if len(daily_rates(days)) else float("nan"),
        "Trend": change.verdict,
        "Commonest label": trees.usual_of(driver).replace("_", " "),
        "Hours tested": accuracy.cases if accuracy else 0,
        "Tree right": accuracy.value if accuracy else float("nan"),
        "Commonest right": accuracy.baseline if accuracy else float("nan"),
    }


def _add_trend(report: Report, change: Trend, days: pd.DataFrame, with_chart: bool) -> None:
    if change.earlier is None:
        report.text("Trend: too few days of driving to tell.")
        return
    report.text(
        f"Trend: {change.verdict}. {change.earlier:,.1f} alerts per hour in the first half of the days driven, "
        f"and {change.later:,.1f} in the second."
    )
    if with_chart:
        rates = daily_rates(days)
        figure = Figure(layout={"height": 200, "yaxis": {"title": "alerts per hour"}, "margin": {"t": 10, "b": 30}})
        report.figure(figure.add_bar(x=[str(day) for day in rates["day"]], y=rates["rate"].round(2).tolist()))


def _rules(tree: DriverTree, settings: GroupSettings) -> pd.DataFrame:
    rules = [rule for rule in tree.rules if rule.hits]
    # Reliable rules come first already; after them, alerts matter more than quiet hours.
    rules.sort(key=lambda rule: rule.label == NO_ALERT)
    rows = [
        (rule_text.sentence(rule, settings.speed_unit), rule.hours, rule.hits / rule.hours, rule.reliable)
        for rule in rules[:_RULES_SHOWN]
    ]
    return pd.DataFrame(rows, columns=["Rule", "Hours", "Right", "Gives advisories"])


def _add_rules(report: Report, tree: DriverTree, settings: GroupSettings) -> None:
    rules = _rules(tree, settings)
    report.table(rules, {"Right": ".0%"})
    features = dict.fromkeys(_feature_name(feature.name) for feature in tree.saved.features)
    hidden = sum(rule.hits > 0 for rule in tree.rules) - len(rules)
    rest = f" {hidden} more rules are not shown." if hidden else ""
    report.text(f"Features offered to the tree: {', '.join(features)}.{rest}")


def _feature_name(name: str) -> str:
    return "shares of slow driving" if name.startswith("under_") else _FEATURE_NAMES.get(name, name.replace("_", " "))
