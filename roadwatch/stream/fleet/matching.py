"""The first step of the reconcile stage, where a group has a road map: finds each reading's road, in bulk."""

from math import inf

import numpy as np

from roadwatch.models.driving.fixes import NULL_ISLAND, WORST_ACCURACY
from roadwatch.models.driving.state import FROM_CORRECTION, FROM_DEFAULT, FROM_MAP, NOBODY
from roadwatch.models.jit import cached_jit
from roadwatch.models.road_policy import limit_policy, vehicle_class_of
from roadwatch.models.roads.limits import CORRECTED, DEFAULT
from roadwatch.models.roads.matcher import Matcher, MatcherState
from roadwatch.models.roads.network import RoadNetwork
from roadwatch.models.settings import ResolvedSettings
from roadwatch.models.state import State
from roadwatch.stream.checks import MAX_AHEAD_S
from roadwatch.telemetry.readings import Column, Floats, Mask

LANES = 2  # for each device: its live readings, and a backlog


class MatchingState(State):
    network: str  # its id
    matcher: MatcherState
    reached: Floats


class Matching:
    """Devices go by their numbers in the `VehicleTable`."""

    def __init__(self, network: RoadNetwork, resolved: ResolvedSettings) -> None:
        self._network, self._settings = network, resolved.settings.driving
        self._matcher = Matcher(network, limit_policy(resolved))
        self._classes = np.empty(0, np.int64)
        self._reached = np.empty((0, LANES))  # the time of each lane's last position

    def locate(self, rows: Column, devices: list[str]) -> None:
        """Writes the matcher's answers into the rows."""
        if len(devices) > len(self._classes):
            new = [vehicle_class_of(device, self._settings) for device in devices[len(self._classes) :]]
            self._classes = np.append(self._classes, new)
            self._reached = np.vstack([self._reached, np.full((len(devices) - len(self._reached), LANES), -inf)])
        device, time, lat, lon = (np.ascontiguousarray(rows[name]) for name in ("device", "time", "lat", "lon"))
        is_usable = (np.maximum(abs(lat), abs(lon)) >= NULL_ISLAND) & ~(rows["accuracy"] > WORST_ACCURACY)
        tracks = _choose_lanes(device, time, rows["now"].copy(), is_usable, self._reached)
        found, _ = self._matcher.match(tracks, time, lat, lon, rows["speed"], rows["heading"], self._classes[device])
        _copy_answers(found, rows)

    def keep(self, stays: Mask) -> None:
        """Forgets the other devices, and closes the gaps in the numbers."""
        lanes = np.repeat(stays, LANES)
        self._matcher.renumber(np.where(lanes, lanes.cumsum() - 1, NOBODY))
        self._classes = self._classes[stays[: len(self._classes)]]
        self._reached = self._reached[stays[: len(self._reached)]]

    def snapshot(self) -> MatchingState:
        return MatchingState(self._network.id, self._matcher.snapshot(), self._reached.copy())

    def restore(self, state: MatchingState) -> None:
        self._matcher.restore(state.matcher)
        self._reached = state.reached


@cached_jit
def _choose_lanes(device: Column, time: Floats, now: Floats, is_usable: Mask, reached: Floats) -> Column:
    """The matcher's track for each row: the lane that it follows most closely, or else the one that is further back.

    It goes by the readings' own times, so a backlog that catches up is matched just as a replay would match it.
    """
    tracks = np.full(len(device), NOBODY)
    for row in range(len(device)):
        if device[row] == NOBODY or not is_usable[row]:
            continue
        lanes = reached[device[row]]
        for lane in range(LANES):
            if lanes[lane] > now[row] + MAX_AHEAD_S:  # a wild date must not hold a lane for ever
                lanes[lane] = -inf
        front = 0 if lanes[0] >= lanes[1] else 1
        lane = front if time[row] >= lanes[front] else 1 - front
        lanes[lane], tracks[row] = time[row], LANES * device[row] + lane
    return tracks


def _copy_answers(found: Column, rows: Column) -> None:
    for name in ("way_id", "confidence", "arc", "along"):
        rows[name] = found[name]
    rows["road_lat"], rows["road_lon"] = found["lat"], found["lon"]
    rows["road_kind"], rows["in_tunnel"], rows["on_ferry"] = found["kind"], found["tunnel"], found["ferry"]
    rows["map_limit"], rows["road_metres"], source = found["limit"], found["metres"], found["limit_source"]
    rows["map_limit_source"] = np.where(
        source == CORRECTED, FROM_CORRECTION, np.where(source == DEFAULT, FROM_DEFAULT, FROM_MAP)
    )
