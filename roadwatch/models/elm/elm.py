"""The extreme learning machine."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.utils import check_random_state

from roadwatch.models.elm.base import BaseELM, Floats, solve_regularised
from roadwatch.models.validation import Count, Positive, Seed


@dataclass(repr=False, eq=False)
class ELMClassifier(BaseELM):
    """A random sigmoid layer H that is never trained, and output weights β = (HᵀH + I/C)⁻¹HᵀT.

    Inputs should be dummies or scaled to about ±1, as the random weights are. A larger `C` regularises less.
    After Huang, Zhou, Ding and Zhang, "Extreme learning machine for regression and multiclass classification", 2012.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> ELMClassifier(C=1e4, random_state=0).fit(X, y).predict([[1, 0]]).tolist()
    ['differ']
    """

    n_hidden: Count = 100
    _: KW_ONLY
    C: Positive = 1.0
    random_state: Seed = None

    def solve(self, X: Floats, targets: Floats, weights: Floats) -> None:
        layer = check_random_state(self.random_state).uniform(-1, 1, (X.shape[1] + 1, self.n_hidden))
        self.biases_, self.input_weights_ = layer[0], layer[1:]
        # Scaling rows by the root of their weight turns weighted least squares into the plain kind.
        # It also raises H to double precision, which its ill-conditioned square needs.
        scale = np.sqrt(weights)[:, None]
        self.output_weights_ = self._output_weights(self._hidden(X) * scale, targets * scale)

    def outputs(self, X: Floats) -> Floats:
        return self._hidden(X) @ self.output_weights_

    def _hidden(self, X: Floats) -> Floats:
        # The sigmoid by way of tanh, which numpy vectorises and which cannot overflow.
        hidden: Floats = X @ (self.input_weights_ / 2).astype(X.dtype)
        hidden += (self.biases_ / 2).astype(X.dtype)
        np.tanh(hidden, out=hidden)
        hidden += 1
        hidden /= 2
        return hidden

    def _output_weights(self, hidden: Floats, targets: Floats) -> Floats:
        if len(hidden) < self.n_hidden:
            return hidden.T @ solve_regularised(hidden @ hidden.T, 1 / self.C, targets)
        return solve_regularised(hidden.T @ hidden, 1 / self.C, hidden.T @ targets)
