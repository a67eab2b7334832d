"""One run of the agent: from the sources' chunks to the outbox, with the state that lets the next run go on."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import field
from msgspec.structs import replace

from roadwatch.edge.cab import RepeatFilter
from roadwatch.edge.clock import STEP_S, AgentClock, ClockState
from roadwatch.edge.pipeline import DevicePipeline, DevicePipelineState, FeedPipeline
from roadwatch.edge.source_threads import SourceThreads
from roadwatch.edge.sources.source import Chunk, Source
from roadwatch.models.state import State
from roadwatch.store.outbox.batch import OutboxBatch, Redating
from roadwatch.store.outbox.outbox import Outbox, OutboxBusyError
from roadwatch.store.snapshots import pack_snapshot, unpack_snapshot
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

TICK_S = 0.2
_IDLE_S = 1.5  # with no sample for this long, the last second is complete
_REMEMBERED_SOURCES = 100
_SLACK_S = 60.0  # an alert can start a little before the first reading that shows it

Pipeline = FeedPipeline | DevicePipeline


class AgentState(State):
    positions: dict[str, Any] = {}  # where each source goes on, the least recently read first
    announced: dict[str, int] = {}  # see `RepeatFilter`
    sources: list[str] = []
    is_open: bool = False  # from the first reading until the `final` batch is in the outbox
    pipeline: DevicePipelineState | None = None
    clock: ClockState = field(default_factory=ClockState)  # by which the pipeline and the provisional batches are dated
    provisional_since: float | None = None  # the first time that an unchecked clock gave


class Run:
    """Each commit holds a batch and the state after it, so a kill loses and repeats nothing."""

    def __init__(
        self,
        sources: Sequence[Source],
        new_pipeline: Callable[[list[str]], Pipeline],
        outbox: Outbox,
        clock: AgentClock,
        tell: Callable[[Alert], None],
    ) -> None:
        self._sources, self._new_pipeline = {source.name: source for source in sources}, new_pipeline
        self._outbox, self._clock, self._tell = outbox, clock, tell
        self._current = False
        saved, names = outbox.state(), list(self._sources)
        self._restore(unpack_snapshot("agent", saved, AgentState) if saved else AgentState())
        if not clock.restore(self._state.clock):
            # Nothing says how long the machine was off, so what it dated before can never be checked.
            self._state.clock, self._state.provisional_since = clock.snapshot(), None
            outbox.redate(None, self._packed(), release=True)
        if self._state.sources != names:
            if self._state.is_open:
                self._end()
            if self._state.sources:
                outbox.forget_refusals()
            self._restore(replace(self._snapshot(), sources=names))

    def read(self, stop: threading.Event, between: Callable[[], None]) -> None:
        """Until the sources have ended and all is acknowledged, or `stop`. It calls `between` at every tick."""
        threads, linger_s = (
            SourceThreads(list(self._sources.values()), self._state.positions, stop),
            self._outbox.linger_s,
        )
        while True:
            self._outbox.linger_s = linger_s
            self._read_sources(threads, stop, between)
            self._outbox.linger_s = 0
            while (
                threads.ended and not stop.is_set() and (not self._outbox.is_empty() or self._outbox.has_lost_batches)
            ):
                self._keep_up(threads, between)
                stop.wait(TICK_S / 2)
            if threads.ended or stop.is_set():
                return

    def warn(self, from_worker: Alert) -> None:
        if self._repeats.is_news(from_worker):
            self._tell(from_worker)

    def rewind(self) -> list[Source]:
        """Puts the sources that can be read again back at their beginning, and returns them."""
        sources = [source for source in self._sources.values() if source.can_read_again]
        state = replace(self._snapshot(), positions=self._state.positions | {s.name: s.beginning for s in sources})
        if len(sources) == len(self._sources):  # the detectors will find the same alerts again, under the same ids
            state.pipeline = None
        self._outbox.start_again(pack_snapshot("agent", state))
        self._restore(state)
        return sources

    def _read_sources(self, threads: SourceThreads, stop: threading.Event, between: Callable[[], None]) -> None:
        idle_from: float | None = None
        while not threads.ended and not threads.failure:
            self._keep_up(threads, between)
            stopping, has_room = stop.is_set(), self._outbox.has_room()
            chunks = threads.take(TICK_S, has_room=has_room)
            if chunks:
                self._take(chunks)
                idle_from = time.monotonic() + _IDLE_S
            elif stopping:
                break
            elif has_room and idle_from and time.monotonic() > idle_from:
                self._commit(self._pipeline.process({}, flush=True))
                idle_from = None
        if self._state.is_open and threads.ended:
            self._end()
        elif self._state.is_open:  # a recording is not flushed, since it resumes within the same second
            self._commit(self._pipeline.process({}, flush=self._current), always=True)
        if threads.failure:
            raise threads.failure

    def _keep_up(self, threads: SourceThreads, between: Callable[[], None]) -> None:
        self._outbox.save()
        self._follow_clock()
        if self._outbox.has_lost_batches:
            with suppress(OutboxBusyError):
                for source in self.rewind():
                    threads.read_again(source)
        between()

    def _follow_clock(self) -> None:
        """After a step, dates the provisional batches again. Once the clock has been checked, lets them be sent."""
        before, clock = self._state.clock, self._clock.snapshot()
        if clock == before:
            return
        shift_s = round(clock.base - before.base, 3)
        if has_stepped := abs(shift_s) > STEP_S:
            self._commit(self._pipeline.interrupt(went_back=shift_s < 0))
        if (since := self._state.provisional_since) is None:
            self._state.clock = clock
            return
        change = Redating(since - _SLACK_S, self._clock.now() - shift_s + _SLACK_S, shift_s) if has_stepped else None
        is_checked = clock.basis != "unchecked"
        since = None if is_checked else since + shift_s
        with suppress(OutboxBusyError):
            state = replace(self._snapshot(), clock=clock, provisional_since=since)
            self._outbox.redate(change, pack_snapshot("agent", state), release=is_checked)
            self._state.clock, self._state.provisional_since = clock, since

    def _dated(self, source: Source, readings: Readings) -> Readings:
        if not (source.dated_here or self._clock.system_is_unset):
            return readings
        state = self._state
        readings, first_own = self._clock.own_rows_dated(readings, state.clock.base)
        if first_own is not None and state.clock.basis == "unchecked":
            if state.provisional_since is None:
                # An episode that has been sent must end under the id that it has, so it cannot be dated again.
                self._commit(self._pipeline.interrupt(went_back=False))
                state.provisional_since = first_own
                if self._clock.system_is_unset:
                    log.warning("The clock is not set: readings wait until NTP, GPS or the worker gives the time.")
            state.provisional_since = min(state.provisional_since, first_own)
        return readings

    def _take(self, chunks: dict[str, Chunk]) -> None:
        self._follow_clock()  # a fix among these chunks may have set it
        arrived = {name: self._dated(self._sources[name], chunk.readings) for name, chunk in chunks.items()}
        batch = self._pipeline.process(arrived)
        self._state.is_open, self._current = True, any(chunk.current for chunk in chunks.values())
        positions = self._state.positions
        for name, chunk in chunks.items():
            positions.pop(name, None)
            positions[name] = chunk.position
        while len(positions) > max(_REMEMBERED_SOURCES, len(self._sources)):
            del positions[next(iter(positions))]
        self._commit(batch)

    def _end(self) -> None:
        self._commit(self._pipeline.process({}, flush=True))
        self._state.is_open = False
        self._commit(self._pipeline.finish())

    def _commit(self, batch: OutboxBatch, *, always: bool = False) -> None:
        for_the_cab = batch.alerts + self._pipeline.early_warnings()
        news = [alert for alert in for_the_cab if self._repeats.is_news(alert)]
        if len(batch.readings) or batch.alerts or batch.final or always:
            provisional = self._state.provisional_since is not None
            self._outbox.append(batch, self._packed(), current=self._current, provisional=provisional)
        for alert in news:
            self._tell(alert)

    def _snapshot(self) -> AgentState:
        return replace(self._state, pipeline=self._pipeline.snapshot() if self._state.is_open else None)

    def _packed(self) -> bytes:
        return pack_snapshot("agent", self._snapshot())

    def _restore(self, state: AgentState) -> None:
        self._state, self._repeats = state, RepeatFilter(state.announced)
        self._pipeline = self._new_pipeline(state.sources)
        if state.pipeline and isinstance(self._pipeline, DevicePipeline):
            self._pipeline.restore(state.pipeline)
