"""The worker's side of acknowledged delivery from one group's agents: whose turn it is, and what they are told."""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from roadwatch.broker import topics
from roadwatch.broker.delivery import (
    COMPACT,
    PROBE,
    Ack,
    Cursors,
    Envelope,
    Stream,
    decode_compact_envelope,
    decode_envelope,
    is_compact,
)
from roadwatch.broker.session import Session
from roadwatch.store.journal import Changes, Journal
from roadwatch.stream.agent_copies import AgentEpochs, ReusedNumbers
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.wire import BACKLOG, LIVE, MALFORMED, Batch, CompactBatch, check_size, decode_body

CONFLICT_EVERY_S = 3600.0
REASON_CHARACTERS = 200

_Refusals = dict[str, tuple[int, str]]  # by epoch: how many readings, and the last reason
_encode_json, _encode_compact = msgspec.json.Encoder().encode, msgspec.msgpack.Encoder().encode


class TakenBatch(NamedTuple):
    batch: Batch | CompactBatch
    lane: int


class _Agent:
    __slots__ = ("ack_topic", "conflict_at", "device", "epochs", "refusals")

    def __init__(self, group: str, device: str) -> None:
        self.device, self.ack_topic = device, topics.topic(group, device, "ack")
        self.epochs, self.conflict_at = AgentEpochs(), 0.0
        self.refusals: _Refusals = {}


