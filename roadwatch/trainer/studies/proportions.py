"""Confidence limits and tests for proportions."""

import numpy as np
from numpy.typing import ArrayLike

from roadwatch.telemetry.readings import Floats


def lower_bound(hits: ArrayLike, rows: ArrayLike, z: float = 1.645) -> Floats:
    """Wilson's lower limit for the share hits / rows, by default at 95%. It is 0 with no rows."""
    hits, rows = np.asarray(hits, float), np.asarray(rows, float)
    spread = z * np.sqrt(hits * (rows - hits) / np.maximum(rows, 1) + z**2 / 4)
    return np.asarray(np.maximum(hits + z**2 / 2 - spread, 0) / (rows + z**2))


def z_score(hits: ArrayLike, rows: ArrayLike, wider_hits: ArrayLike, wider_rows: ArrayLike) -> Floats:
    """By how many standard errors the hits in some rows exceed those expected from a wider set that contains them."""
    hits, rows, wider_hits, wider_rows = (np.asarray(count, float) for count in (hits, rows, wider_hits, wider_rows))
    share = wider_hits / wider_rows
    variance = rows * share * (1 - share) * (1 - rows / wider_rows)
    return np.asarray((hits - rows * share) / np.sqrt(np.maximum(variance, 1e-12)))
