"""The three genetic searches, each tuned and then run many times on the training rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.parallel import Parallel, delayed

from roadwatch.models.elm.base import BaseELM
from roadwatch.models.elm.discriminative_elm import DELMClassifier
from roadwatch.models.elm.elm import ELMClassifier
from roadwatch.models.elm.genetic_selector import GeneticSelector
from roadwatch.models.elm.kernel_elm import KELMClassifier
from roadwatch.progress import Advance
from roadwatch.telemetry.readings import Mask
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.splits import Indices, folds

_MIN_RUNS_FOR_PARALLEL = 4
_C = [0.02, 0.1, 0.5, 2, 10, 100]
_HIDDEN = [2, 5, 8, 10, 20, 50, 100]
MACHINES: dict[str, tuple[BaseELM, dict[str, list[Any]]]] = {
    "GA-D-ELM": (DELMClassifier(random_state=0), {"C": _C, "n_hidden": _HIDDEN}),
    "GA-K-ELM": (KELMClassifier(), {"C": _C}),
    "GA-ELM": (ELMClassifier(random_state=0), {"C": _C, "n_hidden": _HIDDEN}),
}


@dataclass(frozen=True)
class Search:
    tuning: pd.DataFrame  # validation accuracy for each setting, best first
    runs: pd.DataFrame
    kept: pd.DataFrame  # a row for each run and a column for each factor
    histories: list[list[float]]
    predictions: Indices  # a row for each run and a column for each test row


class _Run(NamedTuple):
    kept: Mask
    history: list[float]
    validation_accuracy: float
    predictions: Indices


def search(model: str, train: Crashes, test: Crashes, runs: int, seed: int, advance: Advance) -> Search:
    """The test rows are only predicted, once a run. With one seed, every model gets the same validation rows."""
    first, *randoms = np.random.default_rng(seed).spawn(runs + 1)
    machine, tuning = _tune(*MACHINES[model], train, first)
    advance(1)
    done: list[_Run] = []
    in_parallel = Parallel(n_jobs=-1 if runs >= _MIN_RUNS_FOR_PARALLEL else 1, return_as="generator")
    for run in in_parallel(delayed(_run)(machine, train, test, random) for random in randoms):
        done.append(run)
        advance(1)

    kept = pd.DataFrame([run.kept for run in done], columns=train.factors.columns)
    predictions = np.array([run.predictions for run in done])
    records = {
        "Run": range(1, runs + 1),
        "Generations": [len(run.history) for run in done],
        "Fitness": [run.history[-1] for run in done],
        "Validation accuracy": [run.validation_accuracy for run in done],
        "Test accuracy": (predictions == test.codes).mean(axis=1),
        "Factors kept": kept.sum(axis=1),
        "Factors": [", ".join(kept.columns[run.kept]) for run in done],
    }
    return Search(tuning, pd.DataFrame(records), kept, [run.history for run in done], predictions)


def _tune(
    machine: BaseELM, grid: dict[str, list[Any]], train: Crashes, random: np.random.Generator
) -> tuple[BaseELM, pd.DataFrame]:
    """A grid search by cross-validation on all the factors, before any genetic search."""
    X, y, splits = train.dummies(), train.codes, folds(train.codes, train.groups, 3, random)
    settings = list(ParameterGrid(grid))
    accuracies = []
    for setting in settings:
        candidate = clone(machine).set_params(**setting)
        accuracies.append(np.mean([candidate.fit(X[fit], y[fit]).score(X[check], y[check]) for fit, check in splits]))
    best = clone(machine).set_params(**settings[int(np.argmax(accuracies))])
    if "random_state" in best.get_params():
        best.set_params(random_state=None)  # the selector draws another hidden layer for each run
    tuning = pd.DataFrame(settings).rename(columns={"n_hidden": "Hidden nodes"})
    tuning["Validation accuracy"] = accuracies
    return best, tuning.sort_values("Validation accuracy", ascending=False, kind="stable")


def _run(machine: BaseELM, train: Crashes, test: Crashes, random: np.random.Generator) -> _Run:
    factor_of, validation = train.factor_of_dummies(), folds(train.codes, train.groups, 3, random)[:1]
    selector = GeneticSelector(machine, factors=factor_of, cv=validation, random_state=int(random.integers(2**31)))
    selector.fit(train.dummies(), train.codes)
    kept = np.isin(np.arange(train.factors.shape[1]), factor_of[selector.support_])
    predictions = selector.estimator_.predict(selector.transform(test.dummies()))
    return _Run(kept, selector.history_, selector.accuracy_, predictions)
