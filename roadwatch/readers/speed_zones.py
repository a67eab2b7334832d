"""Named areas with speed limits, from GeoJSON."""

from math import inf
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.lists import Zone
from roadwatch.telemetry.speeds import parse_speed

MAX_BYTES = 50_000_000

Ring = Annotated[list[Annotated[list[float], msgspec.Meta(min_length=2)]], msgspec.Meta(min_length=3)]
Rings = Annotated[list[Ring], msgspec.Meta(min_length=1)]


class Polygon(msgspec.Struct, tag=True):
    coordinates: Rings


class MultiPolygon(msgspec.Struct, tag=True):
    coordinates: list[Rings]


class Properties(msgspec.Struct):
    name: str | int | None = None
    speed_limit: float | str | None = None


class Feature(msgspec.Struct, tag=True):
    geometry: Polygon | MultiPolygon
    properties: Properties | None = None


class FeatureCollection(msgspec.Struct, tag=True):
    features: list[Feature]


def read_zones(path: Path | None, speed_unit: str = "km/h") -> list[Zone]:
    zones = []
    for number, feature in enumerate(_features(path) if path else [], 1):
        properties, shape = feature.properties or Properties(), feature.geometry
        if properties.name is None and properties.speed_limit is None:
            raise InputError(f"{path}: feature {number} has neither a `speed_limit` nor a `name` among its properties")
        limit = _limit(properties.speed_limit, speed_unit, f"{path}: the `speed_limit` of feature {number}")
        for rings in [shape.coordinates] if isinstance(shape, Polygon) else shape.coordinates:
            corners = [np.array([(point[1], point[0]) for point in ring]) for ring in rings]
            edges = np.vstack([np.hstack([ring, np.roll(ring, 1, axis=0)]) for ring in corners])
            if not (np.abs(edges[:, :2]) <= (90, 180)).all():
                raise InputError(f"{path}: feature {number} is not in degrees of longitude and latitude, in that order")
            name = f"zone {number}" if properties.name is None else str(properties.name)
            zones.append(Zone(name, limit, edges))
    return zones


def _limit(written: float | str | None, speed_unit: str, where: str) -> float:
    if written is None:
        return inf
    try:
        limit = parse_speed(written, speed_unit)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    if not (field := FIELDS["speed_limit"]).low <= limit <= field.high:
        raise InputError(f"{where} must be from {field.low:g} to {field.high:g} km/h")
    return limit


def _features(path: Path) -> list[Feature]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a file of zones may have at most {MAX_BYTES // 1_000_000} MB")
        shape: Any = FeatureCollection | Feature
        found = msgspec.json.decode(path.read_text("utf-8-sig"), type=shape, strict=False)
    except (OSError, UnicodeError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: cannot read it as GeoJSON polygons: {error}") from None
    return found.features if isinstance(found, FeatureCollection) else [found]
