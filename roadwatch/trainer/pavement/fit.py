"""Fits the forecaster."""

from collections.abc import Sequence

import numpy as np
import xgboost

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.features import LEADS
from roadwatch.models.pavement.forecaster import ANCHORS, TREE_SHARE, Forecaster, linear_change
from roadwatch.models.pavement.inputs import Imputer, Inputs
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.progress import progress
from roadwatch.trainer.pavement.cases import Cases

MIN_CASES = 48  # at every lead
_TREES = {
    "objective": "reg:pseudohubererror",
    "base_score": 0,
    "huber_slope": 0.5,
    "eta": 0.11,
    "max_depth": 7,
    "min_child_weight": 50,
    "colsample_bytree": 0.17,
    "max_bin": 64,
}
_SPREADS = {
    "objective": "reg:gamma",
    "eta": 0.15,
    "max_depth": 5,
    "min_child_weight": 100,
    "colsample_bytree": 0.5,
    "max_bin": 64,
}
_ROUNDS, _SPREAD_ROUNDS, _SPREAD_CASES = 85, 60, 20_000
# Four errors in five are under 1.6 times the mean, for normal and Laplace errors alike. Errors on new days exceed
# those on the training days, increasingly with the lead.
_WIDTH = 1.6 * np.interp(LEADS, [1, 3, 6, 12], [1.0, 1.07, 1.2, 1.33])


def can_fit(cases: Cases) -> bool:
    return bool((~np.isnan(cases.change[:, ~cases.cold_start])).sum(axis=1).min() >= MIN_CASES)


def fit_forecaster(cases: Cases, key_factors: Sequence[str]) -> Forecaster:
    """The forecaster sees the history of the surface and of the key factors, and of no other weather."""
    dropped = set(CANDIDATES) - set(key_factors)
    names = [
        name
        for name, values in cases.features.state.items()
        if name.split(".")[0] not in dropped and (~np.isnan(values)).mean() > 0.1
    ]
    imputer = Imputer.fit(cases.features, names)
    inputs = Inputs(cases.features, imputer)
    trees, samples, widths = [], [], []
    with progress("Fitting the forecaster", len(ANCHORS) + 2) as advance:
        linear = _fit_linear(inputs, cases)
        full, core = linear_change(inputs, linear)
        advance(2)
        for lead in ANCHORS:
            known = ~np.isnan(cases.change[lead - 1])
            change, start = cases.change[lead - 1, known], core[lead - 1, known]
            matrix = inputs.for_trees([lead], full, core)[0, known]
            rows = xgboost.QuantileDMatrix(matrix, change - start, max_bin=64)
            trees.append(xgboost.train(_TREES, rows, _ROUNDS))
            some, share = np.random.default_rng(lead).permutation(len(change))[:_SPREAD_CASES], TREE_SHARE[lead - 1]
            samples.append(matrix[some])
            boosted = start[some] + trees[-1].inplace_predict(samples[-1])
            error = share * boosted + (1 - share) * full[lead - 1, known][some] - change[some]
            widths.append(_WIDTH[lead - 1] * np.abs(error))
            advance(1)
        rows = xgboost.QuantileDMatrix(np.concatenate(samples), np.concatenate(widths) + 0.02, max_bin=64)
        return Forecaster(imputer, linear, trees, xgboost.train(_SPREADS, rows, _SPREAD_ROUNDS))


def _fit_linear(inputs: Inputs, cases: Cases) -> Values:
    """Ridge regression for each lead, iteratively reweighted towards the least absolute error."""
    terms = inputs.terms()
    core = np.concatenate([term.in_core for term in terms])
    weights = np.zeros((2, len(LEADS), len(core)), np.float32)
    for row, change in enumerate(cases.change):
        design = np.concatenate([by_lead[row] * rows for by_lead, rows, *_ in terms])
        known, change = ~np.isnan(change), np.nan_to_num(change)
        # The floor keeps a term that hardly varied, such as the sun at +24 h, from getting a huge weight.
        scale = np.sqrt(np.einsum("ij,ij->i", design, design) / len(change)) + np.float32(0.003)
        design /= scale[:, None]
        shrinkage = 0.004 * LEADS[row] ** 0.8 + 30 / known.sum()
        error = change
        # Two rounds for the core model, then two for the full one.
        for model, used in ((1, core), (1, core), (0, slice(None)), (0, slice(None))):
            root_weight = np.sqrt(known / np.maximum(np.abs(error), 0.3), dtype=np.float32)
            rows = design[used] * root_weight
            gram = (rows @ rows.T).astype(float) + shrinkage * (root_weight @ root_weight) * np.eye(len(rows))
            weights[model, row, used] = np.linalg.solve(gram, rows @ (change * root_weight))
            error = change - weights[model, row] @ design
        weights[:, row] /= scale
    return weights
