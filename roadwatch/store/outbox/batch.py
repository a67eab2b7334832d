"""What an outbox holds: readings and alerts that travel together, and the record of any that it had to drop."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from roadwatch.store.packing import pack, unpack
from roadwatch.telemetry.events import Alert, event_id, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import compact_body, encode_body

BATCH_ROWS = 1_000
BATCH_BYTES = 128 << 10  # packed; as JSON it is under the limit on a message even if every character is escaped
_KEEP_ONE_IN = 10


class Redating(NamedTuple):
    """A wrong clock showed the times from `start` to `end`. Others are some other clock's, and stay."""

    start: float
    end: float
    shift_s: float

    def covers(self, time: Any) -> Any:
        return (self.start <= time) & (time <= self.end)

    def time(self, time: float) -> float:
        return time + self.shift_s if self.covers(time) else time

    def alert(self, alert: Alert) -> Alert:
        if not self.covers(alert.start.timestamp()):
            return alert
        shift = timedelta(seconds=self.shift_s)
        start, end = alert.start + shift, alert.end and alert.end + shift
        id_ = event_id(alert.group, alert.device, alert.kind, start, alert.detail)
        return msgspec.structs.replace(alert, id=id_, start=start, end=end)


@dataclass(frozen=True)
class OutboxBatch:
    readings: Readings
    alerts: list[Alert] = field(default_factory=list)
    detected: bool = False  # the driving detectors ran on these readings
    final: bool = False  # the recording ends here

    @classmethod
    def join(cls, batches: Sequence["OutboxBatch"]) -> "OutboxBatch":
        return cls(
            Readings.concat([batch.readings for batch in batches if len(batch.readings)]),
            [alert for batch in batches for alert in batch.alerts],
            any(batch.detected for batch in batches),
            batches[-1].final,
        )

    @classmethod
    def from_stored(cls, body: bytes) -> "OutboxBatch":
        """Raises `zlib.error` on damage, which SQLite itself does not notice inside a value."""
        time, device, columns, alerts, detected, final = unpack(zlib.decompress(body))
        return cls(Readings(time, device, columns), msgspec.json.decode(alerts, type=list[Alert]), detected, final)

    @cached_property
    def packed(self) -> bytes:
        rows, alerts = self.readings, msgspec.json.encode(self.alerts)
        return pack([rows.time, rows.device, rows.columns, alerts, self.detected, self.final])

    def stored(self) -> bytes:
        return zlib.compress(self.packed, 1)

    def message_body(self, *, feed: bool, compact: bool) -> bytes:
        """JSON, unless `compact` is asked for and the batch suits that form."""
        rest: dict[str, Any] = {"feed": feed, "alerts": self.alerts, "detected": self.detected, "final": self.final}
        return (compact and compact_body(self.readings, **rest)) or encode_body(self.readings, **rest)

    def times(self) -> list[float]:
        times: list[float] = self.readings.time.tolist()
        return times or [alert.start.timestamp() for alert in self.alerts]

    def pieces(self) -> Iterator["OutboxBatch"]:
        """This batch, cut so that each piece fits in one message."""
        rows, alerts = self.readings, self.alerts
        if len(rows) + len(alerts) <= 1 or (len(rows) <= BATCH_ROWS and len(self.packed) <= BATCH_BYTES):
            yield self
            return
        for half in self.split((len(rows) + 1) // 2, len(alerts) // 2):
            yield from half.pieces()

    def split(self, rows: int, alerts: int) -> tuple["OutboxBatch", "OutboxBatch"]:
        first = OutboxBatch(self.readings[:rows], self.alerts[:alerts], self.detected)
        return first, replace(self, readings=self.readings[rows:], alerts=self.alerts[alerts:])

    def redated(self, change: Redating) -> "OutboxBatch":
        rows = self.readings
        readings = replace(rows, time=np.where(change.covers(rows.time), rows.time + change.shift_s, rows.time))
        return replace(self, readings=readings, alerts=list(map(change.alert, self.alerts)))

    def thinned(self, times_before: int) -> "OutboxBatch":
        """First each device keeps one reading in ten, then only its events, and last of all nothing."""
        rows = self.readings
        if times_before >= 2:
            return OutboxBatch(rows[:0])
        keep = rows.has_alarm()
        if times_before == 0:
            # Each sensor is counted apart, or of two that alternate only the first would be kept.
            names = rows.device + " " + rows.column("sensor").astype(str)
            by_device = np.argsort(names, kind="stable")
            devices = names[by_device]
            keep[by_device[(np.arange(len(rows)) - np.searchsorted(devices, devices)) % _KEEP_ONE_IN == 0]] = True
        return replace(self, readings=rows[keep])


@dataclass(frozen=True, slots=True)
class Gap:
    cause: str  # "full" or "damaged"
    start: float
    end: float
    readings: int = 0
    alerts: int = 0
    note: str = ""

    @classmethod
    def between(cls, whole: OutboxBatch, kept: OutboxBatch) -> "Gap | None":
        readings, alerts = len(whole.readings) - len(kept.readings), len(whole.alerts) - len(kept.alerts)
        if not (readings or alerts):
            return None
        return cls("full", min(whole.times()), max(whole.times()), readings, alerts)

    def __add__(self, other: "Gap") -> "Gap":
        span = min(self.start, other.start), max(self.end, other.end)
        return Gap(self.cause, *span, self.readings + other.readings, self.alerts + other.alerts, other.note)

    @property
    def message(self) -> str:
        what = self.note or f"it dropped {self.readings:,} old readings and {self.alerts:,} alerts"
        return f"The agent's outbox was {self.cause}: {what}."

    def alert(self, group: str, device: str) -> Alert:
        detail = f"{self.cause} {self.readings}"  # one span can be thinned twice
        alert = Alert.new(group, device, "data_gap", "warning", moment(self.start), detail)
        evidence = {"readings_dropped": self.readings, "alerts_dropped": self.alerts} if self.cause == "full" else {}
        return msgspec.structs.replace(alert, end=moment(self.end), message=self.message, evidence=evidence)
