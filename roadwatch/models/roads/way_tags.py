"""Reads what kind of road a way is from its OpenStreetMap tags."""

from collections.abc import Mapping
from typing import NamedTuple

from roadwatch.models.roads.network import (
    BRIDGE,
    FERRY,
    KINDS,
    LIKELY_ONE_WAY,
    NO_BACKWARD,
    NO_FORWARD,
    RESTRICTED,
    ROUNDABOUT,
    TUNNEL,
)

_KIND_NUMBERS = {kind: number for number, kind in enumerate(KINDS)}
_CLOSED = {"no", "private", "agricultural", "forestry", "emergency", "military"}


class WayTags(NamedTuple):
    kind: int
    flags: int
    name: str
    limit_tags: tuple[tuple[str, str], ...]


def read_way_tags(tags: Mapping[str, str]) -> WayTags | None:
    """None for a way that motor vehicles do not use."""
    is_ferry = tags.get("route") == "ferry"
    kind = _KIND_NUMBERS.get("ferry" if is_ferry else tags.get("highway", ""))
    access = tags.get("motorcar") or tags.get("motor_vehicle") or tags.get("vehicle") or tags.get("access")
    if kind is None or tags.get("area") == "yes" or (is_ferry and access == "no"):
        return None
    is_roundabout = tags.get("junction") in ("roundabout", "circular")
    oneway = tags.get("oneway", "yes" if is_roundabout else "no")
    flags = (
        BRIDGE * (tags.get("bridge", "no") != "no")
        | TUNNEL * (tags.get("tunnel", "no") != "no")
        | FERRY * is_ferry
        | ROUNDABOUT * is_roundabout
        | NO_FORWARD * (oneway in ("-1", "reverse"))
        | NO_BACKWARD * (oneway in ("yes", "true", "1"))
        # Mappers state it of nearly every motorway, so one without the tag may be from an extract that dropped it.
        | LIKELY_ONE_WAY * (KINDS[kind] == "motorway" and "oneway" not in tags)
        | RESTRICTED * (access in _CLOSED)  # kept, since a fleet may well have leave to drive there
    )
    limit_tags = [tag for tag in tags.items() if tag[0].startswith("maxspeed") or tag[0] == "zone:maxspeed"]
    return WayTags(kind, flags, tags.get("name") or tags.get("ref", ""), tuple(sorted(limit_tags)))
