"""Speeding by the road map's limits."""

import json

import pytest
from msgspec.structs import replace

from roadwatch.edge.cab import RepeatFilter, is_for_the_cab
from roadwatch.models.driving.alert_units import restate_units
from roadwatch.models.settings import GroupSettings
from roadwatch.settings import settings_from
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, Seen, arriving, detector, drive, place, restored, watch
from tests.driving.streets import along, fleet_along, mapped_monitor, street, tempting_roads, watch_on, write_streets

TAGGED, UNTAGGED, FOR_TRUCKS, BY_DAY = ([(east, 0), (east, 3000)] for east in (0, 1000, 2000, 3000))


@pytest.fixture(scope="module")
def osm(tmp_path_factory):
    streets = [
        street(TAGGED, "Rua X", 60),
        street(UNTAGGED, kind="residential"),
        street(FOR_TRUCKS, "Ring", 100, **{"maxspeed:hgv": 60}),
        street(BY_DAY, "School Road", 100, **{"maxspeed:conditional": "50 @ (10:30-11:30)"}),
    ]
    return write_streets(tmp_path_factory.mktemp("map") / "town.osm", streets)


def limits(seen):
    return [(alert.evidence["threshold"], alert.evidence["limit_from"]) for alert in seen.alerts]


@pytest.mark.parametrize("every", [1, 10, 30])
def test_an_alert_names_the_road_its_way_and_its_limit(osm, every):
    (alert,) = watch_on(osm, along(TAGGED, 78, every)).alerts
    assert alert.message == "Speeding: 78 km/h on Rua X, limit 60 km/h"
    assert [alert.evidence[key] for key in ("way_id", "road", "limit_from")] == [101, "Rua X", "map"]


def test_a_readings_own_limit_and_a_zone_come_first_but_the_fleets_limit_only_lowers(osm, tmp_path):
    corners = [place(north, east)[::-1] for east, north in ((-99, -99), (99, -99), (99, 4000), (-99, 4000))]
    zone = {
        "type": "Feature",
        "properties": {"speed_limit": 70},
        "geometry": {"type": "Polygon", "coordinates": [corners]},
    }
    (tmp_path / "zones.json").write_text(json.dumps(zone))
    fast = along(TAGGED, 90)
    assert limits(watch_on(osm, along(TAGGED, 90, speed_limit=80))) == [(80, "road")]
    assert limits(watch_on(osm, fast, zones=tmp_path / "zones.json")) == [(70, "zone")]
    assert limits(watch_on(osm, fast, speed_limit=80)) == [(60, "map")]
    assert limits(watch_on(osm, fast, speed_limit=50)) == [(50, "fleet")]


def test_an_untagged_road_is_not_measured_unless_its_kind_has_a_default(osm):
    unknown = watch_on(osm, along(UNTAGGED, 70), default_limits={"primary": 30})
    assert (unknown.alerts, unknown.measured["speeding"]) == ([], 0)
    assumed = watch_on(osm, along(UNTAGGED, 70), default_limits={"residential": 50})
    assert limits(assumed) == [(50, "default")] and assumed.measured["speeding"] > 2.9
    assert assumed.alerts[0].message == "Speeding: 70 km/h where the limit is 50 km/h"


def test_a_correction_takes_the_place_of_a_ways_limit(osm):
    assert watch_on(osm, along(TAGGED, 78), corrected_limits={"101": 80}).alerts == []
    assert limits(watch_on(osm, along(TAGGED, 78), corrected_limits={"101": "40 km/h"})) == [(40, "correction")]


@pytest.mark.parametrize("driving", [{"default_limits": {"lane": 30}}, {"corrected_limits": {"Rua X": 30}}])
def test_a_wrong_kind_or_way_is_refused(driving):
    with pytest.raises(InputError, match=next(iter(driving))):
        settings_from({"defaults": {"driving": driving}})


def test_each_vehicle_has_its_classs_limit(osm):
    tipper = {"braking": 0.3, "acceleration": 0.2, "cornering": 0.3}
    classes = {"tipper": tipper | {"limits_as": "truck"}, "other": tipper}
    readings = Readings.concat([along(FOR_TRUCKS, 80, device=name) for name in ("car", "truck", "tipper", "other")])
    seen = watch_on(osm, readings.in_time_order(), classes=classes, vehicles={n: n for n in ("truck", *classes)})
    assert [alert.device for alert in seen.alerts] == ["truck", "tipper"]


