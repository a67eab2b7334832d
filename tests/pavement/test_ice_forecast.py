"""The chance of ice and the night's minimum. All readings and weather forecasts are simulated."""

import csv
import io

import numpy as np
import pytest
from msgspec.structs import replace

from roadwatch.app.export import FORECAST_COLUMNS, forecast_lines
from roadwatch.models.pavement.night import with_minimum
from roadwatch.models.pavement.weather_ahead import StationWeather, WeatherAhead
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.events import MINIMUM_HOURS, Forecast, WeatherForecast, moment
from roadwatch.testing import replay
from tests.pavement.roads import (
    EVENING,
    HOUR,
    SAFE,
    alerts,
    hours_in,
    monitor_for,
    of_type,
    outlooks,
    road,
    together,
    watch,
)


def weather(air, falls_from=None, rate=1.0, kind=None, issued=EVENING):
    hours = np.arange(26)
    is_falling = (hours >= (falls_from or 99)) & (hours < (falls_from or 99) + 4)
    return WeatherForecast(
        group="roads",
        station="a",
        issued=moment(issued),
        time=(EVENING + HOUR * hours).tolist(),
        air_temp=np.broadcast_to(air, 26).astype(float).tolist(),
        cloud_cover=[],
        precipitation=(rate * is_falling).tolist(),
        precipitation_type=[kind if falls else "none" for falls in is_falling] if kind else [],
    )


def watch_with(forecast, readings):
    monitor = monitor_for()
    monitor.inform(forecast, EVENING, Outputs())
    return watch(readings, monitor)


def last_forecast(out):
    return of_type(out, Forecast)[-1]


@pytest.mark.parametrize("state", ["dry", "wet", "snow", None])
def test_the_chance_of_ice_grows_with_the_lead_and_never_exceeds_that_of_frost(state):
    for forecast in of_type(watch(road(6, (4.0, -1.0), surface_state=state)), Forecast):
        assert (np.diff(forecast.p_ice) >= 0).all()
        assert (np.array(forecast.p_ice) <= forecast.p_freeze).all()
        assert all(name for name, chance in zip(forecast.mechanism, forecast.p_ice, strict=True) if chance > 0.05)
        assert forecast.rain_mm == forecast.snow_mm == []


def test_ice_is_likelier_on_a_wet_road_than_a_dry_one_and_in_damp_air_than_in_dry():
    def forecast(state, dew_point):
        return last_forecast(watch(road(4, (3.0, 0.4), surface_state=state, dew_point=dew_point)))

    wet, damp, arid = forecast("wet", (2.0, 0.0)), forecast("dry", (2.8, 0.3)), forecast("dry", (-8.0, -10.0))
    assert wet.p_ice[5] > damp.p_ice[5] > 2 * arid.p_ice[5]
    assert arid.p_ice[5] < 0.1 < 0.5 < arid.p_freeze[5]
    assert (wet.mechanism[5], damp.mechanism[5]) == ("wet_road", "hoar_frost")


@pytest.mark.parametrize("state", ["dry", None])
@pytest.mark.parametrize(
    ("surface", "air", "kind", "mechanism"),
    [
        (-4, -5, "snow", "snow"),
        (-4, -5, None, "snow"),
        (-3, 1.5, "rain", "rain_on_frozen_road"),
        (0.6, -1, "snow", "snow"),
    ],
)
def test_forecast_snow_or_rain_on_a_cold_road_warns_on_the_first_day(state, surface, air, kind, mechanism):
    readings = road(4, (surface + 0.2, surface), surface_state=state, air_temp=(air + 0.3, air), dew_point=(-9, -9.5))
    out = watch_with(weather(air, falls_from=5, kind=kind), readings)
    warning = alerts(out, "icing")[0]
    assert (warning.severity, warning.evidence["mechanism"]) == ("warning", mechanism)
    assert 2 <= hours_in(warning.start) <= 3
    assert (last_forecast(out).snow_mm[-1], last_forecast(out).rain_mm[-1]) == ((0, 4) if kind == "rain" else (40, 0))
    assert not alerts(watch_with(weather(air), readings), "icing")


def test_forecast_rain_on_a_mild_road_warns_of_nothing():
    assert not alerts(watch_with(weather(8, falls_from=2, kind="rain"), road(4, (8, 7), surface_state="dry")), "icing")


def test_salt_is_not_trusted_to_outlast_forecast_rain():
    salted = road(3, (-2, -2.5), surface_state="wet", freezing_point=(-12, -11))
    assert not alerts(watch_with(weather(-2), salted), "icing")
    assert alerts(watch_with(weather(-2, falls_from=3, kind="rain"), salted), "icing")


