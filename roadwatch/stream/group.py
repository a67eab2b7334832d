"""All that a worker holds for one group. A failure in one group stops no other."""

import logging
import time
from collections.abc import Callable
from queue import SimpleQueue

from roadwatch.models.bundle import BundleKind
from roadwatch.readers.column_maps import map_from
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.packing import pack
from roadwatch.store.privacy import Privacy
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.clock import DOUBT_S, DOWNTIME_S, LEAP_S, STATIONS_DOUBT_S, DataClock, LiveClock
from roadwatch.stream.device_clocks import DeviceClocks
from roadwatch.stream.engine import FLEET, STATIONS, Engine
from roadwatch.stream.faults import GroupFaults
from roadwatch.stream.imported_times import ImportedTimes
from roadwatch.stream.inputs import (
    AnalyseOnly,
    AwaitBacklog,
    BundleSwap,
    Input,
    NewSettings,
    Notice,
    Rewind,
    StoreOnly,
    Tick,
    Work,
)
from roadwatch.stream.isolation import QUIET_S, STATIONS_QUIET_S, Isolation, pass_through
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.presence import Presence
from roadwatch.stream.publishers import Publishers
from roadwatch.stream.recovery import StateLog
from roadwatch.stream.roster_changes import corrections_to, with_followed_roster
from roadwatch.stream.settings import SettingsVersion
from roadwatch.telemetry.events import Alert, WeatherForecast
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

RECOVER_AGAIN_S = 60.0
LONGEST_UNLIMITED_S = 600.0


