"""The worker's side of acknowledged delivery from one group's agents: whose turn it is, and who shares an id."""

from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from roadwatch.broker import topics
from roadwatch.broker.delivery import Cursors, Envelope, decode_envelope
from roadwatch.broker.session import Session
from roadwatch.store.journal import Changes, Journal
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.wire import BACKLOG, LIVE, MALFORMED, Batch, check_size

CONFLICT_EVERY_S = 3600.0
EPOCHS_KEPT = 8

_decode_batch = msgspec.json.Decoder(Batch).decode


class TakenBatch(NamedTuple):
    batch: Batch
    lane: int


@dataclass(slots=True)
class _Agent:
    device: str
    ack_topic: str
    epochs: list[str] = field(default_factory=list)  # the one heard last is last
    changes_of_epoch: int = 0
    conflict_at: float = 0.0


class AgentBatches:
    """With no journal it only listens: nothing is sent to it again, so it waits for no missing batch."""

    def __init__(self, group: str, journal: Journal | None) -> None:
        self._group = group
        self.lanes_taken: tuple[int, ...] = (LIVE, BACKLOG)  # any other is left for its agent to send again
        self._agents: dict[str, _Agent] = {}
        self._alerts: list[Alert] = []
        self._retired_epochs: list[tuple[str, str]] = []
        rows = journal.cursors(f"{topics.ROOT}/{group}/") if journal else []
        self._cursors = Cursors(rows, skip_gaps=journal is None)
        for ack_topic, epoch, _, _ in rows:
            if epoch not in (epochs := self._agent(topics.parts(ack_topic)[1]).epochs):
                epochs.append(epoch)

    def take(self, device: str, payload: bytes, now: float) -> TakenBatch | None:
        """None for a batch that is out of turn. Raises one of `MALFORMED` for a bad one."""
        try:
            envelope = decode_envelope(payload)
        except MALFORMED:
            # If only the body is bad, the batch is still acknowledged, or its device would send it for ever.
            self._is_next(device, decode_envelope(payload.partition(b'"body"')[0] + b'"body":0}'), now)
            raise
        if envelope.lane not in self.lanes_taken or not self._is_next(device, envelope, now):
            return None
        check_size(payload)
        return TakenBatch(_decode_batch(envelope.body), envelope.lane)

    def take_alerts(self) -> list[Alert]:
        """What it has found about the agents themselves since the last call."""
        alerts, self._alerts = self._alerts, []
        return alerts

    def save(self, changes: Changes) -> None:
        changes.cursors += self._cursors.changed()
        changes.retired_epochs += self._retired_epochs
        self._retired_epochs = []

    def acknowledge(self, session: Session) -> None:
        """Call it after the commit of what `save` gave."""
        self._cursors.acknowledge(session)

    def _agent(self, device: str) -> _Agent:
        if device not in self._agents:
            self._agents[device] = _Agent(device, topics.topic(self._group, device, "ack"))
        return self._agents[device]

    def _is_next(self, device: str, envelope: Envelope, now: float) -> bool:
        """Whether this batch is the next of its sender's. If so, the cursor moves past it."""
        agent = self._agent(device)
        if not self._cursors.admit(agent.ack_topic, envelope):
            return False
        if not agent.epochs or agent.epochs[-1] != envelope.epoch:
            self._note_epoch(agent, envelope.epoch, now)
        return True

    def _note_epoch(self, agent: _Agent, epoch: str, now: float) -> None:
        """A replaced agent's epoch never comes back, so one that does belongs to an agent that is still running."""
        epochs = agent.epochs
        if came_back := epoch in epochs:
            epochs.remove(epoch)
            agent.changes_of_epoch += 1
        epochs.append(epoch)
        if len(epochs) > EPOCHS_KEPT:
            self._cursors.forget(agent.ack_topic, epochs[0])
            self._retired_epochs.append((agent.ack_topic, epochs.pop(0)))
        # The first change may be only the order in which the epochs were loaded at start-up.
        if came_back and agent.changes_of_epoch >= 2 and now >= agent.conflict_at + CONFLICT_EVERY_S:
            agent.conflict_at = now
            message = "Two agents are sending under this id. Both are stored, as one device: give each its own id."
            alert = Alert.new(self._group, agent.device, "device_conflict", "warning", moment(now))
            self._alerts.append(msgspec.structs.replace(alert, end=alert.start, message=message))
