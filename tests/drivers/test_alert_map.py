"""The fleet's map of alerts, on simulated drives along two roads."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from roadwatch.models.bundle import REPORT_FILE
from roadwatch.models.driving.position_codes import position_code
from roadwatch.models.driving.risk_trees.alert_map import SPEED_BITS
from roadwatch.models.driving.risk_trees.alert_map_fitting import fit_alert_map
from roadwatch.models.driving.risk_trees.hours import EXPECTED_ALERT
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.models.settings import GroupSettings
from roadwatch.store.group_settings import resolve
from roadwatch.stream.fleet.driver_risk import DriverRisk
from roadwatch.stream.fleet.history import stints_of
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.readings import Readings
from roadwatch.trainer.drivers.history import driver_hours
from tests.drivers.habits import DAY_S, MONDAY, SETTINGS, only, together, trained, watch

MARKET, RING = 77.5, 77.7  # the roads run north along these meridians


def by_road(road, random):
    return "PCW" if road == MARKET else "HMW"


def by_chance(road, random):
    return random.choice(["PCW", "HMW"]).item()


def drives(device, days, habit=by_road, roads=(MARKET, RING, RING), seed=0):
    """Half an hour at 40 km/h, four times a day, with three alerts in the second half."""
    random, parts = np.random.default_rng(seed), []
    for day in days:
        for hour in (7, 10, 13, 16):
            road, seconds = random.choice(roads), np.arange(90) * 20.0
            kinds = np.full(90, None)
            kinds[random.choice(np.arange(50, 90), 3, replace=False)] = habit(road, random)
            time = MONDAY + day * DAY_S + hour * 3600 + seconds
            parts.append(Readings.of(time, device, lat=12.9 + seconds * 1e-4, lon=road, speed=40, adas_alert=kinds))
    return together(*parts)


def fleet(days, habit=by_road):
    return together(*(drives(f"van-{n}", days, habit, seed=n) for n in range(3)))


def history_of(readings, settings=SETTINGS):
    return driver_hours(
        stints_of(readings, resolve(settings)), only(Alert, watch(readings, settings=settings)), settings
    )


@pytest.fixture
def zoned(tmp_path):
    shape = {"type": "Polygon", "coordinates": [[[77.4, 12], [77.6, 12], [77.6, 14], [77.4, 14]]]}
    (tmp_path / "z.json").write_text(json.dumps({"type": "Feature", "geometry": shape, "properties": {"name": "Town"}}))
    return GroupSettings(timezone="Asia/Kolkata", driving={"zones": tmp_path / "z.json"})


@pytest.fixture(scope="module")
def mapped():
    return trained(fleet(range(15)))


def test_a_road_that_brings_its_own_alert_is_predicted_but_is_no_rule_to_coach_by(mapped):
    accuracy = mapped.scores[0]
    assert accuracy.value == 1 and accuracy.baseline < 0.8
    assert FleetTrees.from_bundle(mapped).of("van-0").reliable_rules == []
    assert "tend to bring" not in mapped.files[REPORT_FILE].decode()
    alerts = only(Alert, watch(drives("van-0", [20], roads=[MARKET]), mapped))
    assert {alert.kind for alert in alerts} == {"adas_alert"}


def test_the_worker_advises_in_a_named_place_and_not_on_the_other_road(zoned):
    bundle = trained(fleet(range(15)), zoned)

    def advised(road):
        alerts = only(Alert, watch(drives("stranger", [20], roads=[road]), bundle, zoned))
        return [(a.evidence["conditions"], a.evidence["behaviour"]) for a in alerts if a.kind == "driver_risk"]

    assert advised(MARKET) == [("In Town", "PCW")] * 4
    assert advised(RING) == []


def test_a_map_of_a_sample_of_the_positions_predicts_as_well(monkeypatch):
    monkeypatch.setattr("roadwatch.models.driving.risk_trees.alert_map_fitting._MAX_POSITIONS", 3000)
    assert trained(fleet(range(15))).scores[0].value == 1


def test_the_worker_expects_what_the_trainer_does(mapped, monkeypatch):
    live, later = [], drives("van-1", [20, 21])
    monkeypatch.setattr(DriverRisk, "_score", lambda _, model, driver, seen: live.append(seen.hour))
    watch(later, mapped)
    trees, hours = FleetTrees.from_bundle(mapped), history_of(later)["van-1"][:-1]
    assert [hour.features() for hour in live] == [trees.features("van-1", hour) for hour in hours]
    assert {hour.features()[EXPECTED_ALERT] for hour in live} == {"PCW", "HMW"}


def test_a_bundle_keeps_the_names_that_the_first_release_stored(mapped):
    stored = json.loads(mapped.files["trees.json"])
    tree = stored["drivers"]["van-0"]
    assert stored["roads"]["alerts"] == ["HMW", "PCW"] and tree["leaning"]
    assert '"roads"' in json.dumps(tree["saved"])


def test_there_is_no_map_where_places_say_nothing():
    assert FleetTrees.from_bundle(trained(fleet(range(15), by_chance))).alert_map is None


def test_what_an_hour_expects_does_not_come_from_that_days_alerts():
    def expected(readings):
        return [hour.expected for hour in fit_alert_map(history_of(readings), {"van-0"}).history["van-0"]]

    usual = expected(fleet(range(10)))
    changed = expected(together(fleet([0], lambda road, random: "PCW"), fleet(range(10))[1080:]))
    assert usual[:4] == changed[:4] and all(usual[:4])
    assert usual[4:] != changed[4:]


def test_the_map_holds_no_place_that_only_one_driver_has_been():
    home = drives("van-0", range(15, 20), lambda road, random: "PCW", roads=[78.5])
    alert_map = FleetTrees.from_bundle(trained(together(fleet(range(15)), home))).alert_map
    visited, unknown, market = alert_map.rates_at(
        np.array([position_code(13.05, lon, 40) for lon in (78.5, 60, MARKET)]), None
    )
    assert visited.tolist() == unknown.tolist() != market.tolist()


def test_a_stints_positions_are_spread_evenly_however_many_readings_it_has():
    stints, seconds = [], np.arange(310.0)
    readings = Readings.of(MONDAY + seconds, "van", lat=12.9 + seconds * 1e-4, lon=RING, speed=40)
    FleetMonitor("vans", resolve(SETTINGS), stints.append).process(Arrivals.on_time(readings), Outputs())
    assert stints[0].position_weight == 32
    assert list(stints[0].positions) == [position_code(12.9 + second * 1e-4, RING, 40) for second in range(0, 300, 32)]


def test_a_zones_name_is_the_area_in_training_too(zoned):
    hours = history_of(drives("van", range(3)), zoned)["van"]
    assert {(hour.features()["area"], hour.label) for hour in hours} == {("Town", "PCW"), (None, "HMW")}


@pytest.mark.parametrize("junk", ["fast", None, -40, float("inf"), [3]])
def test_a_devices_own_evidence_is_no_speed_for_the_map(junk):
    readings = drives("van", [0])
    alerts = [replace(alert, evidence={"speed": junk}) for alert in only(Alert, watch(readings))]
    hour = driver_hours(stints_of(readings, resolve(SETTINGS)), alerts, SETTINGS)["van"][0]
    assert [code & SPEED_BITS for _, code in hour.alert_positions] == [SPEED_BITS] * 3


def test_an_absurd_speed_does_not_reach_the_trees():
    readings = drives("van", [0])
    readings.column("speed")[10] = 290
    assert history_of(readings)["van"][0].features()["top_speed"] == 40
