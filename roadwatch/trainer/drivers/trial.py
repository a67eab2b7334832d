"""Tries trees on hours that they did not learn from."""

from collections import Counter
from statistics import mean
from typing import NamedTuple

from roadwatch.models.driving.risk_trees.alert_map_fitting import History
from roadwatch.models.driving.risk_trees.scores import Outcome, tree_scores
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.telemetry.events import Score


class Result(NamedTuple):
    by_driver: dict[str, Counter[Outcome]]
    outcomes: Counter[Outcome]  # of all the drivers
    advisories: Counter[Outcome]  # of the hours in which a rule would have advised, with its alert as the prediction
    nodes: float  # of a driver's tree, on average; of the fleet's, if no driver has one
    features: float  # offered to such a tree, with the conjunctions

    @property
    def scores(self) -> list[Score]:
        return tree_scores(self.outcomes)


class Trial(NamedTuple):
    """Trees that learned from the hours before `cut`, with Apriori's selection and without, on the later hours."""

    cut: float
    selected: Result
    unselected: Result


def split(history: History, cut: float) -> tuple[History, History]:
    """The hours before the cut, and the rest."""
    earlier = {driver: [hour for hour in hours if hour.when.start < cut] for driver, hours in history.items()}
    return earlier, {driver: hours[len(earlier[driver]) :] for driver, hours in history.items()}


def try_out(trees: FleetTrees, history: History) -> Result:
    by_driver, outcomes, advisories = {}, Counter[Outcome](), Counter[Outcome]()
    for driver, hours in history.items():
        usual, rows = trees.usual_of(driver), [trees.features(driver, hour) for hour in hours]
        predicted = trees.of(driver).predict(rows)
        by_driver[driver] = Counter(Outcome(h.label, label, usual) for h, label in zip(hours, predicted, strict=True))
        outcomes.update(by_driver[driver])
        for hour, row in zip(hours, rows, strict=True):
            if rule := trees.advice(driver, row):
                advisories[Outcome(hour.label, rule.label, usual)] += 1
    fitted = [each.tree for each in trees.drivers.values() or [trees.fleet]]
    nodes, features = mean(tree.n_nodes for tree in fitted), mean(len(tree.features) for tree in fitted)
    return Result(by_driver, outcomes, advisories, nodes, features)
