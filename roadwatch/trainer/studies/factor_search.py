"""The three genetic searches, each tuned and then run many times on the training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from roadwatch.models.elm.base import BaseELM
from roadwatch.models.elm.discriminative_elm import DELMClassifier
from roadwatch.models.elm.elm import ELMClassifier
from roadwatch.models.elm.genetic_selector import GeneticSelector
from roadwatch.models.elm.kernel_elm import KELMClassifier
from roadwatch.models.elm.subset_accuracy import SubsetAccuracy
from roadwatch.telemetry.progress import Advance
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.splits import Indices, folds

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


def search(model: str, train: Crashes, test: Crashes, runs: int, seed: int, advance: Advance) -> Search:
    """The test rows are only predicted, once a run. With one seed, every model gets the same validation rows."""
    random = np.random.default_rng(seed)
    X, factor_of, names = train.dummies(), train.factor_of_dummies(), train.factors.columns
    machine, grid = MACHINES[model]
    splits, settings = folds(train.codes, train.groups, 3, random), list(ParameterGrid(grid))
    accuracies = [
        SubsetAccuracy(clone(machine).set_params(**setting), X, train.codes, np.zeros_like(factor_of), splits)(
            np.array([True])
        )
        for setting in settings
    ]
    machine = clone(machine).set_params(**settings[int(np.argmax(accuracies))])
    if "random_state" in machine.get_params():
        machine.set_params(random_state=None)  # the selector draws another hidden layer for each run
    advance(1)

    records, kept, histories, predictions = [], [], [], []
    for run in range(1, runs + 1):
        validation = folds(train.codes, train.groups, 3, random)[:1]
        selector = GeneticSelector(machine, factors=factor_of, cv=validation, random_state=int(random.integers(2**31)))
        selector.fit(X, train.codes)
        predictions.append(selector.estimator_.predict(selector.transform(test.dummies())))
        kept.append(np.isin(np.arange(len(names)), factor_of[selector.support_]))
        histories.append(selector.history_)
        records.append(
            {
                "Run": run,
                "Generations": len(selector.history_),
                "Fitness": selector.fitness_,
                "Validation accuracy": selector.accuracy_,
                "Test accuracy": (predictions[-1] == test.codes).mean(),
                "Factors kept": kept[-1].sum(),
                "Factors": ", ".join(names[kept[-1]]),
            }
        )
        advance(1)
    tuning = pd.DataFrame(settings).rename(columns={"n_hidden": "Hidden nodes"})
    tuning["Validation accuracy"] = accuracies
    tuning = tuning.sort_values("Validation accuracy", ascending=False, kind="stable")
    return Search(tuning, pd.DataFrame(records), pd.DataFrame(kept, columns=names), histories, np.array(predictions))
