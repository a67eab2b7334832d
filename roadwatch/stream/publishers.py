"""What the worker knows of those who publish in a group: their cursors, their devices, and how much they may send."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from roadwatch.broker.delivery import WINDOW
from roadwatch.readers.column_maps import Map
from roadwatch.store.journal import Changes, Journal
from roadwatch.stream.agent_batches import AgentBatches
from roadwatch.telemetry.readings import Mask, Readings
from roadwatch.telemetry.wire import ID_RULE, MAX_MESSAGE_BYTES, is_feed, is_id

TOO_MANY_DEVICES = "the worker has as many devices as worker.max_devices allows"
TOO_MANY_GROUPS = "the worker has as many groups as worker.max_groups allows"
# An agent never has more than a window in flight in each lane, and sends again whatever is dropped.
BATCHES_A_CYCLE = 2 * WINDOW
BATCH_BYTES_A_CYCLE = 2 * MAX_MESSAGE_BYTES
# Plain JSON cannot be sent again, so the burst is large, and the worker lifts the limit after downtime.
PLAIN_BYTES_A_SECOND = 50_000
PLAIN_BURST_BYTES = 5_000_000
LEAST_MESSAGE_BYTES = 250
FEED_FACTOR = 200


@dataclass(slots=True)
class Publisher:
    group: str
    device: str
    feed: bool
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


class Publishers:
    def __init__(self, group: str, column_map: Map, has_room: Callable[[], bool], journal: Journal | None) -> None:
        self.group, self.column_map, self._has_room, self._journal = group, column_map, has_room, journal
        self.devices: set[str] = set()
        self.unlimited_until = 0.0  # until then, plain JSON has no rate limit
        self._publishers: dict[str, Publisher] = {}
        self._feeds: dict[str, set[str]] = {}
        self._unsaved = Changes()
        self.batches = AgentBatches(group, journal)

    def __getitem__(self, device: str) -> Publisher:
        if device not in self._publishers:
            self._publishers[device] = Publisher(self.group, device, is_feed(device))
        return self._publishers[device]

    def enrol(self, device: str) -> bool:
        """False for a new device when the worker has no room for it."""
        if device not in self.devices and self._has_room():
            self.devices.add(device)
        return device in self.devices

    def unknown_devices(self, readings: Readings) -> Iterator[tuple[Mask, str]]:
        """The rows to turn away, with the reason for each lot: a bad id, or a device that is one too many."""
        devices = readings.device.tolist()
        strangers = set(devices) - self.devices
        misnamed = {device for device in strangers if not (device and is_id(device))}
        surplus = {device for device in sorted(strangers - misnamed) if not self.enrol(device)}
        for turned_away, reason in ((misnamed, f"a device's id is {ID_RULE}"), (surplus, TOO_MANY_DEVICES)):
            if turned_away:
                yield np.array([device in turned_away for device in devices]), reason

    def devices_of(self, feed: str) -> set[str]:
        """Those that it has ever spoken for. Their trips end when its recording does."""
        if feed not in self._feeds:
            stored = self._journal.note(f"feed {self.group}/{feed}") if self._journal else None
            self._feeds[feed] = set(msgspec.json.decode(stored or b"[]"))
        return self._feeds[feed]

    def note_feed(self, feed: str, devices: set[str]) -> None:
        if new := (devices & self.devices) - self.devices_of(feed):
            self._feeds[feed] |= new
            self._unsaved.notes[f"feed {self.group}/{feed}"] = msgspec.json.encode(self._feeds[feed])

    def save(self, changes: Changes) -> None:
        self.batches.save(changes)
        if self._unsaved:
            changes.notes |= self._unsaved.notes
            self._unsaved = Changes()
