"""What all sources share."""

import codecs
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from roadwatch.edge.clock import AgentClock
from roadwatch.edge.settings import AgentSettings
from roadwatch.readers.column_maps import Map
from roadwatch.readers.recordings import located
from roadwatch.readers.streams import LineReader
from roadwatch.store.outbox.outbox import CURRENT_S
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

GATHER_S = 0.2  # five reads a second cost little, and the cab still gets an alert within a second
BLOCK_BYTES = 256 << 10
_REPORT_EVERY_S = 600


class Chunk(NamedTuple):
    readings: Readings
    position: Any = None  # where to resume after these readings, for a source that can resume
    current: bool = True  # they are recent, so they are sent before any backlog
    can_wait: bool = False  # the source loses nothing if it is not read while the outbox is full


class Source(ABC):
    name: str  # for the log, and the key of the stored position
    can_read_again = False  # it can make up for readings that the outbox has lost
    beginning: Any = None  # the position from which it then starts
    dated_here = False  # its rows may have their time from this machine's clock

    @abstractmethod
    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        """Yield readings until `stop` is set or the source ends.

        Runs on a thread of its own. After an OSError it is called again, with the last position that it gave.
        """


def is_current(readings: Readings, clock: AgentClock) -> bool:
    """Either time will do: a program on this machine dates its rows by the system clock, even if that is wrong."""
    return bool(len(readings)) and any(abs(readings.time[-1] - now) < CURRENT_S for now in (clock.now(), time.time()))


@dataclass(frozen=True)
class SourceContext:
    """What every live source is built with, besides its name."""

    map: Map = field(default_factory=Map)
    device: str | None = None  # for rows that name none
    stations: Mapping[str, Station] = field(default_factory=dict)
    settings: AgentSettings = field(default_factory=AgentSettings)
    clock: AgentClock = field(default_factory=AgentClock)  # shared by one agent's sources

    def require_device(self, source: str) -> str:
        if self.device is None:
            raise InputError(f"{source} is the sensor of one device: name it with --device")
        return self.device


class Decoder:
    """Turns a stream's bytes into readings. It logs what it cannot read, at a limited rate."""

    def __init__(self, name: str, context: SourceContext) -> None:
        self._stations = context.stations
        self._text = codecs.getincrementaldecoder(context.map.encoding)("replace")
        self._lines = LineReader(context.map, context.device, name)
        self._logged: list[str] = []
        self._logged_at = 0.0

    def feed(self, data: bytes, *, last: bool = False, quiet: bool = False) -> Readings:
        readings = self._lines.feed(self._text.decode(data, last), last)
        if self._stations and len(readings):
            readings = located(readings, self._stations, self._lines.report)
        lines = self._lines.report.lines()
        if last or len(lines) > len(self._logged) or time.monotonic() > self._logged_at + _REPORT_EVERY_S:
            for line in () if quiet else (line for line in lines if line not in self._logged):
                log.warning("%s", line)
            self._logged, self._logged_at = lines, time.monotonic()
        return readings
