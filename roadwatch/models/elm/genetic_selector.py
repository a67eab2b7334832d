"""A genetic search for the few factors on which a classifier does best."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from roadwatch.models.elm.base import Floats, Indices, checked_training_data
from roadwatch.models.elm.discriminative_elm import DELMClassifier
from roadwatch.models.elm.subset_accuracy import SubsetAccuracy
from roadwatch.models.validation import Count, Seed, Share
from roadwatch.telemetry.readings import Mask

_CROSSOVER_RATE = 0.8
_TOURNAMENT = 3


@dataclass(repr=False, eq=False)
class GeneticSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Evolves a bit for each factor, to maximise w · accuracy + (1 - w) · (1 - kept / all); w is `accuracy_weight`.

    `estimator` is any classifier, by default a D-ELM. `factors` names each column's factor, so that the dummies of
    one factor stay or go together; by default each column is a factor. Accuracy is measured on the splits of `cv`,
    by default on a stratified third of the rows. The search stops after `max_generations`, at `target_fitness`, or
    when the best fitness has not improved for `patience` generations.

    It uses tournaments of three, uniform crossover, one mutation per child on average, and keeps the best (elitism).
    Fitting sets `support_` (by column), `fitness_`, `accuracy_`, `history_` (the best fitness of each generation) and
    `estimator_`, which is fitted on the kept columns of all the rows. The search has seen the rows behind
    `accuracy_`, so judge the result on others.

    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> GeneticSelector(random_state=0).fit(X, X[:, 2] > 0).get_support(indices=True).tolist()
    [2]
    """

    estimator: Any = None
    _: KW_ONLY
    factors: Any = None
    population: Annotated[int, Meta(ge=2)] = 50
    max_generations: Count = 50
    patience: Count = 5
    target_fitness: float = 0.8
    accuracy_weight: Share = 0.8
    cv: Any = None
    random_state: Seed = None

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` goes to `cv`, which must then be a splitter that keeps groups whole."""
        rows, classes, codes = checked_training_data(self, X, y, min_rows=3)
        if self.estimator is not None and not hasattr(self.estimator, "predict"):
            raise ValueError(f"estimator must be a classifier with fit and predict, not {self.estimator!r}")
        factors = np.arange(rows.shape[1]) if self.factors is None else np.asarray(self.factors)
        if factors.shape != rows.shape[1:]:
            raise ValueError(f"factors has {factors.size} names for {rows.shape[1]} columns")
        factor_of = np.unique(factors, return_inverse=True)[1]

        random = check_random_state(self.random_state)
        estimator = DELMClassifier() if self.estimator is None else clone(self.estimator)
        # An unseeded estimator would give the same subset a different fitness each time.
        parameters = estimator.get_params()
        unseeded = [name for name in parameters if name.endswith("random_state") and parameters[name] is None]
        estimator.set_params(**dict.fromkeys(unseeded, random.randint(2**31 - 1)))
        accuracy = SubsetAccuracy(estimator, rows, codes, factor_of, self._splits(rows, codes, groups, random))

        best = self._evolve(accuracy, factor_of.max() + 1, random)
        self.support_ = best[factor_of]
        self.fitness_, self.accuracy_ = self.history_[-1], accuracy(best)
        self.estimator_ = estimator.fit(rows[:, self.support_], classes[codes])
        return self

    def _splits(
        self, X: Floats, y: Indices, groups: ArrayLike | None, random: np.random.RandomState
    ) -> list[tuple[Indices, Indices]]:
        if self.cv is not None:
            return list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        if groups is not None:
            raise ValueError("groups need a cv that keeps them whole, such as StratifiedGroupKFold(3)")
        by_class = np.lexsort((random.random_sample(len(y)), y))
        return [(np.delete(by_class, np.s_[2::3]), by_class[2::3])]

    def _evolve(self, accuracy: SubsetAccuracy, n_factors: int, random: np.random.RandomState) -> Mask:
        weight = self.accuracy_weight
        self.history_: list[float] = []
        individuals = _never_empty(random.random_sample((self.population, n_factors)) < 0.5, random)
        while True:
            fitness = weight * np.array([accuracy(bits) for bits in individuals])
            fitness += (1 - weight) * (1 - individuals.mean(axis=1))
            best: Mask = individuals[fitness.argmax()]
            self.history_.append(float(fitness.max()))
            if self._finished():
                return best
            individuals = _offspring(individuals, fitness, random)
            individuals[0] = best

    def _finished(self) -> bool:
        history = self.history_
        stalled = len(history) > self.patience and history[-1] <= history[-1 - self.patience]
        return stalled or history[-1] >= self.target_fitness or len(history) >= self.max_generations

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _offspring(individuals: Mask, fitness: Floats, random: np.random.RandomState) -> Mask:
    size, n_factors = individuals.shape
    rivals = random.randint(size, size=(2 * size, _TOURNAMENT))
    mothers, fathers = np.split(individuals[rivals[np.arange(2 * size), fitness[rivals].argmax(axis=1)]], 2)
    crossed = (random.random_sample((size, 1)) < _CROSSOVER_RATE) & (random.random_sample(mothers.shape) < 0.5)
    flipped = random.random_sample(mothers.shape) < 1 / n_factors
    return _never_empty(np.where(crossed, fathers, mothers) ^ flipped, random)


def _never_empty(individuals: Mask, random: np.random.RandomState) -> Mask:
    empty = np.flatnonzero(~individuals.any(axis=1))
    individuals[empty, random.randint(individuals.shape[1], size=len(empty))] = True
    return individuals
