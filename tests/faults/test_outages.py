"""Servers and disks that fail for a while, and files that are damaged. The fleet is simulated."""

import resource
import time

import pytest

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.models.bundle import Bundle
from roadwatch.store.bundles import Bundles
from roadwatch.telemetry.events import moment
from roadwatch.testing import replay
from tests.rig import Rig, write_recording
from tests.servers import free_port, wait_for


@pytest.fixture(scope="module")
def hour():
    return Fleet(8, seed=3).drive(3600)


@pytest.fixture
def rig(tmp_path, mosquitto, influx):
    with Rig(tmp_path, mosquitto, influx) as rig:
        yield rig


def says(process, words):
    wait_for(lambda: words in process.log.read_text(), f"the log to say {words!r}")


def test_an_hour_without_influxdb_delays_no_alert_and_loses_nothing(rig, influx, hour):
    worker, listener = rig.worker("--clock", "data"), rig.listen("alerts")
    influx.kill()
    rig.send("agent", write_recording(rig.folder / "hour.jsonl", hour), "--group", "g")
    expected = replay(hour, group="g")
    wait_for(lambda: len(listener.alerts()) == len(expected.revisions), "every alert on MQTT")
    worker.kill()
    rig.restart(worker)
    influx.start()
    rig.wait_for_count("g", len(hour))
    rig.wait_for_alerts("g", expected.alerts)


def test_a_full_journal_pushes_back_on_the_agent(rig, influx, hour):
    rig.config.write_text("[worker]\nmax_backlog_mb = 0.5\n")
    influx.kill()
    worker, client = rig.worker("--clock", "data"), rig.listen("status")
    agent = rig.agent("agent", write_recording(rig.folder / "hour.jsonl", hour), "--group", "g")
    says(worker, "journal is full")
    client.publish("plain/v/telemetry", {"time": time.time(), "speed": 5})
    time.sleep(1)
    assert agent.running
    influx.start()
    rig.wait_for_count("g", len(hour))
    rig.wait_for_count("plain", 1)


def test_a_worker_whose_disk_is_full_acknowledges_nothing_until_it_has_room(rig, hour):
    worker = rig.worker("--clock", "data")
    # Writes past 10 kB fail, as on a full disk, with no need for root.
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (10_000, resource.RLIM_INFINITY))
    agent = rig.agent("agent", write_recording(rig.folder / "hour.jsonl", hour), "--group", "g")
    says(worker, "cannot be written")
    assert agent.running
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    rig.wait_for_count("g", len(hour))
    rig.wait_for_alerts("g", replay(hour, group="g").alerts)


def test_a_damaged_journal_is_refused_and_agents_go_on_with_a_new_one(rig, roadwatch, hour):
    worker = rig.worker("--clock", "data")
    rig.send("agent", write_recording(rig.folder / "1.jsonl", hour[:8000]), "--group", "g", "--device", "feed-1")
    rig.wait_for_count("g", 8000)
    worker.process.terminate()
    assert worker.process.wait(60) == 0
    journal = rig.data / "journal.sqlite"
    damaged = journal.read_bytes()[:4096] + b"\xff" * (journal.stat().st_size - 4096)
    journal.write_bytes(damaged)
    assert "is damaged" in roadwatch("serve", *rig.store_flags, "--broker", rig.url, status=1).stderr
    assert journal.read_bytes() == damaged
    journal.unlink()
    rig.restart(worker)
    rig.send("agent", write_recording(rig.folder / "2.jsonl", hour[8000:]), "--group", "g", "--device", "feed-1")
    rig.wait_for_count("g", len(hour))


def test_a_damaged_bundle_is_reported_and_the_worker_goes_on(rig, hour):
    bundle = Bundle("drivers", moment(0), moment(1), [], {"trees.json": b"{}"})
    (Bundles(rig.data / "models").promote(bundle) / "trees.json").write_bytes(b"{")
    worker = rig.worker("--clock", "data")
    rig.send("agent", write_recording(rig.folder / "hour.jsonl", hour), "--group", "g")
    rig.wait_for_count("g", len(hour))
    assert worker.log.read_text().count("trees.json is damaged") == 1


def test_a_second_serve_on_the_same_folder_is_refused(rig, roadwatch):
    worker = rig.worker()
    assert "another `roadwatch serve`" in roadwatch("serve", *rig.store_flags, "--broker", rig.url, status=1).stderr
    assert worker.running


def test_stopping_the_worker_in_mid_flow_repeats_no_alert_on_mqtt(tmp_path, mosquitto, hour):
    with Rig(tmp_path, mosquitto) as rig:
        worker, listener = rig.worker("--clock", "data"), rig.listen("alerts")
        listener.client.message_callback_add("roadwatch/v1/g/+/alerts", stop_at_first(worker.process, listener))
        rig.agent("agent", write_recording(rig.folder / "hour.jsonl", hour), "--group", "g")
        assert worker.process.wait(90) == 0
        rig.restart(worker)
        rig.wait_for_count("g", len(hour))
        expected = sorted((alert.id, alert.revision) for alert in replay(hour, group="g").revisions)
        wait_for(lambda: len(listener.alerts()) >= len(expected), "every alert on MQTT")
        assert sorted((alert.id, alert.revision) for alert in listener.alerts()) == expected


def stop_at_first(process, listener):
    def hear(_, __, message):
        if not listener.messages:
            process.terminate()
        listener.messages.append((message.topic, bytes(message.payload)))

    return hear


def test_an_unknown_country_is_refused_before_the_first_vehicle_comes(roadwatch, tmp_path):
    (tmp_path / "roadwatch.toml").write_text(f'[broker]\nembedded_port = {free_port()}\n[groups.g]\ncountry = "XX"\n')
    assert "no calendar for 'XX'" in roadwatch("serve", "--only", "worker", status=2).stderr
