"""A file that a logger keeps writing to, across its rotation and our restarts."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from roadwatch.edge.sources.source import BLOCK_BYTES, GATHER_S, Chunk, Decoder, Source, SourceContext, is_current
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

_TAIL_BYTES = 1024
_ROTATED = r"([-_.]\d[-_.\d]*)?(\.backup|\.old)?"  # after the name, as logrotate and LoggerNet write it


@dataclass
class _Bookmark:
    """How far a file has been read. Its last bytes identify it, even after a rename, a copy or a reused inode."""

    offset: int = 0
    tail: bytes = b""
    modified: int = 0

    def rest_of(self, path: Path, most: int) -> bytes | None:
        """What follows this bookmark in `path`, or None if that is another file."""
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(self.offset - len(self.tail))
            if (data := file.read(len(self.tail) + most)).startswith(self.tail):
                self.modified = path.stat().st_mtime_ns
                return data[len(self.tail) :]
        return None


class Follow(Source):
    can_read_again = True
    beginning = (0, b"", 1)  # before every rotated file, since any of them may hold what was lost

    def __init__(self, name: str, context: SourceContext) -> None:
        path = Path(name.removeprefix("follow:"))
        self.name, self._path = f"follow:{path.absolute()}", path.absolute()
        self._context = replace(context, device=context.device or path.stem)

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        mark = _Bookmark(*position or ())
        if not position:
            self._path.stat()  # so that a mistyped name is reported
        path = self._find(mark)
        decoder = self._decoder_at(path, mark.offset)
        while not stop.is_set():
            data = mark.rest_of(path, BLOCK_BYTES) if path else b""
            if data is None:
                path = self._find(mark)
            elif data:
                mark.offset, mark.tail = mark.offset + len(data), (mark.tail + data)[-_TAIL_BYTES:]
                yield from self._chunk(decoder.feed(data), mark)
            elif path != self._path and (successor := self._successor(path, mark)):
                if path:
                    yield from self._chunk(decoder.feed(b"", last=True), mark)
                path, mark, decoder = successor, _Bookmark(), Decoder(str(self._path), self._context)
                continue
            if len(data or b"") < BLOCK_BYTES:
                stop.wait(GATHER_S)

    def _decoder_at(self, path: Path | None, offset: int) -> Decoder:
        """Read up to `offset` again, since the header, the row count and earlier times affect how the rest is read."""
        decoder = Decoder(str(self._path), self._context)
        if path:
            with path.open("rb") as file:
                while data := file.read(min(BLOCK_BYTES, offset - file.tell())):
                    decoder.feed(data, quiet=True)
        return decoder

    def _find(self, mark: _Bookmark) -> Path | None:
        """The file that the bookmark is in, under whatever name it has now."""
        if not mark.offset:
            return self._path if self._path.exists() and not mark.modified else None
        for path in (self._path, *self._path.parent.iterdir()):
            with suppress(PermissionError):
                if path.is_file() and mark.rest_of(path, 0) is not None:
                    return path
        log.warning("%s was replaced, and its old contents are not in its folder: reading the new file", self._path)
        return None

    def _successor(self, finished: Path | None, mark: _Bookmark) -> Path | None:
        """The next rotated file, or else the new one. While that is empty, the logger may still write to the old."""
        is_rotated = re.compile(re.escape(self._path.name) + _ROTATED).fullmatch
        rotated = {path for path in self._path.parent.iterdir() if is_rotated(path.name)} - {finished, self._path}
        newer = [(time, path) for path in rotated if 0 < mark.modified < (time := path.stat().st_mtime_ns)]
        if newer:
            return min(newer)[1]
        return self._path if self._path.exists() and self._path.stat().st_size else None

    def _chunk(self, readings: Readings, mark: _Bookmark) -> Iterator[Chunk]:
        # A bookmark before the first reading is never stored: a header alone would match every later file too.
        if len(readings):
            current = is_current(readings, self._context.clock)
            yield Chunk(readings, (mark.offset, mark.tail, mark.modified), current, can_wait=True)
