import numpy as np

from roadwatch.models.pavement.drift import DriftWatch, DriftWatchState
from roadwatch.models.pavement.shared_learning import SharedLearningState
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.events import Forecast, ModelStatus, RetrainDue, WeatherForecast, moment
from tests.pavement.roads import EVENING, HOUR, hours_in, monitor_for, of_type, restarted, road, watch

HOURS = 6 * 24


def errors_at(lead, out, surface):
    forecasts = [f for f in of_type(out, Forecast) if hours_in(f.issued) + lead < len(surface)]
    return np.array([abs(f.surface_temp[lead - 1] - surface[round(hours_in(f.issued)) + lead]) for f in forecasts])


def test_a_stations_own_habits_and_the_width_of_its_interval_are_learned():
    surface = (8 + 3 * np.sin(np.arange(HOURS + 1) / 1.7)).round(2)
    monitor = monitor_for()
    out = watch(road(HOURS, lambda _: surface, minutes=60), monitor)
    errors = errors_at(1, out, surface)
    assert errors[-32:].mean() < 0.8 * errors[24:56].mean()
    assert monitor.snapshot().learner.log_width[2] > 0.2
    running = {score.name: score for score in of_type(out, ModelStatus)[-1].scores}["MAE at +1 h (°C)"]
    assert errors[-32:].mean() < running.value < errors.max()


def test_a_simulated_weather_forecast_earns_its_weight_and_a_useless_one_does_not():
    random = np.random.default_rng(0)
    surface = (10 + np.convolve(random.standard_normal(HOURS + 60), np.hanning(30), "valid")).round(2)
    readings = road(HOURS, lambda _: surface[: HOURS + 1], minutes=60)

    def late_error(air):
        monitor, out = monitor_for(), Outputs()
        for start in range(0, HOURS, 6):
            times = (EVENING + HOUR * np.arange(start, start + 31)).tolist()
            forecast = {"time": times, "air_temp": air[start : start + 31].tolist(), "cloud_cover": []}
            monitor.inform(WeatherForecast(group="", station="a", issued=moment(times[0]), **forecast), times[0], out)
            out.events += watch(readings[start : start + 6], monitor).events
        return errors_at(6, out, surface)[-72:].mean()

    noise = 0.5 * random.standard_normal(len(surface))
    assert late_error(surface + noise) < 0.6 * late_error(surface[::-1] + noise)


def test_drift_is_a_lasting_rise_of_the_error_and_survives_a_restart():
    random, watch = np.random.default_rng(0), DriftWatch()
    assert not any(watch.update(error) for error in random.gamma(8, 0.075, 500))
    raised = random.gamma(8, 0.15, 100).tolist()
    assert not any(watch.update(error) for error in raised[:10])
    restarted = DriftWatch()
    restarted.restore(typed(unpack(pack(watch.snapshot())), DriftWatchState))
    found = [watch.update(error) for error in raised[10:]]
    assert any(found)
    assert [restarted.update(error) for error in raised[10:]] == found


def test_drift_asks_for_retraining_ahead_of_the_schedule():
    hours = np.arange(9 * 24 + 1)
    surface = 8 + np.sin(hours / 9) + np.random.default_rng(0).normal(0, 0.02 + 1.2 * (hours > 7 * 24))
    out = watch(road(hours[-1], lambda _: surface.round(2), minutes=60), monitor_for(pavement={"retrain_days": 30}))
    assert [due.reason for due in of_type(out, RetrainDue)] == ["drift"]
    assert hours_in(of_type(out, ModelStatus)[-1].last_drift) > 7 * 24


def test_the_starter_falls_back_to_no_change_where_it_has_no_skill():
    """Each day here is like the last, whatever the air does."""
    hours = np.arange(12 * 24 + 1)
    surface = (8 + 3 * np.cos((hours - 19) * np.pi / 12)).round(1)
    air = (surface + np.convolve(np.random.default_rng(0).normal(size=len(hours) + 23), np.hanning(24), "valid")).round(
        1
    )
    monitor = monitor_for()
    out = watch(road(hours[-1], lambda _: surface, air_temp=lambda _: air, minutes=60), monitor)
    errors = errors_at(24, out, surface)
    assert errors[-72:].mean() < 0.7 * errors[24:96].mean()


def test_the_chance_of_ice_is_calibrated_by_what_came():
    """A road that stays dry in air that would wet most."""
    damp = lambda hours: (-3 + 0.3 * np.sin(hours)).round(2)  # noqa: E731
    readings, monitor = (
        road(HOURS, damp, dew_point=lambda h: damp(h) - 0.6, surface_state="dry", minutes=60),
        monitor_for(),
    )
    forecasts = of_type(watch(readings, monitor), Forecast)
    assert (monitor.snapshot().shared_learning.ice[:, 1] < 0).all()
    assert forecasts[-1].p_ice[11] < 0.8 * forecasts[0].p_ice[11]


def test_what_rivers_learners_know_survives_a_restart():
    course = lambda hours: (1 + 3 * np.sin(hours / 3.1)).round(2)  # noqa: E731
    readings = road(60, course, surface_state=lambda h: np.where(h % 9 < 4, "wet", "dry").tolist(), minutes=60)
    monitor = monitor_for()
    watch(readings[:40], monitor)
    again = restarted(monitor)
    assert watch(readings[40:], again).events == watch(readings[40:], monitor).events
    learned, first = again.snapshot().shared_learning, SharedLearningState()
    assert all((getattr(learned, name) != getattr(first, name)).any() for name in ("blend", "night", "ice"))
