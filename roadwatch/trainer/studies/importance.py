"""XGBoost scores the factors, and cross-validation decides how many of them to keep."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xgboost

from roadwatch.progress import progress
from roadwatch.telemetry.readings import Floats
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.splits import Indices, folds

FOLDS = 10
_TREES = 50
_MAX_THRESHOLDS = 14
_MAX_SWEEP_ROWS = 8_000


@dataclass(frozen=True)
class Selection:
    factors: pd.DataFrame  # Factor, Score and, for the kept ones, Weight; best first
    sweep: pd.DataFrame

    @property
    def weights(self) -> "pd.Series[float]":
        return self.factors.set_index("Factor")["Weight"].dropna()


def select_factors(train: Crashes, importance: str, keep: int | None, random: np.random.Generator) -> Selection:
    """Keeps the factors whose score reaches the best threshold, or else the `keep` highest."""
    scores = _scores(train, importance)
    sweep = _sweep(train, scores, importance, random)
    best = int(sweep.loc[sweep["As good as the best"], "Factors"].min())
    kept = scores.head(keep or best)
    if not kept.all():
        kept = kept + 1  # a factor that never split a node is kept only on request, and still needs a weight
    factors = pd.DataFrame({"Score": scores, "Weight": kept / kept.sum()}, index=scores.index)
    return Selection(factors.rename_axis("Factor").reset_index(), sweep)


def predict(train: Crashes, test: Crashes, factors: list[str]) -> Indices:
    return np.asarray(_probabilities(train, test, factors).argmax(axis=1))


def _sweep(train: Crashes, scores: "pd.Series[float]", importance: str, random: np.random.Generator) -> pd.DataFrame:
    used = max(1, int((scores > 0).sum()))
    sizes = np.unique(np.rint(np.linspace(1, np.sqrt(used), min(2 * used, _MAX_THRESHOLDS)) ** 2).astype(int))
    sample = train.take(np.sort(random.permutation(len(train))[:_MAX_SWEEP_ROWS]))
    losses, hits = np.zeros((2, len(sizes), len(sample)))
    with progress("Choosing factors", FOLDS * len(sizes)) as advance:
        for fit_rows, check_rows in folds(sample.codes, sample.groups, FOLDS, random):
            fit, check = sample.take(fit_rows), sample.take(check_rows)
            # Ranked again in each fold: a ranking that had seen the fold's rows would overfit them.
            ranking = list(_scores(fit, importance).index)
            for place, size in enumerate(sizes):
                probabilities = _probabilities(fit, check, ranking[:size])
                losses[place, check_rows] = -np.log(probabilities[np.arange(len(check)), check.codes])
                hits[place, check_rows] = probabilities.argmax(axis=1) == check.codes
                advance(1)
    thresholds = scores.to_numpy()[sizes - 1]
    # The one-standard-error rule. The curve is flat near its minimum, which would keep many factors by chance.
    extra = losses - losses[losses.mean(axis=1).argmin()]
    return pd.DataFrame(
        {
            "Factors": sizes,
            "Threshold": thresholds,
            "Log loss": losses.mean(axis=1),
            "Accuracy": hits.mean(axis=1),
            "As good as the best": extra.mean(axis=1) <= extra.std(axis=1) / np.sqrt(len(sample)),
        }
    )


def _scores(train: Crashes, importance: str) -> "pd.Series[float]":
    names = list(train.factors.columns)
    found = _fit(train, names).get_score(importance_type=importance)
    scores = pd.Series([found.get(f"f{place}", 0) for place in range(len(names))], names, dtype=float)
    return scores.sort_values(ascending=False, kind="stable")


def _probabilities(train: Crashes, test: Crashes, factors: list[str]) -> Floats:
    predicted = _fit(train, factors).predict(_matrix(test, factors))
    return np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted


def _fit(train: Crashes, factors: list[str]) -> xgboost.Booster:
    size = len(train.classes)
    task = {"objective": "binary:logistic"} if size == 2 else {"objective": "multi:softprob", "num_class": size}
    # A split takes one category against the rest, as a rule's condition does. Free partitions of many categories fit
    # noise, and a count of splits would then rank the factors by how many categories they have.
    shape = {"max_depth": 3, "eta": 0.15, "gamma": 2, "max_cat_to_onehot": 1000, "nthread": 1}
    return xgboost.train(task | shape, _matrix(train, factors), _TREES)


def _matrix(crashes: Crashes, factors: list[str]) -> xgboost.DMatrix:
    codes = np.column_stack([crashes.factors[name].array.codes for name in factors])
    kinds = ["q" if crashes.factors[name].cat.ordered else "c" for name in factors]
    return xgboost.DMatrix(codes, crashes.codes, feature_types=kinds, enable_categorical=True, nthread=1)
