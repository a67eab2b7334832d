"""The worker's loop.

Delivery without loss or repeats depends on the order of a cycle's steps. A crash before the commit loses only what
will be sent again, since nothing has been acknowledged. After it, replaying the journal restores the state.
"""

import threading
import time
from collections.abc import Callable

from roadwatch.broker.message import Message
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.privacy import Privacy
from roadwatch.stream.cycle.admit import admit
from roadwatch.stream.cycle.apply import apply
from roadwatch.stream.cycle.commit import Committer
from roadwatch.stream.cycle.publish import Outlets
from roadwatch.stream.engine import FLEET
from roadwatch.stream.groups import Groups
from roadwatch.stream.journal_room import JournalRoom
from roadwatch.stream.self_check import SelfCheck
from roadwatch.stream.senders import Senders
from roadwatch.stream.series_writer import SeriesWriter
from roadwatch.stream.settings import CurrentSettings

CYCLE_S = 0.1  # all that arrives in this time shares one commit
BULK_ROWS = 4000  # a cycle this large is catching up, so the next starts at once
REPORT_EVERY_S = 5.0


class Worker:
    def __init__(
        self,
        settings: Callable[[], CurrentSettings],
        broker: BrokerSettings,
        journal: Journal,
        bundles: Bundles,
        privacy: Privacy,
        writer: SeriesWriter,
    ) -> None:
        self._settings, self._journal, self._privacy, self._writer = settings, journal, privacy, writer
        name = settings().worker.name
        self.groups = Groups(settings(), journal, bundles, privacy, time.time())
        self.session = Session(broker.for_service("worker"), f"roadwatch-{name}", {}, durable=True)
        self._senders = Senders(self.groups, self.session, journal, embedded=not broker.urls)
        self._senders.quarantine.tell_sender = self.groups.tell_refused
        self._committer = Committer(self.groups, journal, bundles, privacy, writer, self._senders.quarantine)
        self._outlets = Outlets(name, journal, self.session)
        self._report_at = 0.0
        self._room = JournalRoom(journal)
        self._self_check = SelfCheck(journal, writer, self._room, time.monotonic())

    def run(self, stop: threading.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        session, announced = self.session, False
        while not stop.is_set():
            started, before = time.monotonic(), self.groups.readings_total
            if not self.cycle(session.poll(0 if session.connected else CYCLE_S), stop):
                return  # the engines are ahead of the journal, so they must not be saved
            if session.connected and not announced:
                announced = True
                on_ready()
            if self.groups.readings_total - before < BULK_ROWS and session.connected and not session.busy:
                time.sleep(max(started + CYCLE_S - time.monotonic(), 0))
        self._outlets.wait_for_confirmations()
        changes = Changes()
        for group in self.groups:
            group.release(changes)
        self._committer.write(changes, stop)
        session.close()

    def cycle(self, messages: list[Message], stop: threading.Event) -> bool:
        """Returns False if the worker was stopped before the cycle could be committed."""
        now, changes, groups = time.time(), Changes(), self.groups
        messages = self._outlets.take_acks(messages)
        groups.follow(self._settings(), now, changes)
        self._room.measure(groups.settings.worker.max_backlog_mb)
        for group in groups:
            group.allow_for_downtime(now, self.session.connected)
            has_vehicles = group.engine is None or FLEET in group.engine.kinds
            group.publishers.batches.lanes_taken = self._room.lanes_taken(
                live=group.clock.live, has_vehicles=has_vehicles
            )
        problems = None
        if reporting := time.monotonic() >= self._report_at:
            self._report_at = time.monotonic() + REPORT_EVERY_S
            problems = self._self_check.problems(time.monotonic())
            groups.note_failed_recounts(self._writer.failed_recounts, time.monotonic())

        # 1. Decode: messages become columns. A batch that is out of turn is left for its sender to send again.
        decoded = self._senders.decode(messages, now, changes)
        # 2. Admit: what passes the checks is stamped with its group's clock.
        inputs = admit(decoded, groups, self._privacy, self._senders.quarantine, now)
        # 3. Apply: each group's engine turns its inputs into outputs.
        outputs = apply(inputs, groups, changes, now, problems)
        # 4. Commit: inputs, cursors and outputs enter the journal in one transaction.
        if not self._committer.commit(outputs, changes, stop, reporting=reporting):
            return False
        # 5. Publish: acknowledge the messages, and send on what waits in the journal.
        self._outlets.publish(messages, groups)
        return True