class GroupRuntime:
    """Making one acquires the group: its engine and cursors are recovered from the journal."""

    def __init__(
        self,
        name: str,
        version: SettingsVersion,
        journal: Journal,
        bundles: BundleCache,
        privacy: Privacy,
        has_room_for_device: Callable[[], bool],
        live: bool,
        now: float,
    ) -> None:
        self.name, self.version, self._bundles, self._privacy = name, version, bundles, privacy
        self.is_active = False  # until it has stored state, or has sent anything but bad input
        self.has_new_version = True  # its settings, bundles and hazards are yet to be brought up to date
        self.failure: Exception | None = None  # why it has no engine
        self.log, self._recover_at = StateLog(name, journal), 0.0
        self.engine = self._recovered(Changes())
        reached = self.engine.now if self.engine else 0.0
        was_awaiting = self.engine is not None and reached < self.engine.backlog_due
        self.clock = LiveClock(reached, now, time.monotonic(), was_awaiting) if live else DataClock(reached)
        self._connected_at = reached or now
        self.publishers = Publishers(name, map_from(version.resolved.column_map), has_room_for_device, journal)
        self.presence, self.faults = Presence(name), GroupFaults(name, journal)
        self._imported = ImportedTimes(name, journal)
        self._has_sent_rules = False
        self.device_clocks = DeviceClocks(self.faults, self.publishers.devices.sender_of, now)
        self.isolation = Isolation(self.faults.devices_with("worker_fault"), time.monotonic())
        self.catches_up_at = 0.0  # when its stations will take the steps that downtime made them miss
        self._failed_kinds: set[BundleKind] = set()
        self.weather: SimpleQueue[WeatherForecast] = SimpleQueue()  # filled by `poll_weather`

    def release(self, changes: Changes) -> None:
        if self.engine and self.is_active:
            self.log.save(self.engine.snapshot(), changes)

    def offer(self, version: SettingsVersion) -> None:
        """The map applies at once. The engine takes the rest as an input; see `updates`."""
        if version.resolved is not self.version.resolved:  # an edit for another group leaves it the same object
            self.publishers.column_map, self.has_new_version = map_from(version.resolved.column_map), True
        self.version = version

    def allow_for_downtime(self, now: float, connected: bool) -> None:
        """Suspends the rate limits while what the broker has held arrives."""
        if connected:
            away, self._connected_at = now - self._connected_at, now
            if away > DOWNTIME_S:
                self.publishers.unlimited_until = now + min(away / 10, LONGEST_UNLIMITED_S)

    def advance_clock(self, wall_time: float, received: list[Readings]) -> list[Input]:
        doubt_s = STATIONS_DOUBT_S if self.engine and self.engine.station_ids else DOUBT_S
        changes = self.clock.advance(wall_time, time.monotonic(), received, doubt_s)
        for change in changes:
            self.catches_up_at = change.until if isinstance(change, AwaitBacklog) else 0.0
        return changes

    def updates(self, changes: Changes) -> list[Input]:
        """The inputs that bring the engine to the present settings and to the live bundles."""
        if self.engine is None and time.monotonic() >= self._recover_at:
            self.engine, self.has_new_version = self._recovered(changes), True
            if self.engine and self.clock.live and self.clock.now < self.engine.now - LEAP_S:
                return [Rewind(self.clock.now)]  # it missed the clock's going back
        if (engine := self.engine) is None:
            return []
        inputs: list[Input] = []
        if self.has_new_version:
            devices = set(self.publishers.devices.ids())
            resolved = with_followed_roster(engine, self.version.resolved, self._privacy, devices)
            if pack(resolved) != pack(engine.resolved):
                if pack(self.version.resolved) != pack(engine.resolved):  # or only the roster's history is new
                    log.info("Group %s now uses the changed settings.", self.name)
                inputs.append(NewSettings(engine.now, resolved))
                changes.corrections += corrections_to(engine, resolved.roster)
        for kind, present in engine.bundle_ids.items():
            if (chosen := self._bundles.choose(kind, self.name, present)) != present:
                log.info("Group %s now uses the %s bundle %s.", self.name, kind, chosen or "that is built in")
                inputs.append(BundleSwap(engine.now, kind, chosen))
            elif kind == FLEET and chosen and not self._has_sent_rules:
                # Installing the trees sends their rules, which the console drops when an upgrade changes the gate.
                inputs.append(BundleSwap(engine.now, kind, chosen))
        self._has_sent_rules = True
        return inputs

    def apply(self, item: Work, out: Outputs, changes: Changes) -> None:
        if isinstance(item, StoreOnly):
            out.readings.append(item.readings)
        elif isinstance(item, AnalyseOnly):
            self.apply(item.arrivals, Outputs(events=out.events), changes)
        elif isinstance(item, Arrivals) and (covered := self._imported.covered(item.readings)) is not None:
            out.readings.append(backlog := item.readings[covered])
            trip_gap_s = self.version.resolved.settings.driving.trip_gap_s
            changes.corrections += self._imported.recounts_for_readings(backlog, trip_gap_s)
            self.apply(item[~covered], out, changes)
        elif self.engine is None:
            pass_through(item, out)
        else:
            if isinstance(item, Notice) and isinstance(item.notice, Alert):
                changes.corrections += self._imported.recounts_for_alert(item.notice)
            if isinstance(item, Arrivals) and self.isolation.errors:
                suspended = self.isolation.suspended(item, time.monotonic())
                out.readings.append(item.readings[suspended])
                item = item[~suspended]
            self._analyse(self.engine, item, out, changes)

    def canary_problem(self) -> str | None:
        """Of the kinds of device that this group has."""
        if (engine := self.engine) is None:
            return None
        problems = (
            self._bundles.canary.problem(self.version.resolved, kind, engine.bundle_ids[kind], time.monotonic())
            for kind in sorted(engine.kinds | self._failed_kinds)
        )
        return next(filter(None, problems), None)

    def failing_devices(self) -> dict[str, str | None]:
        has_stations = self.engine is not None and STATIONS in self.engine.kinds
        return self.isolation.findings(time.monotonic(), STATIONS_QUIET_S if has_stations else QUIET_S)

    def _analyse(self, engine: Engine, item: Input, out: Outputs, changes: Changes) -> None:
        own = Outputs()
        try:
            engine.apply(item, own)
        except Exception as error:
            log.exception("Group %s: an input could not be analysed.", self.name)
            self._contain(item, error, out, changes)
            return
        out.extend(own)
        # A tick with no outputs need not be kept: in a recovery, the next input moves the clock just as far.
        if type(item) is not Tick or own.events:
            self.log.append(item, changes)

    def _contain(self, item: Input, error: Exception, out: Outputs, changes: Changes) -> None:
        """What failed stays out of the journal, or every recovery would fail on it again."""
        self.engine, self.log.needs_snapshot = self._recovered(changes), True
        if self.engine and self._models_work(item):
            devices, own = sorted({*self.publishers.devices.ids(), *self.engine.station_ids}), Outputs()
            try:
                self.engine, taken = self.isolation.search(self.engine, item, devices, own, time.monotonic())
            except Exception as shared_error:
                pass_through(item, out)
                self._fail(shared_error)
            else:
                out.extend(own)
                for part in taken:
                    self.log.append(part, changes)
        elif isinstance(item, Notice):
            self.isolation.skip(item, error, out, time.monotonic())
        else:
            pass_through(item, out)
            if self.engine:
                self._fail(error)

    def _models_work(self, failed: Input) -> bool:
        """If they do not, no device is to blame."""
        for kind, source in ((STATIONS, "station"), (FLEET, "vehicle")):
            if isinstance(failed, Arrivals) and failed.readings.has_any(source).any():
                self._failed_kinds.add(kind)
        if not self.isolation.errors:
            self._bundles.canary.distrust()
        return self.canary_problem() is None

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
