"""The agent: sources -> detectors -> outbox -> broker, with alerts to the cab on the way."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from roadwatch.broker.settings import BrokerSettings
from roadwatch.edge.cab import RepeatFilter
from roadwatch.edge.pipeline import DevicePipeline, DevicePipelineState, FeedPipeline
from roadwatch.edge.settings import AgentSettings
from roadwatch.edge.source_threads import SourceThreads
from roadwatch.edge.sources.source import Chunk, Source
from roadwatch.edge.uplink import Uplink
from roadwatch.models.settings import GroupSettings
from roadwatch.models.state import State
from roadwatch.store.locks import exclusive
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.store.outbox.outbox import Outbox, OutboxBusyError
from roadwatch.store.snapshots import pack_snapshot, unpack_snapshot
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.wire import is_feed

OUTBOX_FILE = "outbox.sqlite"

_TICK_S = 0.2
_IDLE_S = 1.5  # with no sample for this long, the last second is complete
_LAST_ACKS_S = 2.0
_REMEMBERED_SOURCES = 100


@dataclass(frozen=True)
class Agent:
    group: str
    device: str
    data: Path
    broker: BrokerSettings
    settings: AgentSettings
    group_settings: GroupSettings

    def run(
        self,
        sources: Sequence[Source],
        stop: threading.Event,
        tell: Callable[[Alert], None],
        on_backlog: Callable[[int], None] | None = None,
    ) -> int:
        """Run until the sources have ended and all is acknowledged, or `stop`. Returns the count of unsent readings.

        `tell` gets the alerts for the cab. `on_backlog` gets that count every second.
        """
        limit, linger_s = self.settings.outbox_mb * 2**20, self.settings.send_interval_s
        with (
            exclusive(self.data / "agent.lock", "Another agent"),
            closing(Outbox(self.data / OUTBOX_FILE, self.group, self.device, limit, linger_s)) as outbox,
            closing(Uplink(self.broker, self.group, self.device, outbox)) as uplink,
        ):
            run = _Run(self, sources, outbox, uplink, tell, on_backlog)
            run.read(stop)
            outbox.linger_s = 0
            while not stop.is_set() and not outbox.is_empty():
                run.do_housekeeping()
                stop.wait(_TICK_S / 2)
            deadline = time.monotonic() + _LAST_ACKS_S
            while uplink.connected and not outbox.is_empty() and time.monotonic() < deadline:
                time.sleep(_TICK_S / 4)
            if not outbox.is_saved:
                raise RoadwatchError(f"{self.data}: the last readings could not be written to the outbox")
            return outbox.backlog()


class AgentState(State):
    positions: dict[str, Any] = {}  # where each source goes on, the least recently read first
    announced: dict[str, int] = {}  # see `RepeatFilter`
    sources: list[str] = []
    is_open: bool = False  # from the first reading until the `final` batch is in the outbox
    pipeline: DevicePipelineState | None = None


class _Run:
    """One run of the agent. Each commit holds a batch and the state after it, so a kill loses and repeats nothing."""

    def __init__(
        self,
        agent: Agent,
        sources: Sequence[Source],
        outbox: Outbox,
        uplink: Uplink,
        tell: Callable[[Alert], None],
        on_backlog: Callable[[int], None] | None,
    ) -> None:
        self._sources, self._outbox, self._uplink, self._tell = sources, outbox, uplink, tell
        self._on_backlog, self._counted_at = on_backlog, 0.0
        self._agent, self._current = agent, False
        saved, names = outbox.state(), [source.name for source in sources]
        self.restore(unpack_snapshot("agent", saved, AgentState) if saved else AgentState())
        if self._state.sources != names:
            if self._state.is_open:
                self._end()
            self.restore(replace(self.snapshot(), sources=names))

    def snapshot(self) -> AgentState:
        return replace(self._state, pipeline=self._pipeline.snapshot() if self._state.is_open else None)

    def restore(self, state: AgentState) -> None:
        self._state, self._repeats, agent = state, RepeatFilter(state.announced), self._agent
        self._pipeline: FeedPipeline | DevicePipeline = FeedPipeline()
        if not is_feed(agent.device):
            self._pipeline = DevicePipeline(agent.group, agent.device, agent.group_settings, state.sources)
            if state.pipeline:
                self._pipeline.restore(state.pipeline)

    def read(self, stop: threading.Event) -> None:
        threads = SourceThreads(self._sources, self._state.positions, stop)
        idle_from: float | None = None
        while not threads.ended and not threads.failure:
            stopping, has_room = stop.is_set(), self._outbox.has_room()
            chunks = threads.take(_TICK_S, has_room=has_room)
            if chunks:
                self._take(chunks)
                idle_from = time.monotonic() + _IDLE_S
            elif stopping:
                break
            elif has_room and idle_from and time.monotonic() > idle_from:
                self._commit(self._pipeline.process({}, flush=True))
                idle_from = None
            self.do_housekeeping()
        if self._state.is_open and threads.ended:
            self._end()
        elif self._state.is_open:  # a recording is not flushed, since it resumes within the same second
            self._commit(self._pipeline.process({}, flush=self._current), always=True)
        if threads.failure:
            raise threads.failure

    def do_housekeeping(self) -> None:
        self._outbox.save()
        if self._uplink.failure:
            raise self._uplink.failure
        if self._on_backlog and time.monotonic() > self._counted_at + 1:
            self._counted_at = time.monotonic()
            with suppress(OutboxBusyError):
                self._on_backlog(self._outbox.backlog())
        while not self._uplink.warnings.empty():
            if self._repeats.is_news(warning := self._uplink.warnings.get()):
                self._tell(warning)

    def _end(self) -> None:
        self._commit(self._pipeline.process({}, flush=True))
        self._state.is_open = False
        self._commit(self._pipeline.finish())

    def _take(self, chunks: dict[str, Chunk]) -> None:
        batch = self._pipeline.process({name: chunk.readings for name, chunk in chunks.items()})
        self._state.is_open, self._current = True, any(chunk.current for chunk in chunks.values())
        positions = self._state.positions
        for name, chunk in chunks.items():
            positions.pop(name, None)
            positions[name] = chunk.position
        while len(positions) > max(_REMEMBERED_SOURCES, len(self._sources)):
            del positions[next(iter(positions))]
        self._commit(batch)

    def _commit(self, batch: OutboxBatch, *, always: bool = False) -> None:
        news = [alert for alert in batch.alerts if self._repeats.is_news(alert)]
        if len(batch.readings) or batch.alerts or batch.final or always:
            self._outbox.append(batch, pack_snapshot("agent", self.snapshot()), current=self._current)
        for alert in news:
            self._tell(alert)
