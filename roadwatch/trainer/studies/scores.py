"""Scores on test rows, beside two baselines, and whether a difference is more than chance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from roadwatch.telemetry.readings import Floats
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.splits import Indices, folds

MAJORITY = "Majority class"
LOGISTIC = "Logistic regression"
_BASELINES = {MAJORITY: "always naming the commonest class", LOGISTIC: "logistic regression"}
_RESAMPLES = 1000


@dataclass(frozen=True)
class Comparison:
    scores: pd.DataFrame  # a row for each model
    verdicts: list[str]  # sentences on the models that beat both baselines
    doubts: list[str]  # those on the models that fail to beat both baselines

    @property
    def formats(self) -> dict[str, str]:
        return dict.fromkeys(self.scores.select_dtypes(float).columns, ".1%")


def compare(models: dict[str, Indices], train: Crashes, test: Crashes, random: np.random.Generator) -> Comparison:
    """`models` holds predicted classes for the test rows, a row for each run; runs are pooled."""
    predictions = models | {
        LOGISTIC: _logistic(train, random).predict(test.dummies()),
        MAJORITY: np.full(len(test), np.bincount(train.codes).argmax()),
    }
    size = len(test.classes)
    group_of = np.unique(test.groups, return_inverse=True)[1]
    groups = group_of.max() + 1
    by_group = np.zeros((groups, len(predictions), size, size))
    for place, predicted in enumerate(predictions.values()):
        for run in np.atleast_2d(predicted):
            np.add.at(by_group[:, place], (group_of, test.codes, run), 1)
    # Whole crashes are resampled, the same ones for every model.
    draws = (np.bincount(random.integers(groups, size=groups), minlength=groups) for _ in range(_RESAMPLES))
    resampled = _measures(np.array([np.tensordot(draw, by_group, 1) for draw in draws]))

    scores = pd.DataFrame({"Model": list(predictions), **_measures(by_group.sum(axis=0))})
    low, high = np.quantile(resampled["Accuracy"], [0.025, 0.975], axis=0)
    scores.insert(2, "95% from", low)
    scores.insert(3, "95% to", high)
    models_by_verdict: dict[tuple[bool, str], list[str]] = {}
    for place, model in enumerate(models):
        findings = {
            description: {
                measure: _finding(resampled[measure][:, place] - resampled[measure][:, list(predictions).index(name)])
                for measure in ("Accuracy", "Balanced accuracy")
            }
            for name, description in _BASELINES.items()
        }
        verdict = ", and ".join(_phrase(name, found) for name, found in findings.items())
        beats_both = all("better" in found.values() and "worse" not in found.values() for found in findings.values())
        models_by_verdict.setdefault((beats_both, verdict), []).append(model)
    verdicts: list[str] = []
    doubts: list[str] = []
    for (beats_both, verdict), names in models_by_verdict.items():
        subject = f"{names[0]} is" if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]} are"
        (verdicts if beats_both else doubts).append(f"{subject} {verdict}.")
    return Comparison(scores, verdicts, doubts)


def _logistic(train: Crashes, random: np.random.Generator) -> LogisticRegression:
    """On all the factors, with its regularisation tuned, so that the baseline is a fair one."""
    X, y = train.dummies(), train.codes
    fit, check = folds(y, train.groups, 4, random)[0]

    def loss(C: float) -> float:
        model = LogisticRegression(C=C, max_iter=500).fit(X[fit], y[fit])
        return float(log_loss(y[check], model.predict_proba(X[check]), labels=model.classes_))

    return LogisticRegression(C=min((0.03, 0.1, 0.3, 1.0), key=loss), max_iter=500).fit(X, y)


def _measures(confusion: Floats) -> dict[str, Floats]:
    """From counts whose last two axes are the true and the predicted class."""
    right, true, predicted = np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(axis=-1), confusion.sum(axis=-2)
    f1 = 2 * right / np.maximum(true + predicted, 1)
    return {
        "Accuracy": right.sum(axis=-1) / true.sum(axis=-1),
        "Balanced accuracy": (right / np.maximum(true, 1)).sum(axis=-1) / (true > 0).sum(axis=-1),
        "Macro-F1": f1.mean(axis=-1),
        "Weighted F1": (f1 * true).sum(axis=-1) / true.sum(axis=-1),
    }


def _finding(gains: Floats) -> str:
    low, high = np.quantile(gains, [0.025, 0.975])
    return "better" if low > 0 else "worse" if high < 0 else "no better"


def _phrase(baseline: str, findings: dict[str, str]) -> str:
    accuracy, balanced = findings.values()
    if accuracy == balanced:
        return f"{accuracy} than {baseline}"
    return f"{accuracy} than {baseline} in accuracy ({balanced} in balanced accuracy)"
