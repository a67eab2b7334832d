"""Thins a line while keeping its shape, by Ramer, Douglas and Peucker's method."""

from math import cos, inf, radians

import numpy as np

from roadwatch.models.jit import cached_jit
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.units import METRES_PER_DEGREE

CLOSE_M = 2.0


def outline(points: Floats, most: int) -> Floats:
    """At most so many of the points (lat, lon): the ends, and those that shape the line most.

    >>> outline(np.array([[0, 0], [0, 0.01], [0, 0.02], [0.01, 0.02]]), 10).tolist()
    [[0.0, 0.0], [0.0, 0.02], [0.01, 0.02]]
    """
    weights = _weights(points * (METRES_PER_DEGREE, METRES_PER_DEGREE * cos(radians(points[0, 0]))))
    least = np.partition(weights, -most - 1)[-most - 1] if len(weights) > most else 0.0
    kept: Floats = points[weights > least]
    return kept


@cached_jit
def _weights(points: Floats) -> Floats:
    """For each point, the square of the largest tolerance at which it stays. Zero for one that adds nothing."""
    weights = np.zeros(len(points))
    weights[0] = weights[-1] = inf
    spans = [(0, len(points) - 1)]
    while spans:
        first, last = spans.pop()
        north, east = points[last, 0] - points[first, 0], points[last, 1] - points[first, 1]
        length, furthest, most = max(north * north + east * east, 1e-9), first, CLOSE_M**2
        for point in range(first + 1, last):
            up, across = points[point, 0] - points[first, 0], points[point, 1] - points[first, 1]
            share = min(max((up * north + across * east) / length, 0.0), 1.0)
            apart = (up - share * north) ** 2 + (across - share * east) ** 2
            if apart > most:
                furthest, most = point, apart
        if furthest > first:
            weights[furthest] = min(most, weights[first], weights[last])
            spans.append((first, furthest))
            spans.append((furthest, last))
    return weights
