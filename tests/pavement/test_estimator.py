import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.edge.simulator.network import Network as SimulatedNetwork
from roadwatch.edge.simulator.region import DUSK
from roadwatch.models.pavement.estimator import SurfaceEstimator
from roadwatch.models.pavement.estimator_features import estimator_features
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.model import STARTER_FOLDER, PavementModel
from roadwatch.models.pavement.neighbours import Neighbours
from roadwatch.models.pavement.network import Window
from roadwatch.store.bundles import load_bundle
from roadwatch.telemetry.events import Forecast, StationStatus
from roadwatch.trainer.pavement.cases import gather, hourly_rows
from roadwatch.trainer.pavement.factors import fit_factors
from roadwatch.trainer.pavement.fit_estimator import fit_estimator
from roadwatch.trainer.report import Report
from tests.pavement.roads import EVENING, HOUR, of_type, road, together, watch

STARTER = PavementModel.of(load_bundle(STARTER_FOLDER)).estimator
RING_KM = [0, 12, -15, 20, -24, 30, -33]


def window_of(surface, air=0.0, north_km=RING_KM, age=0.0):
    """A night on a line of stations. The first is the one to estimate."""
    lat, lon = 55 + np.array(north_km) / 111.2, np.full(len(north_km), 24.0)
    values = dict.fromkeys(CANDIDATES, np.nan) | {"surface_temp": surface, "air_temp": air, "age": age}
    values |= {"dew_point": np.subtract(air, 2), "humidity": 86.0}
    hourly = {name: np.full((169, len(lat)), value, np.float32) for name, value in values.items()}
    for name in ("surface_temp", "air_temp", "dew_point"):
        hourly[name][6:18] += 5  # the day before
    return Window(EVENING + 6 * HOUR, hourly, {}, lat, lon, Neighbours.of(lat, lon))


def estimate(*arguments, estimator=STARTER, **options):
    surface, width = estimator.predict(estimator_features(window_of(*arguments, **options), np.array([0])))
    return surface[0], width[0]


@given(st.integers(0, 10_000))
def test_no_feature_depends_on_the_stations_own_surface(seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 9)
    window, station = window_of(0.0, north_km=random.choice([0, 0, 9, 40, 400, np.nan], count)), random.integers(count)
    for values in window.hourly.values():
        values[:] = np.where(random.random(values.shape) < 0.2, np.nan, random.normal(0, 3, values.shape))
    before = estimator_features(window, np.array([station]))
    window.hourly["surface_temp"][:, station] = window.hourly["age"][:, station] = np.nan
    np.testing.assert_equal(estimator_features(window, np.array([station])), before)
    surface, width = STARTER.predict(before)
    assert np.isnan(surface) == np.isnan(width) == (np.isnan(before["air_temp"]) & np.isnan(before["near.surface"]))
    assert not width <= 0


@pytest.mark.parametrize("neighbours", [2, 3, 6])
@pytest.mark.parametrize("air", [1, 6])
def test_neighbours_that_agree_show_a_road_that_is_still_frozen_under_mild_air(air, neighbours):
    assert estimate(-2.0, air, RING_KM[: neighbours + 1])[0] == pytest.approx(-2, abs=0.4)


@pytest.mark.parametrize("colder", [4, 8, 15])
def test_a_station_on_a_hill_is_as_much_colder_as_its_air_and_less_certain(colder):
    surface, width = estimate(3.0, air=[3 - colder, *[3] * 6])
    assert surface == pytest.approx(3 - colder, abs=0.8)
    assert width > estimate(3.0, air=3.0)[1]


@pytest.mark.parametrize("wrong", [-20, -6, 6, 20])
@pytest.mark.parametrize("neighbours", [1, 2, 6])
def test_a_faulty_neighbour_moves_the_estimate_little_and_widens_it(wrong, neighbours):
    north_km = RING_KM[: neighbours + 1]
    sound = estimate(1.0, north_km=north_km)
    surface, width = estimate([1, 1 + wrong, *[1] * (neighbours - 1)], north_km=north_km)
    assert abs(surface - sound[0]) < (0.5 if neighbours == 6 else 3)
    assert width > max(sound[1], abs(surface - sound[0]))


