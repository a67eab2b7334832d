"""A site's own offset, learned before its sensor fails. The roads are simulated."""

from copy import deepcopy

import numpy as np
import pytest

from roadwatch.models.pavement.estimator import SurfaceEstimator
from roadwatch.models.pavement.estimator_features import estimator_features
from roadwatch.models.pavement.model import STARTER_FOLDER, Models, PavementModel
from roadwatch.models.pavement.network import STEP_S, Network
from roadwatch.store.bundles import load_bundle
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.estimating import Estimating
from roadwatch.stream.stations.monitor import StationMonitorState
from roadwatch.telemetry.events import StationStatus
from tests.pavement.roads import DAY, EVENING, HOUR, monitor_for, of_type, restarted, road, together, watch

STARTER = Models.of(None, PavementModel.of(load_bundle(STARTER_FOLDER)))
FAILS = 14 * 24  # hours in


def noon(hours):
    return np.cos((hours - 19) * np.pi / 12)


def usual(hours):
    return 5 + 2 * noon(hours) + np.sin(hours / 17)


def shaded(hours):
    """From 0.5 °C colder than the neighbours at night to 2.5 °C at noon."""
    return usual(hours) - 1.5 - noon(hours)


def roads(reading=shaded, fails=FAILS, neighbours=4, minutes=60, **fields):
    """Station `a` has no surface reading in the last day."""
    hours = fails + 24
    weather = {"air_temp": lambda h: usual(h) - noon(h), "minutes": minutes}
    others = [road(hours, usual, f"n{i}", lat=55.1 + i / 20, **weather) for i in range(neighbours)]
    own = road(hours, lambda h: np.where(h < fails, reading(h), np.nan), dew_point=None, **weather | fields)
    return together(own, *others)


def followed(readings, model=STARTER, late_s=0):
    """The last twelve hours' errors for station `a`, their widths, and the errors for a typical site."""
    network, found = Network(), []
    estimating, due = Estimating(network, lambda: STARTER), readings.time + late_s
    for time in np.arange(EVENING, readings.time[-1], HOUR):
        network.add(readings[(due > time - HOUR) & (due <= time)])
        network.step_to(int(time // STEP_S))
        estimating.learn()
        if time >= readings.time[-1] - 12 * HOUR:
            surface, width = estimating.surfaces(model, np.arange(network.size) == 0)
            typical = STARTER.estimator.predict(estimator_features(network.window(), np.array([0]))).surface
            true = shaded((time - late_s - EVENING) / HOUR)
            found.append((abs(surface[0] - true), width[0], abs(typical[0] - true)))
    return *np.transpose(found), estimating


@pytest.mark.parametrize("network", [{}, {"neighbours": 0}, {"air_temp": None}])
def test_a_failed_sensors_estimate_follows_its_site_through_the_day(network):
    error, width, typical, _ = followed(roads(**network))
    assert error.mean() < 0.3
    assert typical.mean() > 1
    assert (error <= width).mean() >= 0.75


def test_the_offset_still_holds_after_the_model_has_changed():
    untrained = STARTER._replace(estimator=SurfaceEstimator(), is_starter=False)
    assert followed(roads(neighbours=0), untrained)[0].mean() < 0.3


def test_a_network_whose_readings_come_late_learns_too():
    assert followed(roads(), late_s=HOUR)[0].mean() < 0.3


@pytest.mark.parametrize(("hours", "flicker"), [(6, 0), (60, 0), (60, 0.1)])
def test_a_sensor_that_stuck_before_it_failed_leaves_the_offset_sound(hours, flicker):
    def reading(h):
        return np.where(h < FAILS - hours, shaded(h), shaded(FAILS - hours) + flicker * (h % 2))

    assert followed(roads(reading))[0].mean() < 0.3


@pytest.mark.parametrize(("days", "drift"), [(1, 3), (4, -3), (4, 8), (8, 3), (14, -3), (14, 3)])
def test_a_sensor_that_drifted_gives_its_true_offset_or_none(days, drift):
    error, _, typical, _ = followed(roads(lambda h: shaded(h) + np.interp(h, [FAILS - 24 * days, FAILS], [0, drift])))
    assert error.mean() < 0.4 or error == pytest.approx(typical)


def test_a_sensor_that_is_caught_reading_too_warm_takes_all_its_samples_with_it():
    error, _, typical, _ = followed(roads(lambda h: usual(h) + 3 + np.interp(h, [FAILS - 36, FAILS - 24], [0, 3])))
    assert error == pytest.approx(typical)


def test_four_days_are_too_few_to_go_by():
    error, _, typical, _ = followed(roads(fails=4 * 24))
    assert error == pytest.approx(typical)


def test_an_offset_is_not_used_once_it_is_old_or_from_a_false_time_or_the_estimate_has_other_sources():
    sites = followed(roads())[-1].sites
    slots, state = np.array([0]), sites.snapshot()
    features = estimator_features(sites.network.window(), slots)
    typical = STARTER.estimator.predict(features)

    def corrected(days=0, changes=None):
        sites.restore(deepcopy(state))
        steps = sites.state.samples["step"]
        steps[steps > 0] -= days * DAY // STEP_S
        surface, width = sites.correct(slots, features | (changes or {}), typical, typical)
        return abs(surface - typical.surface)[0], width[0]

    assert corrected()[0] > corrected(40)[0] > corrected(60)[0] == 0
    assert corrected()[1] < corrected(40)[1]
    assert corrected(-30)[0] == corrected(changes={"near.nearest_km": np.inf})[0] == 0
    assert corrected(changes={"air_temp": np.nan})[0] == 0


def test_the_engine_keeps_the_offset_through_a_restart_and_a_freed_slot_and_never_calls_the_road_safe():
    fails = 7 * 24
    first = road(fails, lambda h: usual(h) + 1, "first", minutes=60, start=EVENING - 60, lat=59.0)
    readings, monitor = together(first, roads(fails=fails, surface_state="dry")), monitor_for()
    monitor.warm_until, later = EVENING + fails * HOUR, readings.time > EVENING + fails * HOUR
    watch(readings[~later], monitor)
    monitor.forget(["first"], Outputs())
    status = [s for s in of_type(watch(readings[later], restarted(monitor)), StationStatus) if s.station == "a"][-1]
    assert (status.outlook, status.estimated) == ("unknown", True)
    assert status.surface_temp == pytest.approx(shaded(fails + 24), abs=0.4)


def test_a_state_that_was_stored_with_no_offsets_goes_on():
    readings, monitor = roads(fails=4), monitor_for()
    watch(readings[readings.time < EVENING + 8 * HOUR], monitor)
    stored, monitor = unpack(pack(monitor.snapshot())), monitor_for()
    del stored["sites"]
    monitor.restore(typed(stored, StationMonitorState))
    out = watch(readings[readings.time >= EVENING + 8 * HOUR], monitor)
    assert [s for s in of_type(out, StationStatus) if s.station == "a"][-1].estimated
    assert monitor.snapshot().sites.samples["step"].any(axis=1).tolist() == [False, *[True] * 4]
