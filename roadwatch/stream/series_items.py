"""What waits in the journal for the series store."""

from typing import NamedTuple

import msgspec

from roadwatch.store.packing import pack, unpack
from roadwatch.store.series import Series
from roadwatch.store.series.base import Stored, key_of
from roadwatch.stream.inputs import readings_state
from roadwatch.telemetry.cleaning import with_speed
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.spans import Span, within

_MARGIN_S = 0.6e-6  # stores take half-open spans, and keep times to a microsecond


class Clearing(NamedTuple):
    """What is to be deleted of one device, before the readings and records that take its place are written."""

    device: str
    readings: Span | None
    records: Span | None  # alerts and trips, by their start

    def carry_out(self, store: Series, group: str) -> None:
        if self.readings:
            store.delete_readings(group, self.device, self.readings.first, self.readings.last + _MARGIN_S)
        if self.records:
            store.delete_alerts_and_trips(group, self.device, self.records.first, self.records.last + _MARGIN_S)

    def would_delete(self, item: "SeriesItem") -> bool:
        times = item.readings.time[item.readings.device == self.device].round(6)
        if self.readings and within(times, [self.readings]).any():
            return True
        starts = (start.timestamp() for device, start in map(key_of, item.records) if device == self.device)
        return any(self.records and self.records.first <= start <= self.records.last for start in starts)


class SeriesItem(NamedTuple):
    group: str
    readings: Readings
    records: list[Stored]
    clearing: Clearing | None = None

    @classmethod
    def unpacked(cls, body: bytes) -> "SeriesItem":
        group, columns, records, *clearing = unpack(body)
        rest = msgspec.convert(clearing, list[Clearing])
        return cls(group, Readings(*columns), msgspec.convert(records, list[Stored]), *rest)

    def packed(self) -> bytes:
        columns = readings_state(with_speed(self.readings))
        return pack([self.group, columns, self.records, *filter(None, [self.clearing])])
