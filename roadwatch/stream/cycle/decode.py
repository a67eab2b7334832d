"""Step 1: from MQTT messages to each group's readings, in as few and as large batches as their order allows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np

from roadwatch.broker import topics
from roadwatch.broker.message import Message
from roadwatch.readers.convert import convert_rows
from roadwatch.readers.formats.json_rows import rows_in
from roadwatch.stream.checks import EARLIEST_TIME, alert_fault
from roadwatch.stream.held_messages import RELEASED, HeldMessages
from roadwatch.stream.monitor import Arrivals
from roadwatch.stream.publishers import TOO_MANY_DEVICES, Publisher, Publishers
from roadwatch.stream.quarantine import REFUSED_GROUPS, Quarantine
from roadwatch.telemetry.cleaning import clean
from roadwatch.telemetry.events import Alert, Hazard
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import ID_RULE, MALFORMED, MAX_MESSAGE_BYTES, MAX_ROWS, Joiner, Status, check_size, is_id

CONVERT_ROWS = 1500  # plain rows become columns while they are still in the processor's cache

_decode_json = msgspec.json.Decoder().decode


class RecordingEnded(NamedTuple):
    device: str


class Departed(NamedTuple):
    """Devices that have expired, or that the operator has removed."""

    devices: list[str]


@dataclass(slots=True)
class _Unjoined:
    """Readings that are yet to be joined into one set of columns."""

    batches: Joiner = field(default_factory=Joiner)
    detected: list[bool] = field(default_factory=list)
    lanes: list[int] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    row_senders: list[str] = field(default_factory=list)
    feed_rows: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    converted: list[Readings] = field(default_factory=list)


class GroupMessages:
    """One group's messages of one cycle. A method that takes one raises ValueError if it is malformed."""

    def __init__(self, publishers: Publishers, quarantine: Quarantine, held: HeldMessages | None, now: float) -> None:
        self.items: list[Arrivals | Alert | RecordingEnded | Departed] = []
        self.statuses: list[tuple[str, Status]] = []
        self.devices_of_feed: dict[str, set[str]] = defaultdict(set)
        self.publishers, self._quarantine, self._held, self._now = publishers, quarantine, held, now
        self._is_limited, self._records = now > publishers.unlimited_until, publishers.column_map.records
        self._unjoined = _Unjoined()

    def take_batch(self, publisher: Publisher, payload: bytes) -> None:
        if not publisher.may_send_batch(len(payload), self._now):
            return
        if (taken := self.publishers.batches.take(publisher.device, payload, self._now)) is None:
            return
        batch = taken.batch
        if batch.device is not None:
            self._check_devices(publisher, set(batch.device))
        for alert in batch.alerts:
            self._check_devices(publisher, {alert.device})
            if fault := alert_fault(alert, publisher.group):
                raise ValueError(f"it holds an alert {fault}")
        unjoined = self._unjoined
        unjoined.batches.add(batch, publisher.device)
        unjoined.detected.append(batch.detected)
        unjoined.lanes.append(taken.lane)
        if batch.alerts or batch.final:
            self.join()
            self.items += batch.alerts
        if batch.final:
            self.items.append(RecordingEnded(publisher.device))

    def take_plain(self, publisher: Publisher, payload: bytes) -> None:
        """A call costs a good part of what a reading does, so the usual message is taken with few."""
        if (size := len(payload)) > MAX_MESSAGE_BYTES:
            check_size(payload)
        must_wait = publisher.is_held_back or (self._is_limited and not publisher.may_send_plain(size, self._now))
        if must_wait and self._held is not None:
            self._hold_back(self._held, publisher, payload)
            return
        value, unjoined = _decode_json(payload), self._unjoined
        if type(value) is dict and not (self._records or publisher.feed):
            unjoined.rows.append(value)
            unjoined.row_senders.append(publisher.device)
            if len(unjoined.rows) >= CONVERT_ROWS:
                self._convert_rows()
        else:
            self._take_rows(publisher, rows_in(value, self._records))

    def take_released(self, publisher: Publisher, payload: bytes) -> None:
        self._take_rows(publisher, rows_in(_decode_json(payload), self._records))

    def take_status(self, publisher: Publisher, payload: bytes) -> None:
        self.statuses.append((publisher.device, msgspec.json.decode(payload, type=Status)))
        self.publishers.devices.hear({publisher.device})

    def has_good_input(self) -> bool:
        return bool(self.statuses) or any(
            not isinstance(item, Arrivals) or (item.readings.time >= EARLIEST_TIME).any() for item in self.items
        )

    def finish(self) -> None:
        """Call it after the cycle's last message."""
        self.join()
        self.items += self.publishers.batches.take_alerts()
        for feed, devices in self.devices_of_feed.items():
            readings = [item.readings for item in self.items if isinstance(item, Arrivals)]
            self.publishers.enrol_for_feed(feed, devices, readings)

    def join(self) -> None:
        """Adds the readings so far to `items`."""
        self._convert_rows()
        unjoined, self._unjoined = self._unjoined, _Unjoined()
        if sizes := unjoined.batches.sizes:
            readings, blanked = clean(unjoined.batches.readings())
            self._quarantine.blanked_values += blanked
            lanes, detected = np.array(unjoined.lanes, np.int8).repeat(sizes), np.repeat(unjoined.detected, sizes)
            self.items.append(Arrivals(readings, readings.time, lanes, detected))
        if unjoined.converted:
            self.items.append(Arrivals.on_time(Readings.concat(unjoined.converted)))

    def _take_rows(self, publisher: Publisher, rows: list[Any]) -> None:
        if len(rows) > MAX_ROWS:
            raise ValueError(f"it holds over {MAX_ROWS:,} readings")
        unjoined = self._unjoined
        if publisher.feed:
            unjoined.feed_rows[publisher.device] += rows
        else:
            unjoined.rows += rows
            unjoined.row_senders += [publisher.device] * len(rows)
        if len(unjoined.feed_rows[publisher.device] if publisher.feed else unjoined.rows) >= CONVERT_ROWS:
            self._convert_rows()

    def _hold_back(self, held: HeldMessages, publisher: Publisher, payload: bytes) -> None:
        if not held.hold(publisher, payload):
            self.publishers.problems.note(
                "readings_refused",
                f"Readings of {publisher.device} are being lost: it sends faster than the rate limit, and there is no "
                "room to hold back more of them. Slow it down or revoke it, or raise worker.max_held_mb.",
            )
            raise ValueError("its publisher is over the rate limit, and no more can be held back (worker.max_held_mb)")

    def _check_devices(self, publisher: Publisher, devices: set[str]) -> None:
        if publisher.feed:
            self.devices_of_feed[publisher.device] |= devices
        elif devices - {publisher.device}:
            raise ValueError("it names another device, which only a publisher whose id starts with feed- may do")

    def _convert_rows(self) -> None:
        unjoined = self._unjoined
        if unjoined.rows:
            unjoined.converted.append(self._converted(unjoined.rows, unjoined.row_senders, ""))
        for feed, rows in unjoined.feed_rows.items():
            unjoined.converted.append(readings := self._converted(rows, None, feed))
            self.devices_of_feed[feed].update(readings.device.tolist())
        unjoined.rows, unjoined.row_senders, unjoined.feed_rows = [], [], defaultdict(list)

    def _converted(self, rows: list[dict[str, Any]], senders: list[str] | None, feed: str) -> Readings:
        readings, report = convert_rows(rows, self.publishers.column_map, senders)
        self._quarantine.blanked_values += report.blanked_values
        if len(readings):
            self.publishers.note_plain()
        for row, reason in report.rejected:
            sender = senders[row] if senders else feed
            self._quarantine.add(self.publishers.group, sender, reason, self._now, _sample(rows[row]))
        return readings


