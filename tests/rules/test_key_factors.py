import numpy as np
import pandas as pd
import pytest

from roadwatch.models.pavement import estimator
from roadwatch.models.pavement.estimator import SurfaceEstimator
from roadwatch.models.pavement.grades import Grading
from roadwatch.models.pavement.key_factors import select_factors
from roadwatch.telemetry.errors import InputError
from roadwatch.trainer.pavement.factors import fit_factors
from roadwatch.trainer.report import Report


def simulated_hours(count=1500, seed=0):
    """The surface follows the air and the humidity. Pressure, wind and rain are noise."""
    random = np.random.default_rng(seed)
    air, humidity = random.normal(3, 5, count), random.uniform(40, 100, count)
    return pd.DataFrame(
        {
            "time": 1.7e9 + 3600 * np.arange(count),
            "place": 0,
            "air_temp": air,
            "humidity": humidity,
            "pressure": random.normal(1000, 10, count),
            "wind_speed": random.gamma(2, 2, count),
            "precipitation": random.exponential(1, count) * (random.random(count) < 0.1),
            "visibility": 2000.0,
            "surface_temp": air + (70 - humidity) / 5 + random.normal(0, 0.5, count),
        }
    )


@pytest.fixture(scope="module")
def fitted():
    report = Report("Pavement")
    return fit_factors(simulated_hours(), {}, report), report.html()


def test_zero_degrees_is_in_the_freezing_grade():
    grading = Grading.of("surface_temp", np.empty(0), {})
    grades = grading.grade(np.array([0, 0.1, 13.9, 14, 22, np.nan]))
    np.testing.assert_equal(grades, [0, 1, 1, 2, 3, np.nan])
    assert [grading.name(grade) for grade in (0, 1, 3)] == ["up to 0 °C", "0 to 13.9 °C", "over 21.9 °C"]


def test_edges_are_the_given_ones_or_span_the_data_but_for_wild_readings():
    values = np.append(np.linspace(0, 8, 1000), 110)
    assert Grading.of("wind_speed", values, {"wind_speed": [5, 2]}).edges == (2, 5)
    assert Grading.of("wind_speed", values, {}).edges == pytest.approx(range(1, 8), abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_the_factors_behind_the_surface_are_key_and_noise_is_not(seed):
    assert select_factors(simulated_hours(seed=seed), {}).key == ["air_temp", "humidity"]


def test_hours_that_all_have_one_surface_grade_fall_back_on_correlation():
    hours = simulated_hours()
    assert "air_temp" in select_factors(hours.assign(surface_temp=hours.surface_temp / 5 - 20), {}).key


def test_the_model_beats_the_air_temperature_on_later_hours_and_is_shown_beside_its_rivals(fitted):
    factors, html = fitted
    (score,) = factors.scores
    assert score.value < 0.6 < 2 < score.baseline
    assert score.cases == 500
    for words in ("Pearson", "GBDT on every factor", "Random forest", "Linear regression", "measured: dew point, vis"):
        assert words in html


def test_the_estimate_follows_the_air_into_weather_colder_than_any_seen(fitted):
    assert fitted[0].estimator.predict({"air_temp": [-30], "humidity": [70]}).surface == pytest.approx([-30], abs=1.5)


def test_a_missing_sensor_gives_a_middling_estimate_but_none_without_the_air(fitted):
    without_humidity, without_air = fitted[0].estimator.predict({"air_temp": [3, np.nan]}).surface
    assert without_humidity == pytest.approx(3, abs=2)
    assert np.isnan(without_air)


def test_a_saved_estimator_is_the_same_and_another_version_is_refused(fitted, monkeypatch):
    original, weather = fitted[0].estimator, {"air_temp": [1, -4], "humidity": [90, 50]}
    saved = original.to_files()
    loaded = SurfaceEstimator.from_files(saved)
    assert (loaded.factors, loaded.widening) == (original.factors, original.widening)
    np.testing.assert_equal(loaded.predict(weather), original.predict(weather))
    monkeypatch.setattr(estimator, "VERSION", 3)
    with pytest.raises(InputError, match="train again"):
        SurfaceEstimator.from_files(saved)


def test_a_model_that_is_no_better_than_the_naive_answer_is_called_so():
    report = Report("Pavement")
    assert fit_factors(simulated_hours(300)[["time", "place", "pressure", "surface_temp"]], {}, report).key == [
        "pressure"
    ]
    assert "no better than taking the earlier mean" in report.html()


@pytest.mark.parametrize(
    "reduce",
    [
        lambda hours: hours[:0],
        lambda hours: hours[:25],
        lambda hours: hours[["time", "place", "surface_temp"]],
        lambda hours: hours.assign(surface_temp=np.nan),
        lambda hours: hours.assign(surface_temp=1.0),
        lambda hours: hours.assign(air_temp=hours.air_temp[:500]),
    ],
)
def test_too_little_data_gives_no_estimator_and_says_so(reduce):
    report = Report("Pavement")
    factors = fit_factors(reduce(simulated_hours()), {}, report)
    assert (factors.estimator, factors.scores) == (None, [])
    assert "Too few hours" in report.html()
