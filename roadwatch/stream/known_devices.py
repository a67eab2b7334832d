"""Which devices a group has, who brought each, and which are junk or long gone.

Each feed has a limit of its own, and so have the devices that publish for themselves. A known device is never refused.
Silence is counted in the worker's running time, so that neither downtime nor a wrong clock makes a device expire.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from roadwatch.store.journal import Changes, Journal
from roadwatch.stream.sender_problems import SenderProblems
from roadwatch.stream.settings import WorkerSettings
from roadwatch.telemetry.units import DAY_S, HOUR_S

NO_FEED = ""  # stands in the feed's place for a device that publishes for itself
FEEDS_FACTOR, WORKER_FACTOR = 2, 4  # times `worker.max_devices`: all of a group's feeds, and all groups
RESERVED_DEVICES = 250  # a group may have these even when other groups have filled the worker
STATIONS_A_FEED = 8000  # of the 10,000 that a network can watch
PROVEN_READINGS = 3  # a device with fewer may be junk
JUNK_AFTER_S, CROWDED_JUNK_AFTER_S = 2 * DAY_S, 2 * HOUR_S
GONE_AFTER_S, CROWDED_GONE_AFTER_S = 400 * DAY_S, 7 * DAY_S
SWEEP_EVERY_S = 600.0


@dataclass(slots=True)
class _Device:
    feed: str
    is_station: bool
    readings: int  # counted up to `PROVEN_READINGS`
    heard: float


class KnownDevices:
    def __init__(
        self, group: str, has_room: Callable[[], bool], problems: SenderProblems, journal: Journal | None
    ) -> None:
        """`has_room` says whether the whole worker has."""
        self.limit: int = WorkerSettings.model_fields["max_devices"].default
        self.listed: Collection[str] = ()  # named in the group's settings: never refused, and never expired
        self._group, self._has_room, self._problems = group, has_room, problems
        self._running_s = self._swept_s = (journal.note(f"running {group}") if journal else None) or 0.0
        self._devices: dict[str, _Device] = {}
        self._of_feed: Counter[str] = Counter()
        self._stations_of_feed: Counter[str] = Counter()
        self._unproven: set[str] = set()
        self._heard: set[str] = set()  # since the last sweep
        self._is_crowded = False  # since the last sweep, a newcomer has found no room
        self._crowded_feeds: set[str] = set()
        self._unsaved: set[str] = set()
        for device, *known in journal.devices(group) if journal else ():
            self._add(device, _Device(*known))  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self._devices)

    def __contains__(self, device: str) -> bool:
        return device in self._devices

    def ids(self) -> list[str]:
        return sorted(self._devices)

    def sender_of(self, device: str) -> str:
        """The feed that brought it, or else itself."""
        return known.feed if (known := self._devices.get(device)) and known.feed else device

    def any_is_proven(self) -> bool:
        return len(self._unproven) < len(self._devices)

    def strangers(self, devices: set[str]) -> set[str]:
        return devices.difference(self._devices)

    def enrol(self, device: str, feed: str = NO_FEED, *, is_station: bool = False) -> bool:
        """False for a new device that there is no room for."""
        if device in self._devices:
            return True
        if device not in self.listed and (cause := self._why_no_room(feed, is_station)):
            self._is_crowded = True
            self._crowded_feeds.add(feed)
            remedy = "Known devices are still heard. Remove junk with `roadwatch device forget`, or let it expire."
            self._problems.note("newcomers_refused", f"New devices, such as {device}, are refused: {cause}. {remedy}")
            return False
        self._add(device, _Device(feed, is_station, 0, self._running_s))
        return True

    def adopt(self, devices: Iterable[str], feed: str = NO_FEED) -> None:
        """For those that came by another way: an import, or a release that kept no list."""
        for device in self.strangers(set(devices)):
            self._add(device, _Device(feed, False, PROVEN_READINGS, self._running_s))
            self._unsaved.add(device)

    def hear(self, devices: set[str], readings: Iterable[str] = ()) -> None:
        """`devices` are known ones, and `readings` has the device of each reading that they have sent."""
        self._heard |= devices
        if unproven := devices & self._unproven:
            counts = Counter(readings)
            for device in unproven:
                known = self._devices[device]
                known.readings, known.heard = min(known.readings + counts[device], PROVEN_READINGS), self._running_s
                if known.readings == PROVEN_READINGS:
                    self._unproven.remove(device)
                if counts[device] or not known.readings:
                    self._unsaved.add(device)

    def note_crowding(self) -> None:
        """Its junk is in another's way, so it expires sooner."""
        self._is_crowded = True

    def age(self, seconds: float, changes: Changes) -> list[str]:
        """Returns the devices that have expired, for `remove`."""
        self._running_s += seconds
        if self._running_s < self._swept_s + SWEEP_EVERY_S:
            return []
        self._swept_s = changes.notes[f"running {self._group}"] = self._running_s
        for device in self._heard:
            self._devices[device].heard = self._running_s
        self._unsaved |= self._heard
        expired = [name for name, known in self._devices.items() if self._is_over(known) and name not in self.listed]
        self._heard, self._crowded_feeds, self._is_crowded = set(), set(), False
        return expired

    def remove(self, devices: Collection[str], changes: Changes) -> None:
        for device in devices:
            if known := self._devices.pop(device, None):
                self._of_feed[known.feed] -= 1
                self._stations_of_feed[known.feed] -= known.is_station
        for remembered in (self._unproven, self._heard, self._unsaved):
            remembered.difference_update(devices)
        changes.removed_devices += [(self._group, device) for device in devices]

    def save(self, changes: Changes) -> None:
        for device in self._unsaved:
            known = self._devices[device]
            changes.devices.append((self._group, device, known.feed, known.is_station, known.readings, known.heard))
        self._unsaved.clear()

    def _add(self, device: str, known: _Device) -> None:
        self._devices[device] = known
        self._of_feed[known.feed] += 1
        self._stations_of_feed[known.feed] += known.is_station
        if known.readings < PROVEN_READINGS:
            self._unproven.add(device)

    def _why_no_room(self, feed: str, is_station: bool) -> str | None:
        if self._of_feed[feed] >= self.limit:
            return f"{feed or 'the group'} has as many devices as worker.max_devices allows"
        if is_station and self._stations_of_feed[feed] >= STATIONS_A_FEED:
            return f"{feed} has {STATIONS_A_FEED:,} stations, the most that one feed may have"
        if feed and len(self) - self._of_feed[NO_FEED] >= FEEDS_FACTOR * self.limit:
            return f"the group's feeds have {FEEDS_FACTOR} times worker.max_devices together"
        if len(self) >= min(RESERVED_DEVICES, self.limit) and not self._has_room():
            return f"the worker's groups have {WORKER_FACTOR} times worker.max_devices together"
        return None

    def _is_over(self, known: _Device) -> bool:
        if known.readings < PROVEN_READINGS:
            allowed = CROWDED_JUNK_AFTER_S if self._is_crowded else JUNK_AFTER_S
        else:
            allowed = CROWDED_GONE_AFTER_S if known.feed in self._crowded_feeds else GONE_AFTER_S
        return self._running_s - known.heard > allowed
