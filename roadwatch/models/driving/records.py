"""Lets one detector run both as plain Python and compiled.

A kernel is a scalar function over dataclasses. The agent calls it as it stands. The worker compiles it with numba,
where each dataclass is a numpy record with the same attributes. So a kernel may use only what numba supports, must not
allocate, and must not give NaN to `min` or `max`, on which the two disagree.
"""

from collections.abc import Callable
from dataclasses import astuple, field, is_dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from roadwatch.telemetry.readings import Column

Function = TypeVar("Function", bound=Callable[..., Any])
Fields = TypeVar("Fields")

KERNELS: list[Callable[..., Any]] = []


def kernel(function: Function) -> Function:
    KERNELS.append(function)
    return function


def array(shape: int | tuple[int, ...], fill: float, dtype: type = np.float64) -> Any:
    """A dataclass field that holds an array of fixed shape."""
    return field(default_factory=lambda: np.full(shape, fill, dtype))


def part(cls: type) -> Any:
    """A dataclass field that holds another dataclass."""
    return field(default_factory=cls)


def _layout(value: Any) -> np.dtype[Any]:
    if is_dataclass(value):
        return np.dtype([(name, _layout(member)) for name, member in vars(value).items()])
    if isinstance(value, np.ndarray):
        return np.dtype((value.dtype, value.shape))
    return np.dtype(np.float64 if isinstance(value, float) else np.int64)


@cache
def blank(cls: type) -> Column:
    """One record of the class's defaults, whose types give the layout. It is shared: copy it before writing."""
    return np.array([astuple(cls())], _layout(cls()))


def blanks(cls: type, count: int) -> Column:
    # Repeating plain bytes is many times faster than repeating records.
    return np.tile(blank(cls).view(np.uint8), count).view(blank(cls).dtype)


def resized(cls: type, records: Column, count: int) -> Column:
    """A longer copy, filled up with defaults."""
    larger = blanks(cls, count)
    larger[: len(records)].view(np.uint8)[:] = records.view(np.uint8)
    return larger


def to_records(cls: type, instances: list[Any]) -> Column:
    return np.array([astuple(instance) for instance in instances], blank(cls).dtype)


@cache
def _parts(cls: type) -> list[tuple[int, type]]:
    return [(place, type(member)) for place, member in enumerate(vars(cls()).values()) if is_dataclass(member)]


def from_record(cls: type[Fields], values: tuple[Any, ...]) -> Fields:
    """The dataclass for a record's `item()`. Its arrays are still views of the record."""
    members = list(values)
    for place, inner in _parts(cls):  # type: ignore[arg-type]
        members[place] = from_record(inner, members[place])
    return cls(*members)
