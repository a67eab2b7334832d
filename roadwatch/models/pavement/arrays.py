"""Arrays with a value for each station, in which NaN means missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit

Values = NDArray[np.float32]
Slots = NDArray[np.intp]  # positions of stations in such arrays
_EQUAL = np.zeros(0, np.float32)


def padded(array: NDArray[Any], count: int, fill: Any = np.nan, axis: int = 0) -> NDArray[Any]:
    """The array extended with `fill` to hold `count` stations along `axis`."""
    if array.shape[axis] == count:
        return array
    shape = list(array.shape)
    shape[axis] = count - shape[axis]
    return np.concatenate([array, np.full(shape, fill, array.dtype)], axis)


def kept(array: NDArray[Any], wanted: NDArray[np.bool_], axis: int = 0) -> NDArray[Any]:
    """The array without the stations that are not `wanted`. It need not yet have been padded for the newest."""
    return array.compress(wanted[: array.shape[axis]], axis)


def or_zero(values: NDArray[Any]) -> NDArray[Any]:
    """With 0 for NaN. On a few stations, `np.nan_to_num` takes ten times as long."""
    return np.where(np.isnan(values), 0, values)


def mean_of(values: Values, weights: Values = _EQUAL) -> Values:
    """The mean over the first axis, ignoring NaN. Any `weights` beyond its length are not used."""
    rows = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
    return _column_means(rows, weights).reshape(values.shape[1:])


@cached_jit
def _column_means(rows: Values, weights: Values) -> Values:
    sums, total = np.zeros(rows.shape[1], np.float32), np.zeros(rows.shape[1], np.float32)
    for row in range(len(rows)):
        weight = weights[row] if len(weights) else np.float32(1)
        for column in range(rows.shape[1]):
            if not np.isnan(rows[row, column]):
                sums[column] += weight * rows[row, column]
                total[column] += weight
    total[total == 0] = np.nan
    return sums / total
