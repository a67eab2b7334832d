"""The groups that one worker owns."""

import logging
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import WHOLE_GROUP, Changes, Journal
from roadwatch.store.privacy import Privacy
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.engine import FLEET
from roadwatch.stream.group import GroupRuntime
from roadwatch.stream.known_devices import WORKER_FACTOR
from roadwatch.stream.publishers import TOO_MANY_GROUPS, Publishers
from roadwatch.stream.settings import CurrentSettings
from roadwatch.telemetry.events import Event, GroupRemoved, Hazard

log = logging.getLogger(__name__)


class Groups:
    """A group is acquired at the start if the journal has its state, and otherwise with its first message.

    One that has sent only rubbish is not active, and takes no place among `worker.max_groups`.
    """

    def __init__(
        self, settings: CurrentSettings, journal: Journal, bundles: Bundles, privacy: Privacy, now: float
    ) -> None:
        self._privacy = privacy
        self.settings, self.bundles, self._journal = settings, BundleCache(bundles), journal
        self.names_seen = set(journal.groups())  # owned or not
        self.hazards: dict[tuple[str, str], Hazard] = {}  # the last of each station, for fleets that are new to them
        self.readings_total = 0
        self._owned: dict[str, GroupRuntime] = {}
        self._emptied: set[str] = set()  # their last device has left
        self._events: list[Event] = []
        self._now = now
        self._acquire_stored()
        if self._owned and all(group.failure for group in self):
            raise next(group.failure for group in self if group.failure)

    def __iter__(self) -> Iterator[GroupRuntime]:
        return iter(list(self._owned.values()))  # a copy, since the weather's thread looks too

    def publishers_of(self, name: str) -> Publishers:
        """Raises ValueError, with the reason, for a group that this worker does not take."""
        if name not in self._owned:
            if len(self.names_seen) < 2 * self.settings.worker.max_groups:
                self.names_seen.add(name)
            if not self.settings.worker.owns(name):
                raise ValueError("its group is not among this worker's (worker.groups)")
            self._acquire(name)
        return self._owned[name].publishers

    def has_page(self, name: str) -> bool:
        """Whether the console may learn of this group. The number of those that have sent only rubbish is bounded."""
        return name in self.names_seen or self._is_named(name) or (name in self._owned and self._owned[name].is_active)

    def refuse_surplus(self, new: list[str]) -> list[str]:
        """Of the groups that are about to become active, lets go and returns those that there is no room for."""
        room = self.settings.worker.max_groups - sum(group.is_active for group in self)
        unnamed = [name for name in new if not self._is_named(name)]
        surplus = unnamed[max(room - (len(new) - len(unnamed)), 0) :]
        for name in surplus:
            del self._owned[name]
        if surplus:
            self._report_crowding(surplus[0])
        return surplus

    def age(self, seconds: float, changes: Changes) -> dict[str, list[str]]:
        """Lets running time pass. Returns, by group, the devices that have expired or that the operator has removed."""
        requests, departed = defaultdict(list), {}
        for name, device in self._journal.requested_removals():
            requests[name].append(device)
        for group in self:
            publishers, requested = group.publishers, requests.get(group.name, [])
            publishers.problems.age(seconds)
            if not (group.is_active and (group.engine or WHOLE_GROUP in requested)):
                continue  # a device that left now would stay in the engine
            expired = publishers.devices.age(seconds, changes)
            if leaving := {*expired, *requested, *(publishers.devices.ids() if WHOLE_GROUP in requested else ())}:
                publishers.forget(leaving, changes)
                departed[group.name] = sorted(leaving - {WHOLE_GROUP})
                log.info("Group %s: %d devices have expired or been removed.", group.name, len(departed[group.name]))
                self._emptied.add(group.name)
        return departed

    def drop_unused(self, in_use: Container[str], changes: Changes) -> bool:
        """Removes the groups that have no device left, and piles of inactive ones. Returns whether there were any."""
        count = len(self._owned)
        for name in [name for name in self._emptied if name not in in_use]:
            self._emptied.remove(name)
            if name in self._owned and not self._owned[name].publishers.devices:
                self._remove(self._owned.pop(name), changes)
        if count > self.settings.worker.max_groups:
            for group in self:
                if not (group.is_active or group.name in in_use):
                    del self._owned[group.name]
        return len(self._owned) < count

    def take_events(self, changes: Changes) -> list[Event]:
        """News of the senders' problems, and of groups that have been removed."""
        for group in self:
            for kind, message in group.publishers.problems.take_changes().items() if group.is_active else ():
                self._events += group.faults.report(kind, message, self._now, changes)
        events, self._events = self._events, []
        return events

    def tell_refused(self, group: str, device: str, count: int, reason: str) -> None:
        if group in self._owned:
            self._owned[group].publishers.batches.refused(device, count, reason)

    def note_failed_recounts(self, failures: Mapping[tuple[str, str], Exception], monotonic: float) -> None:
        for (name, device), error in failures.items():
            if group := self._owned.get(name):
                group.isolation.keep_alerted(device, error, monotonic)

    def follow(self, settings: CurrentSettings, now: float, changes: Changes) -> bool:
        """Takes up changed settings, and returns whether there were any."""
        self._now = now
        if settings is self.settings:
            return False
        self.settings = settings
        for group in self:
            if settings.worker.owns(group.name):
                group.offer(settings.of(group.name))
                self._set_limits(group)
            else:
                self._owned.pop(group.name).release(changes)
        self._acquire_stored()
        return True

    def _acquire_stored(self) -> None:
        for name in self._journal.groups():
            if self.settings.worker.owns(name) and name not in self._owned:
                self._acquire(name)
                self._owned[name].is_active = True

    def _acquire(self, name: str) -> None:
        live = self.settings.worker.clock == "live"
        group = GroupRuntime(
            name, self.settings.of(name), self._journal, self.bundles, self._privacy, self._has_room, live, self._now
        )
        # A group's first messages may have waited out the same downtime as the others' did.
        group.publishers.unlimited_until = max((other.publishers.unlimited_until for other in self), default=0.0)
        self._owned[name] = group
        self._set_limits(group)
        _adopt_devices(group)

    def _set_limits(self, group: GroupRuntime) -> None:
        devices = group.publishers.devices
        devices.limit, devices.listed = self.settings.worker.max_devices, group.version.resolved.stations

    def _is_named(self, name: str) -> bool:
        return name in self.settings.groups or name in self.settings.worker.groups

    def _report_crowding(self, refused: str) -> None:
        """The refused group has no page to say it on. A junk group's alert would only be noise."""
        message = (
            f"New groups, such as {refused}, are refused: {TOO_MANY_GROUPS}. Remove junk groups with "
            "`roadwatch device forget --all`, or name the new ones in the settings."
        )
        groups = [group for group in self if group.is_active] or list(self)
        for group in groups:
            group.publishers.devices.note_crowding()
        for group in [group for group in groups if group.publishers.devices.any_is_proven()] or groups[:1]:
            group.publishers.problems.note("newcomers_refused", message)

    def _remove(self, group: GroupRuntime, changes: Changes) -> None:
        log.info("Group %s has no device left, and is removed. Its history stays.", group.name)
        for alert in list(group.faults.open.values()):
            self._events += group.faults.report(alert.kind, None, self._now, changes, alert.device)
        self._events.append(GroupRemoved(group=group.name))
        changes.removed_groups.append(group.name)

    def _has_room(self) -> bool:
        return sum(len(group.publishers.devices) for group in self) < WORKER_FACTOR * self.settings.worker.max_devices


def _adopt_devices(group: GroupRuntime) -> None:
    """Lists those that only the engine knows: from an import, or from a release that kept no list."""
    if (engine := group.engine) is None or not engine.now:
        return
    devices = group.publishers.devices
    if not devices:
        group.publishers.adopt_feeds_devices()
        if fleet := engine.snapshot().monitors.get(FLEET):
            devices.adopt(fleet.vehicles.tracks.devices)
    devices.adopt(engine.station_ids)
