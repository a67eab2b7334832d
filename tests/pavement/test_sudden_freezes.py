"""A road can freeze faster than the checks expect, so what a rejected surface sensor reads is still weighed."""

import numpy as np
import pytest

from tests.pavement.roads import SAFE, alerts, measured, outlooks, road, watch

RATES = [1, 10, 30]


def sways(level):
    return lambda hours: (level + 0.3 * np.sin(2 * hours)).round(1)


def falls_to(level, moving=True):
    return lambda hours: np.where(hours < 2, sways(4.5)(hours), sways(level)(hours) if moving else level)


def turns(before, after):
    return lambda hours: np.where(hours < 2, before, after).tolist()


def sudden(surface, minutes=10, air=3.5, **fields):
    return watch(road(7, surface, minutes=minutes, air_temp=sways(air), dew_point=sways(-6), **fields))


@pytest.mark.parametrize("minutes", RATES)
@pytest.mark.parametrize("witness", [{"surface_state": turns("dry", "ice")}, {"grip": turns(0.8, 0.2)}])
def test_a_sudden_freeze_that_another_sensor_bears_out_is_critical_and_no_fault(minutes, witness):
    out = sudden(falls_to(-1.5), minutes, **witness)
    assert set(outlooks(out, after=2.5).values()) == {"icing"}
    assert [alert.severity for alert in alerts(out, "icing")] == ["critical"]
    assert not alerts(out, "sensor_fault")


@pytest.mark.parametrize("minutes", RATES)
def test_a_wet_road_whose_sensor_fell_below_freezing_and_goes_on_moving_is_warned_of(minutes):
    out = sudden(falls_to(-1.5), minutes, surface_state="wet")
    (warning,) = alerts(out, "icing")
    assert (warning.severity, warning.evidence["mechanism"]) == ("warning", "doubted_freeze")
    assert "that sensor read -1." in warning.message
    assert set(outlooks(out, after=3).values()) == {"icing_expected"}


@pytest.mark.parametrize(
    ("surface", "air", "state"),
    [
        (falls_to(-1.5, moving=False), 4.5, "wet"),
        (falls_to(-1.5), 4.5, "dry"),
        (falls_to(-9), 4.5, "wet"),
        (falls_to(-9), 4.5, turns("dry", "ice")),
    ],
)
def test_a_fall_that_nothing_bears_out_is_only_a_fault(surface, air, state):
    out = sudden(surface, air=air, surface_state=state)
    assert alerts(out, "sensor_fault")
    assert not alerts(out, "icing")
    assert set(outlooks(out, after=2).values()) == {"unknown"}


def test_one_cold_reading_raises_nothing_though_the_state_follows_it():
    out = sudden(
        lambda hours: np.where(hours == 2, -1.0, sways(4.5)(hours)),
        surface_state=lambda hours: np.where(hours == 2, "ice", "dry").tolist(),
    )
    assert not alerts(out, "icing")


def test_ice_in_a_thaw_is_warned_of_though_the_surface_is_too_far_below_the_air():
    out = sudden(sways(-2), air=6, surface_state="ice")
    assert set(outlooks(out).values()) == {"icing_expected"}
    assert {alert.evidence["sensor"] for alert in alerts(out, "sensor_fault")} == {"surface_temp"}


def test_a_mild_afternoon_does_not_discredit_ice_at_a_station_with_no_thermometer():
    air = measured([(0, 5.5), (4, 5), (10, -4)])
    out = watch(road(10, None, air_temp=air, dew_point=sways(-8), surface_state="ice"))
    assert not alerts(out, "sensor_fault")
    assert outlooks(out)[10] == "icing"


def test_freezing_rain_on_a_road_just_above_freezing_is_a_warning():
    out = watch(road(2, sways(2.5), air_temp=sways(1), surface_state="wet", precipitation_type="freezing_rain"))
    assert not SAFE & set(outlooks(out).values())
    assert {(alert.severity, alert.evidence["mechanism"]) for alert in alerts(out, "icing")} == {
        ("warning", "freezing_rain")
    }
