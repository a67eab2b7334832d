"""From MQTT messages to each group's readings, as few and as large batches as their order allows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from roadwatch.broker import topics
from roadwatch.broker.delivery import CursorRow, Cursors, Envelope, decode_envelope
from roadwatch.broker.session import Message
from roadwatch.models.settings import GroupSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.convert import convert_rows
from roadwatch.readers.formats.json_rows import rows_in
from roadwatch.stream.admission import alert_fault, wrong_clocks
from roadwatch.stream.monitor import Arrivals
from roadwatch.stream.publishers import EPOCHS_KEPT, Publisher
from roadwatch.stream.quarantine import Quarantine
from roadwatch.stream.settings import WorkerSettings
from roadwatch.telemetry.cleaning import clean
from roadwatch.telemetry.events import Alert, Hazard, event_id, moment
from roadwatch.telemetry.readings import Mask, Readings
from roadwatch.telemetry.wire import ID_RULE, MAX_MESSAGE_BYTES, MAX_ROWS, Batch, Joiner, Status, is_feed, is_id

CONVERT_ROWS = 1500  # plain rows become columns while they are still in the processor's cache
CONFLICT_EVERY_S = 3600.0
TOO_MANY_DEVICES = "the worker has as many devices as worker.max_devices allows"
REFUSED_GROUPS = "_refused"
MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)

_decode_batch = msgspec.json.Decoder(Batch).decode


class Ended(NamedTuple):
    """A publisher's recording is over."""

    device: str


@dataclass(slots=True)
class Haul:
    """One cycle's input. The `now` of its arrivals is the time of receipt."""

    items: list[tuple[str, Arrivals | Alert | Ended]] = field(default_factory=list)
    statuses: list[tuple[str, str, Status]] = field(default_factory=list)
    hazards: list[Hazard] = field(default_factory=list)
    fed: dict[tuple[str, str], set[str]] = field(default_factory=lambda: defaultdict(set))  # each feed's devices
    retired_epochs: list[tuple[str, str]] = field(default_factory=list)


@dataclass(slots=True)
class _Pending:
    batches: Joiner = field(default_factory=Joiner)
    detected: list[bool] = field(default_factory=list)
    lanes: list[int] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    converted: list[Readings] = field(default_factory=list)
    row_senders: list[str] = field(default_factory=list)
    feed_rows: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))


