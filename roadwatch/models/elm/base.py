"""What the extreme learning machines share: targets of +1 and -1, and scikit-learn's interface."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from roadwatch.models.validation import check_parameters, checked_weights

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
PRECISIONS = [np.float64, np.float32]  # single precision is kept where it is given, because it is twice as fast


class BaseELM(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """`solve` and `outputs` take checked arrays, for a search that fits thousands of models on the same rows."""

    @abstractmethod
    def solve(self, X: Floats, targets: Floats, weights: Floats) -> None:
        """Learns from a column of targets for each class and a positive weight for each row."""

    @abstractmethod
    def outputs(self, X: Floats) -> Floats:
        """A column for each class; the largest wins."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rows, self.classes_, codes = checked_training_data(self, X, y)
        weights = checked_weights(sample_weight, len(rows))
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


def checked_training_data(
    estimator: Any, X: ArrayLike, y: ArrayLike, min_rows: int = 1
) -> tuple[Floats, NDArray[Any], Indices]:
    """Checks the parameters too. Returns the rows, the classes, and each row's index into the classes."""
    check_parameters(estimator)
    rows, labels = validate_data(estimator, X, y, dtype=PRECISIONS, ensure_min_samples=min_rows)
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y has only one class, and a classifier needs at least two")
    return rows, classes, codes


def signed_targets(codes: Indices, n_classes: int) -> Floats:
    return np.where(codes[:, None] == np.arange(n_classes), 1.0, -1.0)


def solve_regularised(gram: Floats, penalty: Floats | float, right: Floats) -> Floats:
    """(gram + diag(penalty))⁻¹ right, for a symmetric `gram`, which is overwritten."""
    # Under this floor, rounding could leave the matrix indefinite.
    floor = len(gram) * np.finfo(gram.dtype).eps * gram.diagonal().max()
    gram.flat[:: len(gram) + 1] += np.maximum(penalty, floor)
    # The transpose is the same matrix in LAPACK's order, so nothing is copied.
    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, right.astype(gram.dtype), check_finite=False))
