"""Weather forecasts that are wrong, partial or extreme. All are simulated."""

from datetime import datetime

import numpy as np
import pytest
from msgspec.structs import replace

from tests.pavement.roads import EVENING, HOUR, SAFE, alerts, hours_in, outlooks, road, watch
from tests.pavement.test_ice_forecast import last_forecast, watch_with, weather

HOURS = np.arange(26)


@pytest.mark.parametrize("air", [40 * (-1) ** HOURS, np.where(HOURS < 4, np.nan, -40), 45 - 1.8 * HOURS])
def test_an_absurd_air_temperature_is_ignored(air):
    readings = road(2, (7.4, 7.0), surface_state="wet")
    out = watch_with(weather(air), readings)
    assert last_forecast(out).surface_temp == last_forecast(watch(readings)).surface_temp
    assert not alerts(out, "icing")


def test_the_sharpest_front_is_believed():
    out = watch_with(weather(np.maximum(7 - 4 * HOURS, -18)), road(0.5, (7.2, 7.0), surface_state="wet"))
    assert last_forecast(out).night.surface_temp < -3


def test_missing_rows_do_not_prolong_a_shower_and_past_ones_promise_nothing():
    def snow(*hours):
        times = [EVENING + HOUR * hour for hour in hours]
        forecast = replace(weather(0), time=times, air_temp=[-4.0] * 2, precipitation=[1.0, 0.0])
        return last_forecast(watch_with(forecast, road(0.1, -4.0, surface_state="dry"))).snow_mm

    assert snow(0, 30)[-1] == 60
    assert snow(-5, -4) == []


def test_freezing_drizzle_warns_though_its_amount_rounds_to_nothing():
    out = watch_with(weather(-3, 2, 0.0, "freezing_rain"), road(2, (-3.6, -4.0), surface_state="dry"))
    assert alerts(out, "icing")[0].evidence["mechanism"] == "rain_on_frozen_road"


def test_heavy_snow_warns_on_a_cool_road_but_not_on_a_mild_one():
    def run(surface):
        readings = road(3, (surface + 0.4, surface), surface_state="dry")
        return watch_with(weather(surface, 3, 3.0, "snow"), readings)

    cool = run(2.5)
    assert alerts(cool, "icing")[0].evidence["mechanism"] == "snow"
    assert last_forecast(cool).p_ice[2] > 0.3
    assert not alerts(run(8.0), "icing")


def test_salt_outlasts_a_forecast_trace():
    readings = road(2, (-3.4, -4.0), surface_state="wet", freezing_point=(-12.5, -12.0))
    assert not alerts(watch_with(weather(-3, 1, 0.03, "snow"), readings), "icing")


def test_a_thawing_road_is_not_safe_while_its_alert_is_critical():
    out = watch(road(5, (-1.5, 2.5), start=EVENING + 15 * HOUR, surface_state="wet"))
    eased = next(alert for alert in alerts(out, "icing") if alert.severity == "warning")
    until = hours_in(datetime.fromisoformat(eased.evidence["as_of"])) - 0.1
    assert not SAFE & {outlook for hour, outlook in outlooks(out).items() if hour < until}
