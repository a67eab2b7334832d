"""Fits the forecaster."""

from collections.abc import Sequence

import numpy as np
import xgboost

from roadwatch.models.pavement.features import LEADS
from roadwatch.models.pavement.forecaster import ANCHORS, Forecaster, blend, linear_change
from roadwatch.models.pavement.inputs import CORE, Filler, Inputs
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.neighbours import Values
from roadwatch.telemetry.progress import progress
from roadwatch.trainer.pavement_cases import Cases

MIN_CASES = 48  # at every lead
_TREES = {
    "objective": "reg:pseudohubererror", "base_score": 0, "eta": 0.08, "max_depth": 6,
    "min_child_weight": 30, "colsample_bytree": 0.3, "max_bin": 64,
}
_SPREADS = {"objective": "reg:gamma", "eta": 0.2, "max_depth": 4, "min_child_weight": 100, "max_bin": 64}
_ROUNDS, _SPREAD_ROUNDS = 100, 25
# Four errors in five are under 1.6 times the mean, for normal and Laplace errors alike; new days err a little more.
_WIDTH = 1.6 * 1.1


def can_fit(cases: Cases) -> bool:
    return bool((~np.isnan(cases.change[:, ~cases.newcomer])).sum(axis=1).min() >= MIN_CASES)


def fit_forecaster(cases: Cases, key_factors: Sequence[str]) -> Forecaster:
    """The forecaster sees the history of the surface and of the key factors, and of no other weather."""
    names = [
        name
        for name, values in cases.features.state.items()
        if name.split(".")[0] in {*key_factors} or name.split(".")[0] not in CANDIDATES
        if (~np.isnan(values)).mean() > 0.1
    ]
    filler = Filler.fit(cases.features, names)
    inputs = Inputs(cases.features, filler)
    trees, spreads = [], []
    with progress("Fitting the forecaster", len(ANCHORS) + 2) as advance:
        linear = _fit_linear(inputs, cases)
        full, core = linear_change(inputs, linear)
        advance(2)
        for lead in ANCHORS:
            known = ~np.isnan(cases.change[lead - 1])
            change, start = cases.change[lead - 1, known], core[lead - 1, known]
            rows = xgboost.QuantileDMatrix(inputs.for_trees([lead], core)[0, known], change - start, max_bin=64)
            trees.append(xgboost.train(_TREES, rows, _ROUNDS))
            error = np.abs(change - blend(full[lead - 1, known], start + trees[-1].predict(rows)))
            rows.set_label(_WIDTH * error + 0.05)
            spreads.append(xgboost.train(_SPREADS, rows, _SPREAD_ROUNDS))
            advance(1)
    return Forecaster(filler, linear, trees, spreads)


def _fit_linear(inputs: Inputs, cases: Cases) -> Values:
    """Ridge regression for each lead, reweighted towards the least absolute error."""
    terms = inputs.terms()
    core = np.array([name in ("", *CORE) for _, _, names in terms for name in names])
    weights = np.zeros((2, len(LEADS), len(core)), np.float32)
    for row, change in enumerate(cases.change):
        design = np.concatenate([by_lead[row] * rows for by_lead, rows, _ in terms])
        known, change = ~np.isnan(change), np.nan_to_num(change)
        # The floor keeps a term that hardly varied, such as the sun at +24 h, from gaining a wild weight.
        scale = np.sqrt(np.einsum("ij,ij->i", design, design) / len(change)) + np.float32(0.003)
        design /= scale[:, None]
        shrinkage = 0.01 + 30 / known.sum()
        error = change
        for model, used in ((1, core), (1, core), (0, slice(None)), (0, slice(None))):
            trust = np.sqrt(known / np.maximum(np.abs(error), 0.3), dtype=np.float32)
            rows = design[used] * trust
            gram = (rows @ rows.T).astype(float) + shrinkage * (trust @ trust) * np.eye(len(rows))
            weights[model, row, used] = np.linalg.solve(gram, rows @ (change * trust))
            error = change - weights[model, row] @ design
        weights[:, row] /= scale
    return weights
