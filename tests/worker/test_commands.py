"""`record`, `replay --to`, `import` and retraining, against a running worker. The data is simulated."""

import signal
import time

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.store.bundles import Bundles
from roadwatch.testing import replay
from tests.rig import Rig, essentials, write_recording
from tests.servers import ROADWATCH, Process, wait_for

DAY = 86_400


def test_what_is_replayed_to_a_broker_and_recorded_replays_alike(tmp_path, mosquitto, roadwatch):
    readings = Fleet(5).drive(1200)
    expected = replay(readings, group="g").alerts
    recorder = Process([*ROADWATCH, "record", "live.jsonl.gz", "--broker", mosquitto.url], tmp_path / "record")
    with Rig(tmp_path, mosquitto) as rig, recorder:
        rig.worker("--clock", "data")
        wait_for(lambda: "Recording" in recorder.log.read_text(), "the recorder")
        file = write_recording(tmp_path / "fleet.jsonl", readings)
        roadwatch("replay", file, "--to", mosquitto.url, "--group", "g", "--speed", 600)
        rig.wait_for_count("g", len(readings))
        rig.wait_for_alerts("g", expected)
        recorder.process.send_signal(signal.SIGINT)
        assert recorder.process.wait(60) == 0
        assert essentials(replay(tmp_path / "record/live.jsonl.gz", group="g").alerts) == essentials(expected)
        assert len(rig.export("alerts")) == len(expected)
        assert len(rig.export("trips", "--device", "van-01")) == 1
        (tmp_path / "exported.csv").write_text(roadwatch("export", "readings", *rig.store_flags).stdout)
        assert essentials(replay(tmp_path / "exported.csv", group="g").alerts) == essentials(expected)


def test_imported_history_is_stored_quietly_and_trains_a_model_that_goes_live(tmp_path, mosquitto, roadwatch):
    history = Network(8, start=DUSK - 21 * DAY, interval=1800).observe(DUSK + 8 * 3600)
    with Rig(tmp_path, mosquitto) as rig:
        listener = rig.listen("alerts", "events")
        roadwatch("import", write_recording(tmp_path / "history.jsonl", history), "--group", "g", *rig.store_flags)
        assert rig.count("g") == len(history)
        worker = rig.worker("--clock", "data")
        assert "another `roadwatch serve`" in roadwatch("import", "history.jsonl", *rig.store_flags, status=1).stderr

        wait_for(lambda: "now uses the pavement bundle 2" in worker.log.read_text(), "a retrained bundle", 200)
        assert Bundles(rig.data / "models").due("pavement") == []
        with_alerts = [
            m["body"]
            for m in listener.heard("events")
            if any(e["type"] == "alert" for e in m["body"].get("events", []))
        ]
        assert with_alerts
        assert all(event_batch["quiet"] for event_batch in with_alerts)
        assert listener.alerts() == []

        roadwatch("models", "rollback", "pavement", "--group", "g", "--data", rig.data)
        wait_for(lambda: "bundle that is built in" in worker.log.read_text(), "the rollback")


def test_an_episode_goes_on_across_a_kill_with_plain_json_that_the_broker_held(tmp_path, mosquitto):
    with Rig(tmp_path, mosquitto) as rig:
        worker, client, now = rig.worker(), rig.listen("alerts"), int(time.time())
        fast = [{"time": now - 60 + second, "speed": 90 + second % 2, "speed_limit": 50} for second in range(30)]
        client.publish("g/v/telemetry", fast)
        (opened,) = wait_for(client.alerts, "the alert to open")
        rig.wait_until_stored()
        worker.kill()
        client.publish(
            "g/v/telemetry",
            [{"time": now - 30 + s, "speed": max(90 - 5 * s, 30), "speed_limit": 50} for s in range(28)],
        )
        rig.restart(worker)
        wait_for(lambda: any(alert.end for alert in client.alerts()), "the alert to end")
        assert {(alert.id, alert.kind) for alert in client.alerts()} == {(opened.id, "speeding")}


def test_export_from_a_mistyped_folder_is_an_error(roadwatch):
    assert "holds no series" in roadwatch("export", "alerts", "--data", "nowhere", status=2).stderr