def test_a_neighbours_faulty_air_sensor_moves_the_estimate_little():
    assert estimate(1.0, air=[0, 7, 0, 0, 0, 0, 0])[0] == pytest.approx(estimate(1.0)[0], abs=0.3)


def test_the_interval_widens_as_the_neighbours_get_fewer_further_or_later_and_as_inputs_go_missing():
    def width(north_km, **options):
        return estimate(1.0, north_km=north_km, **options)[1]

    assert width(RING_KM) < width([0, 12]) < width([0, 120])
    assert width(RING_KM) < width([0]) == width([0, 900]) < width([np.nan])
    assert width(RING_KM) < width(np.multiply(RING_KM, 5))
    assert width(RING_KM) < width(RING_KM, air=[np.nan, 0, 0, 0, 0, 0, 0])
    falling = np.arange(169)[:, None]
    assert estimate(falling)[1] + 0.5 < estimate(falling, age=1.5)[1]


def test_the_sensors_of_one_place_share_one_vote():
    once = estimate([0, 2, -1, -1], north_km=[0, 12, -12, 20])
    assert estimate([0, 2, 2, 2, 2, -1, -1], north_km=[0, 12, 12, 12, 12, -12, 20])[0] == pytest.approx(
        once[0], abs=0.2
    )


def test_another_sensor_of_the_station_is_used_in_service_but_not_in_training():
    assert estimate([np.nan, -2], north_km=[0, 0])[0] == pytest.approx(-2, abs=0.7)
    rows = hourly_rows(window_of([-2, -2], north_km=[0, 0]), np.arange(2))
    assert np.isnan(rows["near.surface"]).all()
    assert rows["place"].tolist() == [0, 0]


@pytest.mark.parametrize("weather", [{}, {"air_temp": None, "dew_point": None, "wind_speed": 2.0}])
def test_the_engine_estimates_from_the_neighbours_and_never_calls_the_road_safe(weather):
    others = [road(3, (9.0, 8.0), f"n{i}", lat=55.1 + i / 10, air_temp=(12.0, 11.0)) for i in range(3)]
    out = watch(together(road(3, None, **{"air_temp": (12.0, 11.0), "surface_state": "dry"} | weather), *others))
    statuses = [status for status in of_type(out, StationStatus) if status.station == "a"]
    assert statuses[-1].surface_temp == pytest.approx(8, abs=0.7)
    assert {(status.outlook, status.estimated) for status in statuses} == {("unknown", True)}


def test_a_station_whose_two_sensors_have_both_failed_is_estimated_from_the_neighbours():
    lanes = [road(3, 85.0, sensor=name, air_temp=(12.0, 11.0), dew_point=None) for name in ("lane", "deck")]
    others = [road(3, (9.0, 8.0), f"n{i}", lat=55.1 + i / 10, air_temp=(12.0, 11.0)) for i in range(3)]
    status = [s for s in of_type(watch(together(*lanes, *others)), StationStatus) if s.station == "a"][-1]
    assert (status.outlook, status.estimated, status.surface_temp) == ("unknown", True, pytest.approx(8, abs=0.7))


def test_a_silent_station_gets_no_estimate_from_its_neighbours():
    out = watch(together(road(1, None), road(6, (9.0, 8.0), "b", lat=55.1)))
    issued = [forecast.issued.timestamp() for forecast in of_type(out, Forecast) if forecast.station == "a"]
    assert EVENING <= max(issued) < EVENING + 3 * HOUR


