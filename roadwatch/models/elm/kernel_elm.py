"""The kernel extreme learning machine."""

from dataclasses import dataclass

import numpy as np

from roadwatch.models.elm.base import BaseELM, Floats, solve_regularised
from roadwatch.models.validation import Positive

MAX_ROWS = 20_000  # their kernel takes 3.2 GB
_ROWS_AT_ONCE = 2_000


@dataclass(repr=False, eq=False, kw_only=True)
class KELMClassifier(BaseELM):
    """An ELM with the kernel K = exp(-gamma·‖x - x'‖²) in place of HHᵀ: the outputs are K(x, X)(K + I/C)⁻¹T.

    `gamma` defaults to one over the sum of the features' variances. It fits at most 20,000 rows.
    After Huang, Zhou, Ding and Zhang, "Extreme learning machine for regression and multiclass classification", 2012.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> KELMClassifier().fit(X, y).predict([[0, 1]]).tolist()
    ['differ']
    """

    C: Positive = 1.0
    gamma: Positive | None = None

    def solve(self, X: Floats, targets: Floats, weights: Floats) -> None:
        if len(X) > MAX_ROWS:
            raise ValueError(f"K-ELM fits at most {MAX_ROWS:,} rows, not {len(X):,}: sample them, or use ELMClassifier")
        shares = (weights / weights.sum()).astype(X.dtype)
        # Distances come from dot products, which lose their precision far from the origin.
        self.centre_ = shares @ X
        self.rows_ = X - self.centre_
        self._squares = np.einsum("ij,ij->i", self.rows_, self.rows_)
        self.gamma_ = float(self.gamma or 1 / (float(shares @ self._squares) or 1.0))
        self.dual_weights_ = solve_regularised(self._kernel(X), 1 / (self.C * weights), targets)

    def outputs(self, X: Floats) -> Floats:
        starts = range(0, len(X), _ROWS_AT_ONCE)
        return np.vstack([self._kernel(X[start : start + _ROWS_AT_ONCE]) @ self.dual_weights_ for start in starts])

    def _kernel(self, X: Floats) -> Floats:
        rows = X - self.centre_
        # -gamma·‖a - b‖² as one product, with no further pass over the large matrix.
        left = np.column_stack([2 * rows, -np.einsum("ij,ij->i", rows, rows), np.full(len(rows), -1, rows.dtype)])
        right = np.column_stack([self.rows_, np.ones_like(self._squares), self._squares])
        exponents: Floats = (self.gamma_ * left) @ right.T
        return np.exp(exponents, out=exponents)
