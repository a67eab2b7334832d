"""The worker's loop. Each cycle keeps this order, on which delivery without loss or repeats depends:

1. read all that has arrived, and apply it to the engines;
2. commit the inputs, the cursors and the outputs in one transaction;
3. acknowledge to the agents and the broker;
4. send committed outputs on, deleting each once its receiver has it.

A crash before step 2 loses only what will be sent again. After it, replaying the journal restores the state.
"""

import logging
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from roadwatch.broker import topics
from roadwatch.broker.delivery import Sender
from roadwatch.broker.events import event_batches
from roadwatch.broker.session import Message, Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.models.bundle import BundleKind
from roadwatch.models.settings import GroupSettings
from roadwatch.store.bundles import Bundles
from roadwatch.store.database import DamagedFileError, is_damage
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.privacy import Privacy
from roadwatch.stream.inputs import Finished, Input, Notice, Tick
from roadwatch.stream.intake import Ended, Haul, Intake
from roadwatch.stream.ledger import Ledger
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.outlets import ConsoleQueue, MqttOutlet, for_console, marked_late, mqtt_items, without_superseded
from roadwatch.stream.presence import Presence
from roadwatch.stream.series_writer import SeriesWriter, series_item
from roadwatch.stream.settings import WorkerSettings
from roadwatch.stream.weather_poller import WeatherPoller
from roadwatch.telemetry.events import Alert, Event, Hazard, RetrainDue, moment

log = logging.getLogger(__name__)

CYCLE_S = 0.1  # a cycle's commit and fixed costs are shared by all that arrives in it
BULK_ROWS = 4000  # a cycle this large is catching up, so the next starts at once
REPORT_EVERY_S = 5.0
CONSOLE_BEHIND_BYTES = 32 << 20
ABSENT_AFTER_S = 60.0
STATIONS_WAIT_S = 30.0  # after an absence, for every agent to send again; see `delivery.LAST_RESEND_S`
LATE_AFTER_S = 1800.0
LONGEST_UNLIMITED_S = 600.0
LEAVING_S = 2.0


