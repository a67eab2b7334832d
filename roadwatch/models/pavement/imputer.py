"""Fills each missing feature with its expected value given the others, under a multivariate normal model."""

from functools import lru_cache
from typing import Any

import numpy as np

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.features import Features
from roadwatch.telemetry.readings import Floats

_SAVED = ("mean", "scale", "precision")


class Imputer:
    def __init__(self, names: list[str], mean: Floats, scale: Floats, precision: Floats) -> None:
        self.names, self.mean, self.scale, self.precision = names, mean, scale, precision
        # A station lacks the same sensors from hour to hour.
        self._solver = lru_cache(256)(self._solver_for)

    @classmethod
    def fit(cls, features: Features, names: list[str]) -> "Imputer":
        values = np.stack([features.state[name] for name in names])
        mean, scale = np.nanmean(values, axis=1, dtype=float), np.nanstd(values, axis=1, dtype=float) + 1e-3
        standard = np.nan_to_num((values.T - mean) / scale)
        covariance = standard.T @ standard / len(standard) + 0.03 * np.eye(len(names))
        return cls(names, mean, scale, np.linalg.inv(covariance))

    def fill(self, features: Features) -> tuple[Values, Values]:
        """The state as a matrix with a row for each name, and the share of it that was missing."""
        standard = (np.array([features.state[name] for name in self.names]).T - self.mean) / self.scale
        missing = np.isnan(standard)
        standard = np.where(missing, 0, standard).clip(-12, 12)
        pull = standard @ self.precision
        cases_by_pattern: dict[bytes, list[int]] = {}
        for case in np.flatnonzero(missing.any(axis=1)).tolist():
            cases_by_pattern.setdefault(missing[case].tobytes(), []).append(case)
        for pattern, cases in cases_by_pattern.items():
            gaps, solver = self._solver(pattern)
            cells = np.array(cases)[:, None], gaps
            standard[cells] = pull[cells] @ solver
        filled = np.ascontiguousarray((standard * self.scale + self.mean).T, np.float32)
        return filled, missing.mean(axis=1, dtype=np.float32)

    def softened(self, filled: Values) -> Values:
        """As a perceptron's inputs, [case, feature]: standardised, with the far ends drawn in."""
        return np.arcsinh((filled.T - self.mean) / self.scale, dtype=np.float32, order="C")

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("names", *_SAVED)}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Imputer":
        return cls(saved["names"], *(np.array(saved[name]) for name in _SAVED))

    def _solver_for(self, pattern: bytes) -> tuple[Any, Any]:
        gaps = np.flatnonzero(np.frombuffer(pattern, bool))
        return gaps, -np.linalg.inv(self.precision[gaps[:, None], gaps])