def test_training_has_the_features_that_the_engine_has_when_the_sensor_is_gone(monkeypatch):
    readings = SimulatedNetwork(4, start=DUSK - 30 * HOUR, interval=900).observe(DUSK)
    gone = readings.device == readings.device[0]
    streamed, predict = [], SurfaceEstimator.predict
    monkeypatch.setattr(SurfaceEstimator, "predict", lambda self, f: streamed.append(f) or predict(self, f))
    watch(readings.with_columns({"surface_temp": np.where(gone, np.nan, readings.column("surface_temp"))}))
    trained = gather(readings)[1].query("station == 0").iloc[-1]
    assert not np.isnan(trained["near.surface"])
    for name, values in streamed[-1].items():
        np.testing.assert_allclose(values, trained[name], atol=1e-3, err_msg=name)


def simulated_sites(offsets, hours=300):
    """Each site's surface is off its neighbours' by its own offset, and colder where its air is damper."""
    random, place = np.random.default_rng(0), np.tile(np.arange(len(offsets)), hours)
    air, damper = random.normal(3, 5, len(place)), random.normal(0, 5, len(place))
    humidity = random.uniform(40, 100, len(place))
    near = air + (70 - humidity) / 5
    return pd.DataFrame(
        {
            "time": 1.7e9 + 3600 * np.repeat(np.arange(hours), len(offsets)),
            "place": place,
            "air_temp": air,
            "humidity": humidity,
            "humidity.local": damper,
            "surface_temp": near + np.array(offsets)[place] - damper / 10,
            "near.surface": near,
            "near.plain": near,
            "near.count": 6,
            "near.km": 20,
            "near.spread": place / 10,
        }
    )


def test_the_trees_learn_from_the_neighbours_and_are_reported_beside_the_naive_answers():
    report = Report("Pavement")
    weather, neighbours = fit_factors(simulated_sites([0, 0, 0, 0]), {}, report).scores
    assert (weather.baseline_name, neighbours.baseline_name) == ("the air temperature", "distance-weighting")
    assert neighbours.value < neighbours.baseline / 2
    assert all(words in report.html() for words in ("weighted by distance", "split in two", "80% interval held"))


def test_a_sites_own_offset_is_neither_learned_nor_hidden_from_the_score_and_the_interval():
    factors = fit_factors(simulated_sites([2, -2, 2, -2]), {})
    assert factors.scores[1].value == pytest.approx(2, abs=0.2)
    assert factors.estimator.widening.neighbours > 2
    assert factors.estimator.predict(dict(simulated_sites([0, 0])[:1].items())).width > 1.7


def test_trees_that_lose_to_the_air_at_other_sites_are_left_out():
    rows = simulated_sites([0, 0])
    rows["surface_temp"] = rows["air_temp"] + np.where(rows["place"], 1, -1)
    estimator = SurfaceEstimator.from_files(fit_factors(rows, {}).estimator.to_files())
    assert estimator.predict({"air_temp": [4.0], "humidity": [50]}).surface == [4]


def test_the_trees_see_only_the_key_factors():
    estimator = fit_estimator(simulated_sites([0, 0], hours=20), ["air_temp", "humidity"])
    for trees in (estimator.weather_trees, estimator.neighbour_trees):
        assert {name.split(".")[0] for name in trees.inputs} & set(CANDIDATES) == {"air_temp", "humidity"}


@pytest.mark.parametrize("mae", [3.0, float("nan")])
def test_an_estimator_of_version_1_works_as_it_did_and_gains_the_neighbours(mae):
    booster = xgboost.train({"base_score": 0}, xgboost.DMatrix([[0, 50], [0, 80]] * 9, [3, -1] * 9), 30)
    booster.set_attr(roadwatch=json.dumps({"version": 1, "factors": ["air_temp", "humidity"], "mae": mae}))
    old = SurfaceEstimator.from_files({"surface_now.ubj": bytes(booster.save_raw("ubj"))})
    for estimator in (old, SurfaceEstimator.from_files(old.to_files())):
        surface, width = estimate(np.nan, air=5.0, estimator=estimator)
        assert surface == pytest.approx(4, abs=0.01)
        assert (
            width
            > (2 if mae == 3 else 1) * estimate(np.nan, air=5.0, estimator=replace(old, widening=STARTER.widening))[1]
        )
        assert estimate(6.0, air=5.0, estimator=estimator)[0] == pytest.approx(6, abs=0.1)