def test_a_timed_limit_goes_by_the_groups_zone_and_accuses_nobody_without_one(osm):
    assert limits(watch_on(osm, along(BY_DAY, 80), timezone="Europe/Vilnius")) == [(50, "map")]
    assert watch_on(osm, along(BY_DAY, 80), timezone="UTC").alerts == watch_on(osm, along(BY_DAY, 80)).alerts == []


def test_a_drive_outside_the_map_is_as_with_no_map(osm):
    elsewhere = drive(200, (3, -0.5), 200, speed=90, east=50_000, speed_limit=70)
    mapped, plain = watch_on(osm, elsewhere), watch(elsewhere)
    assert mapped.revisions == plain.revisions != []
    assert [replace(trip, route=[]) for trip in mapped.trips] == [replace(trip, route=[]) for trip in plain.trips]


def test_a_change_of_unit_leaves_the_roads_name_alone(osm):
    (alert,) = watch_on(osm, along(TAGGED, 78)).alerts
    alert.message = alert.message.replace("Rua X", "Zona 30 km/h")
    restate_units(alert, GroupSettings(speed_unit="mph"))
    assert alert.message == "Speeding: 48 mph on Zona 30 km/h, limit 37 mph"


@pytest.mark.parametrize("every", [1, 10, 30])
def test_a_lawful_driver_beside_slower_roads_and_under_flyovers_gets_no_alert(tmp_path, every):
    line, streets = tempting_roads(seed=1, km=10)
    osm = write_streets(tmp_path / "roads.osm", streets)
    lawful = watch_on(osm, fleet_along(line, 89, 5, every, seed=1))
    assert "speeding" not in lawful.kinds and 0 < lawful.measured["speeding"] < 0.805 * lawful.km  # 80% is tagged
    assert "speeding" in watch_on(osm, fleet_along(line, 110, 0.5, every, seed=1)).kinds


def with_agent(osm, readings, batch, alerts_first, **driving):
    """What the worker publishes, and what the cab is told. The worker restarts after each batch."""
    agent, fleet, out, cab = detector(**driving), mapped_monitor(osm, **driving), Outputs(), []
    for first in range(0, len(readings), batch):
        sent, published = readings[first : first + batch], len(out.events)
        own = agent.process(sent) + (agent.finish() if first + batch >= len(readings) else [])
        thinned = arriving(sent[sent.time % 1 == 0], sent.time[-1], detected=True)
        for item in [*own, thinned] if alerts_first else [thinned, *own]:
            fleet.process(item, out) if item is thinned else fleet.inform(item, sent.time[-1], out)
        cab += [*own, *filter(is_for_the_cab, Seen(out.events[published:]).revisions)]
        fleet = restored(fleet, mapped_monitor(osm, **driving))
    fleet.finish(["van"], out)
    return Seen(out.events), list(filter(RepeatFilter({}).is_news, cab))


@pytest.mark.parametrize("alerts_first", [False, True])
@pytest.mark.parametrize("batch", [40, 9999])
@pytest.mark.parametrize("fleets_limit", [None, 62, 50])
def test_a_vehicle_with_an_agent_gets_one_alert_and_hears_it_once(osm, fleets_limit, batch, alerts_first):
    readings = drive(10, (10, 0.07), 40, (10, -0.1), 30, speed=50, rate=4)
    seen, told = with_agent(osm, readings, batch, alerts_first, speed_limit=fleets_limit)
    (alert,) = seen.alerts
    assert alert.end and alert.evidence["threshold"] == min(60, fleets_limit or 60) and "Rua X" in alert.message
    assert [revision.revision for revision in seen.revisions] == list(range(len(seen.revisions)))
    assert [each.kind for each in told] == ["speeding"]


def test_an_agents_other_alerts_and_later_episodes_stay(osm):
    readings = drive(25, (3, -0.45), 30, (12, 0.11), 25, speed=80, rate=4)
    seen, _ = with_agent(osm, readings, 40, False, speed_limit=70)
    assert seen.kinds == ["speeding", "harsh_braking", "speeding"]
    assert seen.alerts[1].message.endswith(" g near Rua X")


def test_speeding_from_a_backlog_is_not_for_the_cab(osm):
    fleet, out = mapped_monitor(osm), Outputs()
    fleet.process(arriving(along(TAGGED, 78), START + 3000, lane=1, detected=True), out)
    (alert,) = Seen(out.events).alerts
    assert alert.kind == "speeding" and not is_for_the_cab(alert)