class DecodedMessages(NamedTuple):
    of_group: dict[str, GroupMessages]
    hazards: list[Hazard]
    notices: list[Message]  # from the broker itself, or about workers


_Take = Callable[[GroupMessages, Publisher, bytes], None]
_CHANNELS: dict[str, _Take] = {
    "batch": GroupMessages.take_batch,
    "telemetry": GroupMessages.take_plain,
    "status": GroupMessages.take_status,
    RELEASED: GroupMessages.take_released,
}


class Decoder:
    def __init__(
        self,
        publishers_of: Callable[[str], Publishers],
        quarantine: Quarantine | None = None,
        held: HeldMessages | None = None,
    ) -> None:
        """`publishers_of` raises ValueError for a group that is not taken. Without `held` there is no rate limit."""
        self.quarantine, self._publishers_of, self._held = quarantine or Quarantine(), publishers_of, held
        self._routes: dict[str, tuple[_Take, Publisher]] = {}  # by topic

    def decode(self, messages: Sequence[Message], now: float) -> DecodedMessages:
        decoded = of_group, hazards, notices = DecodedMessages({}, [], [])
        for topic, payload, _, _ in messages:
            try:
                if route := self._routes.get(topic) or self._new_route(topic, payload, now):
                    take, publisher = route
                    own = of_group.get(publisher.group) or self.messages_of(publisher.group, decoded, now)
                    take(own, publisher, payload)
                elif topic == topics.UPTIME or topic.endswith(("/claim", "/probe")):
                    notices.append(Message(topic, payload))
                elif topic.endswith("/hazard"):
                    hazards.append(_hazard(topics.parts(topic)[0], payload))
            except MALFORMED as error:
                group, device, _ = topics.parts(topic)
                reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
                self.quarantine.add(group, device, reason, now, payload)
        for own in of_group.values():
            own.finish()
        return decoded

    def messages_of(self, group: str, decoded: DecodedMessages, now: float) -> GroupMessages:
        if group not in decoded.of_group:
            decoded.of_group[group] = GroupMessages(self._publishers_of(group), self.quarantine, self._held, now)
        return decoded.of_group[group]

    def forget_routes(self) -> None:
        """Call it when a group or a device may have been let go."""
        self._routes.clear()

    def _new_route(self, topic: str, payload: bytes, now: float) -> tuple[_Take, Publisher] | None:
        if topic.rpartition("/")[2] not in _CHANNELS:
            return None
        group, device, channel = topics.parts(topic)
        try:
            if not is_id(group) or group.startswith("_"):
                raise ValueError(f"a group in a topic is {ID_RULE}, and does not start with _")
            publishers = self._publishers_of(group)
        except ValueError as error:
            self.quarantine.add(REFUSED_GROUPS, f"{group}/{device}", str(error), now, payload)
            return None
        if not is_id(device):
            raise ValueError(f"a device in a topic is {ID_RULE}")
        if not publishers.devices.enrol(device):
            raise ValueError(TOO_MANY_DEVICES)
        if channel == "telemetry":
            publishers[device].is_held_back = self._held is not None and topic in self._held
        route = self._routes[topic] = (_CHANNELS[channel], publishers[device])
        return route


def _hazard(group: str, payload: bytes) -> Hazard:
    check_size(payload)
    hazard = msgspec.json.decode(payload, type=Hazard)
    if hazard.group != group or not (hazard.issued.tzinfo and hazard.expires.tzinfo):
        raise ValueError("it is the hazard of another group, or its time has no zone")
    return hazard


def _sample(row: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(row)
    except RecursionError:  # it was decoded nearer the top of the stack
        return b""
