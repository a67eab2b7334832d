"""Reading extracts, and the cache of networks. The maps are generated."""

import bz2
import gzip
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import osmium
import pytest

from roadwatch.store import osm_extracts
from roadwatch.store.road_maps import RoadMaps
from roadwatch.telemetry.errors import InputError, RoadwatchError
from tests.roads.maps import drive, network_of, settled, street_grid, way, write_osm

WORLD = (-90, -180, 90, 180)


@pytest.fixture
def maps(tmp_path):
    return RoadMaps(tmp_path / "roads")


@pytest.fixture
def extract(tmp_path):
    return write_osm(tmp_path / "town.osm", street_grid(3))


def as_pbf(extract):
    with osmium.SimpleWriter(extract.with_suffix(".pbf")) as writer:
        osmium.apply(extract, writer)
    return extract.with_suffix(".pbf").read_bytes()


def ways_first(extract):
    first, *lines, last = extract.read_bytes().splitlines()
    return b"\n".join([first, *reversed(lines), last])


def outline(network):
    return sorted((road.way_id, road.points.tolist()) for road in network.roads_within(*WORLD))


@pytest.mark.parametrize(
    "saved",
    [
        as_pbf,
        ways_first,
        lambda extract: gzip.compress(extract.read_bytes()),
        lambda extract: bz2.compress(extract.read_bytes()),
        lambda extract: b"\xef\xbb\xbf" + extract.read_bytes().replace(b"\n", b"\r\n"),
        lambda extract: re.sub(rb'(node id|ref)="(\d*[05])"', rb'\1="-\2"', extract.read_bytes()),
    ],
    ids=["pbf", "unsorted", "gzip", "bzip2", "windows", "edited"],
)
def test_every_form_of_an_extract_gives_the_same_roads(maps, extract, saved):
    download = extract.with_name("download")
    download.write_bytes(saved(extract))
    network = maps.open(maps.add(download))
    assert outline(network) == outline(network_of(street_grid(3)))
    assert settled(network, drive([(20, 0), (150, 0), (150, 140)], every=10))["metres"][1] == pytest.approx(139, abs=1)


def test_only_roads_are_kept(maps, tmp_path):
    kinds = [
        {"highway": "footway"},
        {"area": "yes"},
        {"highway": "proposed"},
        {"access": "private"},
        {"route": "ferry"},
    ]
    extract = write_osm(tmp_path / "a.osm", [way(n, [(0, n), (90, n)], **tags) for n, tags in enumerate(kinds, 1)])
    assert [way_id for way_id, _ in outline(maps.open(maps.add(extract)))] == [4, 5]


def test_no_road_is_drawn_across_nodes_that_the_extract_lacks(maps, tmp_path):
    extract = write_osm(tmp_path / "a.osm", [way(1, [(x, 0) for x in range(0, 500, 100)])])
    extract.write_text(re.sub('<node id="3".*', "", extract.read_text()))
    assert [len(points) for _, points in outline(maps.open(maps.add(extract)))] == [2, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda extract: b"", "not an OpenStreetMap extract"),
        (lambda extract: b"time,lat,lon\n1,2,3\n", "not an OpenStreetMap extract"),
        (lambda extract: b"<html><body>Not found</body></html>", "not an OpenStreetMap extract"),
        (lambda extract: extract.read_bytes()[:-200], "cut short"),
        (lambda extract: as_pbf(extract)[:-20], "cut short"),
        (lambda extract: gzip.compress(extract.read_bytes())[:-20], "cut short"),
        (lambda extract: extract.read_bytes().replace(b'lat="52', b'lat="x'), "damaged"),
        (lambda extract: extract.read_bytes().replace(b"highway", b"waterway"), "has no roads"),
        (lambda extract: re.sub(b"<node.*", b"", extract.read_bytes()), "has no roads"),
    ],
)
def test_a_bad_extract_is_named_with_its_fault_and_leaves_nothing(maps, extract, tmp_path, content, cause):
    extract.write_bytes(content(extract))
    with pytest.raises(InputError, match=f"town.osm.*{cause}"):
        maps.add(extract)
    assert not [path for path in (tmp_path / "roads").iterdir() if path.is_dir()]


def test_a_missing_extract_is_named(maps, tmp_path):
    with pytest.raises(InputError, match=r"there is no file .*gone\.pbf"):
        maps.add(tmp_path / "gone.pbf")


def test_the_same_content_is_built_once_and_shared_by_memory_map(tmp_path, extract, monkeypatch):
    builds, read = [], osm_extracts.read_extract
    monkeypatch.setattr(osm_extracts, "read_extract", lambda *args: builds.append(args) or read(*args))
    copy = extract.with_name("copy.osm")
    copy.write_bytes(extract.read_bytes())
    with ThreadPoolExecutor() as pool:
        (network_id,) = set(pool.map(lambda path: RoadMaps(tmp_path / "roads").add(path), [extract, copy, extract]))
    assert len(builds) == 1
    assert all(isinstance(array.base, np.memmap) for array in RoadMaps(tmp_path / "roads").open(network_id).arrays)


def test_a_replaced_extract_gets_a_new_id_and_the_old_one_still_opens(maps, extract):
    old = maps.add(extract)
    extract.write_text(extract.read_text().replace('v="50"', 'v="70"'))
    new = maps.add(extract)
    networks = [maps.open(network_id) for network_id in (old, new)]
    maps.keep_only([new])
    assert [settled(network, drive([(50, 0), (90, 0)]))["limit"][0] for network in networks] == [50, 70]
    with pytest.raises(RoadwatchError, match="is missing"):
        maps.open(old)


def test_an_extract_that_changes_while_it_is_read_is_refused(maps, extract, monkeypatch):
    read = osm_extracts.read_extract
    monkeypatch.setattr(osm_extracts, "read_extract", lambda *args: write_osm(extract, street_grid(2)) and read(*args))
    with pytest.raises(InputError, match="changed while it was read"):
        maps.add(extract)


@pytest.mark.parametrize("name", ["points.npy", "manifest.json"])
def test_a_damaged_network_is_refused_and_then_built_again(maps, extract, tmp_path, name):
    network_id = maps.add(extract)
    file = tmp_path / "roads" / network_id / name
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(RoadwatchError, match="damaged"):
        maps.open(network_id)
    assert maps.add(extract) == network_id
    assert len(outline(maps.open(network_id))) == 18
