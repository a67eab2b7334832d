"""What a vehicle remembers of the road map. With no map, as in an agent, it keeps these defaults."""

from dataclasses import dataclass
from math import inf, nan

from roadwatch.models.driving.records import kernel

NO_WAY = 0  # no way in OpenStreetMap has this id
SURE = 0.8  # confidence in a way


@dataclass
class Road:
    """The road at the last position that was believed."""

    time: float = -inf  # when a position was last on a road
    way_id: int = NO_WAY
    confidence: float = 0.0
    kind: int = -1  # its place in `network.KINDS`
    in_tunnel: bool = False
    limit: float = nan  # the highest of the ways in doubt; NaN if it is unknown
    limit_source: int = 0
    arc: int = -1  # with `along`, the place on the network; it holds only for one version of the map
    along: float = 0.0
    metres: float = nan  # by road from the odometer's anchor; NaN if the way is not known
    is_past_tunnel: bool = False  # this reading ends a silence that began at a tunnel
    is_aboard: bool = False  # a ferry
    ferry_time: float = -inf  # when it was last on a ferry's line


@kernel
def has_been_matched(road: Road) -> bool:
    return road.time > -inf
