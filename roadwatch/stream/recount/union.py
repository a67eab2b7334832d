"""One vehicle's stored and imported readings as one sequence, which remembers what the store has for each row."""

from typing import NamedTuple

import numpy as np

from roadwatch.store.series.embedded.repeats import merged
from roadwatch.telemetry.readings import Floats, Mask, Readings, Texts, is_present

LABELS = ("driver", "flags")  # the fields that the worker fills in


class Union(NamedTuple):
    readings: Readings  # as the device sent them
    is_imported: Mask
    is_stored: Mask
    labels: Readings  # as they are stored

    @classmethod
    def of(cls, stored: Readings, drivers_as_sent: Texts, imported: Readings) -> "Union":
        """Where both have a value, the imported one wins."""
        unlabelled = Readings(imported.time, imported.device)
        if not len(stored):
            everywhere = np.ones(len(imported), bool)
            return cls(imported, everywhere, ~everywhere, unlabelled)

        def noted(rows: Readings, source: str, labels: Readings) -> Readings:
            """The notes go through the merge as columns."""
            notes = {name: np.full(len(rows), 1.0 if name == source else np.nan) for name in ("_stored", "_imported")}
            return rows.with_columns(notes | {f"_{name}": labels.column(name) for name in LABELS})

        as_sent = stored.with_columns({"driver": drivers_as_sent})
        both = merged([noted(as_sent, "_stored", stored), noted(imported, "_imported", unlabelled)])
        columns = {name: column for name, column in both.columns.items() if name != "flags"}
        is_imported, is_stored = is_present(columns.pop("_imported")), is_present(columns.pop("_stored"))
        labels = Readings(both.time, both.device, {name: columns.pop(f"_{name}") for name in LABELS})
        return cls(Readings(both.time, both.device, columns), is_imported, is_stored, labels)

    def taking(self, rows: Mask) -> "Union":
        if rows.all():
            return self
        return Union(self.readings[rows], self.is_imported[rows], self.is_stored[rows], self.labels[rows])

    def naming(self, rows: Mask | int, driver: str) -> "Union":
        """As if the device had named the driver in these rows."""
        drivers = self.readings.column("driver").copy()
        drivers[rows] = driver
        return self._replace(readings=self.readings.with_columns({"driver": drivers}))

    def as_stored(self) -> Readings:
        return self.readings.with_columns(self.labels.columns)[self.is_stored]

    def relabelled(self, watched: Readings) -> Floats:
        """The times of the stored rows that the worker now labels otherwise. `watched` has the same rows."""
        if not self.is_stored.any():
            return np.empty(0)
        differs = np.any([self.labels.column(name) != watched.column(name) for name in LABELS], axis=0)
        return np.compress(differs & self.is_stored, watched.time)
