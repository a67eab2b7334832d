"""The discriminative extreme learning machine."""

from numbers import Integral, Real

import numpy as np
from sklearn.utils._param_validation import Interval

from roadwatch.models.elm.base import Floats, solve_regularised
from roadwatch.models.elm.elm import ELMClassifier


class DELMClassifier(ELMClassifier):
    """An ELM whose targets may move outwards, so that an output beyond ±1 on the right side costs nothing.

    With Z = sign(T), it alternates β = ridge(H, T + Z⊙A) and A = max(Z⊙(Hβ - T), 0) until β moves by less than
    `tol` (Frobenius norm), or for `max_iter` rounds. The first round is the plain ELM.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> DELMClassifier(C=1e4, random_state=0).fit(X, y).predict([[1, 1]]).tolist()
    ['same']
    """

    _parameter_constraints = ELMClassifier._parameter_constraints | {
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_hidden: int = 100,
        *,
        C: float = 1.0,
        max_iter: int = 50,
        tol: float = 1e-4,
        random_state: int | None = None,
    ) -> None:
        super().__init__(n_hidden, C=C, random_state=random_state)
        self.max_iter = max_iter
        self.tol = tol

    def _output_weights(self, hidden: Floats, targets: Floats) -> Floats:
        # H never changes, so one factorisation serves every round.
        inverse = solve_regularised(hidden.T @ hidden, 1 / self.C, np.eye(self.n_hidden))
        signs = np.sign(targets)
        beta = inverse @ (hidden.T @ targets)
        self.n_iter_ = 1
        while self.n_iter_ < self.max_iter:
            self.n_iter_ += 1
            slack = np.maximum(signs * (hidden @ beta - targets), 0)
            previous, beta = beta, inverse @ (hidden.T @ (targets + signs * slack))
            if np.linalg.norm(beta - previous) < self.tol:
                break
        return beta
