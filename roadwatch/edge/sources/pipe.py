"""Lines of CSV, JSON or NMEA from standard input or a named pipe."""

import os
import threading
from collections.abc import Iterator
from typing import Any

from roadwatch.edge.sources.source import BLOCK_BYTES, GATHER_S, Chunk, Decoder, Source, SourceContext, is_current

STANDARD_INPUT = "standard input"
_TRICKLE_BYTES = 16 << 10


class Pipe(Source):
    """Recent readings are treated as a live sensor's, which cannot wait, and older ones as a recording, which can."""

    dated_here = True

    def __init__(self, name: str, context: SourceContext) -> None:
        self.name, self._context = STANDARD_INPUT if name in ("-", "/dev/stdin") else name, context

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        decoder = Decoder(self.name, self._context)
        descriptor = os.dup(0) if self.name == STANDARD_INPUT else os.open(self.name, os.O_RDONLY)
        with os.fdopen(descriptor, "rb", buffering=0) as stream:
            while not stop.is_set():
                data = stream.read(BLOCK_BYTES)
                readings = decoder.feed(data, last=not data)
                current = is_current(readings, self._context.clock)
                yield Chunk(readings, current=current, can_wait=not current)
                if not data:
                    return
                if len(data) < _TRICKLE_BYTES and current:
                    stop.wait(GATHER_S)