class AgentBatches:
    """With no journal it only listens: nothing is sent to it again, so it waits for no missing batch."""

    def __init__(self, group: str, journal: Journal | None) -> None:
        self._group, self._answers = group, journal is not None
        self.lanes_taken: tuple[int, ...] = (LIVE, BACKLOG)  # any other is left for its agent to send again
        self._agents: dict[str, _Agent] = {}
        self._alerts: list[Alert] = []
        self._retired_epochs: list[tuple[str, str]] = []
        # Since the last acks:
        self._reads_compact: dict[Stream, _Agent] = {}
        self._probed: set[Stream] = set()
        self._taken: list[tuple[_Agent, str, list[str] | None]] = []  # with its epoch, and a feed's devices
        self._senders_of: dict[str, set[tuple[_Agent, str]]] = defaultdict(set)  # `_taken` by device, once needed
        self._newly_refused: set[_Agent] = set()

        prefix = f"{topics.ROOT}/{group}/"
        rows = journal.cursors(prefix) if journal else []
        self._cursors = Cursors(rows, skip_gaps=journal is None)
        self._reused = ReusedNumbers(self._cursors, journal.digests(prefix) if journal else {})
        for ack_topic, epoch, *_ in rows:
            self._agent(topics.parts(ack_topic)[1]).epochs.remember(epoch)
        for name, note in journal.notes(f"refused {group}/").items() if journal else ():
            self._agent(name.partition("/")[2]).refusals = msgspec.json.decode(note, type=_Refusals)

    def take(self, device: str, payload: bytes, now: float) -> TakenBatch | None:
        """None for a batch that is out of turn. Raises one of `MALFORMED` for a bad one."""
        agent, compact = self._agents.get(device) or self._agent(device), is_compact(payload)
        try:
            envelope = decode_compact_envelope(payload) if compact else decode_envelope(payload)
        except MALFORMED:
            if not compact:
                # If only the body is bad, the batch is still acknowledged, or its device would send it for ever.
                self._is_new(agent, decode_envelope(payload.partition(b'"body"')[0] + b'"body":0}'), now)
            raise
        if not self._is_new(agent, envelope, now):
            return None
        if is_told := self._answers and envelope.accepts >= COMPACT:
            self._taken.append((agent, envelope.epoch, None))
        check_size(payload)
        batch = decode_body(envelope.body, compact=compact)
        if is_told and (batch.device or batch.alerts):
            self._taken.append((agent, envelope.epoch, [*(batch.device or ()), *(a.device for a in batch.alerts)]))
        return TakenBatch(batch, envelope.lane)

    def refused(self, device: str, count: int, reason: str) -> None:
        """Readings of this device have been turned away. Whoever sent some in this cycle's batches is told so."""
        for agent, epoch, devices in self._taken:
            for name in set(devices or [agent.device]):
                self._senders_of[(name or "None")[:64]].add((agent, epoch))  # as the quarantine names them
        self._taken.clear()
        for agent, epoch in self._senders_of.get(device[:64], ()):
            agent.refusals[epoch] = agent.refusals.get(epoch, (0, ""))[0] + count, reason[:REASON_CHARACTERS]
            self._newly_refused.add(agent)

    def take_alerts(self) -> list[Alert]:
        """What it has found about the agents themselves since the last call."""
        alerts, self._alerts = self._alerts, []
        return alerts

    def forget(self, device: str, changes: Changes) -> None:
        """An agent that is still running loses nothing, since each of its batches says where to start."""
        if agent := self._agents.pop(device, None):
            self._retire(agent, agent.epochs.take_surplus(keep=0))
            changes.removed_notes.append(self._refusals_note(agent))

    def save(self, changes: Changes) -> None:
        digests = self._reused.digests.get
        changes.cursors += [(*row, digests(row[:3])) for row in self._cursors.changed()]
        changes.retired_epochs += self._retired_epochs
        self._retired_epochs = []
        for agent in self._newly_refused:  # an ack can be lost, so every later one repeats them
            changes.notes[self._refusals_note(agent)] = msgspec.json.encode(agent.refusals)
        self._newly_refused.clear()

    def acknowledge(self, session: Session, now: float) -> None:
        """Call it after the commit of what `save` gave. An agent with no clock of its own sets one by `now`."""
        acks = []
        for topic, epoch, lane, seq in self._cursors.answers():
            if (agent := self._reads_compact.get(stream := (topic, epoch, lane))) is None:
                ack = _encode_json(Ack(epoch, lane, seq))
            elif stream in self._probed or epoch in agent.refusals:
                time = now if stream in self._probed else None
                ack = _encode_compact((epoch, lane, seq, time, *agent.refusals.get(epoch, ())))
            else:
                ack = _encode_compact((epoch, lane, seq))  # a `CompactAck`
            acks.append((topic, ack))
        session.publish_all(acks)
        if self._reads_compact:
            for each in (self._reads_compact, self._probed, self._taken, self._senders_of):
                each.clear()

    def _agent(self, device: str) -> _Agent:
        if device not in self._agents:
            self._agents[device] = _Agent(self._group, device)
        return self._agents[device]

    def _is_new(self, agent: _Agent, envelope: Envelope, now: float) -> bool:
        """Whether to take this batch. If so, the cursor moves past it."""
        if envelope.lane not in self.lanes_taken:
            return False
        stream = agent.ack_topic, envelope.epoch, envelope.lane
        if envelope.accepts < COMPACT:
            is_new, is_shared = self._reused.admit(stream, envelope, now)
        else:  # such an agent begins an epoch at every start, so it never uses a number twice
            if self._answers:
                self._reads_compact[stream] = agent
                if envelope.seq == PROBE:
                    self._probed.add(stream)
                    self._cursors.hear(stream)
            is_new, is_shared = envelope.seq != PROBE and self._cursors.admit(agent.ack_topic, envelope), False
        if is_new and agent.epochs.last != envelope.epoch:
            is_shared |= agent.epochs.change_to(envelope.epoch)
            self._retire(agent, agent.epochs.take_surplus())
        if is_shared and now >= agent.conflict_at + CONFLICT_EVERY_S:
            agent.conflict_at = now
            message = "Two agents are sending under this id. Both are stored, as one device: give each its own id."
            alert = Alert.new(self._group, agent.device, "device_conflict", "warning", moment(now))
            self._alerts.append(msgspec.structs.replace(alert, end=alert.start, message=message))
        return is_new

    def _refusals_note(self, agent: _Agent) -> str:
        return f"refused {self._group}/{agent.device}"

    def _retire(self, agent: _Agent, epochs: list[str]) -> None:
        for epoch in epochs:
            self._cursors.forget(agent.ack_topic, epoch)
            self._reused.forget(agent.ack_topic, epoch)
            self._retired_epochs.append((agent.ack_topic, epoch))
            agent.refusals.pop(epoch, None)
