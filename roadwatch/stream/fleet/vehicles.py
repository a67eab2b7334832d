"""Owns the arrays that hold a fleet's vehicles, and feeds the compiled loop."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple
from math import inf, nan
from typing import Any

import numpy as np

from roadwatch.models.driving.inputs import MAX_VEHICLES, Names, profile_of, tuning_of
from roadwatch.models.driving.reconcile import LookUps
from roadwatch.models.driving.records import blanks, resized, to_records
from roadwatch.models.driving.state import NOBODY, Tuning
from roadwatch.models.driving.stored_vehicles import StoredVehicles
from roadwatch.models.driving.zones import index_zones
from roadwatch.models.roads.network import RoadNetwork
from roadwatch.models.settings import ResolvedSettings
from roadwatch.models.state import State
from roadwatch.stream.fleet import compiled
from roadwatch.stream.fleet.ice import IceMap
from roadwatch.stream.fleet.matching import Matching, MatchingState
from roadwatch.stream.fleet.track import Device, FleetArrays, LoopState, QueuedSignal, Track
from roadwatch.telemetry.readings import Column, Floats, Texts
from roadwatch.telemetry.units import DAY_S

DRIVER_KEPT_S = 7 * DAY_S  # a backlog may yet continue their drive


class VehicleTableState(State):
    tracks: StoredVehicles
    track_numbers: Column  # each device's front and back track
    due: Floats
    now: float
    matching: MatchingState | None = None


class VehicleTable:
    def __init__(self, resolved: ResolvedSettings, names: Names, network: RoadNetwork | None) -> None:
        self.ids = Names(limit=MAX_VEHICLES)
        self._settings, self._roster, self._names = resolved.settings.driving, resolved.roster, names
        tuning, zones = to_records(Tuning, [tuning_of(self._settings)])[0], index_zones(resolved.zones, names)
        tuning["has_map"] = network is not None
        self._network = network or RoadNetwork.empty()
        self._matching = Matching(network, resolved) if network else None
        self._look_ups = LookUps(tuning, zones, self._roster.shifts, names.numbers(self._roster.drivers))
        self._loop = blanks(LoopState, 1)[0]
        self._devices, self._tracks, self._due = blanks(Device, 0), blanks(Track, 0), np.empty(0)
        self._signals, self._copies = blanks(QueuedSignal, compiled.QUEUE_LENGTH), blanks(Track, compiled.QUEUE_LENGTH)

    def enrol(self, devices: Texts | list[str]) -> Column:
        """Each device's number, or `NOBODY` for a new one past the limit."""
        known, numbers = len(self.ids.texts), self.ids.numbers(devices)
        if len(self.ids.texts) > len(self._devices):
            self._devices = resized(Device, self._devices, 2 * len(self.ids.texts))
        for number, device in enumerate(self.ids.texts[known:], known):
            self._devices["profile"][number] = astuple(profile_of(device, self._settings, self._roster))
        return numbers

    def is_due(self, now: float) -> bool:
        return bool(self._loop["next_sweep"] <= now)

    def mark_ended(self, devices: Iterable[str]) -> None:
        """Their episodes and trips end at the next `run`."""
        for device in devices:
            if device in self.ids:
                record = self._devices[self.ids[device]]
                self._due[[track for track in (record["front"], record["back"]) if track != NOBODY]] = -inf
                self._loop["next_sweep"] = -inf

    def ahead_of(self, time: float) -> list[str]:
        """The devices that have got past this time."""
        tracks = self.tracks()
        return [self.ids.texts[device] for device in np.unique(tracks["device"][tracks["time"] > time]).tolist()]

    def remove(self, devices: Iterable[str]) -> Column:
        """Frees their places. Returns each track's new number, or `NOBODY`."""
        removed, tracks = set(devices), self.tracks()
        stays = np.array([device not in removed for device in self.ids.texts], bool)
        if self._matching:
            self._matching.keep(stays)
        kept = stays[tracks["device"]]
        numbers = np.append(np.where(kept, kept.cumsum() - 1, NOBODY), NOBODY)  # the last is for the index NOBODY
        self._tracks, self._due = tracks[kept], self._due[: len(tracks)][kept]
        self._tracks["number"] = numbers[self._tracks["number"]]
        self._tracks["device"] = (stays.cumsum() - 1)[self._tracks["device"]]
        self._devices = self._devices[: len(stays)][stays]
        for end in ("front", "back"):
            self._devices[end] = numbers[self._devices[end]]
        remaining, self.ids = [device for device in self.ids.texts if device not in removed], Names(limit=MAX_VEHICLES)
        self.ids.numbers(remaining)
        self._loop["track_count"] = len(self._tracks)
        return numbers

    def set_clock(self, now: float) -> None:
        """No trip waits longer for its end than one that was last heard `now`."""
        latest = compiled.silence_deadline(max(now, 0), self._settings.trip_gap_s)
        self._due = np.where(self._due < inf, self._due.clip(max=latest), inf)
        self._loop["now"], self._loop["next_sweep"] = now, self._due.min(initial=inf)

    def run(self, rows: Column, until: float, ice: IceMap) -> Iterator[tuple[QueuedSignal, Any]]:
        """Each signal, with its track's record at that moment. The record is valid only until the next is asked for."""
        loop, done = self._loop, False
        loop["row"] = 0
        if self._matching and len(rows):
            self._matching.locate(rows, self.ids.texts)
        while not done:
            if loop["track_count"] == len(self._tracks):
                count = max(len(self._tracks) * 5 // 4, len(self.ids.texts)) + 64
                self._tracks = resized(Track, self._tracks, count)
                self._due = np.append(self._due, np.full(count - len(self._due), inf))
            loop["queued"] = 0
            fleet, sink = FleetArrays(loop, self._devices, self._tracks, self._due), (self._signals, self._copies, loop)
            done = compiled.run(rows, float(until), fleet, self._look_ups, ice, self._network.arrays, sink)
            for place, values in enumerate(self._signals[: loop["queued"]].tolist()):
                yield QueuedSignal(*values), self._copies[place]

    def tracks(self) -> Column:
        return self._tracks[: self._loop["track_count"]]

    def snapshot(self) -> VehicleTableState:
        tracks, now = self.tracks().view(np.uint8).copy().view(self._tracks.dtype), float(self._loop["now"])
        # Names are personal data, so those that are no longer needed are not stored.
        between_trips = tracks["trip"]["under_way"] == 0
        tracks["trip"]["driver"][between_trips] = NOBODY
        tracks["driver"][between_trips & (tracks["driver_time"] <= now - DRIVER_KEPT_S)] = NOBODY
        track_numbers = np.column_stack([self._devices["front"], self._devices["back"]])[: len(self.ids.texts)]
        stored = StoredVehicles.of(tracks, self.ids, self._names)
        matching = self._matching.snapshot() if self._matching else None
        return VehicleTableState(stored, track_numbers, self._due[: len(tracks)].copy(), now, matching)

    def restore(self, state: VehicleTableState) -> None:
        numbers = self.enrol(state.tracks.devices)
        self._devices["front"][numbers], self._devices["back"][numbers] = state.track_numbers.T
        self._tracks = state.tracks.load(Track, self._names)
        self._tracks["profile"] = self._devices["profile"][self._tracks["device"]]
        self._due, self._loop["track_count"] = state.due, len(self._tracks)
        self.set_clock(state.now)  # the trip gap may now be shorter
        if self._matching and state.matching:
            self._matching.restore(state.matching)
        if state.matching and state.matching.network != self._network.id:
            self._leave_network()

    def _leave_network(self) -> None:
        """The road map has been replaced or taken away, so places on the old network mean nothing any more."""
        roads, trips = self._tracks["road"], self._tracks["trip"]
        roads["arc"] = trips["waypoints"]["arcs"] = NOBODY
        roads["metres"] = nan
        if not self._matching:
            roads["is_aboard"] = roads["is_past_tunnel"] = trips["is_mapped"] = False
