"""All that a worker holds for one group. A failure in one group stops no other."""

import logging
import time
from collections.abc import Callable
from queue import SimpleQueue

from roadwatch.readers.column_maps import map_from
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.packing import pack
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.clock import GroupClock
from roadwatch.stream.engine import Engine
from roadwatch.stream.faults import GroupFaults
from roadwatch.stream.inputs import BundleSwap, Input, NewSettings, Notice, Tick
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.presence import Presence
from roadwatch.stream.publishers import Publishers
from roadwatch.stream.recovery import StateLog
from roadwatch.stream.settings import SettingsVersion
from roadwatch.telemetry.events import Alert, Quarantined, WeatherForecast, moment

log = logging.getLogger(__name__)

RECOVER_AGAIN_S = 60.0


class GroupRuntime:
    """Making one acquires the group: its engine and cursors are recovered from the journal."""

    def __init__(
        self,
        name: str,
        version: SettingsVersion,
        journal: Journal,
        bundles: BundleCache,
        has_room_for_device: Callable[[], bool],
        live: bool,
        now: float,
    ) -> None:
        self.name, self.version, self._bundles = name, version, bundles
        self.is_active = False  # until it has stored state, or has sent anything but bad input
        self.has_new_version = True  # its settings, bundles and hazards are yet to be brought up to date
        self.failure: Exception | None = None  # why it has no engine
        self.log, self._recover_at = StateLog(name, journal), 0.0
        self.engine = self._recovered(Changes())
        self.clock = GroupClock(live, self.engine.now if self.engine else 0.0, now)
        self.publishers = Publishers(name, map_from(version.resolved.column_map), has_room_for_device, journal)
        self.presence, self.faults = Presence(name), GroupFaults(name, journal)
        self.weather: SimpleQueue[WeatherForecast] = SimpleQueue()  # filled by `poll_weather`

    @property
    def has_only_stations(self) -> bool:
        return self.engine is not None and self.engine.has_only_stations

    def release(self, changes: Changes) -> None:
        if self.engine and self.is_active:
            self.log.save(self.engine.snapshot(), changes)

    def offer(self, version: SettingsVersion) -> None:
        """The map applies at once. The engine takes the rest as an input; see `updates`."""
        if version.resolved is not self.version.resolved:  # an edit for another group leaves it the same object
            self.publishers.column_map, self.has_new_version = map_from(version.resolved.column_map), True
        self.version = version

    def allow_for_downtime(self, now: float, connected: bool) -> None:
        if seconds := self.clock.notice_downtime(now, connected):
            self.publishers.unlimited_until = now + seconds

    def updates(self, changes: Changes) -> list[Input]:
        """The inputs that bring the engine to the present settings and to the live bundles."""
        if self.engine is None and time.monotonic() >= self._recover_at:
            self.engine, self.has_new_version = self._recovered(changes), True
        if (engine := self.engine) is None:
            return []
        inputs: list[Input] = []
        if self.has_new_version and pack(self.version.resolved) != pack(engine.resolved):
            log.info("Group %s now uses the changed settings.", self.name)
            inputs.append(NewSettings(engine.now, self.version.resolved))
        for kind, present in engine.bundle_ids.items():
            if (chosen := self._bundles.choose(kind, self.name, present)) != present:
                log.info("Group %s now uses the %s bundle %s.", self.name, kind, chosen or "that is built in")
                inputs.append(BundleSwap(engine.now, kind, chosen))
        return inputs

    def apply(self, item: Input, out: Outputs, changes: Changes) -> None:
        if self.engine is None:
            _pass_through(item, out)
            return
        own = Outputs()
        try:
            self.engine.apply(item, own)
        except Exception as error:
            # The input stays out of the journal, or every recovery would fail on it again.
            log.exception("Group %s: an input was stored without being analysed.", self.name)
            reason = f"stored but not analysed, because of a fault in roadwatch: {error!r}"
            out.events.append(Quarantined(group=self.name, device="worker", time=moment(self.clock.now), reason=reason))
            _pass_through(item, out)
            if type(item) is Tick:  # the next tick would fail too
                self._fail(error)
            else:
                self.engine, self.log.needs_snapshot = self._recovered(changes), True
            return
        out.readings += own.readings
        out.events += own.events
        # A tick with no outputs need not be kept: in a recovery, the next input moves the clock just as far.
        if type(item) is not Tick or own.events:
            self.log.append(item, changes)

    def _recovered(self, changes: Changes) -> Engine | None:
        pending = [body for group, body in changes.inputs if group == self.name]
        try:
            engine = self.log.recover(lambda: self.version.resolved, self._bundles.load, pending)
        except Exception as error:
            log.error("Group %s is not being analysed: %s", self.name, error)
            self._fail(error)
            return None
        self.failure = None
        return engine

    def _fail(self, error: Exception) -> None:
        self.engine, self.failure, self._recover_at = None, error, time.monotonic() + RECOVER_AGAIN_S


def _pass_through(item: Input, out: Outputs) -> None:
    """What a device has sent is kept even when it cannot be analysed."""
    if isinstance(item, Arrivals):
        out.readings.append(item.readings)
    elif isinstance(item, Notice) and isinstance(item.notice, Alert):
        out.events.append(item.notice)
