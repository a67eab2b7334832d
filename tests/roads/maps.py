"""Generated maps and drives. Places are metres east and north of an origin, and ways meet where they share one."""

from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np

from roadwatch.models.roads.building import NetworkBuilder
from roadwatch.models.roads.matcher import Matcher
from roadwatch.models.roads.way_tags import read_way_tags
from roadwatch.telemetry.units import METRES_PER_DEGREE

ORIGIN = 52.0, 1.0
MONDAY = 1_768_176_000  # 2026-01-12 00:00 UTC


class Way(NamedTuple):
    id: int
    places: list
    tags: dict


def way(way_id, places, highway="primary", **tags):
    """In a tag's name, `__` stands for a colon."""
    return Way(way_id, places, {"highway": highway} | {key.replace("__", ":"): str(tags[key]) for key in tags})


def position(east, north, origin=ORIGIN):
    lon = origin[1] + east / METRES_PER_DEGREE / np.cos(np.radians(origin[0]))
    return origin[0] + north / METRES_PER_DEGREE, (lon + 180) % 360 - 180


def _node_ids(ways):
    return {place: number for number, place in enumerate(dict.fromkeys(p for each in ways for p in each.places), 1)}


def network_of(ways, origin=ORIGIN):
    builder, ids = NetworkBuilder(), _node_ids(ways)
    for each in ways:
        nodes = [(ids[place], *(round(part * 1e7) for part in position(*place, origin))) for place in each.places]
        builder.add(each.id, read_way_tags(each.tags), nodes)
    return builder.build("generated")


def write_osm(path, ways, origin=ORIGIN):
    ids, lines = _node_ids(ways), ['<osm version="0.6">']
    for place, number in ids.items():
        lat, lon = position(*place, origin)
        lines.append(f'<node id="{number}" lat="{lat:.7f}" lon="{lon:.7f}"/>')
    for each in ways:
        nodes = "".join(f'<nd ref="{ids[place]}"/>' for place in each.places)
        tags = "".join(f"<tag k={quoteattr(key)} v={quoteattr(value)}/>" for key, value in each.tags.items())
        lines.append(f'<way id="{each.id}">{nodes}{tags}</way>')
    path.write_text("\n".join([*lines, "</osm>"]), encoding="utf-8")
    return path


def street_grid(size=6, block=150):
    """Each side of a block is a way. Those that run east have a limit of 50, and those that run north of 30."""
    sides = [(x, y, east) for x in range(size) for y in range(size) for east in (1, 0)]
    return [
        way(number, [(x * block, y * block), ((x + east) * block, (y + 1 - east) * block)], maxspeed=30 + 20 * east)
        for number, (x, y, east) in enumerate(sides, 1)
    ]


def drive(places, kmh=50, every=1, error=0, seed=0, start=MONDAY, origin=ORIGIN):
    """Columns for `Matcher.match`, along a line of places. The error, in metres, wanders as a receiver's does."""
    corners, random = np.array(places, float), np.random.default_rng(seed)
    legs = np.diff(corners, axis=0)
    ends = np.append(0, np.cumsum(np.hypot(*legs.T)))
    seconds = np.arange(0, ends[-1] / kmh * 3.6, every)
    driven, memory = seconds * kmh / 3.6, np.exp(-every / 30)
    errors = random.normal(0, error, (len(seconds), 2))
    for row in range(1, len(errors)):
        errors[row] = memory * errors[row - 1] + np.sqrt(1 - memory**2) * errors[row]
    lat, lon = position(*(np.interp(driven, ends, corners[:, axis]) + errors[:, axis] for axis in (0, 1)), origin)
    heading = np.degrees(np.arctan2(*legs[np.searchsorted(ends, driven, "right") - 1].T))
    heading = (heading + random.normal(0, error, len(seconds))) % 360
    return {"time": start + seconds, "lat": lat, "lon": lon, "speed": np.full(len(lat), float(kmh)), "heading": heading}


def settled(network, readings, policy=None, **changes):
    """The final answers for one vehicle."""
    matcher = Matcher(network, policy)
    return np.concatenate([matcher.match(0, **readings | changes)[1], matcher.finish(0)])
