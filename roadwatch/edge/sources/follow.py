"""A file that a logger keeps writing to, across its rotation and our restarts."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from roadwatch.edge.sources.source import BLOCK_BYTES, GATHER_S, Chunk, Decoder, Format, Source, is_current
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

_TAIL_BYTES = 1024
_ROTATED = r"([-_.]\d[-_.\d]*)?(\.backup|\.old)?"  # after the name, as logrotate and LoggerNet write it


@dataclass
class _Place:
    """A file is known by the bytes last read from it, which outlast a rename, a copy and a reused inode."""

    offset: int = 0
    tail: bytes = b""
    modified: int = 0

    def rest_of(self, path: Path, most: int) -> bytes | None:
        """What follows this place in `path`, or None if that is another file."""
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(self.offset - len(self.tail))
            if (data := file.read(len(self.tail) + most)).startswith(self.tail):
                self.modified = path.stat().st_mtime_ns
                return data[len(self.tail) :]
        return None


class Follow(Source):
    def __init__(self, path: Path, format: Format) -> None:
        self.name, self._path = f"follow:{path.absolute()}", path.absolute()
        self._format = replace(format, device=format.device or path.stem)

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        place = _Place(*position or ())
        if not position:
            self._path.stat()  # so that a mistyped name is reported
        path = self._holder(place)
        decoder = self._decoder_at(path, place.offset)
        while not stop.is_set():
            data = place.rest_of(path, BLOCK_BYTES) if path else b""
            if data is None:
                path = self._holder(place)
            elif data:
                place.offset, place.tail = place.offset + len(data), (place.tail + data)[-_TAIL_BYTES:]
                yield from _chunk(decoder.feed(data), place)
            elif path != self._path and (successor := self._successor(path, place)):
                if path:
                    yield from _chunk(decoder.feed(b"", last=True), place)
                path, place, decoder = successor, _Place(), Decoder(str(self._path), self._format)
                continue
            if len(data or b"") < BLOCK_BYTES:
                stop.wait(GATHER_S)

    def _decoder_at(self, path: Path | None, offset: int) -> Decoder:
        """Reads up to the place again, since headers, row counts and the order of times bear on what follows."""
        decoder = Decoder(str(self._path), self._format)
        if path:
            with path.open("rb") as file:
                while data := file.read(min(BLOCK_BYTES, offset - file.tell())):
                    decoder.feed(data, quiet=True)
        return decoder

    def _holder(self, place: _Place) -> Path | None:
        """The file that `place` is in, under whatever name it has now."""
        if not place.offset:
            return self._path if self._path.exists() else None
        for path in (self._path, *self._path.parent.iterdir()):
            with suppress(PermissionError):
                if path.is_file() and place.rest_of(path, 0) is not None:
                    return path
        log.warning("%s was replaced, and its old contents are not in its folder: reading the new file", self._path)
        return None

    def _successor(self, finished: Path | None, place: _Place) -> Path | None:
        """A file rotated since, or the new one. While that is empty, the logger may still write to the old."""
        is_rotated = re.compile(re.escape(self._path.name) + _ROTATED).fullmatch
        rotated = {path for path in self._path.parent.iterdir() if is_rotated(path.name)} - {finished, self._path}
        newer = [(time, path) for path in rotated if 0 < place.modified < (time := path.stat().st_mtime_ns)]
        if newer:
            return min(newer)[1]
        return self._path if self._path.exists() and self._path.stat().st_size else None


def _chunk(readings: Readings, place: _Place) -> Iterator[Chunk]:
    # A place before the first reading is never stored: a header alone would match every later file too.
    if len(readings):
        yield Chunk(readings, (place.offset, place.tail, place.modified), is_current(readings), can_wait=True)