class Intake:
    def __init__(
        self,
        settings: WorkerSettings,
        group_settings: Callable[[str], GroupSettings],
        cursors: Sequence[CursorRow],
        listening_only: bool = False,
    ) -> None:
        self.cursors, self.quarantine = Cursors(cursors, skip_gaps=listening_only), Quarantine()
        self.blanked = 0
        self.unlimited_until = 0.0  # until then, plain JSON has no rate limit
        self._settings = settings
        self._map = cache(lambda group: load_map(group_settings(group).map))
        self._routes: dict[str, tuple[Callable[[Publisher, bytes], None], Publisher]] = {}
        self._publishers: dict[str, Publisher] = {}
        self._devices: dict[str, set[str]] = {}
        self._pending: dict[str, _Pending] = defaultdict(_Pending)
        self._haul, self._now = Haul(), 0.0
        for ack_topic, epoch, _, _ in cursors:
            if epoch not in (epochs := self._publisher(*topics.parts(ack_topic)[:2]).epochs):
                epochs.append(epoch)

    def take(self, messages: Sequence[Message], now: float) -> Haul:
        self._haul, self._now = Haul(), now
        for message in messages:
            route = self._routes.get(message.topic) or self._new_route(message)
            if route:
                try:
                    route[0](route[1], message.payload)
                except MALFORMED as error:
                    reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
                    self.quarantine.add(route[1].group, route[1].device, reason, now, message.payload)
        for group in list(self._pending):
            self._flush(group)
        for (group, _), devices in self._haul.fed.items():
            devices.intersection_update(self._devices[group])  # or names that were turned away would pile up
        return self._haul

    def _new_route(self, message: Message) -> tuple[Callable[[Publisher, bytes], None], Publisher] | None:
        group, device, channel = topics.parts(message.topic)
        if channel == "hazard":  # another group's, so not counted against our limits
            return self._take_hazard, Publisher(group, device, "", feed=False)
        if not (is_id(group) and is_id(device)) or group.startswith("_"):
            reason = f"a group or device in a topic is {ID_RULE}, and no group starts with _"
        elif group not in self._devices and len(self._devices) >= self._settings.max_groups:
            reason = "the worker has as many groups as worker.max_groups allows"
        elif not self._enrol(group, device):
            reason = TOO_MANY_DEVICES
        else:
            handler = {"batch": self._take_batch, "telemetry": self._take_plain, "status": self._take_status}[channel]
            route = self._routes[message.topic] = (handler, self._publisher(group, device))
            return route
        if group not in self._devices:  # the console bounds what it keeps of each group, but not the number of groups
            group, device = REFUSED_GROUPS, f"{group}/{device}"
        self.quarantine.add(group, device, reason, self._now, message.payload)
        return None

    def _publisher(self, group: str, device: str) -> Publisher:
        ack_topic = topics.topic(group, device, "ack")
        return self._publishers.setdefault(ack_topic, Publisher(group, device, ack_topic, is_feed(device)))

    def _enrol(self, group: str, device: str) -> bool:
        known = self._devices.setdefault(group, set())
        if sum(map(len, self._devices.values())) < self._settings.max_devices:
            known.add(device)
        return device in known

    def _take_batch(self, publisher: Publisher, payload: bytes) -> None:
        if not publisher.may_send_batch(len(payload), self._now):
            return
        try:
            envelope = decode_envelope(payload)
        except MALFORMED:
            # If only the body is bad, the batch is still acknowledged, or its device would send it for ever.
            self._admit(publisher, decode_envelope(payload.partition(b'"body"')[0] + b'"body":0}'))
            raise
        if not self._admit(publisher, envelope):
            return
        _check_size(payload)
        batch = _decode_batch(envelope.body)
        group, sender = publisher.group, publisher.device
        if batch.device is not None:
            self._check_devices(publisher, set(batch.device))
        for alert in batch.alerts:
            self._check_alert(publisher, alert)
        pending = self._pending[group]
        pending.batches.add(batch, sender)
        pending.detected.append(batch.detected)
        pending.lanes.append(envelope.lane)
        if batch.alerts or batch.final:
            self._flush(group)
            self._haul.items += [(group, alert) for alert in batch.alerts]
        if batch.final:
            self._haul.items.append((group, Ended(sender)))

    def _admit(self, publisher: Publisher, envelope: Envelope) -> bool:
        if not self.cursors.admit(publisher.ack_topic, envelope):
            return False
        epochs = publisher.epochs
        if not epochs or epochs[-1] != envelope.epoch:
            if envelope.epoch in epochs:
                epochs.remove(envelope.epoch)
                self._note_conflict(publisher)
            epochs.append(envelope.epoch)
            if len(epochs) > EPOCHS_KEPT:
                self.cursors.forget(publisher.ack_topic, epochs[0])
                self._haul.retired_epochs.append((publisher.ack_topic, epochs.pop(0)))
        return True

    def _note_conflict(self, publisher: Publisher) -> None:
        """A replaced agent's outbox never speaks again. One that does is still running."""
        publisher.changes_of_epoch += 1
        # The first change may be only the order in which the epochs were loaded at start-up.
        if publisher.changes_of_epoch < 2 or self._now < publisher.conflict_at + CONFLICT_EVERY_S:
            return
        publisher.conflict_at, group, device, time = self._now, publisher.group, publisher.device, moment(self._now)
        alert = Alert(
            id=event_id(group, device, "device_conflict", time),
            kind="device_conflict",
            severity="warning",
            group=group,
            device=device,
            start=time,
            end=time,
            message="Two agents are sending under this id. Both are stored, as one device: give each its own id.",
        )
        self._haul.items.append((group, alert))

    def _check_devices(self, publisher: Publisher, devices: set[str]) -> None:
        if publisher.feed:
            self._haul.fed[publisher.group, publisher.device] |= devices
        elif devices - {publisher.device}:
            raise ValueError("it names another device, which only a publisher whose id starts with feed- may do")

    def _check_alert(self, publisher: Publisher, alert: Alert) -> None:
        self._check_devices(publisher, {alert.device})
        if fault := alert_fault(alert, publisher.group):
            raise ValueError(f"it holds an alert {fault}")

    def _take_plain(self, publisher: Publisher, payload: bytes) -> None:
        if self._now > self.unlimited_until and not publisher.may_send_plain(len(payload), self._now):
            raise ValueError("its publisher is over the rate limit for plain JSON")
        _check_size(payload)
        rows = rows_in(msgspec.json.decode(payload), self._map(publisher.group).records)
        if len(rows) > MAX_ROWS:
            raise ValueError(f"it holds over {MAX_ROWS:,} readings")
        pending = self._pending[publisher.group]
        if publisher.feed:
            pending.feed_rows[publisher.device] += rows
        else:
            pending.rows += rows
            pending.row_senders += [publisher.device] * len(rows)
        if len(pending.feed_rows[publisher.device] if publisher.feed else pending.rows) >= CONVERT_ROWS:
            self._convert_pending(publisher.group, pending)

    def _take_status(self, publisher: Publisher, payload: bytes) -> None:
        self._haul.statuses.append((publisher.group, publisher.device, msgspec.json.decode(payload, type=Status)))

    def _take_hazard(self, publisher: Publisher, payload: bytes) -> None:
        _check_size(payload)
        hazard = msgspec.json.decode(payload, type=Hazard)
        if hazard.group != publisher.group or not (hazard.issued.tzinfo and hazard.expires.tzinfo):
            raise ValueError("it is the hazard of another group, or its time has no zone")
        self._haul.hazards.append(hazard)

    def _flush(self, group: str) -> None:
        pending = self._pending.pop(group)
        if sizes := pending.batches.sizes:
            readings, blanked = clean(pending.batches.readings())
            self.blanked += blanked
            detected = np.repeat(pending.detected, sizes)
            self._arrive(group, readings, np.array(pending.lanes, np.int8).repeat(sizes), detected)
        self._convert_pending(group, pending)
        if pending.converted:
            readings = Readings.concat(pending.converted)
            self._arrive(group, readings, np.zeros(len(readings), np.int8), np.zeros(len(readings), bool))

    def _convert_pending(self, group: str, pending: _Pending) -> None:
        if pending.rows:
            pending.converted.append(self._convert(group, pending.rows, pending.row_senders, None))
        pending.converted += [self._convert(group, rows, None, feed) for feed, rows in pending.feed_rows.items()]
        pending.rows, pending.row_senders, pending.feed_rows = [], [], defaultdict(list)

    def _convert(self, group: str, rows: list[dict[str, Any]], senders: list[str] | None, feed: str | None) -> Readings:
        readings, report = convert_rows(rows, self._map(group), senders)
        if feed:
            self._haul.fed[group, feed].update(readings.device.tolist())
        self.blanked += report.blanked_values
        for row, reason in report.rejected:
            sender = senders[row] if senders else feed or ""
            self.quarantine.add(group, sender, reason, self._now, _sample(rows[row]))
        return readings

    def _arrive(self, group: str, readings: Readings, lanes: Any, detected: Mask) -> None:
        arrivals = Arrivals(readings, np.full(len(readings), self._now), lanes, detected)
        faults = list(wrong_clocks(readings, self._now))
        devices = readings.device.tolist()
        strangers = set(devices) - self._devices[group]
        misnamed = {device for device in strangers if not (device and is_id(device))}
        surplus = {device for device in sorted(strangers - misnamed) if not self._enrol(group, device)}
        for turned_away, reason in ((misnamed, f"a device's id is {ID_RULE}"), (surplus, TOO_MANY_DEVICES)):
            if turned_away:
                faults.append((np.array([device in turned_away for device in devices]), reason))
        for rows, reason in faults:
            refused = readings[rows]
            for device, first, count in zip(*_tally(refused), strict=True):
                sample = msgspec.json.encode(next(refused[first : first + 1].rows()))
                self.quarantine.add(group, device, reason, self._now, sample, count)
        if faults:
            arrivals = arrivals[~np.any([rows for rows, _ in faults], axis=0)]
        if len(arrivals):
            self._haul.items.append((group, arrivals))


def _sample(row: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(row)
    except RecursionError:  # it was decoded nearer the top of the stack
        return b""


def _tally(readings: Readings) -> list[list[Any]]:
    """Each device, its first row and its number of rows."""
    return [part.tolist() for part in np.unique(readings.device.astype("U64"), return_index=True, return_counts=True)]


def _check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is larger than {MAX_MESSAGE_BYTES:,} bytes")
