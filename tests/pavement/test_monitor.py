from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.models.pavement.latest import QUANTITIES
from roadwatch.models.pavement.sun import sun_height
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, Forecast, ModelStatus, RetrainDue, StationStatus
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Readings
from tests.pavement.roads import (
    DAY,
    EVENING,
    HOUR,
    flags,
    hours_in,
    monitor_for,
    of_type,
    restarted,
    road,
    together,
    watch,
)


@cache
def messy_night():
    """Rain and then frost, with late, repeated and lost readings, a spike, a late starter and a failing sensor."""
    random = np.random.default_rng(1)
    readings = Network(5, start=DUSK - 4 * HOUR).observe(DUSK + 5 * HOUR)
    surface = readings.columns["surface_temp"]
    surface[40] += 15
    surface[(readings.device == "station-02") & (readings.time > DUSK)] = np.nan
    readings = readings[(readings.device != "station-03") | (readings.time > DUSK - HOUR)]
    readings = readings[np.sort(random.integers(len(readings), size=len(readings)))]
    now = readings.time + random.choice([0, 30, 400, 2000], len(readings), p=[0.6, 0.2, 0.1, 0.1])
    count = len(now)
    arrivals = Arrivals(readings, now, np.zeros(count, np.int8), np.zeros(count, bool))[np.argsort(now, kind="stable")]
    out = Outputs()
    monitor_for().process(arrivals, out)
    return arrivals, out


@settings(max_examples=8)
@given(st.data())
def test_batches_ticks_and_restarts_change_nothing(data):
    arrivals, whole = messy_night()
    cuts = data.draw(st.sets(st.integers(1, len(arrivals) - 1), min_size=3, max_size=25))
    monitor, out = monitor_for(), Outputs()
    for start, end in pairwise([0, *sorted(cuts), len(arrivals)]):
        if data.draw(st.booleans()):
            monitor.advance(arrivals.now[start] - data.draw(st.sampled_from([0, 100])), out)
        if data.draw(st.booleans()):
            monitor = restarted(monitor)
        monitor.process(arrivals[start:end], out)
    assert {alert.kind for alert in of_type(whole, Alert)} >= {"icing", "sensor_fault"}
    assert out.events == whole.events
    assert flags(out).tolist() == flags(whole).tolist()


@settings(max_examples=5)
@given(st.integers(1, 32))
def test_cutting_off_the_future_leaves_earlier_forecasts_unchanged(quarters):
    arrivals, whole = messy_night()
    cut = DUSK - 4 * HOUR + 900 * quarters
    monitor, out = monitor_for(), Outputs()
    monitor.process(arrivals[arrivals.readings.time <= cut], out)
    monitor.advance(cut + 61, out)
    before, again = ([f for f in of_type(o, Forecast) if f.issued.timestamp() <= cut] for o in (whole, out))
    assert before
    assert again == before


@pytest.mark.parametrize(("minutes", "offset"), [(1, 0), (10, 3), (30, 0), (60, 0), (60, 10), (60, 40)])
def test_every_whole_hour_has_a_sound_forecast_at_any_reporting_interval(minutes, offset):
    out = watch(road(5, (6.0, 2.0), minutes=minutes, start=EVENING + 60 * offset))
    forecasts = {hours_in(forecast.issued): forecast for forecast in of_type(out, Forecast)}
    assert {1, 2, 3, 4, 5} <= forecasts.keys()
    for forecast in forecasts.values():
        assert len(forecast.surface_temp) == 24
        assert np.all(
            (np.array(forecast.low) < forecast.surface_temp) & (np.array(forecast.high) > forecast.surface_temp)
        )
        assert forecast.p_freeze == sorted(forecast.p_freeze)
        assert forecast.minimum == min(forecast.surface_temp)
    assert 1.5 < forecasts[4].surface_temp[0] < 2.8 + 0.8 * offset / 60


