"""Sends committed events on: to subscribers on MQTT, and to the console."""

from collections import deque
from collections.abc import Sequence

import msgspec
from paho.mqtt.client import MQTTMessageInfo

from roadwatch.broker.session import Session
from roadwatch.broker.topics import topic
from roadwatch.store.journal import Journal
from roadwatch.telemetry.events import (
    Alert,
    DeviceStatus,
    Event,
    Forecast,
    Hazard,
    Quarantined,
    RetrainDue,
    StationStatus,
    Trip,
)

ITEMS_IN_FLIGHT = 16
EVENTS_AN_ITEM = 200
GROUP_WIDE = "_group"  # stands in a topic for the device of an alert that has none

Perishable = Forecast | StationStatus | DeviceStatus


def without_superseded(events: Sequence[Event]) -> list[Event]:
    """Of a device's statuses and forecasts, only the last is news."""

    def key(position: int, event: Event) -> object:
        if isinstance(event, Perishable):
            return type(event), event.group, event.device if isinstance(event, DeviceStatus) else event.station
        return (Hazard, event.group, event.station) if isinstance(event, Hazard) else position

    return list({key(position, event): event for position, event in enumerate(events)}.values())


def marked_late(events: Sequence[Event], before: float) -> list[Event]:
    """Marks the episodes that these events open, if they began `before` that time."""
    old = {e.id for e in events if isinstance(e, Alert) and not e.revision and e.start.timestamp() < before}
    return [msgspec.structs.replace(e, late=True) if isinstance(e, Alert) and e.id in old else e for e in events]


def for_console(events: Sequence[Event], *, behind: bool) -> list[Event]:
    """A console that is far `behind` is spared bad input, and what later events will replace."""
    return [e for e in events if not isinstance(e, Hazard | RetrainDue) and not (behind and _can_wait(e))]


def _can_wait(event: Event) -> bool:
    return isinstance(event, Perishable | Quarantined) or (isinstance(event, Trip) and event.end is None)


def mqtt_items(events: Sequence[Event]) -> list[bytes]:
    messages = []
    for event in events:
        if isinstance(event, Alert):
            messages.append((topic(event.group, event.device or GROUP_WIDE, "alerts"), msgspec.json.encode(event)))
        elif isinstance(event, Forecast):
            messages.append((topic(event.group, event.station, "forecast"), msgspec.json.encode(event)))
        elif isinstance(event, Hazard):
            messages.append((topic(event.group, event.station, "hazard"), msgspec.json.encode(event)))
    return [
        msgspec.msgpack.encode(messages[at : at + EVENTS_AN_ITEM]) for at in range(0, len(messages), EVENTS_AN_ITEM)
    ]


class MqttOutlet:
    """Publishes at least once. Only a failure between publishing and the broker's answer repeats a message."""

    def __init__(self, journal: Journal, session: Session) -> None:
        self._journal, self._session = journal, session
        self._in_flight: deque[tuple[int, list[MQTTMessageInfo | None]]] = deque()
        self._connection = 0

    def settle(self) -> bool:
        """Marks as done what the broker has confirmed, and returns whether that is all that was sent."""
        while self._in_flight and all(map(_is_confirmed, self._in_flight[0][1])):
            self._journal.mark_done("mqtt", self._in_flight.popleft()[0])
        return not self._in_flight

    def pump(self) -> None:
        self.settle()
        if self._connection != self._session.connections:
            self._connection = self._session.connections
            self._in_flight.clear()
        if self._session.connected:
            sent = self._in_flight[-1][0] if self._in_flight else 0
            for seq, body in self._journal.waiting("mqtt", sent, ITEMS_IN_FLIGHT - len(self._in_flight)):
                messages = msgspec.msgpack.decode(body)
                self._in_flight.append((seq, [self._session.publish(name, text, 1) for name, text in messages]))


def _is_confirmed(info: MQTTMessageInfo | None) -> bool:
    return info is not None and not info.rc and info.is_published()


class ConsoleQueue:
    """The journal's event batches, as a `Sender` wants them."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self.epoch = journal, journal.epoch

    def batches(self, lane: int, after: int, limit: int) -> Sequence[tuple[int, bytes]]:
        return self._journal.waiting("console", after, limit)

    def acknowledge(self, lane: int, seq: int) -> None:
        self._journal.mark_done("console", seq)
