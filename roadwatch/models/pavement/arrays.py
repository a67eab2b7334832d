"""Arrays with a value for each station, in which NaN means missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]
Slots = NDArray[np.intp]  # positions of stations in such arrays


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
