"""The discriminative extreme learning machine."""

from dataclasses import dataclass

import numpy as np

from roadwatch.models.elm.base import Floats, solve_regularised
from roadwatch.models.elm.elm import ELMClassifier
from roadwatch.models.validation import Count, NonNegative


@dataclass(repr=False, eq=False, kw_only=True)
class DELMClassifier(ELMClassifier):
    """An ELM whose targets may move outwards, so that an output beyond ±1 on the right side costs nothing.

    With Z = sign(T), it alternates β = ridge(H, T + Z⊙A) and A = max(Z⊙(Hβ - T), 0) until β moves by less than
    `tol` (Frobenius norm), or for `max_iter` rounds. The first round is the plain ELM.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> DELMClassifier(C=1e4, random_state=0).fit(X, y).predict([[1, 1]]).tolist()
    ['same']
    """

    max_iter: Count = 50
    tol: NonNegative = 1e-4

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
