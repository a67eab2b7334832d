from datetime import date, datetime
from math import inf
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadwatch.models.pavement.plan_settings import PlanSettings, TableRow
from roadwatch.models.pavement.prospects import Present, night_end, night_of, prospect
from roadwatch.models.pavement.routes import Route, routes_of, tonnes
from roadwatch.models.pavement.salt import Spreading, freezing_point, salt_left, salt_needed
from roadwatch.models.pavement.treatment import Dose, look_up, propose
from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import moment
from tests.pavement.nights import HOUR, TWO_PM, night_forecast

PLAN, ROUTE = PlanSettings(treat_chance=0.3, watch_chance=0.1), Route("north", ["a"], 40, 7, 2 * HOUR)
NOON, DRY = TWO_PM + 22 * HOUR, Present(surface_temp=3.0, surface_state="dry")
SAFE = {"minimum": 4.0, "chance": 0.0}


def station(present=DRY, now=TWO_PM, until=NOON, name="a", **forecast):
    return prospect(name, present, night_forecast(name, **forecast), now, until, PLAN.watch_chance)


@pytest.mark.parametrize(
    ("hazard", "minimum", "dry", "wet"),
    [
        ("frost", 0.5, (1, 8), (1, 8)),
        ("frost", -2.04, (1, 8), (1, 8)),
        ("frost", -2.1, (1, 10), (1, 16)),
        ("frost", -5.0, (1, 10), (1, 16)),
        ("frost", -10.0, (1, 18), (2, 15)),
        ("light_snow", -1, (1, 20), (1, 20)),
        ("heavy_snow", -1, (2, 20), (2, 20)),
        ("freezing_rain", -1, (2, 20), (2, 20)),
        ("ice", -4.9, (1, 20), (1, 20)),
        ("ice", -5.0, (2, 20), (2, 20)),
    ],
)
def test_the_default_table_is_the_published_one(hazard, minimum, dry, wet):
    for is_wet, (passes, rate) in enumerate((dry, wet)):
        assert look_up(PLAN, hazard, minimum, is_wet) == (Dose("dry salt", rate, passes), False)


def test_an_agencys_table_may_be_in_any_order_and_says_where_it_ends():
    rows = [TableRow(hazard="frost", down_to_c=limit, rate=rate) for limit, rate in ((-7, 20), (-1, 5))]
    own = PlanSettings(table=rows)
    assert [look_up(own, "frost", cold, False)[0].rate for cold in (0, -3)] == [5, 20]
    assert look_up(own, "frost", -8, False) == (Dose("dry salt", 20), True)
    snow = propose(ROUTE, [station(), station(name="b", mechanism="snow")], own)
    assert (snow.action, snow.hazard, snow.dose) == ("treat", "light_snow", None)


def test_the_route_is_finished_before_the_risk_begins_with_every_pass():
    one = propose(ROUTE, [station()], PLAN)
    assert (one.action, one.hazard, one.dose.total, one.minimum, one.chance) == ("treat", "frost", 8, -1.5, 0.8)
    assert (one.onset, one.latest_start) == (moment(TWO_PM + 8 * HOUR + 7 * 60), moment(TWO_PM + 6 * HOUR))
    two = propose(ROUTE, [station(mechanism="rain_on_frozen_road")], PLAN)
    assert (two.hazard, two.dose.passes, two.latest_start) == ("freezing_rain", 2, moment(TWO_PM + 4 * HOUR))


def test_a_route_takes_its_coldest_minimum_its_earliest_risk_and_its_heaviest_rate():
    cold_and_dry, early = station(minimum=-4, chance=0.02), station(name="b", chance=0.15, rises_at=4)
    found = propose(ROUTE, [cold_and_dry, early, station(name="c", mechanism="wet_road")], PLAN)
    assert (found.station, found.minimum, found.dose.rate, found.onset) == ("c", -4, 16, early.onset)


@pytest.mark.parametrize(
    ("stations", "action", "cause"),
    [
        ([station(**SAFE)], "none", "mild"),
        ([station(minimum=-6, chance=0.03)], "none", "dry"),
        ([station(chance=0.2)], "watch", "possible"),
        ([station(Present(warning="slush"), **SAFE)], "watch", "warned"),
        ([station(**SAFE), station(Present(doubt="it is silent"), **SAFE)], "watch", "unknown"),
        ([station(now=TWO_PM + 3 * HOUR, **SAFE)], "watch", "unknown"),
        ([station(now=TWO_PM + 3 * HOUR)], "treat", "likely"),
        ([station(p_ice=[], mechanism="", night=None, minimum=4)], "watch", "unknown"),
        ([prospect("a", DRY, None, TWO_PM, NOON, 0.1)], "watch", "unknown"),
        ([], "watch", "unknown"),
        ([station(estimated=True, **SAFE)], "watch", "estimated"),
        ([station(**SAFE), station(estimated=True, minimum=2.5, chance=0)], "watch", "estimated"),
        ([station(**SAFE), station(Present(), estimated=True, **SAFE)], "none", "mild"),
        ([station(Present(surface_temp=-0.5, ice="ice_reported"), **SAFE)], "treat", "ice_now"),
        ([prospect("a", Present(ice="ice_reported"), None, TWO_PM, NOON, 0.1)], "treat", "ice_now"),
    ],
)
def test_only_a_route_that_is_known_to_be_safe_gets_no_action(stations, action, cause):
    found = propose(ROUTE, stations, PLAN)
    assert (found.action, found.cause, found.dose is not None) == (action, cause, action == "treat")


def test_the_minimum_leaves_out_the_next_night():
    assert (station().minimum, station().low, station().high) == (-1.5, -2.5, -0.5)
    morning = station(until=TWO_PM + 4 * HOUR)
    assert (morning.minimum, morning.chance) == (1.88, 0)


