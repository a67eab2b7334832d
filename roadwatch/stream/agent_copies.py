"""Agents whose data folder has been restored from an image or cloned: nothing is lost, and two at once are noticed."""

from typing import NamedTuple
from zlib import crc32

from roadwatch.broker.delivery import PROBE, WINDOW, Cursors, Envelope, Stream
from roadwatch.telemetry.wire import BACKLOG, LIVE, folder_of

EPOCHS_KEPT = 8
FORKED_FOR_S = 3600.0
_DIGEST_BYTES = 4
_KEPT_BYTES = 2 * WINDOW * _DIGEST_BYTES  # all that two copies can have in flight


class AgentEpochs:
    """The epochs of one id. A replaced agent never comes back, so one that does is still running."""

    __slots__ = ("_epochs", "_returns", "last")

    def __init__(self) -> None:
        self.last: str | None = None  # of the last batch that was taken since the worker started
        self._epochs: list[str] = []  # the one heard last is last
        self._returns = 0

    def remember(self, epoch: str) -> None:
        if epoch not in self._epochs:
            self._epochs.append(epoch)

    def change_to(self, epoch: str) -> bool:
        """Returns whether agents are taking turns: two runs of one folder's clones, or the runs of two folders."""
        epochs, folder = self._epochs, folder_of(epoch)
        if self.last is not None:
            if epoch in epochs or (folder != folder_of(self.last) and folder in map(folder_of, epochs)):
                self._returns += 1
            else:
                self._returns = 0
        self._epochs, self.last = [*(other for other in epochs if other != epoch), epoch], epoch
        return self._returns >= 2  # one can be a restore, or a batch that was a long time on its way

    def take_surplus(self, keep: int = EPOCHS_KEPT) -> list[str]:
        count = max(len(self._epochs) - keep, 0)
        surplus, self._epochs = self._epochs[:count], self._epochs[count:]
        return surplus


class _Fork(NamedTuple):
    seq: int
    at: float


class ReusedNumbers:
    """For senders that keep their epoch across restarts, so that a copy gives old numbers to new readings.

    A batch counts as a repeat only if its content has been seen under that number.
    """

    def __init__(self, cursors: Cursors, digests: dict[Stream, bytes]) -> None:
        self._cursors = cursors
        self.digests = digests  # of each stream's last batches, end to end
        self._forks: dict[Stream, _Fork] = {}

    def admit(self, stream: Stream, envelope: Envelope, now: float) -> tuple[bool, bool]:
        """Whether to take the batch, and whether it shows that two copies are running."""
        seq, cursors, seen = envelope.seq, self._cursors, self.digests.get(stream, b"")
        digest, is_shared = crc32(envelope.body, seq).to_bytes(_DIGEST_BYTES), False
        fork = self._forks.get(stream)
        if fork and now > fork.at + FORKED_FOR_S:
            fork = None
        if cursors.admit(stream[0], envelope):
            if fork and digest in seen:
                return False, False
        elif seq == PROBE or digest in seen:
            return False, False
        elif seq <= cursors.place(stream):
            # Go back, so that no ack covers a batch of this copy's that has not arrived.
            cursors.move(stream, seq if seq <= envelope.floor else max(envelope.floor - 1, 0))
            # A restored copy leaves the original's history once. A clone does so again and again.
            self._forks[stream], is_shared = _Fork(seq, now), fork is not None and seq > fork.seq
        elif fork:  # it is out of turn, but an ack that is meant for the other copy would delete it
            cursors.move(stream, cursors.place(stream))
        else:
            return False, False
        self.digests[stream] = (seen + digest)[-_KEPT_BYTES:]
        return True, is_shared

    def forget(self, ack_topic: str, epoch: str) -> None:
        for lane in (LIVE, BACKLOG):
            self.digests.pop((ack_topic, epoch, lane), None)
            self._forks.pop((ack_topic, epoch, lane), None)
