"""What is wrong with a group's senders, or with their way to the worker. Each problem is a group fault for a while."""

from roadwatch.telemetry.units import HOUR_S

KINDS = ("broker_loss", "newcomers_refused", "readings_refused", "worker_conflict")


class SenderProblems:
    def __init__(self) -> None:
        self._seconds_left: dict[str, float] = {}
        self._changes: dict[str, str | None] = dict.fromkeys(KINDS)  # which ends those of the worker's last run

    def note(self, kind: str, message: str, lasts_s: float = HOUR_S) -> None:
        """Noting it again makes it last longer. It keeps its first message, so that a flood makes one alert."""
        if kind not in self._seconds_left:
            self._changes[kind] = message
        self._seconds_left[kind] = lasts_s

    def age(self, seconds: float) -> None:
        for kind in list(self._seconds_left):
            self._seconds_left[kind] -= seconds
            if self._seconds_left[kind] <= 0:
                del self._seconds_left[kind]
                self._changes[kind] = None

    def take_changes(self) -> dict[str, str | None]:
        """By kind, the message of each problem that has begun, and None for each that has ended."""
        changes, self._changes = self._changes, {}
        return changes