def test_a_weather_forecast_sets_the_depth_of_snow_and_the_end_of_the_rain():
    def summed(total):
        return [total * min(lead, 4) / 4 for lead in range(1, 25)]

    assert [station(snow_mm=summed(mm)).hazard for mm in (0.5, 9, 10)] == ["frost", "light_snow", "heavy_snow"]
    assert station(snow_mm=summed(30), **SAFE).hazard == "frost", "it cannot lie"
    rainy = station(rain_mm=summed(2))
    assert (rainy.wet, rainy.rain_until) == (True, moment(TWO_PM + 4 * HOUR))


@pytest.mark.parametrize(("evening", "hours"), [("2026-03-28", 23), ("2026-10-24", 25), ("2026-01-13", 24)])
def test_a_night_runs_from_noon_to_noon_across_a_change_of_the_clocks(evening, hours):
    zone, night = ZoneInfo("Europe/Vilnius"), date.fromisoformat(evening)
    start = datetime.fromisoformat(f"{evening}T12:00").replace(tzinfo=zone).timestamp()
    assert night_end(night, zone) == start + hours * HOUR
    assert [night_of(start + s, zone) == night for s in (-1, 0, hours * HOUR - 1, hours * HOUR)] == [0, 1, 1, 0]


def test_a_route_with_no_length_has_no_tonnage():
    written = {"routes": {"n": ["a"], "s": ["b"]}, "plan": {"routes": {"n": {"length_km": 50, "treat_minutes": 90}}}}
    north, south = routes_of(GroupSettings.model_validate(written), [])
    assert (tonnes(10, north.length_km, north.width_m), north.pass_s) == (3.5, 5400)
    assert tonnes(10, south.length_km, south.width_m) is None


@settings(derandomize=True, max_examples=30)
@given(st.floats(-9.9, -0.2))
def test_the_freezing_point_of_the_salt_needed_is_that_temperature(celsius):
    assert freezing_point(salt_needed(celsius, 100), 100) == pytest.approx(celsius)


def left(hours_ago=1, rain=0.0, measured=None, dose=Dose("dry salt", 20), **forecast):  # noqa: B008
    spreading = Spreading(TWO_PM - hours_ago * HOUR, dose, TWO_PM + HOUR)
    return salt_left([spreading], lambda _: rain, measured, [station(**forecast)], TWO_PM, PLAN.watch_chance)


def test_salt_is_lost_in_spreading_to_time_and_to_rain():
    assert salt_needed(-5, 100) == pytest.approx(8.41, abs=0.01)  # a brine of 7.76%
    assert [left(0).g_m2, left(0, dose=Dose("Brine", 20)).g_m2, left(2).g_m2, left(2, 1.0).g_m2] == [16, 19, 11.6, 4.3]


def test_a_repeat_is_advised_for_when_the_salt_falls_short():
    heavy = {"dose": Dose("dry salt", 20, 2), "minimum": -0.5}
    assert left(**heavy).lasts_until is None
    assert propose(ROUTE, [station()], PLAN, inf).cause == "salted"
    assert left(rain=3.0, **heavy).lasts_until == moment(TWO_PM + 8 * HOUR), "as soon as ice is a risk"
    assert left(rain_mm=[3.0] * 24, **heavy).lasts_until == moment(TWO_PM + 8 * HOUR)
    until = left(minimum=-4).lasts_until.timestamp()
    again = propose(ROUTE, [station(minimum=-4)], PLAN, until)
    assert (until, again.cause, again.latest_start) == (TWO_PM + 12 * HOUR, "repeat", moment(until - 2 * HOUR))


def test_a_measurement_overrides_the_estimate_and_what_is_unknown_is_not_estimated():
    measured = left(0, measured=-0.2, dose=Dose("dry salt", 40))
    assert (measured.measured, measured.freezing_point, measured.lasts_until) == (True, -0.2, moment(TWO_PM + 8 * HOUR))
    for unknown in (left(rain=None), left(dose=None), left(dose=Dose("sand", 100))):
        assert (unknown.g_m2, unknown.lasts_until) == (None, moment(TWO_PM + HOUR))


def test_ice_that_a_sensor_sees_outweighs_the_salt_but_ice_that_is_only_inferred_does_not():
    def icy(mechanism, hours_ago):
        return left(hours_ago, present=Present(surface_temp=-1.0, ice=mechanism))

    assert (icy("ice_reported", 2).ice_seen, icy("ice_reported", 2).lasts_until) == (True, moment(TWO_PM))
    assert not icy("ice_reported", 0.2).ice_seen
    assert icy("wet_road", 2).lasts_until > moment(TWO_PM + 6 * HOUR)


def test_a_dry_road_that_may_turn_damp_gets_the_wet_rate_only_if_rain_is_forecast():
    damp = {"minimum": -4, "mechanism": "turning_wet"}
    rates = [propose(ROUTE, [station(**damp, **rain)], PLAN).dose.rate for rain in ({}, {"rain_mm": [1.0] * 24})]
    assert rates == [10, 16]


def test_ice_that_an_old_forecast_gave_for_last_night_sends_no_truck_today():
    thawed = {"surface_temp": [-2.0] * 12 + [6.0] * 12, "night": None, "rises_at": 2}
    found = propose(ROUTE, [station(issued=TWO_PM - 18 * HOUR, **thawed)], PLAN)
    assert (found.action, found.cause, found.onset) == ("watch", "unknown", None)


def test_no_repeat_is_proposed_for_a_mark_that_outlasts_the_risk():
    marked = Spreading(TWO_PM, None, NOON + HOUR)
    assert salt_left([marked], lambda _: None, None, [station()], TWO_PM, PLAN.watch_chance).lasts_until is None
