"""Reads the roads of an OpenStreetMap extract."""

from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import osmium
from osmium.filter import KeyFilter

from roadwatch.models.roads.building import NetworkBuilder
from roadwatch.models.roads.network import UNITS_PER_DEGREE, RoadNetwork
from roadwatch.models.roads.way_tags import read_way_tags
from roadwatch.telemetry.errors import InputError

_Node = tuple[int, int, int]  # id, latitude, longitude
_MOST_LAT, _MOST_LON = 90 * UNITS_PER_DEGREE, 180 * UNITS_PER_DEGREE  # osmium puts a missing node beyond these


def read_extract(extract: Path, network_id: str, scratch: Path) -> RoadNetwork:
    """`scratch` is a folder for the positions of all the extract's nodes, of which roads use only a few."""
    builder = NetworkBuilder()
    try:
        _add_roads(osmium.io.File(extract.absolute(), _format_of(extract)), builder, scratch / "nodes")
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(f"{extract} is damaged or cut short, or is not an OpenStreetMap extract: {error}") from None
    finally:
        (scratch / "nodes").unlink(missing_ok=True)
    if not len(builder):
        raise InputError(f"{extract} has no roads: it needs ways with a `highway` tag, and their nodes")
    return builder.build(network_id)


def _format_of(extract: Path) -> str:
    """By its first bytes, since a download may have any name."""
    with extract.open("rb") as file:
        head = file.read(64)
    if b"OSMHeader" in head:
        return "pbf"
    return "osm.gz" if head.startswith(b"\x1f\x8b") else "osm.bz2" if head.startswith(b"BZh") else "osm"


def _add_roads(file: osmium.io.File, builder: NetworkBuilder, index: Path) -> None:
    # Nodes are read in a pass of their own, since some tools write them after the ways.
    locations = osmium.NodeLocationsForWays(osmium.index.create_map(f"sparse_file_array,{index}"))
    locations.ignore_errors()
    with osmium.io.Reader(file, osmium.osm.NODE) as reader:
        osmium.apply(reader, locations)
    drawn: dict[int, _Node] | None = None
    ways = osmium.FileProcessor(file, osmium.osm.WAY).with_filter(KeyFilter("highway", "route")).with_filter(locations)
    for way in ways:
        # Stopping at the last tag spares a C++ exception, which costs as much as the rest of the way.
        tags = read_way_tags(dict(islice(way.tags, len(way.tags))))
        if not tags or not isinstance(way, osmium.osm.Way):
            continue
        nodes = [(node.ref, node.location.y, node.location.x) for node in way.nodes]
        if all(map(_has_position, nodes)):
            builder.add(way.id, tags, nodes)
            continue
        if min(nodes)[0] < 0:
            drawn = dict(_drawn_nodes(file)) if drawn is None else drawn
            nodes = [drawn.get(node[0], node) for node in nodes]
        # An extract may cut a way at its border. No road is drawn across the part that is missing.
        for is_present, run in groupby(nodes, _has_position):
            if is_present:
                builder.add(way.id, tags, list(run))


def _has_position(node: _Node) -> bool:
    return abs(node[1]) <= _MOST_LAT and abs(node[2]) <= _MOST_LON


def _drawn_nodes(file: osmium.io.File) -> Iterator[tuple[int, _Node]]:
    """Those that an editor has added and not uploaded. Their ids are negative, which osmium's index leaves out."""
    for node in osmium.FileProcessor(file, osmium.osm.NODE):
        if isinstance(node, osmium.osm.Node) and node.id < 0:
            yield node.id, (node.id, node.location.y, node.location.x)
