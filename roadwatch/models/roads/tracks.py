"""What the matcher remembers of a vehicle, and the room in which it works."""

from math import nan
from typing import NamedTuple

import numpy as np

from roadwatch.models.roads.routing import Search, new_search
from roadwatch.telemetry.readings import Column, Floats

LAYOUT = 3  # of `TRACK`. A stored state of another layout is dropped, and its vehicles are matched afresh
KEPT = 8  # hypotheses of a vehicle. The first is always that it is on no mapped road
OFF_ROAD = 0
CANDIDATES = 12
RIVALS = 5
STEPS = 6  # the latest reading, and those before it that have yet to be settled
CERTAIN = 255  # chances of origin are stored in a byte

READING = np.dtype(
    [
        *[("track", "i8"), ("vehicle_class", "i8"), ("time", "f8"), ("utc_offset", "f8")],
        *[("lat", "f8"), ("lon", "f8"), ("speed", "f8"), ("heading", "f8")],
    ]
)

_STEP = np.dtype(
    [
        *[("time", "f8"), ("speed", "f8"), ("utc_offset", "f4"), ("longest", "f4")],  # the last is of a route to it
        *[("vehicle_class", "i4"), ("count", "i4"), ("arc", "i4", KEPT), ("along", "f4", KEPT)],
        *[("pace", "f4"), ("rivals", "i4", RIVALS)],  # km/h, and the arcs that this reading alone would allow
        ("error", "f4"),  # metres from the position to the likeliest place on a road
        ("origins", "u1", (KEPT, KEPT)),  # for each hypothesis, the chance that it follows each of the step before
    ]
)
# A hypothesis of the latest step: that the vehicle is on one segment, give or take `variance` along it.
_BELIEF = [
    *[("weight", "f4"), ("variance", "f4"), ("east", "f4"), ("north", "f4")],  # the direction of travel
    *[("error_east", "f4"), ("error_north", "f4")],  # the receiver's error, if this is where the vehicle is
    ("astray_s", "f4"),  # for how long that error has been large
]
_MARK = [("arc", "i4"), ("along", "f4")]  # the place from which the next distance is measured
TRACK = np.dtype(
    [
        *[("time", "f8"), ("lat", "f8"), ("lon", "f8"), ("speed", "f8"), ("heading", "f8")],  # of the latest reading
        *[("latest", "i4"), ("waiting", "i4"), ("current", _MARK), ("settled", _MARK)],
        ("surplus", "f8"),  # m/s by which its position moved faster than its speed says
        ("steps", _STEP, STEPS),  # a ring
        ("beliefs", _BELIEF, KEPT),
    ]
)

_SIGHTING = np.dtype([("segment", "i8"), ("nearness", "f8"), ("cosine", "f8")])
_LISTED = np.dtype([("segment", "i4"), ("backward", "i4"), ("rank", "f8"), ("fit", "f4"), ("oddity", "f4")])
_CANDIDATE = np.dtype(
    [
        *[("arc", "i8"), ("target", "i8"), ("rank", "f8"), ("fit", "f8"), ("is_rival", "i8")],
        *[("east", "f8"), ("north", "f8"), ("left", "f8"), ("foot", "f8"), ("low", "f8"), ("high", "f8")],
        *[("weight", "f8"), ("shift", "f8"), ("shift_squared", "f8"), ("astray_s", "f8"), ("origins", "f8", KEPT)],
    ]
)


class Workspace(NamedTuple):
    """Holds nothing from one reading to the next."""

    sightings: Column
    shortlist: Column
    candidates: Column
    search: Search
    shares: Floats  # rows of one number for each hypothesis


def new_workspace() -> Workspace:
    shortlist, candidates = np.zeros(CANDIDATES + 1, _LISTED), np.zeros(CANDIDATES + 1, _CANDIDATE)
    return Workspace(
        np.zeros(1024, _SIGHTING), shortlist, candidates, new_search(4096, CANDIDATES), np.zeros((3, KEPT))
    )


def new_tracks(count: int) -> Column:
    tracks = np.zeros(count, TRACK)
    tracks["time"], tracks["heading"] = nan, nan
    return tracks
