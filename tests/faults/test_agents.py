"""Agents that were away, wiped or cloned. The vehicles are simulated."""

import shutil
import time

import msgspec
import pytest

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.telemetry.readings import Readings
from tests.edge.desk import batches_in
from tests.rig import Rig, write_recording
from tests.servers import wait_for

DAY = 86_400


@pytest.fixture
def rig(tmp_path, mosquitto, influx):
    with Rig(tmp_path, mosquitto, influx) as rig:
        yield rig


def drive(seconds, ago, seed=0):
    return Fleet(1, start=int(time.time()) - ago, seed=seed).drive(seconds)


def append(path, readings):
    with path.open("ab") as file:
        file.write(msgspec.json.Encoder().encode_lines(list(readings.rows())))


def test_a_week_offline_is_caught_up_behind_the_live_readings(rig):
    shift = drive(2 * 3600, ago=7 * DAY)
    week = Readings.concat([Readings(shift.time + day * DAY, shift.device, shift.columns) for day in range(7)])
    log = write_recording(rig.folder / "log.jsonl", week)
    listener = rig.listen("ack", "batch")
    agent = rig.agent("agent", f"follow:{log}", "--group", "g", "--device", "van-01")
    wait_for(lambda: "No worker answers" in agent.log.read_text(), "the agent to see that nobody answers")
    live = drive(20, ago=20, seed=1)
    append(log, live)
    time.sleep(3)
    rig.worker()
    rig.wait_for_count("g", len(week) + len(live))

    first_times = [batch.time[0] for _, batch in batches_in(listener.messages) if batch.time]
    assert first_times.index(live.time[0]) < first_times.index(max(t for t in first_times if t < live.time[0]))
    rig.wait_until_stored()
    backlog = [alert for alert in rig.series().alerts("g") if alert.start.timestamp() < live.time[0]]
    assert backlog
    assert all(alert.late for alert in backlog)


def test_a_wiped_agent_that_numbers_from_zero_is_heard(rig):
    rig.worker()
    readings = drive(3000, ago=4000)
    for part in (readings[:2000], readings[1500:]):
        rig.send("agent", write_recording(rig.folder / "part.jsonl", part), "--group", "g")
        shutil.rmtree(rig.folder / "agent")
    rig.wait_for_count("g", len(readings))
    assert "device_conflict" not in {alert.kind for alert in rig.series().alerts("g")}


def test_two_agents_with_one_id_both_deliver_and_are_reported(rig):
    rig.worker()
    listener, readings = rig.listen("alerts"), drive(600, ago=1000)
    for turn in range(6):
        part = write_recording(rig.folder / f"{turn}.jsonl", readings[turn * 100 : (turn + 1) * 100])
        rig.send(f"agent-{turn % 2}", part, "--group", "g")
    rig.wait_for_count("g", len(readings))
    wait_for(lambda: [alert.kind for alert in listener.alerts()].count("device_conflict") == 1, "the conflict alert")


def test_two_live_clones_of_one_folder_both_deliver_and_are_reported(rig):
    rig.worker()
    listener, readings = rig.listen("alerts"), drive(60, ago=9000)
    rig.send("agent-0", write_recording(rig.folder / "first.jsonl", readings[:20]), "--group", "g")
    shutil.copytree(rig.folder / "agent-0", rig.folder / "agent-1")
    logs = [rig.folder / f"{clone}.jsonl" for clone in range(2)]
    for clone, log in enumerate(logs):
        log.touch()
        (rig.folder / f"agent-{clone}" / "roadwatch.toml").write_text("[agent]\nsend_interval_s = 0\n")
        rig.agent(f"agent-{clone}", f"follow:{log}", "--group", "g", "--device", "van-01")
    for turn in range(4):
        append(logs[turn % 2], readings[20 + 10 * turn : 30 + 10 * turn])
        rig.wait_for_count("g", 30 + 10 * turn)
    wait_for(lambda: [alert.kind for alert in listener.alerts()].count("device_conflict") == 1, "the conflict alert")


def test_an_agent_says_what_the_worker_refused_each_time_that_it_is_run(rig):
    rig.worker()
    rows = "".join(f"van,{year}-01-01T00:00:0{second}Z,0\n" for year in (1985, 2025) for second in range(3))
    (path := rig.folder / "van.csv").write_text(f"device,time,speed\n{rows}")
    for run in (1, 2):
        agent = rig.agent("agent", path, "--group", "g")
        assert agent.process.wait(90) == 1
        assert agent.log.read_text().count("refused at least 3 readings: its time is before 1990") == run
    assert "has everything" not in agent.log.read_text()
    rig.wait_for_count("g", 3)
