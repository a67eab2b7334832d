"""The report of `train drivers`: each driver's score, worst events and what to coach, and last the model's figures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd
from plotly.graph_objects import Figure

from roadwatch.models.driving.kinds import distance_text
from roadwatch.models.driving.risk_trees import rule_text
from roadwatch.models.driving.risk_trees.gate import MIN_HOURS
from roadwatch.models.driving.risk_trees.hours import Hour
from roadwatch.models.driving.risk_trees.trees import FleetTrees, LeafRule
from roadwatch.models.driving.score import PARTS, SCORED_KINDS, DriverScore
from roadwatch.models.driving.standings import CRASH, Standing, charged_to, gravity, lowest_first, ranked_standings
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Alert, Trip
from roadwatch.telemetry.text import counted
from roadwatch.trainer.drivers.model_report import describe_model
from roadwatch.trainer.drivers.trend import Trend, daily_driving, daily_rates, trend
from roadwatch.trainer.drivers.trial import Trial
from roadwatch.trainer.report import Report

_EVENTS_SHOWN = 3
_RULES_SHOWN = 3
_MAX_CHARTS = 60  # more make a browser crawl


def write_report(
    trees: FleetTrees,
    history: Mapping[str, Sequence[Hour]],
    trial: Trial | None,
    alerts: Sequence[Alert],
    trips: Sequence[Trip],
    settings: GroupSettings,
) -> str:
    days = daily_driving(history, trips, settings)
    days_of = {str(driver): rows for driver, rows in days.groupby("driver")}
    standings = [each for each in lowest_first(ranked_standings(trips, alerts)) if each.driver in history]
    trends = {driver: trend(days_of[driver]) for driver in history}
    worst = _worst_events(alerts)

    report = Report("Drivers")
    report.text(
        f"{counted(len(history), 'driver')}, from {days['day'].min()} to {days['day'].max()} "
        f"({settings.timezone.key}), the lowest score first. 100 is driving with no alerts. Routes and equipment "
        "differ, and a vehicle stands for its driver where none is named."
    )
    report.table(
        pd.DataFrame([_overview(each, worst[each.driver], trends[each.driver], settings) for each in standings])
    )

    report.heading("Each driver")
    for place, standing in enumerate(standings):
        driver = standing.driver
        _add_standing(report, standing, worst[driver], settings)
        if driver not in trees.drivers:
            report.text(f"Too few hours ({len(history[driver])}) for a tree of their own.")
        else:
            _add_rules(report, trees.drivers[driver].reliable_rules, settings)
        _add_trend(report, trends[driver], days_of[driver], with_chart=place < _MAX_CHARTS)

    report.heading("The whole fleet")
    _add_rules(report, trees.fleet.reliable_rules, settings)
    fleet_days = days.groupby("day", as_index=False)[["alerts", "hours"]].sum()
    _add_trend(report, trend(fleet_days), fleet_days, with_chart=True)
    report.text(
        f"A pattern is shown only if it covers at least {MIN_HOURS} hours, brings clearly more alerts than the driver "
        "usually has, and held again in the last third of the hours. It shows what goes together, not a cause."
    )
    describe_model(report, trees, trial, settings)
    return report.html()


def _worst_events(alerts: Sequence[Alert]) -> dict[str, list[Alert]]:
    """Each driver's, the worst first, and of equal ones the latest."""

    def how_bad(alert: Alert) -> tuple[object, ...]:
        figures = alert.evidence.get("peak"), alert.evidence.get("threshold")
        return *gravity(alert.kind, alert.severity, *figures), alert.start

    worst: dict[str, list[Alert]] = defaultdict(list)
    for alert in sorted(alerts, key=how_bad, reverse=True):
        if alert.kind in {*SCORED_KINDS, CRASH} and len(own := worst[charged_to(alert)]) < _EVENTS_SHOWN:
            own.append(alert)
    return worst


def _overview(standing: Standing, worst: Sequence[Alert], change: Trend, settings: GroupSettings) -> dict[str, object]:
    score = standing.score
    return {
        "Driver": standing.driver,
        "Score": _score_text(score),
        "Distance": distance_text(standing.distance_km, settings.speed_unit),
        "Worst event": worst[0].message if worst else "none",
        "Coach on": PARTS[score.coach].title if score.coach else "nothing",
        "Alerts": standing.alerts,
        "Trend": change.verdict,
    }


def _score_text(score: DriverScore) -> str:
    if score.value is None:
        return score.status
    return str(score.value) if score.status == "scored" else f"{score.value} ({score.status})"


def _add_standing(report: Report, standing: Standing, worst: Sequence[Alert], settings: GroupSettings) -> None:
    score, distance = standing.score, distance_text(standing.distance_km, settings.speed_unit)
    report.heading(standing.driver, 3)
    likely = "" if score.low == score.high else f", likely {score.low} to {score.high}"
    report.text(f"Score: {_score_text(score)}{likely}. Distance: {distance}, with {counted(standing.alerts, 'alert')}.")
    if worst:
        report.text("Worst events:")
        report.bullets(
            f"{alert.start.astimezone(settings.timezone):%a %d %b %Y, %H:%M}: {alert.message}"
            + " (critical)" * (alert.severity == "critical")
            for alert in worst
        )
    if score.coach:
        part = PARTS[score.coach]
        report.warning(f"One thing to coach: {part.title.lower()}. {part.advice}")
    else:
        report.text("Nothing to coach in what was measured.")


def _add_rules(report: Report, rules: Sequence[LeafRule], settings: GroupSettings) -> None:
    if not rules:
        report.text("No reliable pattern in when the alerts come.")
        return
    report.text("When the alerts come:")
    report.bullets(
        f"{rule_text.sentence(rule, settings.speed_unit)}. It was the commonest alert in {rule.hits} of {rule.hours} "
        f"such hours, and came at {rule.lift:.1f} times the usual rate."
        for rule in rules[:_RULES_SHOWN]
    )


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
