"""Step 4: writes a cycle's inputs, cursors and outputs to the journal, in one transaction."""

import logging
import sqlite3
import threading

from roadwatch.broker.events import event_batches
from roadwatch.models.bundle import BundleKind
from roadwatch.store.bundles import Bundles
from roadwatch.store.database import DamagedFileError, is_damage
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.privacy import Privacy
from roadwatch.stream.groups import Groups
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.outgoing import for_console, mqtt_items, without_superseded
from roadwatch.stream.quarantine import Quarantine
from roadwatch.stream.retraining import TrainingNews
from roadwatch.stream.series_writer import SeriesWriter, series_item
from roadwatch.telemetry.events import Event, RetrainDue, moment

log = logging.getLogger(__name__)

CONSOLE_BEHIND_BYTES = 32 << 20


class Committer:
    def __init__(
        self,
        groups: Groups,
        journal: Journal,
        bundles: Bundles,
        privacy: Privacy,
        writer: SeriesWriter,
        quarantine: Quarantine,
    ) -> None:
        self._groups, self._journal, self._bundles = groups, journal, bundles
        self._privacy, self._writer, self._quarantine = privacy, writer, quarantine
        self._retraining_due: set[tuple[BundleKind, str]] = set()
        self._training_news = TrainingNews(bundles)

    def commit(self, outputs: dict[str, Outputs], changes: Changes, stop: threading.Event, *, reporting: bool) -> bool:
        events: list[Event] = [*self._quarantine.take(), *self._groups.take_events(changes)]
        for name, out in outputs.items():
            if item := series_item(name, out):
                changes.queued.append(("series", item))
            events += self._privacy.cleared(without_superseded(out.events))
        self._ask_to_retrain({(event.kind, event.group) for event in events if isinstance(event, RetrainDue)})
        if reporting:
            engines = (group.engine for group in self._groups if group.engine)
            events += self._training_news.take((kind, engine.group) for engine in engines for kind in engine.kinds)
        changes.queued += [("mqtt", item) for item in mqtt_items(events)]
        self._queue_for_console(events, changes, reporting)
        self._take_snapshots(changes)
        for group in self._groups:
            group.publishers.save(changes)
        if reporting and self._writer.erasures_done != (self._journal.note("erasures_done") or 0):
            changes.notes["erasures_done"] = self._writer.erasures_done
        return self.write(changes, stop)

    def write(self, changes: Changes, stop: threading.Event) -> bool:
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

    def _take_snapshots(self, changes: Changes) -> None:
        for group in self._groups:
            # Routine snapshots are taken one a cycle, which spreads their cost.
            is_due = group.log.needs_snapshot or (not changes.snapshots and group.log.snapshot_is_due())
            if group.engine and group.is_active and is_due:
                group.log.save(group.engine.snapshot(), changes)

    def _queue_for_console(self, events: list[Event], changes: Changes, reporting: bool) -> None:
        """Even with no events the console gets the groups' clocks. It takes a group without one for unwatched."""
        events = for_console(events, behind=self._journal.queued_bytes["console"] > CONSOLE_BEHIND_BYTES)
        if events or (reporting and self._journal.is_empty("console")):
            worker = self._groups.settings.worker
            clocks = {
                group.name: moment(group.engine.now) for group in self._groups if group.engine and group.engine.now
            }
            batches = event_batches(
                worker.name, clocks, events, worker.clock == "live", counters=self._counters(), faults=self._faults()
            )
            changes.queued += [("console", batch) for batch in batches]

    def _ask_to_retrain(self, new: set[tuple[BundleKind, str]]) -> None:
        self._retraining_due |= new
        try:
            for due in list(self._retraining_due):
                self._bundles.mark_due(*due)
                self._retraining_due.remove(due)
        except OSError as error:
            if new:
                log.error("Retraining waits until %s can be written: %s", self._bundles.root, error)

    def _faults(self) -> dict[str, str]:
        alerts = (alert for group in self._groups for alert in group.faults.open.values())
        return {alert.kind: alert.message for alert in alerts if not alert.device}

    def _counters(self) -> dict[str, float]:
        return {
            "readings_total": self._groups.readings_total,
            "readings_stored_total": self._writer.written,
            "blanked_values_total": self._quarantine.blanked_values,
            "quarantined_total": self._quarantine.total,
            "refused_writes_total": self._writer.refusals,
            "series_store_up": int(self._writer.problem is None),
            **{f"{queue}_backlog_bytes": size for queue, size in self._journal.queued_bytes.items()},
        }
