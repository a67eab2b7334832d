"""State that is saved as the plain attributes of an object."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray


class Saved:
    SAVED: ClassVar[tuple[str, ...]]

    def snapshot(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.SAVED}

    def restore(self, state: dict[str, Any]) -> None:
        for name in self.SAVED:
            setattr(self, name, state[name])


def widened(array: NDArray[Any], count: int, fill: Any = np.nan, axis: int = 0) -> NDArray[Any]:
    """With room for `count` stations along `axis`."""
    if array.shape[axis] == count:
        return array
    shape = list(array.shape)
    shape[axis] = count - shape[axis]
    return np.concatenate([array, np.full(shape, fill, array.dtype)], axis)
