"""Readings as columns: the form in which telemetry moves through roadwatch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadwatch.telemetry.fields import FIELDS

Floats = NDArray[np.float64]
Texts = NDArray[np.object_]
Mask = NDArray[np.bool_]
Column = NDArray[Any]


def blank_column(name: str, length: int) -> Column:
    return np.full(length, None, dtype=object) if FIELDS[name].text else np.full(length, np.nan)


def is_present(column: Column) -> Mask:
    return column.astype(bool) if column.dtype == object else ~np.isnan(column)


def filled(first: Column | None, second: Column) -> Column:
    """`first`, with its missing values taken from `second`."""
    return second if first is None else np.where(is_present(first), first, second)


@dataclass(frozen=True, slots=True, eq=False)
class Readings:
    """Rows from any number of devices.

    `time` is in epoch seconds. A number is float64 in the unit that `FIELDS` gives, with NaN for missing;
    a text is an object array of non-empty `str`, with None for missing. Absent columns are missing throughout.

    >>> readings = Readings.of([0, 1], "van", speed=[50, np.nan])
    >>> list(readings.rows())
    [{'time': 0.0, 'device': 'van', 'speed': 50.0}, {'time': 1.0, 'device': 'van'}]
    """

    time: Floats
    device: Texts
    columns: dict[str, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, time: Any, device: Any, **columns: Any) -> "Readings":
        """Build from trusted sequences, where a single value stands for a whole column. Nothing is checked."""
        times = np.array(time, dtype=np.float64, ndmin=1)

        def spread(values: Any, text: bool) -> Column:
            return np.full(len(times), np.asarray(values, dtype=object if text else np.float64))

        return cls(times, spread(device, True), {name: spread(v, FIELDS[name].text) for name, v in columns.items()})

    @classmethod
    def concat(cls, parts: Sequence["Readings"]) -> "Readings":
        if len(parts) <= 1:
            return parts[0] if parts else cls.of([], [])
        names = dict.fromkeys(name for part in parts for name in part.columns)
        return cls(
            np.concatenate([part.time for part in parts]),
            np.concatenate([part.device for part in parts]),
            {name: np.concatenate([part.column(name) for part in parts]) for name in names},
        )

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Readings":
        return Readings(self.time[rows], self.device[rows], {name: c[rows] for name, c in self.columns.items()})

    def column(self, name: str) -> Column:
        return self.columns[name] if name in self.columns else blank_column(name, len(self))

    def with_columns(self, columns: Mapping[str, Column]) -> "Readings":
        return Readings(self.time, self.device, {**self.columns, **columns})

    def has_any(self, source: str) -> Mask:
        """Which rows have a value in some field of a station, or of a vehicle."""
        found = np.zeros(len(self), dtype=bool)
        for name, column in self.columns.items():
            if FIELDS[name].source == source:
                found |= is_present(column)
                if found.all():
                    break
        return found

    def has_alarm(self) -> Mask:
        """Which rows carry a tracker's alarm or a collision warning."""
        return is_present(self.column("adas_alert")) | is_present(self.column("alarm"))

    def of_stations(self) -> Mask:
        """Which rows have a station's fields and none of a vehicle's."""
        return self.has_any("station") & ~self.has_any("vehicle")

    def in_time_order(self) -> "Readings":
        return self[np.argsort(self.time, kind="stable")]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each row as a plain JSON reading, without its missing fields."""
        names = ["time", "device", *self.columns]
        for values in zip(*(c.tolist() for c in (self.time, self.device, *self.columns.values())), strict=True):
            yield {name: v for name, v in zip(names, values, strict=True) if v is not None and v == v}
