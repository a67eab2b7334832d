"""The groups that one worker owns."""

from collections.abc import Iterator

from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import Changes, Journal
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.group import GroupRuntime
from roadwatch.stream.publishers import TOO_MANY_GROUPS, Publishers
from roadwatch.stream.settings import CurrentSettings
from roadwatch.telemetry.events import Hazard


class Groups:
    """A group is acquired at the start if the journal has its state, and otherwise with its first message."""

    def __init__(self, settings: CurrentSettings, journal: Journal, bundles: Bundles, now: float) -> None:
        self.settings, self.bundles, self._journal = settings, BundleCache(bundles), journal
        self.names_seen = set(journal.groups())  # owned or not
        self.hazards: dict[tuple[str, str], Hazard] = {}  # the last of each station, for fleets that are new to them
        self.readings_total = 0
        self._owned: dict[str, GroupRuntime] = {}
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
            if len(self._owned) >= self.settings.worker.max_groups:
                raise ValueError(TOO_MANY_GROUPS)
            self._acquire(name)
        return self._owned[name].publishers

    def follow(self, settings: CurrentSettings, now: float, changes: Changes) -> bool:
        """Takes up changed settings, and returns whether there were any."""
        self._now = now
        if settings is self.settings:
            return False
        self.settings = settings
        for group in self:
            if settings.worker.owns(group.name):
                group.offer(settings.of(group.name))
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
        group = GroupRuntime(name, self.settings.of(name), self._journal, self.bundles, self._has_room, live, self._now)
        # A group's first messages may have waited out the same downtime as the others' did.
        group.publishers.unlimited_until = max((other.publishers.unlimited_until for other in self), default=0.0)
        self._owned[name] = group

    def _has_room(self) -> bool:
        return sum(len(group.publishers.devices) for group in self) < self.settings.worker.max_devices
