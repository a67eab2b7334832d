"""The arrays that hold a fleet's state, and the compiled loop over them."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple
from math import inf
from typing import Any, NamedTuple

import numpy as np

from roadwatch.models.driving.inputs import MAX_VEHICLES, Names, thresholds_of, tuning_of
from roadwatch.models.driving.records import blanks, freeze
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.driving.state import NOBODY, Row, Tuning
from roadwatch.models.driving.stored_vehicles import StoredVehicles
from roadwatch.models.driving.zones import Zones
from roadwatch.models.state import State
from roadwatch.stream.fleet import compiled
from roadwatch.stream.fleet.ice import Hazards
from roadwatch.stream.fleet.track import Device, Track
from roadwatch.telemetry.lists import Roster
from roadwatch.telemetry.readings import Column, Floats, Texts
from roadwatch.telemetry.units import DAY_S

NO_ROWS = blanks(Row, 0)
DRIVER_KEPT_S = 7 * DAY_S  # a backlog may yet continue their drive


class Finding(NamedTuple):
    signal: int
    subject: int
    row: int
    now: float
    track: Any  # a record, valid until the next finding is asked for


class VehicleTableState(State):
    tracks: StoredVehicles
    lanes: Column  # each device's front and back track
    due: Floats
    now: float


class VehicleTable:
    def __init__(self, settings: DrivingSettings, zones: Zones, roster: Roster, names: Names) -> None:
        self.ids = Names(limit=MAX_VEHICLES)
        self.hazards = Hazards(1000 * settings.ice_warning_km)
        self._settings, self._zones, self._roster, self._names = settings, zones, roster, names
        self._tuning = freeze(Tuning, [tuning_of(settings)])[0]
        self._desk = blanks(compiled.Desk, 1)[0]
        self._devices, self._tracks, self._due = blanks(Device, 0), blanks(Track, 0), np.empty(0)
        self._enrolled = 0
        self._copies, self._notes = blanks(Track, compiled.QUEUE_LENGTH), blanks(compiled.Note, compiled.QUEUE_LENGTH)
        self._shift_drivers = names.numbers(np.array(roster.drivers, object))

    def numbers(self, devices: Texts) -> Column:
        """`NOBODY` for a device past the limit."""
        numbers = self.ids.numbers(devices)
        self._enrol()
        return numbers

    def is_due(self, now: float) -> bool:
        return bool(self._desk["next_sweep"] <= now)

    def mark_ended(self, devices: Iterable[str]) -> None:
        """Their episodes and trips end at the next `run`."""
        for device in devices:
            if device in self.ids:
                record = self._devices[self.ids[device]]
                self._due[[track for track in (record["front"], record["back"]) if track != NOBODY]] = -inf
                self._desk["next_sweep"] = -inf

    def run(self, rows: Column, until: float) -> Iterator[Finding]:
        desk, done = self._desk, False
        desk["row"] = 0
        while not done:
            if desk["track_count"] == len(self._tracks):
                self._make_room(max(64, len(self._tracks) * 5 // 4, self._enrolled + 64))
            desk["queued"] = 0
            done = compiled.run(
                *(rows, float(until), desk, self._devices, self._tracks, self._due, self._copies, self._notes),
                *(self._tuning, self._zones, self.hazards.map(), self._roster.shifts, self._shift_drivers),
            )
            for place, note in enumerate(self._notes[: desk["queued"]].tolist()):
                yield Finding._make((*note, self._copies[place]))

    def tracks(self) -> Column:
        return self._tracks[: self._desk["track_count"]]

    def snapshot(self) -> VehicleTableState:
        tracks, now = self.tracks().view(np.uint8).copy().view(self._tracks.dtype), float(self._desk["now"])
        # Names are personal data, so those that are no longer needed are not stored.
        between_trips = tracks["journey"]["under_way"] == 0
        tracks["journey"]["driver"][between_trips] = NOBODY
        tracks["driver"][between_trips & (tracks["driver_time"] <= now - DRIVER_KEPT_S)] = NOBODY
        lanes = np.column_stack([self._devices[lane][: self._enrolled] for lane in ("front", "back")])
        stored = StoredVehicles.of(tracks, self.ids, self._names)
        return VehicleTableState(stored, lanes, self._due[: len(tracks)].copy(), now)

    def restore(self, state: VehicleTableState) -> None:
        self.ids = Names(state.tracks.devices, MAX_VEHICLES)
        self._enrol()
        self._devices["front"][: self._enrolled], self._devices["back"][: self._enrolled] = state.lanes.T
        self._tracks, self._due = state.tracks.load(Track, self._names), state.due.copy()
        self._tracks["thresholds"] = self._devices["thresholds"][self._tracks["device"]]
        latest = compiled.silence_deadline(state.now, self._settings.trip_gap_s)  # the gap may now be shorter
        self._due[np.isfinite(self._due) & (self._due > latest)] = latest
        self._desk["track_count"], self._desk["now"] = len(self._tracks), state.now
        self._desk["next_sweep"] = self._due.min(initial=inf)

    def _enrol(self) -> None:
        if len(self.ids.texts) > len(self._devices):
            self._devices = _grown(Device, self._devices, 2 * len(self.ids.texts))
        for device in self.ids.texts[self._enrolled :]:
            shifts = self._roster.ranges.get(device, (0, 0))
            self._devices[self._enrolled] = (NOBODY, NOBODY, *shifts, astuple(thresholds_of(device, self._settings)))
            self._enrolled += 1

    def _make_room(self, count: int) -> None:
        self._tracks = _grown(Track, self._tracks, count)
        self._due = np.concatenate([self._due, np.full(count - len(self._due), inf)])


def _grown(cls: type, records: Column, count: int) -> Column:
    larger = blanks(cls, count)
    larger[: len(records)].view(np.uint8)[:] = records.view(np.uint8)
    return larger
