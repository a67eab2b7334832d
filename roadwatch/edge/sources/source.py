"""What all sources share."""

import codecs
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from roadwatch.readers.column_maps import Map
from roadwatch.readers.recordings import located
from roadwatch.readers.streams import LineReader
from roadwatch.store.outbox.outbox import CURRENT_S
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

GATHER_S = 0.2  # handling readings five times a second costs little, and leaves the cab its second
BLOCK_BYTES = 256 << 10
_REPORT_EVERY_S = 600


class Chunk(NamedTuple):
    readings: Readings
    position: Any = None  # where to go on after these readings, for a source that can
    current: bool = True  # they are about now, so they go ahead of a backlog
    can_wait: bool = False  # the source keeps what follows while the outbox is full


class Source(ABC):
    name: str  # for the log, and the key of the stored position

    @abstractmethod
    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        """Runs on a thread of its own. After an OSError it is called again, with the last position that it gave."""


def is_current(readings: Readings) -> bool:
    return bool(len(readings) and abs(readings.time[-1] - time.time()) < CURRENT_S)


class GpsClock:
    """A recorder with no battery clock starts at the wrong time. This is the system's time, set right by GPS."""

    def __init__(self) -> None:
        self.correction = 0.0

    def observe(self, readings: Readings) -> None:
        if len(fixes := readings.time[~np.isnan(readings.column("lat"))]):
            error = float(fixes[-1]) - time.time()
            if abs(error - self.correction) > 1.5:  # less is the receiver's own delay
                self.correction = error if abs(error) > 1.5 else 0.0


@dataclass(frozen=True)
class Format:
    """How to read what a source gives. `device` serves rows that name none."""

    map: Map = field(default_factory=Map)
    device: str | None = None
    stations: Mapping[str, Station] = field(default_factory=dict)


class Decoder:
    """A stream's bytes as readings. What it cannot read goes to the log, without flooding it."""

    def __init__(self, name: str, format: Format) -> None:
        self._stations = format.stations
        self._text = codecs.getincrementaldecoder(format.map.encoding)("replace")
        self._lines = LineReader(format.map, format.device, name)
        self._told: list[str] = []
        self._told_at = 0.0

    def feed(self, data: bytes, *, last: bool = False, quiet: bool = False) -> Readings:
        readings = self._lines.feed(self._text.decode(data, last), last)
        if self._stations and len(readings):
            readings = located(readings, self._stations, self._lines.report)
        lines = self._lines.report.lines()
        if last or len(lines) > len(self._told) or time.monotonic() > self._told_at + _REPORT_EVERY_S:
            for line in () if quiet else (line for line in lines if line not in self._told):
                log.warning("%s", line)
            self._told, self._told_at = lines, time.monotonic()
        return readings