class Worker:
    def __init__(
        self,
        settings: WorkerSettings,
        broker: BrokerSettings,
        group_settings: Callable[[str], GroupSettings],
        hazard_groups: Sequence[str],
        journal: Journal,
        bundles: Bundles,
        privacy: Privacy,
        writer: SeriesWriter,
    ) -> None:
        self._settings, self._journal, self._bundles = settings, journal, bundles
        self._privacy, self._writer, self._group_settings = privacy, writer, group_settings
        self._live = settings.clock == "live"
        self._ledger = Ledger(journal, group_settings, bundles)
        self._intake = Intake(settings, group_settings, journal.cursors())
        self.weather = WeatherPoller(self._ledger.engines)
        self._events_ack = topics.topic(topics.WORKERS, settings.name, "events-ack")
        subscriptions = {self._events_ack: 0} | {topics.topic(g, topics.ANY, "hazard"): 1 for g in hazard_groups}
        for group in settings.groups or [topics.ANY]:
            subscriptions[topics.topic(group, topics.ANY, "batch")] = 0
            subscriptions[topics.topic(group, topics.ANY, "telemetry")] = 1
            subscriptions[topics.topic(group, topics.ANY, "status")] = 0
        self.session = Session(broker.for_worker(), f"roadwatch-{settings.name}", subscriptions, durable=True)
        self._mqtt = MqttOutlet(journal, self.session)
        self._console = Sender(
            self.session, ConsoleQueue(journal), topics.topic(topics.WORKERS, settings.name, "events")
        )
        self._presence: dict[str, Presence] = {}
        self._fed: dict[str, set[str]] = {}
        self._hazards: dict[tuple[str, str], Hazard] = {}
        self._warned: set[str] = set()
        self._readings_total = 0
        self._report_at = 0.0
        self._full = False
        last_input = min((engine.now for engine in self._ledger.engines.values() if engine.now), default=time.time())
        self._ran_at = self._listened_at = last_input
        self._stations_wait_until = 0.0
        self._retraining_due: set[tuple[BundleKind, str]] = set()

    def run(self, stop: threading.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        announced = False
        while not stop.is_set():
            started, before = time.monotonic(), self._readings_total
            if not self._cycle(self.session.poll(0 if self.session.connected else CYCLE_S), stop):
                return  # the engines are ahead of the journal, so they must not be saved
            if self.session.connected and not announced:
                announced = True
                on_ready()
            if self._readings_total - before < BULK_ROWS and self.session.connected and not self.session.busy:
                time.sleep(max(started + CYCLE_S - time.monotonic(), 0))
        leave_at = time.monotonic() + LEAVING_S
        while not self._mqtt.settle() and self.session.connected and time.monotonic() < leave_at:
            self.session.poll(CYCLE_S)  # or the next run would publish those alerts again
        changes = Changes()
        for group in self._ledger.engines:
            self._ledger.save(group, changes)
        self._commit(changes, stop)
        self.session.close()

    def _cycle(self, messages: list[Message], stop: threading.Event) -> bool:
        now, changes = time.time(), Changes()
        outputs: dict[str, Outputs] = defaultdict(Outputs)
        messages = self._for_intake(messages)
        if not self._full:
            self._allow_for_absence(now)
        self._apply(self._intake.take(messages, now), now, outputs, changes)
        if 0 < self._stations_wait_until <= now:
            self._stations_wait_until = 0.0
            for group, out in outputs.items():
                if self._live and self._ledger.engines[group].has_only_stations:
                    out.events = marked_late(out.events, now - LATE_AFTER_S)
        reporting = time.monotonic() >= self._report_at
        if reporting:
            self._report_at = time.monotonic() + REPORT_EVERY_S
            self._look_around(outputs, changes)
        self._queue(outputs, changes, reporting)
        self._ledger.save_due(changes)
        changes.cursors = self._intake.cursors.changed()
        if not self._commit(changes, stop):
            return False
        self._intake.cursors.acknowledge(self.session)
        self.session.confirm(messages)
        self._mqtt.pump()
        self._console.pump()
        return True

    def _for_intake(self, messages: list[Message]) -> list[Message]:
        """All but the console's acks; or nothing while the journal is full, so that senders keep their data."""
        others = []
        for message in messages:
            if message.topic == self._events_ack:
                self._console.on_ack(message.payload)
            else:
                others.append(message)
        limit = self._settings.max_backlog_mb * 1e6 * (0.8 if self._full else 1)
        was_full, self._full = self._full, sum(self._journal.queued_bytes.values()) > limit
        if self._full and not was_full:
            log.warning("The journal is full (worker.max_backlog_mb): agents keep their data until it drains.")
        elif was_full and not self._full:
            self.session.close()  # a broker sends unconfirmed messages again only on a new connection
        return [] if self._full or was_full else others

    def _allow_for_absence(self, now: float) -> None:
        """What waited for us is no flood, and the stations that could not reach us were not silent."""
        if now - self._ran_at > ABSENT_AFTER_S:
            self._stations_wait_until = now + STATIONS_WAIT_S
        self._ran_at = now
        if self.session.connected:
            if (absence := now - self._listened_at) > ABSENT_AFTER_S:
                self._intake.unlimited_until = now + min(absence / 10, LONGEST_UNLIMITED_S)
            self._listened_at = now

    def _is_held(self, group: str, now: float) -> bool:
        """A network's clock stands until its backlog is in, so that the missed steps are taken with their readings."""
        return now < self._stations_wait_until and self._ledger.engines[group].has_only_stations

    def _apply(self, haul: Haul, now: float, outputs: dict[str, Outputs], changes: Changes) -> None:
        def clock(group: str) -> float:
            present = self._ledger.engine(group, changes).now
            return max(present, now) if self._live and not self._is_held(group, now) else present

        def apply(group: str, item: Input) -> None:
            self._ledger.apply(group, item, outputs[group], changes)

        changes.retired_epochs = haul.retired_epochs
        for (group, feed), devices in haul.fed.items():
            if not devices <= (known := self._devices_of(group, feed)):
                known |= devices
                changes.notes[f"feed {group}/{feed}"] = msgspec.json.encode(known)
        self._hazards |= {(hazard.group, hazard.station): hazard for hazard in haul.hazards}
        for group in {*self._ledger.engines, *(group for group, _ in haul.items)}:
            # A fleet that is new, to us or to this run, has missed the hazards so far.
            for hazard in haul.hazards if group in self._warned else self._hazards.values():
                if group != hazard.group and hazard.group in self._group_settings(group).hazards_from:
                    apply(group, Notice(clock(group), hazard))
            self._warned.add(group)
        while not self.weather.fetched.empty():
            group, forecast = self.weather.fetched.get()
            apply(group, Notice(clock(group), forecast))
        for group, item in haul.items:
            if isinstance(item, Ended):
                apply(group, Finished(clock(group), sorted(self._devices_of(group, item.device) | {item.device})))
            elif isinstance(item, Alert):
                if not self._privacy.is_erased(item):
                    apply(group, Notice(clock(group), item))
            elif len(item := self._stamped(group, item, clock(group))):
                apply(group, item)
                self._readings_total += len(item)
                self._presence_of(group).saw(item.readings, now if self._live else float(item.now[-1]))
        for group, device, status in haul.statuses:
            present = clock(group)
            self._presence_of(group).heard(device, status, now if self._live else present or now)
        if self._live and not self._full:
            for group in self._ledger.engines:
                apply(group, Tick(clock(group)))

    def _stamped(self, group: str, arrivals: Arrivals, clock: float) -> Arrivals:
        if (kept := self._privacy.kept(group, arrivals.readings)) is not None:
            arrivals = arrivals[kept]
        if self._live:
            return replace(arrivals, now=np.full(len(arrivals), clock))
        return replace(arrivals, now=np.maximum(np.maximum.accumulate(arrivals.readings.time), clock))

    def _devices_of(self, group: str, feed: str) -> set[str]:
        if (name := f"feed {group}/{feed}") not in self._fed:
            self._fed[name] = set(msgspec.json.decode(self._journal.note(name) or b"[]"))
        return self._fed[name]

    def _presence_of(self, group: str) -> Presence:
        if group not in self._presence:
            self._presence[group] = Presence(group)
        return self._presence[group]

    def _look_around(self, outputs: dict[str, Outputs], changes: Changes) -> None:
        """Notices what other processes have changed, and who has been heard from."""
        if self._writer.erasures_done != (self._journal.note("erasures_done") or 0):
            changes.notes["erasures_done"] = self._writer.erasures_done
        for group in self._ledger.engines:
            for swap in self._ledger.swaps_due(group):
                log.info("Group %s now uses the %s bundle %s.", group, swap.kind, swap.bundle or "that is built in")
                self._ledger.apply(group, swap, outputs[group], changes)
            outputs[group].events += self._presence_of(group).report(self._ledger.engines[group].station_ids)

    def _queue(self, outputs: dict[str, Outputs], changes: Changes, reporting: bool) -> None:
        events: list[Event] = [*self._intake.quarantine.take()]
        for group, out in outputs.items():
            if item := series_item(group, out):
                changes.queued.append(("series", item))
            events += [event for event in without_superseded(out.events) if not self._privacy.is_erased(event)]
        self._ask_to_retrain({(event.kind, event.group) for event in events if isinstance(event, RetrainDue)})
        changes.queued += [("mqtt", item) for item in mqtt_items(events)]
        events = for_console(events, behind=self._journal.queued_bytes["console"] > CONSOLE_BEHIND_BYTES)
        if events or (reporting and self._journal.is_empty("console")):
            clocks = {group: moment(engine.now) for group, engine in self._ledger.engines.items() if engine.now}
            for event_batch in event_batches(
                self._settings.name, clocks, events, self._live, counters=self._counters()
            ):
                changes.queued.append(("console", event_batch))

    def _ask_to_retrain(self, new: set[tuple[BundleKind, str]]) -> None:
        self._retraining_due |= new
        try:
            for due in list(self._retraining_due):
                self._bundles.mark_due(*due)
                self._retraining_due.remove(due)
        except OSError as error:
            if new:
                log.error("Retraining waits until %s can be written: %s", self._bundles.root, error)

    def _counters(self) -> dict[str, float]:
        return {
            "readings_total": self._readings_total,
            "readings_stored_total": self._writer.written,
            "blanked_values_total": self._intake.blanked,
            "quarantined_total": self._intake.quarantine.total,
            "refused_writes_total": self._writer.refusals,
            "series_store_up": int(self._writer.problem is None),
            **{f"{queue}_backlog_bytes": size for queue, size in self._journal.queued_bytes.items()},
        }

    def _commit(self, changes: Changes, stop: threading.Event) -> bool:
        """Tries until it works or the worker is stopped. Meanwhile nothing is read, and nothing acknowledged."""
        complained = False
        while True:
            try:
                self._journal.commit(changes)
            except sqlite3.DatabaseError as error:
                if is_damage(error):
                    raise DamagedFileError(f"the journal is damaged ({error}): restore a backup") from None
                if not complained:
                    log.error("The journal cannot be written (%s). Agents keep their data meanwhile.", error)
                complained = True
                if stop.wait(1):
                    return False
            else:
                return True
