"""What must neither stop a worker nor cost it data. The worker is cycled by hand, on a clock that the test sets."""

import json

import msgspec
import pytest

from roadwatch.models.bundle import Bundle
from roadwatch.telemetry.events import Alert, Forecast, Quarantined, event_id, moment
from tests.worker.bench import HOUR, NOW, batch, weather


def gap_alert(**changes):
    identity = {"group": "g", "device": "v", "kind": "data_gap", "start": moment(NOW)}
    return msgspec.to_builtins(Alert(id=event_id(**identity), severity="info", **identity)) | changes


@pytest.mark.parametrize(
    "changes",
    [
        {"revision": 1 << 63},
        {"revision": 1 << 70},
        {"evidence": {"count": 1 << 70}},
        {"evidence": {"trace": "x" * 900_000}},
        {"evidence": {"deep": json.loads("[" * 200 + "]" * 200)}},
        {"lat": 1e300, "lon": 0},
    ],
    ids=range(6),
)
def test_an_alert_that_a_receiver_could_not_hold_is_quarantined(bench, changes):
    bench.cycle(("v/batch", batch({"alerts": [gap_alert(**changes)]})))
    bench.cycle(("v/batch", batch({"alerts": [gap_alert()]}, 2)))
    assert len(bench.events(Quarantined)) == 1
    assert [alert.evidence for alert in bench.series.alerts("g")] == [{}]


def test_no_depth_of_nesting_in_a_bad_row_stops_the_worker(bench):
    depths = range(850, 1010)
    for depth in depths:
        bench.cycle(("v/telemetry", b'{"x":' + b"[" * depth + b"]" * depth + b"}"))
    assert len(bench.events(Quarantined)) == len(depths)


def test_a_bundle_of_another_release_is_passed_over(bench, caplog):
    bench.cycle(weather(NOW))
    bench.bundles.promote(Bundle("pavement", moment(0), moment(1), [], {}))
    bench.run_until(NOW + 900, weather(NOW + 900))
    bench.start().run_until(NOW + 1800, weather(NOW + 1800))
    assert bench.events(Forecast) and not bench.events(Quarantined)
    assert "train again" in caplog.text


def test_a_request_to_retrain_waits_for_a_models_folder_that_can_be_written(bench, monkeypatch):
    monkeypatch.setattr("roadwatch.stream.stations.monitor.FIRST_RETRAINING_S", 0)
    monkeypatch.setattr("roadwatch.stream.stations.monitor.DAY_S", HOUR)
    bench.start("defaults.pavement.retrain_days = 1")
    bench.bundles.root.write_text("in the folder's place, so that writes fail as on a full disk")
    for time in range(0, 3 * HOUR, 600):
        bench.run_until(NOW + time, weather(NOW + time))
    bench.bundles.root.unlink()
    bench.cycle(after=10)
    assert bench.bundles.due("pavement") == ["g"]


def test_what_the_broker_held_for_hours_is_no_flood(bench):
    bench.cycle(weather(NOW))
    held = [weather(NOW + second) for second in range(1, 6 * HOUR)]
    bench.start().cycle(*held, after=6 * HOUR)
    assert (bench.events(Quarantined), bench.stored()) == ([], 6 * HOUR)


def test_a_feeds_bad_device_names_are_not_remembered(bench):
    bench.cycle(
        ("feed-1/batch", batch({"time": [NOW] * 2, "device": ["s", "?" * 9999], "numbers": {"air_temp": [1, 1]}}))
    )
    assert json.loads(bench.journal.note("feed g/feed-1")) == ["s"]


def test_rubbish_does_not_fill_the_journal_while_the_console_is_away(bench, monkeypatch):
    monkeypatch.setattr("roadwatch.stream.cycle.commit.CONSOLE_BEHIND_BYTES", 10_000)
    for _ in range(50):
        bench.cycle(("v/telemetry", b"x" * 2000))
    assert bench.journal.queued_bytes["console"] < 15_000


def test_hours_without_the_worker_neither_repeat_an_icing_alert_nor_blame_the_stations(bench):
    def readings(start, end, station):
        return [weather(NOW + time, station) for time in range(start * HOUR, end * HOUR, 600)]

    for pair in zip(readings(0, 2, "a"), readings(0, 2, "b"), strict=True):
        bench.run_until(pair[0][1]["time"], *pair)
    before = [(alert.id, alert.kind, alert.end) for alert in bench.series.alerts("g")]
    assert [kind for _, kind, _ in before] == ["icing"] * 2
    bench.start().cycle(after=NOW + 8 * HOUR - bench.now)
    bench.cycle(*readings(2, 8, "a"), after=1)
    bench.cycle(*readings(2, 8, "b"), after=16)
    for pair in zip(readings(8, 9, "a"), readings(8, 9, "b"), strict=True):
        bench.run_until(pair[0][1]["time"], *pair)
    assert [(alert.id, alert.kind, alert.end) for alert in bench.series.alerts("g")] == before
    assert bench.stored() == 2 * 9 * 6


def test_an_icing_alert_that_came_and_went_without_the_worker_is_marked_late(bench):
    def road(time):
        cold = HOUR <= time < 2 * HOUR
        temperatures = {"surface_temp": (-1 if cold else 4) + time % 7 / 10, "air_temp": 3 + time % 11 / 10}
        return "s/telemetry", {"time": NOW + time, "surface_state": "wet" if cold else "dry", **temperatures}

    bench.cycle(road(0))
    bench.start().cycle(*map(road, range(600, 8 * HOUR, 600)), after=8 * HOUR)
    bench.cycle(after=40)
    assert {(alert.kind, alert.late) for alert in bench.events(Alert)} == {("icing", True), ("sensor_fault", True)}


def test_groups_that_are_turned_away_share_one_place_in_the_quarantine(bench):
    bench.cycle(*((f"<b> {n}/v/telemetry", b"{}") for n in range(9)))
    assert {event.group for event in bench.events(Quarantined)} == {"_refused"}
