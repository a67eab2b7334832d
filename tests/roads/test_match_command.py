"""`roadwatch match`, on a generated map."""

import pandas as pd
import pytest

from tests.roads.maps import drive, way, write_osm

SETTINGS = """
[groups.default]
osm = "town.osm"
driving = { vehicles = { lorry = "truck" }, default_limits = { service = 20 } }
"""


@pytest.fixture
def town(tmp_path):
    ways = [
        way(11, [(0, 0), (500, 0)], name="Rua São José, 2", maxspeed="30 mph", maxspeed__hgv=40),
        way(12, [(500, 0), (1000, 0)], name="=1+1", maxspeed="none"),
        way(13, [(1000, 0), (1500, 0)], "service"),
    ]
    write_osm(tmp_path / "town.osm", ways)
    readings = pd.DataFrame(drive([(250, 0), (2000, 0)], kmh=60, every=30))
    pd.concat([readings.assign(device="car"), readings[:1].assign(device="lorry")]).to_csv(tmp_path / "drive.csv")


def test_each_reading_gets_its_road_and_limit(roadwatch, town):
    assert roadwatch("match", "drive.csv", "--osm", "town.osm").stdout.splitlines() == [
        "time,device,way_id,road,speed_limit",
        '2026-01-12T00:00:00Z,car,11,"Rua São José, 2",48.3',
        '2026-01-12T00:00:00Z,lorry,11,"Rua São José, 2",48.3',
        "2026-01-12T00:00:30Z,car,12,'=1+1,",
        "2026-01-12T00:01:00Z,car,13,,",
        "2026-01-12T00:01:30Z,car,,,",
    ]


def test_the_groups_settings_give_the_map_the_classes_and_the_defaults(roadwatch, town, tmp_path):
    (tmp_path / "roadwatch.toml").write_text(SETTINGS)
    rows = roadwatch("match", "drive.csv").stdout.splitlines()[1:]
    assert [row.rpartition(",")[2] for row in rows] == ["48.3", "40", "", "20", ""]


def test_a_bad_extract_prints_no_table(roadwatch, town):
    done = roadwatch("match", "drive.csv", "--osm", "drive.csv", status=2)
    assert (done.stdout, "drive.csv is damaged or cut short, or is not an" in done.stderr) == ("", True)
