"""What the engine asks of the part that watches a group's stations, or its vehicles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.bundle import Bundle
from roadwatch.models.state import State
from roadwatch.telemetry.events import Alert, Event, OutsideEvent
from roadwatch.telemetry.readings import Floats, Mask, Readings


@dataclass(frozen=True, slots=True, eq=False)
class Arrivals:
    """Readings in the order of their arrival, which need not be the order of their times. Some may be repeats."""

    readings: Readings
    now: Floats  # the group's clock as each arrived; it goes back only at a `rewind`
    lane: NDArray[np.int8]  # 0 live, 1 backlog; each has its own detector state
    detected: Mask  # the device ran the driving detectors itself, and sends their alerts

    @classmethod
    def on_time(cls, readings: Readings) -> "Arrivals":
        count = len(readings)
        return cls(readings, np.maximum.accumulate(readings.time), np.zeros(count, np.int8), np.zeros(count, bool))

    @classmethod
    def concat(cls, parts: Sequence["Arrivals"]) -> "Arrivals":
        now, lane, detected = map(np.concatenate, zip(*((p.now, p.lane, p.detected) for p in parts), strict=True))
        return cls(Readings.concat([part.readings for part in parts]), now, lane, detected)

    def __len__(self) -> int:
        return len(self.now)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Arrivals":
        return Arrivals(self.readings[rows], self.now[rows], self.lane[rows], self.detected[rows])


@dataclass(slots=True)
class Outputs:
    readings: list[Readings] = field(default_factory=list)  # to store: every arrival, with `flags` where checked
    events: list[Event] = field(default_factory=list)

    def extend(self, other: "Outputs") -> None:
        self.readings += other.readings
        self.events += other.events


class Monitor(Protocol):
    """A state machine with no clock and no I/O of its own.

    Its alerts, forecasts and trips depend only on the sequence of its inputs: not on how arrivals are cut into
    batches, not on which calls of `advance` fall between them, and not on a `snapshot` and `restore` between calls.
    """

    def process(self, arrivals: Arrivals, out: Outputs) -> None:
        """Take readings, and do whatever falls due before the `now` of each."""

    def advance(self, now: float, out: Outputs) -> None:
        """Do whatever falls due before `now`. Called often: it costs next to nothing when nothing is due."""

    def inform(self, notice: OutsideEvent | Alert, now: float, out: Outputs) -> None:
        """Take a hazard, a weather forecast, or an alert that a device raised itself."""

    def install(self, bundle: Bundle | None, out: Outputs) -> None:
        """Use this bundle from here on; None is the built-in default."""

    def finish(self, devices: Sequence[str], out: Outputs) -> None:
        """These devices' recording has ended: give out what waits only for more of their data."""

    def forget(self, devices: Sequence[str], out: Outputs) -> None:
        """End these devices' alerts and trips, and free their places. Those that it does not know are ignored."""

    def rewind(self, now: float, out: Outputs) -> None:
        """The clock was wrong, and goes back to `now`. Nothing may wait for the false time to come round."""

    def snapshot(self) -> State:
        """All that it remembers, but for the bundle."""

    def restore(self, state: Any) -> None:
        """Called on a new monitor, after `install` if it had a bundle. The settings may have changed since."""
