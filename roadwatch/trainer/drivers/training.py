"""`train drivers`: a recording, with its alerts and trips, to a tree for each driver and a report."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from roadwatch.models.bundle import REPORT_FILE, Bundle
from roadwatch.models.driving.risk_trees.alert_map_fitting import History
from roadwatch.models.driving.risk_trees.fitting import fit_fleet
from roadwatch.models.driving.risk_trees.scores import Outcome, advice_scores, tree_scores
from roadwatch.models.driving.risk_trees.trees import TREES_FILE, FleetTrees
from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import GroupSettings
from roadwatch.progress import progress
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Alert, Trip, last_revisions, moment
from roadwatch.trainer.drivers.history import driver_hours
from roadwatch.trainer.drivers.report import write_report
from roadwatch.trainer.drivers.trend import daily_driving

_LEARNING_SHARE = 2 / 3


def train(stints: Sequence[Stint], alerts: Sequence[Alert], trips: Sequence[Trip], settings: GroupSettings) -> Bundle:
    """The scores are of trees that saw the first two thirds of the hours. The bundle's trees then learn from all."""
    trips = last_revisions(trips)
    history = driver_hours(stints, alerts, settings)
    starts = sorted(hour.when.start for hours in history.values() for hour in hours)
    if not starts:
        raise InputError("the recording holds no trips: the drivers' trees need speeds or positions of moving vehicles")
    cut = starts[int(len(starts) * _LEARNING_SHARE)]
    earlier = {driver: [hour for hour in hours if hour.when.start < cut] for driver, hours in history.items()}

    predictions: dict[str, Counter[Outcome]] = {}
    advisories: Counter[Outcome] = Counter()
    with progress("Fitting a tree for each driver", 2 * len(history)) as advance:
        if cut > starts[0]:
            later = {driver: hours[len(earlier[driver]) :] for driver, hours in history.items()}
            predictions, advisories = try_out(fit_fleet(earlier, settings, advance), later)
        trees = fit_fleet(history, settings, advance)
    pooled: Counter[Outcome] = Counter()
    for outcomes in predictions.values():
        pooled.update(outcomes)
    scores = tree_scores(pooled) + advice_scores(advisories)

    report = write_report(trees, history, scores, predictions, cut, daily_driving(history, trips, settings), settings)
    files = {TREES_FILE: msgspec.json.encode(trees), REPORT_FILE: report.encode()}
    first, last = min(stint.start for stint in stints), max(stint.end for stint in stints)
    return Bundle("drivers", moment(first), moment(last), scores, files)


def try_out(trees: FleetTrees, history: History) -> tuple[dict[str, Counter[Outcome]], Counter[Outcome]]:
    """Each driver's predictions for these hours, and those of the hours in which a reliable rule held."""
    predictions = {}
    advisories: Counter[Outcome] = Counter()
    for driver, hours in history.items():
        tree, usual, rows = trees.of(driver), trees.usual_of(driver), [trees.features(driver, h) for h in hours]
        outcomes = [Outcome(hour.label, label, usual) for hour, label in zip(hours, tree.predict(rows), strict=True)]
        predictions[driver] = Counter(outcomes)
        advisories.update(outcome for outcome, row in zip(outcomes, rows, strict=True) if trees.advice(driver, row))
    return predictions, advisories
