"""Lines of CSV, JSON or NMEA from standard input, a pipe or a serial port."""

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from roadwatch.edge.sources.source import BLOCK_BYTES, GATHER_S, Chunk, Decoder, Format, GpsClock, Source, is_current

STANDARD_INPUT = "standard input"
_TRICKLE_BYTES = 16 << 10


@dataclass
class Pipe(Source):
    """Readings about now are taken for a sensor's, which cannot wait. Older ones are a recording, which can."""

    name: str
    format: Format

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        decoder = Decoder(self.name, self.format)
        descriptor = os.dup(0) if self.name == STANDARD_INPUT else os.open(self.name, os.O_RDONLY)
        with os.fdopen(descriptor, "rb", buffering=0) as stream:
            while not stop.is_set():
                data = stream.read(BLOCK_BYTES)
                readings = decoder.feed(data, last=not data)
                yield Chunk(readings, current=is_current(readings), can_wait=not is_current(readings))
                if not data:
                    return
                if len(data) < _TRICKLE_BYTES and is_current(readings):
                    stop.wait(GATHER_S)


@dataclass
class SerialPort(Source):
    name: str
    format: Format
    baud: int
    clock: GpsClock

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        import serial

        decoder = Decoder(self.name, self.format)
        with serial.Serial(self.name, self.baud, timeout=GATHER_S, exclusive=True) as port:
            while not stop.is_set():
                if data := port.read(BLOCK_BYTES):
                    readings = decoder.feed(data)
                    self.clock.observe(readings)
                    yield Chunk(readings)
