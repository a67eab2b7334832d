"""Fits a perceptron by AdamW. scikit-learn's cannot skip a missing lead, nor weigh curves.

A season holds few independent days, which a network would soon learn by heart. So it gets a few passes only, with
noise on its inputs, a fifth of its nodes silenced, and decaying weights.
"""

from collections.abc import Callable

import numpy as np

from roadwatch.models.pavement.arrays import Values, or_zero
from roadwatch.models.pavement.perceptron import BETWEEN_KNOTS, KNOTS, Perceptron

_BATCH, _PASSES, _LEAST_STEPS, _WARM_UP_STEPS = 256, 6, 150, 30
_RATE, _DECAY, _KEPT = 3e-3, 1.5, 0.8
_NOISE_ROWS = 16 * _BATCH

# The slope of the loss, given the predictions and the outcomes as [case, lead].
Slope = Callable[[Values, Values], Values]


def blank_perceptron(inputs: Values, curves: Values, nodes: int) -> Perceptron:
    """One that answers 0 to these."""
    features, outputs = inputs.shape[1], curves.shape[1] * len(KNOTS)
    hidden = np.random.default_rng(0).normal(0, features**-0.5, (features, nodes)).astype(np.float32)
    shapes = nodes, (nodes, outputs), outputs, (features, outputs)
    return Perceptron(hidden, *(np.zeros(shape, np.float32) for shape in shapes))


def fit_perceptron(
    start: Perceptron, inputs: Values, curves: Values, outcomes: Values, slope: Slope, noise: Values
) -> Perceptron:
    """The arrays are as for `Perceptron.predict`. Outcomes may be NaN. `noise` is the size of that for each input.

    The weights decay towards those of a `start` that has been trained, so that it keeps what these cases do not teach.
    """
    random, (count, features), nodes = np.random.default_rng(0), inputs.shape, len(start.hidden_bias)
    # The network's arrays are views of one, so that a step is a few operations on that.
    weights, is_trained = np.concatenate([part.ravel() for part in start]), start.output.any()
    views = np.split(weights, np.cumsum([part.size for part in start])[:-1])
    network = Perceptron._make(view.reshape(part.shape) for view, part in zip(views, start, strict=True))
    resting, (mean, square) = weights * is_trained, np.zeros((2, len(weights)), np.float32)
    is_known, outcomes = np.ascontiguousarray(~np.isnan(outcomes.T)), np.ascontiguousarray(or_zero(outcomes.T))
    noises = (random.standard_normal((_NOISE_ROWS + _BATCH, features)) * noise).astype(np.float32)
    kept_nodes = ((random.random((_NOISE_ROWS + _BATCH, nodes)) < _KEPT) / _KEPT).astype(np.float32)
    steps = max(_LEAST_STEPS // (1 + 2 * is_trained), _PASSES * count // _BATCH)
    for step in range(1, steps + 1):
        cases, drawn = random.integers(count, size=_BATCH), slice(at := random.integers(_NOISE_ROWS), at + _BATCH)
        noisy, own_curves = inputs[cases] + noises[drawn], curves[cases]
        active = network.activate(noisy) * kept_nodes[drawn]
        by_lead = slope(network.combine(noisy, active, own_curves), outcomes[cases]) * is_known[cases] / _BATCH
        by_weight = (own_curves * by_lead[:, None]).reshape(-1, len(BETWEEN_KNOTS))
        by_output = (by_weight @ BETWEEN_KNOTS).reshape(_BATCH, -1)
        by_node = by_output @ network.output.T * (active > 0) / _KEPT
        parts = noisy.T @ by_node, by_node.sum(axis=0), active.T @ by_output, by_output.sum(axis=0), noisy.T @ by_output
        gradient = np.concatenate([part.ravel() for part in parts])
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / step) * (gradient**2 - square)
        rate = _RATE / (1 + is_trained) * min(step / _WARM_UP_STEPS, 1) * (1 - step / steps)
        weights -= rate * (mean / (np.sqrt(square) + 1e-7) + _DECAY * (weights - resting))
    return network
