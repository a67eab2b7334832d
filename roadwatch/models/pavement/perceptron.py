"""A small neural network that gives a value at each lead, as a sum of curves whose weights it chooses for each case.

The curves, such as the sun's course or yesterday's temperatures, carry the timing and the size of what is to come. So
the network only has to judge how far each of them applies, and that holds in seasons that it has not seen.
"""

from typing import NamedTuple

import numpy as np

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.leads import between

KNOTS = [1, 3, 6, 12, 24]  # a curve's weight is chosen at these leads, and interpolated between them
BETWEEN_KNOTS = 0.3 * between(KNOTS)  # scaled down, so that the first steps of training are gentle


class Perceptron(NamedTuple):
    hidden: Values
    hidden_bias: Values
    output: Values
    output_bias: Values
    shortcut: Values  # from the inputs straight to the output

    def predict(self, inputs: Values, curves: Values) -> Values:
        """`inputs` is [case, feature] and `curves` is [case, curve, lead]. The result is [lead, case]."""
        return self.combine(inputs, self.activate(inputs), curves).T

    def activate(self, inputs: Values) -> Values:
        return np.maximum(inputs @ self.hidden + self.hidden_bias, 0)

    def combine(self, inputs: Values, activations: Values, curves: Values) -> Values:
        at_knots = activations @ self.output + self.output_bias + inputs @ self.shortcut
        weights = (at_knots.reshape(-1, len(KNOTS)) @ BETWEEN_KNOTS.T).reshape(curves.shape)
        return np.asarray(np.einsum("nkl,nkl->nl", weights, curves))

    @classmethod
    def from_lists(cls, saved: list[list[float]]) -> "Perceptron":
        return cls._make(np.array(part, np.float32) for part in saved)


def as_curves(*curves: Values) -> Values:
    """From arrays of [lead, case], with a constant one added in front."""
    stacked = np.ones((curves[0].shape[1], len(curves) + 1, len(curves[0])), np.float32)
    for index, curve in enumerate(curves, start=1):
        stacked[:, index] = curve.T
    return stacked
