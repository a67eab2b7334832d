"""Discretises quantities into grades, so that rules can be mined from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Floats

Edges = Mapping[Any, Sequence[float]]  # by field

SURFACE_EDGES = (0.0, 13.9, 21.9)
GRADES = 8
_RANGE_PERCENTILES = (0.5, 99.5)  # a few wild readings must not stretch the grades


@dataclass(frozen=True)
class Grading:
    """Grade 0 is up to and including the first edge; the last grade is over the last edge."""

    field: str
    edges: tuple[float, ...]

    @classmethod
    def of(cls, field: str, values: Floats, given: Edges) -> "Grading":
        """The given edges. By default, the published ones for the surface, and equal steps for other quantities."""
        if field in given:
            return cls(field, tuple(sorted(set(given[field]))))
        if field == "surface_temp":
            return cls(field, SURFACE_EDGES)
        low, high = np.nanpercentile(values, _RANGE_PERCENTILES)
        if low == high:
            return cls(field, (float(low),))
        decimals = 1 - int(np.floor(np.log10((high - low) / GRADES)))
        return cls(field, tuple((np.linspace(low, high, GRADES + 1)[1:-1].round(decimals) + 0.0).tolist()))

    def grade(self, values: Floats) -> Floats:
        """NaN where the value is missing."""
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values))

    @property
    def unit(self) -> str:
        unit = FIELDS[self.field].unit
        return "°C" if unit == "C" else unit

    def name(self, grade: float) -> str:
        between = (f"{low:g} to {high:g}" for low, high in pairwise(self.edges))
        names = [f"up to {self.edges[0]:g}", *between, f"over {self.edges[-1]:g}"]
        return f"{names[int(grade)]} {self.unit}"
