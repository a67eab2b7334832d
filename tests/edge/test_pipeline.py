import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.edge.cab import describe
from roadwatch.edge.merge import Merger
from roadwatch.edge.pipeline import DevicePipeline
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.edge.thinning import to_one_hertz
from roadwatch.models.settings import GroupSettings
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import restored


def hard_stop_at_50_hertz():
    t = np.arange(0, 30, 0.02)
    forward = np.where((t >= 20) & (t < 23), -5.5, 0)
    speed = np.where(np.arange(len(t)) % 50 == 10, 72 + np.cumsum(forward) * 0.02 * 3.6, np.nan)
    return Readings.of(DUSK + t, "van", accel_x=forward, accel_y=0, accel_z=9.81, speed=speed)


def new_pipeline():
    return DevicePipeline("g", "van", GroupSettings(), ["file"])


def sent(readings, cuts):
    """With a restart at each cut."""
    batches, pipeline = [], new_pipeline()
    for start, end in itertools.pairwise([0, *sorted(cuts), len(readings)]):
        pipeline = restored(pipeline, new_pipeline())
        batches.append(pipeline.process({"file": readings[start:end]}))
    return OutboxBatch.join([*batches, pipeline.process({}, flush=True), pipeline.finish()])


@given(st.sets(st.integers(1, 1499), max_size=6))
def test_fast_samples_become_one_reading_a_second_and_an_event_however_they_are_cut(cuts):
    whole, cut = sent(hard_stop_at_50_hertz(), []), sent(hard_stop_at_50_hertz(), cuts)
    assert list(cut.readings.rows()) == list(whole.readings.rows())
    assert cut.alerts == whole.alerts
    assert len(whole.readings) == 30
    assert not np.isnan(whole.readings.columns["speed"]).any()
    assert whole.readings.columns["accel_x"][21] == -5.5
    assert len({alert.id for alert in whole.alerts}) == 1
    assert whole.alerts[-1].evidence["trace"]["t"][0] < 0


def test_jittery_one_hertz_readings_and_events_are_not_thinned():
    adas = [None, None, None, "FCW", "PCW", None]
    readings = Readings.of([0.01, 0.99, 2.0, 2.0, 2.0, 2.5], "van", speed=range(6), adas_alert=adas)
    assert list(to_one_hertz(readings, flush=True)[0].rows()) == list(readings.rows())


def test_a_stations_reading_is_passed_on_at_once():
    reading = Network(1, start=DUSK).observe(DUSK + 1)
    batch = DevicePipeline("g", "station-01", GroupSettings(), ["file"]).process({"file": reading})
    assert (len(batch.readings), batch.detected) == (1, False)


def test_sensors_that_take_turns_keep_their_times_and_a_late_fix_is_not_lost():
    merger, out = Merger(["can", "accelerometer", "gps"]), []
    for tick in range(10):
        now = tick * 0.2
        out.append(merger.merge({"accelerometer": Readings.of(now + np.arange(20) / 100, "v", accel_x=1)}, flush=False))
        out.append(merger.merge({"can": Readings.of([now + 0.105, now + 0.295], "v", speed=50)}, flush=False))
    out.append(merger.merge({"gps": Readings.of(1.2, "v", lat=55, lon=24, speed=47)}, flush=True))
    merged = Readings.concat(out)
    assert (np.diff(merged.time) > 0).all()
    assert np.allclose(merged.time[merged.columns["accel_x"] == 1], np.arange(200) / 100)
    assert np.count_nonzero(merged.columns["lat"] == 55) == 1
    assert 47 not in merged.columns["speed"], "the first source's speed is not mixed with another's"
    assert merger.merge({"gps": Readings.of(9, "v", speed=47)}, flush=False).columns["speed"].tolist() == [47]


def test_an_alerts_text_cannot_control_the_terminal():
    alert = Alert(group="g", id="a", kind="k", severity="info", device="v", start=moment(0), message="a\x1b[2J\nb")
    assert describe(alert).endswith("v: a [2J b")
