"""Named areas with speed limits, from GeoJSON."""

from math import inf
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from roadwatch.models.driving.geometry import Grid, build_grid, candidates
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.state import NOBODY
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Column, Floats

MAX_BYTES = 50_000_000

Ring = Annotated[list[Annotated[list[float], msgspec.Meta(min_length=2)]], msgspec.Meta(min_length=3)]
Rings = Annotated[list[Ring], msgspec.Meta(min_length=1)]


class Polygon(msgspec.Struct, tag=True):
    coordinates: Rings


class MultiPolygon(msgspec.Struct, tag=True):
    coordinates: list[Rings]


class Properties(msgspec.Struct):
    name: str | int | None = None
    speed_limit: Annotated[float, msgspec.Meta(ge=FIELDS["speed_limit"].low, le=FIELDS["speed_limit"].high)] | None = (
        None
    )


class Feature(msgspec.Struct, tag=True):
    geometry: Polygon | MultiPolygon
    properties: Properties | None = None


class FeatureCollection(msgspec.Struct, tag=True):
    features: list[Feature]


class Zones(NamedTuple):
    """Polygon `p` has the sides `edges[firsts[p]:firsts[p + 1]]`, its holes' among them."""

    grid: Grid
    firsts: Column
    edges: Floats  # lat, lon, lat, lon
    limits: Floats


def load_zones(path: Path | None) -> tuple[Zones, list[str]]:
    """The polygons and their names."""
    names, limits, sides = [], [], []
    for number, feature in enumerate(_features(path) if path else [], 1):
        properties, shape = feature.properties or Properties(), feature.geometry
        if properties.name is None and properties.speed_limit is None:
            raise InputError(f"{path}: feature {number} has neither a `speed_limit` nor a `name` among its properties")
        for rings in [shape.coordinates] if isinstance(shape, Polygon) else shape.coordinates:
            corners = [np.array([(point[1], point[0]) for point in ring]) for ring in rings]
            edges = np.vstack([np.hstack([ring, np.roll(ring, 1, axis=0)]) for ring in corners])
            if not (np.abs(edges[:, :2]) <= (90, 180)).all():
                raise InputError(f"{path}: feature {number} is not in degrees of longitude and latitude, in that order")
            sides.append(edges)
            names.append(f"zone {number}" if properties.name is None else str(properties.name))
            limits.append(properties.speed_limit or inf)
    boxes = np.array([[*edges[:, :2].min(axis=0), *edges[:, :2].max(axis=0)] for edges in sides])
    firsts = np.cumsum([0, *map(len, sides)])
    return Zones(build_grid(boxes), firsts, np.vstack([np.empty((0, 4)), *sides]), np.array(limits, np.float64)), names


def _features(path: Path) -> list[Feature]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a file of zones may have at most {MAX_BYTES // 1_000_000} MB")
        shape: Any = FeatureCollection | Feature
        found = msgspec.json.decode(path.read_text("utf-8-sig"), type=shape, strict=False)
    except (OSError, UnicodeError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot read it as GeoJSON polygons: {error}") from None
    return found.features if isinstance(found, FeatureCollection) else [found]


@kernel
def zone_at(zones: Zones, lat: float, lon: float) -> int:
    """The polygon with the lowest limit among those that hold the point."""
    found = NOBODY
    first, last = candidates(zones.grid, lat, lon)
    for place in range(first, last):
        zone = zones.grid.members[place]
        if found != NOBODY and zones.limits[zone] >= zones.limits[found]:
            continue
        inside = False
        for edge in range(zones.firsts[zone], zones.firsts[zone + 1]):
            from_lat, to_lat = zones.edges[edge, 0], zones.edges[edge, 2]
            if (from_lat > lat) != (to_lat > lat):
                share = (lat - from_lat) / (to_lat - from_lat)
                if lon < zones.edges[edge, 1] + share * (zones.edges[edge, 3] - zones.edges[edge, 1]):
                    inside = not inside
        if inside:
            found = zone
    return found
