"""Which events go to the console and to MQTT subscribers, and in what form they wait in the journal."""

from collections.abc import Sequence

import msgspec

from roadwatch.broker.topics import topic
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
    """A console that is far `behind` gets neither quarantined input nor what later events will replace."""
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
