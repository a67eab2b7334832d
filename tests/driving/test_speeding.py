import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.models.driving.geometry import build_grid, candidates, offset
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.readers.speed_zones import read_zones
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.errors import InputError
from tests.driving.drives import arriving, changed, detect, drive, place, seconds, watch, without


def square(south, north, half_width=500):
    corners = [(south, -half_width), (south, half_width), (north, half_width), (north, -half_width)]
    return [place(*corner)[::-1] for corner in [*corners, corners[0]]]


def zones_file(folder, *features):
    shapes = [{"type": "Feature", "properties": p, "geometry": {"type": t, "coordinates": c}} for p, t, c in features]
    (folder / "zones.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": shapes}))
    return folder / "zones.geojson"


def test_an_episode_opens_worsens_and_ends_as_one_alert():
    seen = watch(drive(20, (5, 0.1), 30, (5, 0.1), 30, (10, -0.11), 30, speed_limit=50))
    assert [(alert.revision, alert.severity, alert.end is None) for alert in seen.revisions] == [
        (0, "warning", True),
        (1, "critical", True),
        (2, "critical", False),
    ]
    (alert,) = seen.alerts
    assert (seconds(alert.start), seconds(alert.end)) == (22, 99)
    assert (alert.evidence["peak"], alert.evidence["threshold"], alert.evidence["limit_from"]) == (85.3, 50, "road")


def test_a_moment_over_the_limit_or_a_little_over_it_is_none():
    assert watch(drive(20, (3, 0.15), 3, (3, -0.15), 20, speed_limit=50)).kinds == []
    assert watch(drive(300, speed=54, speed_limit=50)).kinds == []


def test_a_dip_under_the_limit_does_not_split_an_episode():
    assert watch(drive(30, (3, -0.2), 3, (3, 0.2), 30, speed=65, speed_limit=50)).kinds == ["speeding"]


@pytest.mark.parametrize("length", [1, 3, 8])
def test_a_limit_that_changes_for_a_few_seconds_starts_and_splits_nothing(length):
    flicker = np.arange(300) % 30 >= 30 - length
    assert watch(changed(drive(300, speed=60, speed_limit=60), flicker, speed_limit=30)).kinds == []
    for other in (80, np.nan):
        assert watch(changed(drive(300, speed=60, speed_limit=50), flicker, speed_limit=other)).kinds == ["speeding"]


def test_a_lower_limit_that_flickers_does_not_make_an_episode_worse():
    (alert,) = watch(changed(drive(100, speed=60, speed_limit=50), slice(50, 53), speed_limit=20)).alerts
    assert (alert.severity, alert.evidence["threshold"]) == ("warning", 50)


def test_the_fleets_limit_holds_where_it_is_the_lowest():
    (alert,) = watch(drive(60, speed=100, speed_limit=130), speed_limit=90).alerts
    assert (alert.evidence["limit_from"], alert.message) == ("fleet", "Speeding: 100 km/h where the limit is 90 km/h")


def test_messages_use_the_groups_unit():
    out = Outputs()
    FleetMonitor("fleet", ResolvedSettings(GroupSettings(speed_unit="mph"))).process(
        arriving(drive(12, speed=96.6, speed_limit=80.5)), out
    )
    assert out.events[-1].message == "Speeding: 60 mph where the limit is 50 mph"


def test_positions_alone_show_speeding_but_no_manoeuvres():
    seen = watch(without(drive(120, speed=90), "speed", "heading"), speed_limit=70)
    assert seen.kinds == ["speeding"] and seen.alerts[0].evidence["peak"] == pytest.approx(90, abs=1)
    assert set(seen.measured) == {"speeding"}


def test_zones_give_limits_with_holes_and_the_lowest_wins(tmp_path):
    zones = zones_file(
        tmp_path,
        ({"name": "Town", "speed_limit": 70}, "Polygon", [square(-100, 9000)]),
        ({"name": "School", "speed_limit": "30"}, "MultiPolygon", [[square(1000, 4000), square(2000, 3000, 200)]]),
    )
    readings = drive(400, speed=54)
    seen = watch(readings, zones=zones)
    assert seen.alerts == detect(readings, zones=zones).alerts
    assert [(alert.evidence["zone"], alert.evidence["limit_from"]) for alert in seen.alerts] == [("School", "zone")] * 2
    assert [15 * seconds(alert.end) for alert in seen.alerts] == pytest.approx([2000, 4000], abs=60)


def test_a_peak_in_a_zone_is_the_zones_after_the_vehicle_has_left_it(tmp_path):
    zones = zones_file(tmp_path, ({"name": "School", "speed_limit": 30}, "Polygon", [square(1000, 2000)]))
    (alert,) = watch(drive(200, speed=72), zones=zones, speed_limit=50).alerts
    assert [alert.evidence[key] for key in ("threshold", "limit_from", "zone")] == [30, "zone", "School"]


@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        (({"speed_limit": 30}, "LineString", square(0, 1)), "LineString"),
        (({"speed_limit": "fast"}, "Polygon", [square(0, 1)]), "speed_limit"),
        (({"maxspeed": 30}, "Polygon", [square(0, 1)]), "feature 1 has neither"),
        (({"speed_limit": 30}, "Polygon", [[[5e5, 6e6], [5e5, 7e6], [6e5, 6e6]]]), "degrees"),
    ],
)
def test_bad_zones_name_the_file_and_the_cause(tmp_path, feature, cause):
    with pytest.raises(InputError, match=f"zones.geojson.*{cause}"):
        read_zones(zones_file(tmp_path, feature))


@given(st.integers(0, 1000), st.integers(1, 60), st.sampled_from([0.001, 0.1, 10]))
def test_the_index_never_misses_a_box(seed, count, size):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 5, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(0, size, (count, 2))])
    grid = build_grid(boxes)
    for number, box in enumerate(boxes):
        for point in (box[:2], box[2:], (box[:2] + box[2:]) / 2):
            assert number in grid.members[slice(*candidates(grid, *point))]


def test_distance_crosses_the_date_line():
    assert offset(0, 179.999, 0, -179.999)[2] == pytest.approx(222.4, abs=0.1)
