"""Vehicles' records as saved state, for the agent and the worker."""

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name

from roadwatch.models.driving.inputs import Names
from roadwatch.models.driving.records import blanks
from roadwatch.models.driving.state import NOBODY
from roadwatch.models.state import Pseudonymise, State
from roadwatch.telemetry.readings import Column, Texts

# Record fields, at any depth, that hold a number from `Names`.
_NAME_FIELDS = frozenset({"driver", "area", "zone", "limit_zone", "peak_zone"})


class StoredVehicles(State):
    """Only the names that the records use are stored, so nothing here depends on the roster or the zone file."""

    devices: list[str]
    names: list[str | None]
    layout: Column  # empty: it only carries the records' dtype
    bytes: memoryview  # packing copies bytes half as often as an array

    @classmethod
    def of(cls, records: Column, devices: Names, names: Names) -> "StoredVehicles":
        """Changes and keeps `records`, so pass a copy."""
        used = Names()
        _renumber(records, np.array(names.texts, object), used)
        return cls(list(devices.texts), list(used.texts), np.empty(0, records.dtype), records.view(np.uint8).data)

    def load(self, record_type: type, names: Names) -> Column:
        """The records in today's layout, with their names added to `names`. A new field takes its default."""
        stored = np.frombuffer(self.bytes, self.layout.dtype)
        records = blanks(record_type, len(stored))
        assign_fields_by_name(records, stored, zero_unassigned=False)
        _renumber(records, np.array(self.names, object), names)
        return records

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        self.names = [name and pseudonymise(name) for name in self.names]


def _renumber(records: Column, texts: Texts, names: Names) -> None:
    """`texts` gives the name for each old number."""
    for field in records.dtype.names or ():
        if field in _NAME_FIELDS:
            column = records[field]
            named = np.flatnonzero(column != NOBODY)
            column[named] = names.numbers(texts[column[named]])
        elif records.dtype[field].names:
            _renumber(records[field], texts, names)
