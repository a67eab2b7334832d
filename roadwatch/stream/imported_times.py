"""When each vehicle's driving has been imported.

A backlog for those times is stored and then counted together with the import. The live engine, which has not seen
the import, would count it a second time.
"""

from collections.abc import Iterator
from math import inf

import msgspec
import numpy as np

from roadwatch.store.journal import Changes, Journal, Recount
from roadwatch.stream.recount.stored import TICK_S
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.readings import Mask, Readings
from roadwatch.telemetry.spans import Span, hull, joined, runs, within

MAX_SPANS = 100  # for each vehicle. Older ones are joined, which only means that a backlog between them is not notified


class ImportedTimes:
    """Of one group. Only `import` adds to them, and no worker runs meanwhile."""

    def __init__(self, group: str, journal: Journal) -> None:
        self._group, self._prefix = group, f"imported {group}/"
        self._spans = {
            name.removeprefix(self._prefix): msgspec.json.decode(note, type=list[Span])
            for name, note in journal.notes(self._prefix).items()
        }
        self._latest = max((spans[-1].last for spans in self._spans.values()), default=-inf)

    def add(self, device: str, spans: list[Span], changes: Changes) -> None:
        if not (spans := joined([*self._spans.get(device, ()), *(span.widened(TICK_S) for span in spans)])):
            return
        if len(spans) > MAX_SPANS:
            spans[: 1 - MAX_SPANS] = [hull(spans[: 1 - MAX_SPANS])]
        self._spans[device], self._latest = spans, max(self._latest, spans[-1].last)
        changes.notes[self._prefix + device] = msgspec.json.encode(spans)

    def covered(self, readings: Readings) -> Mask | None:
        """The rows that lie in imported times, if there are any."""
        if readings.time.min(initial=inf) > self._latest:
            return None
        found = readings.time <= self._latest
        for device in set(readings.device[found].tolist()):
            own = np.flatnonzero(readings.device == device)
            found[own] = within(readings.time[own], self._spans.get(device, ()))
        return found if found.any() else None

    def recounts_for_readings(self, covered: Readings, trip_gap_s: float) -> Iterator[Recount]:
        for device in sorted(set(covered.device.tolist())):
            for span in runs(np.sort(covered.time[covered.device == device]), trip_gap_s):
                yield Recount(self._group, device, *span, has_backlog=True)

    def recounts_for_alert(self, alert: Alert) -> Iterator[Recount]:
        """A device's own alert may tell of an event that the import has found too."""
        span = Span(alert.start.timestamp(), (alert.end or alert.start).timestamp())
        if "source" in alert.evidence and any(span.overlaps(other) for other in self._spans.get(alert.device, ())):
            yield Recount(self._group, alert.device, *span, has_backlog=True)
