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
from roadwatch.edge.cab import News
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
_FAREWELL_S = 2.0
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
        """Until the sources have ended and all is acknowledged, or until `stop`. Returns the readings still unsent.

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
                run.attend()
                stop.wait(_TICK_S / 2)
            deadline = time.monotonic() + _FAREWELL_S
            while uplink.connected and not outbox.is_empty() and time.monotonic() < deadline:
                time.sleep(_TICK_S / 4)
            if not outbox.is_saved:
                raise RoadwatchError(f"{self.data}: the last readings could not be written to the outbox")
            return outbox.backlog()


class AgentState(State):
    positions: dict[str, Any] = {}  # where each source goes on, the least recently read first
    told: dict[str, int] = {}  # see `News`
    sources: list[str] = []
    is_open: bool = False  # from the first reading until the `final` batch is in the outbox
    pipeline: DevicePipelineState | None = None


class _Run:
    """Each commit holds a parcel, the sources' positions after it and the detectors' state after it."""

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
        state = unpack_snapshot("agent", saved, AgentState) if saved else AgentState()
        if state.is_open and state.sources != names:  # end the run of the old sources first
            self.restore(state)
            self._end()
            state = self.snapshot()
        self.restore(replace(state, sources=names))

    def snapshot(self) -> AgentState:
        state = AgentState(self._positions, self._news.told, self._names, self._is_open)
        if self._is_open and isinstance(self._pipeline, DevicePipeline):
            state.pipeline = self._pipeline.snapshot()
        return state

    def restore(self, state: AgentState) -> None:
        self._positions, self._news = state.positions, News(state.told)
        self._names, self._is_open = state.sources, state.is_open
        agent = self._agent
        self._pipeline: FeedPipeline | DevicePipeline = FeedPipeline()
        if not is_feed(agent.device):
            self._pipeline = DevicePipeline(agent.group, agent.device, agent.group_settings, state.sources)
            if state.pipeline:
                self._pipeline.restore(state.pipeline)

    def read(self, stop: threading.Event) -> None:
        intake = SourceThreads(self._sources, self._positions, stop)
        idle_from: float | None = None
        while not intake.ended and not intake.failure:
            stopping, has_room = stop.is_set(), self._outbox.has_room()
            chunks = intake.take(_TICK_S, has_room=has_room)
            if chunks:
                self._take(chunks)
                idle_from = time.monotonic() + _IDLE_S
            elif stopping:
                break
            elif has_room and idle_from and time.monotonic() > idle_from:
                self._commit(self._pipeline.process({}, flush=True))
                idle_from = None
            self.attend()
        if self._is_open and intake.ended:
            self._end()
        elif self._is_open:  # a recording will go on in the very second where it stopped
            self._commit(self._pipeline.process({}, flush=self._current), always=True)
        if intake.failure:
            raise intake.failure

    def attend(self) -> None:
        self._outbox.save()
        if self._uplink.failure:
            raise self._uplink.failure
        if self._on_backlog and time.monotonic() > self._counted_at + 1:
            self._counted_at = time.monotonic()
            with suppress(OutboxBusyError):
                self._on_backlog(self._outbox.backlog())
        while not self._uplink.warnings.empty():
            if self._news.is_news(warning := self._uplink.warnings.get()):
                self._tell(warning)

    def _end(self) -> None:
        self._commit(self._pipeline.process({}, flush=True))
        self._is_open = False
        self._commit(self._pipeline.finish())

    def _take(self, chunks: dict[str, Chunk]) -> None:
        parcel = self._pipeline.process({name: chunk.readings for name, chunk in chunks.items()})
        self._is_open, self._current = True, any(chunk.current for chunk in chunks.values())
        for name, chunk in chunks.items():
            self._positions.pop(name, None)
            self._positions[name] = chunk.position
        while len(self._positions) > max(_REMEMBERED_SOURCES, len(self._names)):
            del self._positions[next(iter(self._positions))]
        self._commit(parcel)

    def _commit(self, parcel: OutboxBatch, *, always: bool = False) -> None:
        news = [alert for alert in parcel.alerts if self._news.is_news(alert)]
        if len(parcel.readings) or parcel.alerts or parcel.final or always:
            self._outbox.append(parcel, pack_snapshot("agent", self.snapshot()), current=self._current)
        for alert in news:
            self._tell(alert)