@pytest.mark.parametrize("absent", [["lat", "lon"], ["dew_point"], ["air_temp", "dew_point", "lat", "lon"]])
def test_the_very_first_reading_gets_a_forecast_whatever_is_missing(absent):
    (forecast,) = of_type(watch(road(0, 5.0, **dict.fromkeys(absent))), Forecast)
    assert forecast.surface_temp[0] == pytest.approx(5, abs=1)
    assert np.isfinite([forecast.low, forecast.high, forecast.p_freeze]).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_any_possible_values_at_any_times_give_finite_forecasts_and_no_false_comfort(seed):
    random, count = np.random.default_rng(seed), 150
    columns = {}
    for name in QUANTITIES:
        field, absent = FIELDS[name], random.random(count) < random.choice([0, 0.5, 1])
        scale = random.choice([0.05, 1])
        values = (
            random.choice(field.choices, count) if field.text else random.uniform(field.low, field.high, count) * scale
        )
        columns[name] = np.where(absent, None if field.text else np.nan, values)
    now = EVENING + np.sort(random.uniform(0, 6 * HOUR, count))
    readings = Readings.of(now + random.choice([0, 290, -DAY], count), random.choice(list("abcde"), count), **columns)
    out = Outputs()
    monitor_for().process(Arrivals(readings, now, np.zeros(count, np.int8), np.zeros(count, bool)), out)
    assert len(flags(out)) == count
    assert all(np.isfinite([f.low, f.high, f.p_freeze]).all() for f in of_type(out, Forecast))
    safe = [status for status in of_type(out, StationStatus) if status.outlook in ("clear", "cold_dry")]
    assert all(status.surface_temp is not None and not status.estimated for status in safe)


def test_a_forecast_is_refreshed_between_the_hours_when_the_road_departs_from_it():
    out = watch(road(2, lambda h: np.where(h < 1.5, 6 - h / 10, 3 - h / 10)))
    issued = [hours_in(forecast.issued) for forecast in of_type(out, Forecast)]
    assert 1.5 in issued
    assert 1.25 not in issued


def test_without_coordinates_the_daily_cycle_is_found_from_the_readings():
    def surface(hours):
        return (
            5 + 20 * np.maximum(sun_height(EVENING + HOUR * (hours - 1), 40.0, -100.0), 0) + np.sin(hours) / 9
        ).round(2)

    forecast = of_type(watch(road(66, surface, minutes=60, lat=None, lon=None)), Forecast)[-1]
    truth = surface(np.arange(67, 91))
    assert abs(np.argmax(forecast.surface_temp) - np.argmax(truth)) <= 1
    assert np.abs(forecast.surface_temp - truth).mean() < np.abs(surface(66) - truth).mean() / 2


def test_the_station_list_places_readings_that_have_no_coordinates():
    listed = watch(road(1, (5.0, 4.0), lat=None, lon=None), monitor_for({"a": Station("Bridge", 55.0, 24.0)}))
    assert of_type(listed, Forecast) == of_type(watch(road(1, (5.0, 4.0))), Forecast)


def test_the_end_of_a_recording_gives_its_last_forecast_unless_others_still_report():
    monitor, out = monitor_for(), Outputs()
    monitor.process(Arrivals.on_time(together(road(1, (5.0, 4.0)), road(1, (5.0, 4.0), "b"))), out)
    monitor.finish(["a"], out)
    assert hours_in(of_type(out, StationStatus)[-1].time) == 0.75
    monitor.finish(["a", "b"], out)
    assert hours_in(of_type(out, Forecast)[-1].issued) == 1


def test_a_leap_of_the_clock_is_not_stepped_through():
    later = road(0, 3.0, start=EVENING + 3650 * DAY)
    out = watch(Readings.concat([road(0, 5.0), later]))
    assert len(of_type(out, StationStatus)) < 8 * 96
    assert of_type(out, Forecast)[-1].issued.timestamp() == later.time[0]


def test_a_warm_up_concludes_nothing_and_retraining_waits_for_over_a_live_week():
    monitor = monitor_for()
    monitor.warm_until = EVENING + DAY
    out = watch(road(9 * 24, lambda h: (8 + 2 * np.sin(h / 3.82)).round(1), minutes=60), monitor)
    assert min(hours_in(forecast.issued) for forecast in of_type(out, Forecast)) == 24
    (due,) = of_type(out, RetrainDue)
    assert 8 * 24 < hours_in(due.time) < 9 * 24
    status = of_type(out, ModelStatus)[-1]
    assert (status.bundle, status.scores[0].baseline_name) == ("starter", "no change")
