"""What the worker knows of each publisher: its epochs, and how much it may still send."""

from dataclasses import dataclass, field

from roadwatch.broker.delivery import WINDOW
from roadwatch.telemetry.wire import MAX_MESSAGE_BYTES

EPOCHS_KEPT = 8
# An agent never has more than a window in flight in each lane, and sends again whatever is dropped.
BATCHES_A_CYCLE = 2 * WINDOW
BATCH_BYTES_A_CYCLE = 2 * MAX_MESSAGE_BYTES
# Plain JSON cannot be sent again, so the burst is large, and the worker lifts the limit after an absence.
PLAIN_BYTES_A_SECOND = 50_000
PLAIN_BURST_BYTES = 5_000_000
LEAST_MESSAGE_BYTES = 250
FEED_FACTOR = 200


@dataclass(slots=True)
class Publisher:
    group: str
    device: str
    ack_topic: str
    feed: bool
    epochs: list[str] = field(default_factory=list)  # the one heard last is last
    changes_of_epoch: int = 0
    conflict_at: float = 0.0
    _cycle: float = 0.0
    _batches: int = 0
    _batch_bytes: int = 0
    _plain_debt: float = 0.0
    _plain_at: float = 0.0

    def may_send_batch(self, size: int, cycle: float) -> bool:
        if cycle != self._cycle:
            self._cycle, self._batches, self._batch_bytes = cycle, 0, 0
        allowed = self._batches < BATCHES_A_CYCLE and self._batch_bytes < BATCH_BYTES_A_CYCLE
        self._batches += 1
        self._batch_bytes += size
        return allowed

    def may_send_plain(self, size: int, now: float) -> bool:
        if now > self._plain_at:
            self._plain_debt = max(self._plain_debt - (now - self._plain_at) * PLAIN_BYTES_A_SECOND, 0.0)
            self._plain_at = now
        if self._plain_debt > PLAIN_BURST_BYTES:
            return False
        self._plain_debt += max(size, LEAST_MESSAGE_BYTES) / (FEED_FACTOR if self.feed else 1)
        return True