def test_a_new_weather_forecast_takes_effect_at_the_next_step():
    readings, monitor = road(3, (-4, -4.3), surface_state="dry"), monitor_for()
    assert set(outlooks(watch(readings[:9], monitor)).values()) <= SAFE
    monitor.inform(weather(-5, falls_from=3, issued=EVENING + 2.1 * HOUR), EVENING + 2.1 * HOUR, Outputs())
    assert hours_in(alerts(watch(readings[9:], monitor), "icing")[0].start) == 2.25


def test_a_forecast_cold_front_lowers_the_minimum_before_anything_is_learned():
    readings = road(1, (5.0, 4.9), surface_state="wet")
    calm, front = (
        last_forecast(watch_with(weather(air), readings)) for air in (5, np.interp(range(26), [2, 10], [5, -7]))
    )
    assert front.night.surface_temp < calm.night.surface_temp - 4
    assert front.p_ice[17] > calm.p_ice[17] + 0.3


def test_precipitation_is_summed_from_now_whatever_its_spacing():
    six_hourly = replace(weather(0), time=[EVENING + 6 * HOUR * n for n in range(3)], air_temp=[5.0] * 3)
    six_hourly.precipitation = [0.5, None, 2.0]
    unknown = np.full(2, np.nan, np.float32)
    ahead = WeatherAhead.of([StationWeather.of(six_hourly), None], EVENING + 2 * HOUR, unknown, unknown)
    np.testing.assert_allclose(ahead.rain[[0, 3, 9, 10, 23], 0], [0.5, 2, 2, 4, 4])
    assert np.isnan(ahead.rain[:, 1]).all()


def test_the_nights_minimum_is_the_curves_lowest_point_and_lies_in_its_interval():
    daily = lambda hours: (3 + 4 * np.cos((hours - 19) * np.pi / 12) + 0.1 * np.sin(hours)).round(1)  # noqa: E731
    for forecast in of_type(watch(road(48, daily, minutes=60)), Forecast):
        assert forecast.night.low < forecast.night.surface_temp < forecast.night.high
        assert forecast.night.surface_temp == min(forecast.surface_temp[:MINIMUM_HOURS])


@pytest.mark.parametrize("shift", [-1.0, 0.0, 0.7])
def test_bending_a_curve_moves_its_minimum_and_leaves_the_first_hours(shift):
    change = (5 * np.cos(np.arange(1, 25) * np.pi / 14) - 5).astype(np.float32)[:, None]
    bent = with_minimum(change, np.array([shift], np.float32))
    assert bent[:MINIMUM_HOURS].min() == pytest.approx(change.min() + shift)
    np.testing.assert_allclose(bent[:6], change[:6], atol=1e-3)


def test_the_forecasts_table_has_the_chance_of_ice_and_keeps_a_stations_name_as_text():
    forecast = replace(last_forecast(watch(road(2, (1.0, 0.2), surface_state="wet"))), station='=a,"b"')
    earlier = replace(forecast, p_ice=[], mechanism=[])
    new, old = (list(csv.DictReader(io.StringIO(forecast_lines(f)), FORECAST_COLUMNS)) for f in (forecast, earlier))
    assert [(float(row["p_ice"]), row["mechanism"]) for row in new] == [
        *zip(forecast.p_ice, forecast.mechanism, strict=True)
    ]
    assert {(row["station"], row["p_ice"]) for row in old} == {('\'=a,"b"', "")}
    assert [int(row["lead_h"]) for row in old] == list(range(1, 25))


def test_a_stations_chance_of_ice_is_that_of_its_wet_sensor_though_the_dry_one_is_colder():
    air = {"air_temp": (0.5, -0.5), "dew_point": (-9, -10)}
    dry, wet = (
        road(3, (-3, -4), surface_state="dry", sensor="lane", **air),
        road(3, (1.5, 0.2), surface_state="wet", sensor="deck", **air),
    )
    alone, both = (last_forecast(watch(readings)) for readings in (wet, together(dry, wet)))
    assert both.surface_temp[0] < -2
    assert (both.p_ice[2], both.mechanism[2]) == (pytest.approx(alone.p_ice[2], abs=0.2), "wet_road")
    assert both.p_ice[2] > 0.4


def test_a_road_well_below_the_frost_point_has_a_high_chance_of_ice():
    forecast = last_forecast(watch(road(3, (-4, -6), surface_state="dry", air_temp=(-1, -2), dew_point=(-2.8, -3))))
    assert forecast.p_ice[2] > 0.6
    assert forecast.mechanism[2] == "hoar_frost"


def test_a_replay_in_a_test_takes_a_file_of_weather_forecasts(tmp_path):
    rows = (f"a,{moment(EVENING).isoformat()},{moment(EVENING + n * HOUR).isoformat()},-4,1" for n in range(9))
    (tmp_path / "weather.csv").write_text("\n".join(["station,issued,time,air_temp,precipitation", *rows]))
    readings = road(2, (-4, -4.3), surface_state="dry")
    assert not replay(readings).alerts
    assert replay(readings, weather=tmp_path / "weather.csv").alerts[0].evidence["mechanism"] == "snow"
