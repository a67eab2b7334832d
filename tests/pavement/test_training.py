import gzip
import json
from dataclasses import asdict, replace
from itertools import pairwise

import numpy as np
import pytest

from roadwatch.app.recordings import retrainer
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.models.bundle import REPORT_FILE
from roadwatch.models.pavement.features import Features
from roadwatch.models.pavement.forecaster import Forecaster
from roadwatch.models.pavement.model import STARTER_FOLDER, PavementModel
from roadwatch.models.settings import GroupSettings
from roadwatch.store.bundles import load_bundle
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Forecast, ModelStatus
from roadwatch.trainer.pavement import cases as cases_module
from roadwatch.trainer.pavement.cases import CaseHistory, gather
from roadwatch.trainer.pavement.fit import fit_forecaster
from roadwatch.trainer.pavement.training import train
from tests.pavement.roads import DAY, HOUR, monitor_for, of_type, road, together, watch

SETTINGS = GroupSettings()


@pytest.fixture(scope="module")
def history():
    return Network(3, start=DUSK - 14 * DAY, interval=1800).observe(DUSK)


def test_training_and_streaming_compute_the_same_features(monkeypatch):
    readings = Network(4, start=DUSK - 30 * HOUR, interval=900).observe(DUSK)
    readings = readings[(readings.time < DUSK - 9 * HOUR) | (readings.time > DUSK - 6 * HOUR)]
    monitor, streamed, predict = monitor_for(), [], Forecaster.predict

    def spy(forecaster, features):
        if monitor._network.time % HOUR == 0 and monitor._network.fresh().all():
            streamed.append(features)
        return predict(forecaster, features)

    monkeypatch.setattr(Forecaster, "predict", spy)
    watch(readings, monitor)
    cases, _ = gather(readings)
    trained, streamed = cases.features[~cases.cold_start & (cases.time % HOUR == 0)], Features.concat(streamed)
    assert len(trained) == len(streamed) > 100
    np.testing.assert_equal(trained.state, streamed.state)
    np.testing.assert_equal(trained.ahead, streamed.ahead)


def test_a_history_that_grows_gives_the_cases_of_the_whole_and_forgets_its_start(history, monkeypatch):
    monkeypatch.setattr(cases_module, "MAX_CASES", 200)  # so that earlier hours must give up cases to later ones
    start = history.time[0] // HOUR * HOUR
    readings, growing = history[history.time <= start + 4 * DAY], CaseHistory()
    for first, last in pairwise(start + np.array([-1, 30, 31, 70, 96]) * HOUR):
        growing.add(readings[(readings.time > first) & (readings.time <= last)])
    (cases, hourly), (expected, expected_hourly) = growing.cases(), gather(readings)
    np.testing.assert_equal(asdict(cases), asdict(expected))
    np.testing.assert_allclose(hourly, expected_hourly, atol=1e-5)

    growing.add(history[(history.time > start + 4 * DAY) & (history.time <= start + 5 * DAY)], since=start + 2 * DAY)
    cases, hourly = growing.cases()
    assert cases.time.min() == hourly["time"].min() == start + 2 * DAY
    assert len(hourly) == (~cases.cold_start).sum()


def test_a_trained_bundle_beats_no_change_and_goes_live_without_a_restart(history):
    bundle = train(history, SETTINGS)
    assert all(score.value < score.baseline for score in bundle.scores[:4])
    assert all(part in bundle.files[REPORT_FILE].decode() for part in ("Pearson", "The forecast", "As yesterday"))
    monitor, readings = monitor_for(), road(4, (6.0, 4.0), start=DUSK)
    watch(readings[:8], monitor)
    out = Outputs()
    monitor.install(bundle, out)
    assert of_type(watch(readings[8:], monitor), Forecast)[-1] != of_type(watch(readings), Forecast)[-1]
    monitor.install(None, out)
    assert [status.bundle for status in of_type(out, ModelStatus)] == [bundle.id, "starter"]

    earlier, monitor = road(4, (6.0, 4.0), start=DUSK - DAY), monitor_for()
    monitor.install(bundle, out)
    assert watch(earlier, monitor).events == watch(earlier).events, "a bundle forecast hours that it learned from"


