"""Lines of NMEA or JSON from a serial port."""

import threading
from collections.abc import Iterator
from typing import Any

import serial

from roadwatch.edge.sources.source import BLOCK_BYTES, GATHER_S, Chunk, Decoder, Source, SourceContext


class SerialPort(Source):
    def __init__(self, name: str, context: SourceContext) -> None:
        context.require_device(name)
        self.name, self._context = name.removeprefix("serial:"), context

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        decoder = Decoder(self.name, self._context)
        with serial.Serial(self.name, self._context.settings.serial_baud, timeout=GATHER_S, exclusive=True) as port:
            while not stop.is_set():
                if data := port.read(BLOCK_BYTES):
                    readings = decoder.feed(data)
                    self._context.clock.observe(readings)
                    yield Chunk(readings)
