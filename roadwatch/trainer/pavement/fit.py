"""Fits the forecaster."""

from collections.abc import Sequence

import numpy as np
import xgboost

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.features import WATER
from roadwatch.models.pavement.forecaster import ChangeModel, Forecaster, linear_change
from roadwatch.models.pavement.forest import Forest
from roadwatch.models.pavement.imputer import Imputer
from roadwatch.models.pavement.inputs import Inputs, can_date_a_case
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.leads import ANCHORS, AT_ANCHORS, LEADS, between
from roadwatch.models.pavement.perceptron import Perceptron
from roadwatch.progress import progress
from roadwatch.trainer.pavement.cases import Cases
from roadwatch.trainer.pavement.fit_perceptron import blank_perceptron, fit_perceptron

MIN_CASES = 48  # at every lead
_TREES = {
    "objective": "reg:pseudohubererror",
    "base_score": 0,
    "huber_slope": 0.5,
    "eta": 0.22,
    "max_depth": 6,
    "min_child_weight": 50,
    "colsample_bytree": 0.17,
}
_SPREADS = {
    "objective": "reg:gamma",
    "eta": 0.25,
    "max_depth": 5,
    "min_child_weight": 100,
    "colsample_bytree": 0.5,
}
_ROUNDS, _SPREAD_ROUNDS, _BINS, _BINNED_ROWS = 35, 30, 32, 1000
_LINEAR_CASES, _SPREAD_CASES = 24_000, 6_000  # these parts gain next to nothing from more
# The terms of the sun vanish at +24 h, so the weights there say nothing of the hours before.
_LINEAR_LEADS = [1, 2, 3, 4, 6, 9, 12, 15, 18, 21, 23, 24]
ENOUGH_CASES = 20_000  # for a perceptron of its own: ten stations' three months
_NODES, _NOISE = 96, 0.45
# Four errors in five are under 1.6 times the mean, for normal and Laplace errors alike. Errors on new days exceed
# those on the training days, increasingly with the lead.
_WIDTH = 1.6 * np.interp(LEADS, [1, 3, 6, 12], [1.0, 1.07, 1.2, 1.33])


def can_fit(cases: Cases) -> bool:
    return bool((~np.isnan(cases.change[:, ~cases.cold_start])).sum(axis=1).min() >= MIN_CASES)


def fit_forecaster(cases: Cases, key_factors: Sequence[str], starter: ChangeModel | None = None) -> Forecaster:
    """The forecaster sees the history of the surface and of the key factors, and of no other weather.

    With few cases, though, its perceptron begins as the `starter`'s, and sees what that does.
    """
    dropped = (WATER, *(f"{factor}." for factor in set(CANDIDATES) - set(key_factors)))
    imputer = Imputer.fit(cases.features, [name for name in cases.features.measured() if not name.startswith(dropped)])
    with progress("Fitting the forecaster", 4) as advance:
        lender = starter if len(cases) < ENOUGH_CASES else None
        borrowed = lender.imputer if lender else None
        network = _fit_network(cases, borrowed or imputer, lender.network if lender else None)
        advance(1)
        cases = cases.sample(_LINEAR_CASES)
        inputs = Inputs(cases.features, imputer)
        linear = _fit_linear(inputs, cases)
        advance(1)
        model = ChangeModel(imputer, linear, _fit_trees(inputs, cases, linear), network, borrowed)
        advance(1)
        cases = cases.sample(_SPREAD_CASES)
        change, matrices = model.predict(cases.features)
        widths = (_WIDTH[:, None] * np.abs(change - cases.change))[AT_ANCHORS] + 0.02
        return Forecaster(model, _boosted(_SPREADS, _SPREAD_ROUNDS, np.concatenate(matrices), widths.ravel()))


def _fit_network(cases: Cases, imputer: Imputer, start: Perceptron | None) -> Perceptron:
    inputs, curves = Inputs(cases.features, imputer).for_network()
    noise = np.array([_NOISE * (1 + can_date_a_case(name)) for name in imputer.names], np.float32)
    start = start or blank_perceptron(inputs, curves, _NODES)
    return fit_perceptron(start, inputs, curves, cases.change, _slope, noise)


def _slope(change: Values, truth: Values) -> Values:
    """Of Huber's loss, with the short leads' smaller errors counting for more."""
    return np.asarray(((change - truth) / 0.3).clip(-1, 1) * LEADS**-0.6, np.float32)


def _fit_trees(inputs: Inputs, cases: Cases, linear: Values) -> list[Forest]:
    full, core = linear_change(inputs, linear)
    return [
        _boosted(_TREES, _ROUNDS, inputs.for_trees([lead], full, core)[0], cases.change[lead - 1] - core[lead - 1])
        for lead in ANCHORS
    ]


def _boosted(parameters: dict[str, object], rounds: int, matrix: Values, targets: Values) -> Forest:
    known = ~np.isnan(targets)
    # Finding the bins among all rows would take longer than growing the trees.
    bins = xgboost.QuantileDMatrix(matrix[:: 1 + len(matrix) // _BINNED_ROWS], max_bin=_BINS)
    rows = xgboost.QuantileDMatrix(matrix[known], targets[known], max_bin=_BINS, ref=bins)
    return Forest(xgboost.train(parameters | {"max_bin": _BINS}, rows, rounds))


def _fit_linear(inputs: Inputs, cases: Cases) -> Values:
    """Ridge regression at some leads, iteratively reweighted towards the least absolute error."""
    terms = inputs.terms()
    core = np.concatenate([term.in_core for term in terms])
    weights = np.zeros((2, len(_LINEAR_LEADS), len(core)), np.float32)
    for row, lead in enumerate(_LINEAR_LEADS):
        design = np.concatenate([by_lead[lead - 1] * rows for by_lead, rows, _ in terms])
        known, change = ~np.isnan(cases.change[lead - 1]), np.nan_to_num(cases.change[lead - 1])
        # The floor keeps a term that hardly varied, such as the sun at +24 h, from getting a huge weight.
        scale = np.sqrt(np.einsum("ij,ij->i", design, design) / len(change)) + np.float32(0.003)
        design /= scale[:, None]
        shrinkage = 0.004 * lead**0.8 + 30 / known.sum()
        error = change
        # Two rounds for the core model, whose errors then weight the full one.
        for model, used in ((1, core), (1, core), (0, slice(None))):
            root_weight = np.sqrt(known / np.maximum(np.abs(error), 0.3), dtype=np.float32)
            rows = design[used] * root_weight
            gram = (rows @ rows.T).astype(float) + shrinkage * (root_weight @ root_weight) * np.eye(len(rows))
            weights[model, row, used] = np.linalg.solve(gram, rows @ (change * root_weight))
            error = change - weights[model, row] @ design
        weights[:, row] /= scale
    return np.asarray(between(_LINEAR_LEADS) @ weights)
