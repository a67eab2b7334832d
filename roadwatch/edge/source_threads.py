"""Reads each source on a thread of its own, so that a slow or broken one holds up no other."""

import logging
import queue
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from roadwatch.edge.sources.source import Chunk, Source

log = logging.getLogger(__name__)

_RETRY_S = 1.0
_MOST_WAITING = 8  # chunks; past this a source is not read, which pushes back on whatever writes to it


class _Reader:
    def __init__(self, source: Source, position: Any, arrived: threading.Event) -> None:
        self.source, self._arrived, self._stop = source, arrived, threading.Event()
        self.chunks: queue.Queue[Chunk | Exception | None] = queue.Queue(_MOST_WAITING)  # None is the end
        self.can_wait = False
        threading.Thread(target=self._run, args=(position,), daemon=True, name=source.name).start()

    def stop(self) -> None:
        self._stop.set()

    def abandon(self) -> None:
        self.stop()
        with suppress(queue.Empty):
            while True:
                self.chunks.get_nowait()  # its thread may be waiting for room

    def _run(self, position: Any) -> None:
        problem = None
        while not self._stop.is_set():
            try:
                for chunk in self.source.read(position, self._stop):
                    if problem:
                        log.info("Reading %s again.", self.source.name)
                    position, problem = chunk.position, None
                    if len(chunk.readings):
                        self._put(chunk)
            except OSError as error:
                if problem != str(error):
                    log.warning("%s: %s. Trying again.", self.source.name, error)
                problem = str(error)
                self._stop.wait(_RETRY_S)
            except Exception as error:
                return self._put(error)
            else:
                return None if self._stop.is_set() else self._put(None)
        return None

    def _put(self, item: Chunk | Exception | None) -> None:
        self.chunks.put(item)
        self._arrived.set()


class SourceThreads:
    """Starts reading all sources at once, each from its stored position."""

    def __init__(self, sources: Sequence[Source], positions: Mapping[str, Any], stop: threading.Event) -> None:
        self.failure: Exception | None = None
        self._arrived = threading.Event()
        self._readers = [_Reader(source, positions.get(source.name), self._arrived) for source in sources]
        self._stop = stop
        threading.Thread(target=self._pass_on_stop, daemon=True).start()

    @property
    def ended(self) -> bool:
        return not self._readers

    def read_again(self, source: Source) -> None:
        """From its beginning, whether or not it has ended. What it has given that is not yet taken is dropped."""
        for reader in self._readers:
            if reader.source is source:
                reader.abandon()
        others = [reader for reader in self._readers if reader.source is not source]
        self._readers = [*others, _Reader(source, source.beginning, self._arrived)]
        if self._stop.is_set():
            self._readers[-1].stop()

    def take(self, timeout: float, *, has_room: bool) -> dict[str, Chunk]:
        """The next chunk of each source that has one. While the outbox has no room, only of those that cannot wait."""
        self._arrived.clear()
        if not self._ready(has_room):
            self._arrived.wait(timeout)
        taken = {}
        for reader in self._ready(has_room):
            item = reader.chunks.get()
            if isinstance(item, Chunk):
                taken[reader.source.name], reader.can_wait = item, item.can_wait
            elif item is None:
                self._readers.remove(reader)
            else:
                self.failure = item
        return taken

    def _pass_on_stop(self) -> None:
        self._stop.wait()
        for reader in list(self._readers):
            reader.stop()

    def _ready(self, has_room: bool) -> list[_Reader]:
        return [reader for reader in self._readers if reader.chunks.qsize() and (has_room or not reader.can_wait)]
