"""The agent: sources -> detectors -> outbox -> broker, with alerts to the cab on the way."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from roadwatch.broker.settings import BrokerSettings
from roadwatch.edge.clock import AgentClock
from roadwatch.edge.pipeline import DevicePipeline, FeedPipeline
from roadwatch.edge.run import TICK_S, Pipeline, Run
from roadwatch.edge.settings import AgentSettings
from roadwatch.edge.sources.source import Source
from roadwatch.edge.uplink import Uplink
from roadwatch.models.settings import GroupSettings
from roadwatch.store.locks import exclusive
from roadwatch.store.outbox.outbox import Outbox, OutboxBusyError, Refusals
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.wire import is_feed

OUTBOX_FILE = "outbox.sqlite"

_LAST_ACKS_S = 2.0


class Outcome(NamedTuple):
    unsent: int  # readings
    refusals: Refusals
    heard_old_worker: bool  # which does not say what it refuses


@dataclass(frozen=True)
class Agent:
    group: str
    device: str
    data: Path
    broker: BrokerSettings
    settings: AgentSettings
    group_settings: GroupSettings
    clock: AgentClock = field(default_factory=AgentClock)  # the one that its sources were given

    def run(
        self,
        sources: Sequence[Source],
        stop: threading.Event,
        tell: Callable[[Alert], None],
        on_backlog: Callable[[int], None] | None = None,
    ) -> Outcome:
        """Run until the sources have ended and all is acknowledged, or `stop`.

        `tell` gets the alerts for the cab. `on_backlog` gets the count of unsent readings every second.
        """
        limit, linger_s = self.settings.outbox_mb * 2**20, self.settings.send_interval_s
        path = self.data / OUTBOX_FILE
        with (
            exclusive(self.data / "agent.lock", "Another agent"),
            closing(Outbox(path, self.group, self.device, limit, linger_s, self.clock.now)) as outbox,
        ):
            try:
                run = self._begin(sources, outbox, tell)
            except OutboxBusyError:  # the file may have been damaged, and has now been salvaged
                run = self._begin(sources, outbox, tell)
            with closing(Uplink(self.broker, self.group, self.device, outbox, self.clock)) as uplink:
                run.read(stop, _Relay(run, outbox, uplink, on_backlog))
                deadline = time.monotonic() + _LAST_ACKS_S
                while uplink.connected and not outbox.is_empty() and time.monotonic() < deadline:
                    time.sleep(TICK_S / 4)
            if not outbox.is_saved:
                raise RoadwatchError(f"{self.data}: the last readings could not be written to the outbox")
            outcome = Outcome(outbox.backlog(), outbox.refusals, uplink.heard_old_worker)
            if outcome.refusals.readings and not stop.is_set():
                run.rewind()  # so that the same command sends them again, once the cause is mended
                outbox.forget_refusals()
            return outcome

    def _begin(self, sources: Sequence[Source], outbox: Outbox, tell: Callable[[Alert], None]) -> Run:
        outbox.close_epoch()
        return Run(sources, self._new_pipeline, outbox, self.clock, tell)

    def _new_pipeline(self, sources: list[str]) -> Pipeline:
        if is_feed(self.device):
            return FeedPipeline()
        return DevicePipeline(self.group, self.device, self.group_settings, sources)


@dataclass
class _Relay:
    """Passes on what the uplink's thread has found out."""

    run: Run
    outbox: Outbox
    uplink: Uplink
    on_backlog: Callable[[int], None] | None
    counted_at: float = 0.0

    def __call__(self) -> None:
        if self.uplink.failure:
            raise self.uplink.failure
        if self.on_backlog and time.monotonic() > self.counted_at + 1:
            self.counted_at = time.monotonic()
            with suppress(OutboxBusyError):
                self.on_backlog(self.outbox.backlog())
        while not self.uplink.warnings.empty():
            self.run.warn(self.uplink.warnings.get())
