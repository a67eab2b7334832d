"""What the extreme learning machines share: targets of +1 and -1, and scikit-learn's interface."""

from abc import ABCMeta, abstractmethod
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

Floats = NDArray[np.floating[Any]]
PRECISIONS = [np.float64, np.float32]  # single precision is kept where it is given, being twice as fast


class BaseELM(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """`solve` and `outputs` take checked arrays, for a search that fits thousands of models on the same rows."""

    _parameter_constraints: dict[str, list[Any]] = {"C": [Interval(Real, 0, None, closed="neither")]}

    @abstractmethod
    def solve(self, X: Floats, targets: Floats, weights: Floats) -> None:
        """Learns from a column of targets for each class and a positive weight for each row."""

    @abstractmethod
    def outputs(self, X: Floats) -> Floats:
        """A column for each class; the largest wins."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._validate_params()
        rows, labels = validate_data(self, X, y, dtype=PRECISIONS)
        check_classification_targets(labels)
        weights = _check_sample_weight(sample_weight, rows, dtype=np.float64, ensure_non_negative=True)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, and a classifier needs at least two")
        counted = weights > 0
        self.solve(rows[counted], signed_targets(codes[counted], len(self.classes_)), weights[counted])
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score for each class; with two classes, one score that is positive for the second."""
        outputs = self._checked_outputs(X)
        return outputs[:, 1] - outputs[:, 0] if len(self.classes_) == 2 else outputs

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        winners = self._checked_outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def _checked_outputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.outputs(validate_data(self, X, dtype=PRECISIONS, reset=False))


def signed_targets(codes: NDArray[np.intp], n_classes: int) -> Floats:
    return np.where(codes[:, None] == np.arange(n_classes), 1.0, -1.0)


def solve_regularised(gram: Floats, penalty: Floats | float, right: Floats) -> Floats:
    """(gram + diag(penalty))⁻¹ right, for a symmetric `gram`, which is overwritten."""
    # Under this floor, rounding could leave the matrix indefinite.
    floor = len(gram) * np.finfo(gram.dtype).eps * gram.diagonal().max()
    gram.flat[:: len(gram) + 1] += np.maximum(penalty, floor)
    # The transpose is the same matrix in LAPACK's order, so nothing is copied.
    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, right.astype(gram.dtype), check_finite=False))
