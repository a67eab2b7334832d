"""What is wrong with the worker as a whole. Each of its groups gets these faults."""

from roadwatch.store.journal import Journal
from roadwatch.stream.journal_room import JournalRoom
from roadwatch.stream.series_writer import SeriesWriter

STORE_DOWN_S = 10.0  # a shorter outage, such as a restart, is not worth a message
STALLED_CHECKS = 60  # in a row, with no error and nothing stored: five minutes

Problems = dict[str, str | None]  # by kind of fault: a message, or None where there is none


class SelfCheck:
    def __init__(self, journal: Journal, writer: SeriesWriter, room: JournalRoom, monotonic: float) -> None:
        self._journal, self._writer, self._room = journal, writer, room
        self._store_was_up_at, self._stored, self._idle_checks = monotonic, journal.done("series"), 0

    def problems(self, monotonic: float) -> Problems:
        """A kind of which nothing is known yet is left out."""
        room = self._room
        no_room = "The disk is nearly full, so vehicles keep their data, and their alerts wait. Make room."
        problems = {"journal_filling": room.problem, "journal_full": no_room if room.is_short_of_disk else None}
        problems["disk_low"] = self._writer.disk.problem
        stored_before, self._stored = self._stored, self._journal.done("series")
        works = self._journal.is_empty("series") or self._stored != stored_before
        self._idle_checks = 0 if works else self._idle_checks + 1
        stalled = "The series store does not answer." if self._idle_checks > STALLED_CHECKS else None
        if not (cause := self._writer.problem or stalled):
            if works:  # or else a restart would end the alert before the first write has failed
                problems["store_fault"] = None
            self._store_was_up_at = monotonic
        elif monotonic - self._store_was_up_at >= STORE_DOWN_S:
            problems["store_fault"] = f"History is not being kept whole. Alerts go on. {cause}"
        return problems
