"""From drivers' hours to a bundle of trees: `train drivers` on a recording, and retraining on stored history."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from scipy.stats import binomtest

from roadwatch.models.bundle import REPORT_FILE, Bundle
from roadwatch.models.driving.risk_trees.alert_map_fitting import History
from roadwatch.models.driving.risk_trees.coaching import with_rules, without_faded_rules
from roadwatch.models.driving.risk_trees.fitting import fit_fleet
from roadwatch.models.driving.risk_trees.gate import last_third
from roadwatch.models.driving.risk_trees.scores import Outcome, advice_scores, tree_scores
from roadwatch.models.driving.risk_trees.trees import TREES_FILE, FleetTrees
from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import GroupSettings
from roadwatch.progress import progress
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Alert, Score, Trip, last_revisions, moment
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.text import counted
from roadwatch.trainer.drivers.history import driver_hours
from roadwatch.trainer.drivers.report import write_report
from roadwatch.trainer.drivers.trial import Trial, split, try_out
from roadwatch.trainer.verdict import Verdict

_MIN_NEW_HOURS = 30  # a third of them are the test
_SIGNIFICANCE = 0.01  # strict, since a fleet with no trees is tried again every day


def train(stints: Sequence[Stint], alerts: Sequence[Alert], trips: Sequence[Trip], settings: GroupSettings) -> Bundle:
    """The scores are of trees that saw the first two thirds of the hours. The bundle's trees then learn from all."""
    alerts, trips = last_revisions(alerts), last_revisions(trips)
    history = driver_hours(stints, alerts, settings)
    if not history:
        raise InputError("the recording holds no trips: the drivers' trees need speeds or positions of moving vehicles")
    starts = _starts(history)
    cut = last_third(starts)
    earlier, later = split(history, cut)

    trial = None
    with progress("Fitting a tree for each driver", 3 * len(history)) as advance:
        if cut > starts.min():
            selected = with_rules(fit_fleet(earlier, settings, advance), earlier, settings.trees)
            unselected = fit_fleet(earlier, settings, advance, selecting=False)
            trial = Trial(cut, try_out(selected, later), try_out(unselected, later))
        trees = with_rules(fit_fleet(history, settings, advance), history, settings.trees)

    scores = trial.selected.scores + advice_scores(trial.selected.advisories) if trial else []
    report = write_report(trees, history, trial, alerts, trips, settings)
    files = {TREES_FILE: msgspec.json.encode(trees), REPORT_FILE: report.encode()}
    first, last = min(stint.start for stint in stints), max(stint.end for stint in stints)
    return Bundle("drivers", moment(first), moment(last), scores, files)


def retrain(history: History, present: Bundle | None, settings: GroupSettings) -> Verdict:
    """New trees, if they beat the naive answer and the present trees on the latest hours, which neither learned from.

    Otherwise the present trees stay, less any rule that the hours since their training contradict.
    """
    since = present.trained_until.timestamp() if present else -np.inf
    unseen = split(history, np.nextafter(since, np.inf))[1]
    starts = _starts(unseen)
    if len(starts) < _MIN_NEW_HOURS or (cut := last_third(starts)) == _starts(history).min():
        driving = f"driving in {counted(len(starts), 'hour')}{' since the live trees were trained' if present else ''}"
        needs = f"{_MIN_NEW_HOURS} hours, and not all at once"
        verdict = Verdict(None, f"Too little driving yet: the store has {driving}. Training needs {needs}.")
    else:
        verdict = _challenge(history, cut, present, settings)
    if verdict.bundle or present is None:
        return verdict
    trees = FleetTrees.from_bundle(present)
    checked = without_faded_rules(trees, unseen, settings.trees)
    if not (faded := _count_rules(trees) - _count_rules(checked)):
        return verdict
    message = f"{verdict.message} The live trees stay, less {counted(faded, 'rule')} that no longer held."
    return Verdict(replace(present, files={TREES_FILE: msgspec.json.encode(checked)}), message)


def _challenge(history: History, cut: float, present: Bundle | None, settings: GroupSettings) -> Verdict:
    earlier, later = split(history, cut)
    with progress("Fitting a tree for each driver", len(history)) as advance:
        trees = fit_fleet(earlier, settings, advance)
    result = try_out(trees, later)
    scores = result.scores
    accuracy = scores[0]
    tested = f"On the latest {counted(accuracy.cases, 'hour')}, new trees were right in {accuracy.value:.0%}"
    naive = f"always naming each driver's commonest label ({accuracy.baseline:.0%})"
    if not (all(score.value > score.baseline for score in scores) and _wins_beyond_chance(result.outcomes)):
        return Verdict(None, f"{tested}, which is not clearly better than {naive}.")
    if present:
        live = tree_scores(try_out(FleetTrees.from_bundle(present), later).outcomes)
        against_live = [
            Score(ours.name, ours.value, theirs.value, "the bundle before", ours.cases)
            for ours, theirs in zip(scores, live, strict=True)
        ]
        rival = f"the live trees ({live[0].value:.0%})"
        # Accuracy decides, since macro-F1 favours a tree that has fitted noise and so guesses at the rare labels.
        if [score.value for score in scores] <= [score.value for score in live]:
            return Verdict(None, f"{tested}, and were no better than {rival}.")
        scores, naive = scores + against_live, f"{rival} and {naive}"
    files = {TREES_FILE: msgspec.json.encode(with_rules(trees, history, settings.trees))}
    bundle = Bundle("drivers", moment(_starts(history).min()), moment(cut - 1), scores, files)
    return Verdict(bundle, f"{tested}. They beat {naive}, and went live.")


def _wins_beyond_chance(outcomes: Counter[Outcome]) -> bool:
    """A sign test on the hours in which only the trees, or only the naive answer, were right."""
    wins = sum(n for outcome, n in outcomes.items() if outcome.predicted == outcome.truth != outcome.usual)
    losses = sum(n for outcome, n in outcomes.items() if outcome.usual == outcome.truth != outcome.predicted)
    return wins > losses and bool(binomtest(wins, wins + losses, alternative="greater").pvalue <= _SIGNIFICANCE)


def _starts(history: History) -> Floats:
    return np.array([hour.when.start for hours in history.values() for hour in hours])


def _count_rules(trees: FleetTrees) -> int:
    return sum(len(tree.reliable_rules) for tree in (trees.fleet, *trees.drivers.values()))
