"""Keeps the embedded broker's plain JSON in the journal, where the worker takes it from."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable

import msgspec

from roadwatch.broker import topics
from roadwatch.store.journal import Journal

log = logging.getLogger(__name__)

INBOX_BYTES = 100_000_000
UNWRITTEN_BYTES = 1_000_000
RETRY_S = 0.2


class Inbox:
    """Used on the broker's event loop. All that arrives during one write shares the next."""

    def __init__(self, journal: Journal, owns: Callable[[str], bool]) -> None:
        self._journal, self._owns = journal, owns
        self._unwritten: list[tuple[str, bytes]] = []
        self._unwritten_bytes = 0
        self._waiters: list[asyncio.Future[None]] = []
        self._has_work = asyncio.Event()
        self.has_room = asyncio.Event()  # while it is clear, the broker must read no further message
        self.has_room.set()

    def wants(self, topic: str) -> bool:
        parts = topics.parts(topic) if topic.startswith(f"{topics.ROOT}/") else []
        return len(parts) == 3 and parts[2] == "telemetry" and self._owns(parts[0])

    def add(self, topic: str, payload: bytes) -> None:
        self._unwritten.append((topic, payload))
        self._unwritten_bytes += len(topic) + len(payload)
        if self._unwritten_bytes > UNWRITTEN_BYTES:
            self.has_room.clear()
        self._has_work.set()

    async def written(self) -> None:
        """Waits until all that has been added is on disk. Callers resume in the order of their calls."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        self._has_work.set()
        await waiter

    async def run(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            messages, waiters = self._unwritten, self._waiters
            self._unwritten, self._waiters, self._unwritten_bytes = [], [], 0
            self.has_room.set()
            if messages:
                await self._write(msgspec.msgpack.encode(messages))
            for waiter in waiters:
                if not waiter.cancelled():  # as it is when its publisher has left
                    waiter.set_result(None)

    async def _write(self, body: bytes) -> None:
        """Tries until it works. Meanwhile nothing is confirmed, so publishers keep their messages."""
        last_problem = None
        while problem := await asyncio.to_thread(self._try_to_write, body):
            if problem != last_problem:
                log.error("The embedded broker confirms nothing for now, since %s.", problem)
            last_problem = problem
            await asyncio.sleep(RETRY_S)

    def _try_to_write(self, body: bytes) -> str | None:
        if self._journal.inbox_bytes > INBOX_BYTES:
            return "the worker is too far behind"
        try:
            self._journal.add_to_inbox(body)
        except sqlite3.Error as error:
            return f"the journal cannot be written ({error})"
        return None