def test_a_model_that_loses_to_no_change_is_refused():
    def swinging_then_still(hours):
        return 5 + np.where(hours < 8 * 24, 5 * np.sin(hours * np.pi / 12), 0.02 * np.sin(hours))

    with pytest.raises(InputError, match="worse on its last fifth"):
        train(road(10 * 24, swinging_then_still, minutes=60), SETTINGS)


def test_retraining_promotes_only_what_wins_on_hours_that_it_did_not_learn_from(history):
    better = retrainer(SETTINGS)(history, None)
    against = [score for score in better.scores if score.baseline_name == "the starter model"]
    assert np.mean([score.value / score.baseline for score in against]) < 1
    assert better.trained_until.timestamp() <= history.time[-1] - 47 * HOUR
    assert retrainer(SETTINGS)(history, better) is None


def test_the_forecaster_sees_only_the_key_factors_and_no_later_reading(history):
    cases, _ = gather(history)
    start = history.time[0] + 3 * DAY
    earlier = cases.before(start)
    assert np.isnan(earlier.change[:, earlier.time == start - HOUR]).all()
    quantities = {name.split(".")[0] for name in fit_forecaster(earlier, ["dew_point"]).change.imputer.names}
    assert "dew_point" in quantities
    assert not quantities & {"air_temp", "wind_speed", "precipitation"}


@pytest.mark.parametrize(
    ("readings", "complaint"),
    [
        (road(30, (6.0, 1.0)), "too little history"),
        (road(0, 6.0), "too little history"),
        (road(30, None), "no reading has a surface_temp"),
        (road(30, 85.0), "failed the sensor checks"),
    ],
)
def test_a_history_that_cannot_teach_is_refused(readings, complaint):
    with pytest.raises(InputError, match=complaint):
        train(readings, SETTINGS)
    assert retrainer(SETTINGS)(readings, None) is None


def test_one_station_with_only_a_surface_sensor_can_be_trained_on(history):
    one = history[history.device == "station-01"]
    bundle = train(type(one)(one.time, one.device, {"surface_temp": one.column("surface_temp")}), SETTINGS)
    assert PavementModel.of(bundle).estimator is PavementModel.of(bundle).water is None
    assert bundle.scores[0].value < bundle.scores[0].baseline


def test_the_starter_is_small_and_knows_nothing_of_the_scored_months():
    assert sum(file.stat().st_size for file in STARTER_FOLDER.iterdir()) < 5e6
    assert load_bundle(STARTER_FOLDER).trained_until.year == 2021


def test_a_networks_own_wet_hours_are_learned_and_beat_no_change():
    """This road is sprayed every night."""
    state = lambda hours: np.where((hours % 24 > 6) & (hours % 24 < 14), "wet", "dry").tolist()  # noqa: E731
    course = lambda hours: (5 + 3 * np.cos((hours - 19) * np.pi / 12) + 0.2 * np.sin(hours)).round(1)  # noqa: E731
    roads = together(
        *(road(14 * 24, course, name, 60, surface_state=state, lat=55 + n) for n, name in enumerate("abc"))
    )
    [score] = [score for score in train(roads, SETTINGS).scores if "wet road" in score.name]
    assert score.value < score.baseline / 3


def test_a_bundle_of_the_first_version_forecasts_with_the_starters_water_model():
    starter = load_bundle(STARTER_FOLDER)
    description = json.loads(gzip.decompress(starter.files["forecaster.json.gz"])) | {"version": 1}
    del description["network"]
    files = {name: content for name, content in starter.files.items() if not name.startswith("water")}
    monitor, readings = monitor_for(), road(3, (2.0, 0.3), surface_state="wet")
    files["forecaster.json.gz"] = gzip.compress(json.dumps(description).encode())
    monitor.install(replace(starter, files=files), Outputs())
    old, new = (of_type(watch(readings, each), Forecast)[-1] for each in (monitor, monitor_for()))
    assert old.surface_temp != new.surface_temp
    assert (old.surface_temp[2], old.p_ice[2]) == pytest.approx((new.surface_temp[2], new.p_ice[2]), abs=0.4)
