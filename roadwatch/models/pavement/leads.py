"""The hours ahead that are forecast. Models are fitted at a few of them, the anchors, and interpolated between."""

import numpy as np

from roadwatch.models.pavement.arrays import Values


def between(leads: list[int]) -> Values:
    """The matrix that takes values at these leads to values at every lead."""
    return np.stack([np.interp(LEADS, leads, row) for row in np.eye(len(leads))], axis=1).astype(np.float32)


LEADS = np.arange(1, 25)
ANCHORS = [1, 2, 3, 6, 9, 12, 18, 24]
SCORED_LEADS = (1, 3, 6, 12, 24)
AT_ANCHORS = np.array(ANCHORS) - 1
BETWEEN_ANCHORS = between(ANCHORS)
