"""What the worker knows of those who publish in a group: their cursors, their devices, and how much they may send."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from roadwatch.broker import topics
from roadwatch.broker.delivery import WINDOW
from roadwatch.readers.column_maps import Map
from roadwatch.store.journal import Changes, Journal
from roadwatch.stream.agent_batches import AgentBatches
from roadwatch.stream.known_devices import KnownDevices
from roadwatch.stream.sender_problems import SenderProblems
from roadwatch.telemetry.readings import Mask, Readings
from roadwatch.telemetry.wire import ID_RULE, MAX_MESSAGE_BYTES, is_feed, is_id

TOO_MANY_DEVICES = "there is no room for a new device (worker.max_devices)"
TOO_MANY_GROUPS = "the worker has as many groups as worker.max_groups allows"
# An agent never has more than a window in flight in each lane, and sends again whatever is dropped.
BATCHES_A_CYCLE = 2 * WINDOW
BATCH_BYTES_A_CYCLE = 2 * MAX_MESSAGE_BYTES
# Plain JSON past the burst is held back. It catches up in the worker's spare time, for as long as that burst lasts.
PLAIN_BYTES_A_SECOND = 50_000
PLAIN_BURST_BYTES = 5_000_000
CATCH_UP_BURST_BYTES = 1_000_000_000
LEAST_MESSAGE_BYTES = 250
FEED_FACTOR = 200


@dataclass(slots=True)
class Publisher:
    group: str
    device: str
    feed: bool
    plain_topic: str
    is_held_back: bool = False  # it has plain JSON waiting, so what follows must wait too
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
        """This runs for every message, and `max` would double its cost."""
        debt = self._plain_debt
        if now > self._plain_at:
            debt -= (now - self._plain_at) * PLAIN_BYTES_A_SECOND
            debt = debt if debt > 0 else 0.0
        if is_allowed := debt <= PLAIN_BURST_BYTES:
            debt += (size if size > LEAST_MESSAGE_BYTES else LEAST_MESSAGE_BYTES) / (FEED_FACTOR if self.feed else 1)
        self._plain_debt, self._plain_at = debt, now  # even if the clock has been set back
        return is_allowed

    def may_catch_up(self, now: float) -> bool:
        self.may_send_plain(0, now)  # which brings the debt up to date
        return self._plain_debt <= CATCH_UP_BURST_BYTES

    def charge(self, size: int) -> None:
        """For plain JSON that was held back, as it is taken."""
        self._plain_debt += size / (FEED_FACTOR if self.feed else 1)


class Publishers:
    def __init__(self, group: str, column_map: Map, has_room: Callable[[], bool], journal: Journal | None) -> None:
        self.group, self.column_map, self._journal = group, column_map, journal
        self.problems = SenderProblems()
        self.devices = KnownDevices(group, has_room, self.problems, journal)
        self.has_sent_plain = bool(journal and journal.note(f"plain {group}"))
        self.unlimited_until = 0.0  # until then, plain JSON has no rate limit
        self._publishers: dict[str, Publisher] = {}
        self._feeds: dict[str, set[str]] = {}
        self._unsaved = Changes()
        self.batches = AgentBatches(group, journal)

    def __getitem__(self, device: str) -> Publisher:
        if device not in self._publishers:
            plain_topic = topics.topic(self.group, device, "telemetry")
            self._publishers[device] = Publisher(self.group, device, is_feed(device), plain_topic)
        return self._publishers[device]

    def note_plain(self) -> None:
        if not self.has_sent_plain:
            self.has_sent_plain = self._unsaved.notes[f"plain {self.group}"] = True

    def enrol_for_feed(self, feed: str, devices: set[str], readings: list[Readings]) -> None:
        """Makes room, as far as there is any, for the new ones among the `devices` that a feed has spoken for."""
        if devices:
            self.devices.hear({feed}, [feed])
        if strangers := [device for device in self.devices.strangers(devices) if device and is_id(device)]:
            stations = {name for r in readings for name in r.device[r.of_stations()]}
            for device in sorted(strangers):
                self.devices.enrol(device, feed, is_station=device in stations)

    def unknown_devices(self, readings: Readings) -> Iterator[tuple[Mask, str]]:
        """The rows to turn away, with the reason for each lot: a bad id, or a device that found no room."""
        devices = readings.device.tolist()
        strangers = self.devices.strangers(heard := set(devices))
        self.devices.hear(heard - strangers if strangers else heard, devices)
        misnamed = {device for device in strangers if not (device and is_id(device))}
        for turned_away, why in ((misnamed, f"a device's id is {ID_RULE}"), (strangers - misnamed, TOO_MANY_DEVICES)):
            if turned_away:
                yield np.array([device in turned_away for device in devices]), why

    def adopt_feeds_devices(self) -> None:
        """For a journal from a release that kept no list of devices."""
        for name, stored in self._journal.notes(f"feed {self.group}/").items() if self._journal else ():
            self.devices.adopt(msgspec.json.decode(stored), name.partition("/")[2])

    def forget(self, devices: Collection[str], changes: Changes) -> None:
        self.devices.remove(devices, changes)
        for device in devices:
            self._publishers.pop(device, None)
            self.batches.forget(device, changes)
        for name in self._journal.notes(f"feed {self.group}/") if self._journal else ():
            if (feed := name.partition("/")[2]) in devices:
                self._feeds[feed] = set()  # or this cycle would read the note again
                changes.removed_notes.append(name)
            elif not (spoken_for := self.devices_of(feed)).isdisjoint(devices):
                spoken_for.difference_update(devices)
                self._unsaved.notes[name] = msgspec.json.encode(spoken_for)

    def devices_of(self, feed: str) -> set[str]:
        """Those that it has ever spoken for. Their trips end when its recording does."""
        if feed not in self._feeds:
            stored = self._journal.note(f"feed {self.group}/{feed}") if self._journal else None
            self._feeds[feed] = set(msgspec.json.decode(stored or b"[]"))
        return self._feeds[feed]

    def note_feed(self, feed: str, devices: set[str]) -> None:
        if (new := devices - self.devices_of(feed)) and (new := new - self.devices.strangers(new)):
            self._feeds[feed] |= new
            self._unsaved.notes[f"feed {self.group}/{feed}"] = msgspec.json.encode(self._feeds[feed])

    def save(self, changes: Changes) -> None:
        self.batches.save(changes)
        self.devices.save(changes)
        if self._unsaved.notes:
            changes.notes |= self._unsaved.notes
            self._unsaved = Changes()
