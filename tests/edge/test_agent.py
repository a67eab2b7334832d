"""The command, as a process, on a real broker."""

import json
import os
import pty
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from roadwatch.backoff import Backoff
from roadwatch.broker import delivery
from roadwatch.broker.settings import BrokerSettings
from roadwatch.edge.clock import AgentClock
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.edge.uplink import Uplink
from roadwatch.models.driving.detector import Detector
from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.store.outbox.outbox import Outbox
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import Status
from tests.edge.desk import Desk, as_json_lines
from tests.servers import ROADWATCH, wait_for
from tests.slow_link import SlowLink

HARD_STOP = [70, 70, 70, 70, 50, 30, 10, 0, 0, 0]


def reckless_drive(seconds):
    fleet = Fleet(1)
    fleet.temper[:] = 5
    return fleet.drive(seconds)


def send(agent, readings):
    agent.stdin.write(as_json_lines(readings))
    agent.stdin.flush()


def end_input(agent):
    agent.stdin.close()
    agent.stdin = None
    return agent.wait(90)


def test_a_feed_is_delivered_as_it_is_once_and_marked_final(tmp_path, desk, start_agent):
    drive = Fleet(30).drive(150)
    (tmp_path / "fleet.jsonl").write_text(as_json_lines(drive))
    assert start_agent("fleet.jsonl").wait(90) == 0
    assert list(desk.readings.rows()) == list(drive.rows())
    assert [r.batch.final for r in desk.received] == [False] * (len(desk.received) - 1) + [True]
    assert {(r.sender[:5], r.lane, r.batch.detected) for r in desk.received} == {("feed-", 0, False)}

    more = Fleet(30, start=DUSK + 150).drive(5)
    (tmp_path / "fleet.jsonl").write_text(as_json_lines(drive) + as_json_lines(more))
    assert start_agent("fleet.jsonl").wait(90) == 0
    assert len(desk.readings) == len(drive) + len(more)


def test_kills_lose_and_repeat_no_reading_and_no_alert(tmp_path, desk, start_agent):
    drive = reckless_drive(3000)
    (tmp_path / "van.jsonl").write_text(as_json_lines(drive))
    pauses = random.Random(0)
    for _ in range(3):
        before, agent = len(desk.received), start_agent("van.jsonl", "--speed", 500, send_interval_s=0)
        wait_for(lambda before=before, agent=agent: len(desk.received) > before or agent.poll() == 0, "progress")
        time.sleep(pauses.uniform(0, 0.5))
        agent.kill()
        agent.wait()
    assert 0 < len(desk.readings) < len(drive)
    wait_for(lambda: not desk.statuses[-1].online, "the last will")
    assert start_agent("van.jsonl").wait(90) == 0

    detector = Detector("g", DrivingSettings())
    expected = detector.process(drive) + detector.finish()
    assert len(expected) > 10
    assert msgspec.json.encode(desk.alerts) == msgspec.json.encode(expected)
    assert list(desk.readings.rows()) == list(drive.rows())
    assert all(received.batch.detected for received in desk.received)
    told = (tmp_path / "cab.log").read_text().splitlines()
    assert len(told) == len(set(told)) > 3


def test_an_episode_left_open_is_ended_when_the_agent_is_given_another_source(tmp_path, desk, start_agent):
    agent = start_agent("-", "--device", "van")
    send(agent, Readings.of(DUSK + np.arange(30), "van", speed=90, speed_limit=50))
    wait_for(lambda: desk.alerts, "the speeding to begin")
    agent.kill()
    agent.wait()
    (tmp_path / "van.csv").write_text(f"time,speed\n{DUSK - 86_400},0\n")
    assert start_agent("van.csv").wait(90) == 0
    assert desk.alerts[-1].end == moment(DUSK + 29)
    assert len(desk.readings) == 31


def test_the_cab_is_told_with_no_network_and_the_worker_later(tmp_path, mosquitto, start_agent):
    mosquitto.kill()
    script = "import sys; open('heard.json', 'w').write(sys.stdin.read())"
    agent = start_agent("-", "--device", "van", cab_command=json.dumps([sys.executable, "-c", script]))
    driver = "$(touch shell)\x1b[2J"
    send(agent, Readings.of(time.time() - 10 + np.arange(10), "van", speed=HARD_STOP, driver=driver))
    heard = tmp_path / "heard.json"
    assert json.loads(wait_for(lambda: heard.exists() and heard.read_text(), "the command"))["kind"] == "harsh_braking"
    assert (tmp_path / "cab.log").read_text().count("harsh_braking") == 1
    assert not (tmp_path / "shell").exists()

    mosquitto.start()
    with Desk(mosquitto.url) as desk:
        assert end_input(agent) == 0
        assert desk.readings.columns["speed"].tolist() == HARD_STOP
        assert desk.alerts[-1].evidence["trace"]["speed"]


def test_the_cab_hears_of_ice_ahead_once_and_never_late(tmp_path, desk, start_agent):
    agent = start_agent("-", "--device", "van")
    wait_for(lambda: desk.statuses, "the agent to connect")
    for id_, kind, late in [
        ("a", "ice_ahead", True),
        ("b", "speeding", False),
        *[("c", "ice_ahead", False)] * 2,
        ("d", "driver_risk", False),
    ]:
        alert = Alert(
            group="g", id=id_, kind=kind, severity="warning", device="van", start=moment(0), message=id_, late=late
        )
        desk.outgoing += [("roadwatch/v1/g/van/alerts", payload) for payload in (b"{", msgspec.json.encode(alert))]
    wait_for(lambda: "driver_risk" in (tmp_path / "cab.log").read_text(), "the warnings")
    assert [line[-1] for line in (tmp_path / "cab.log").read_text().splitlines()] == ["c", "d"]
    agent.send_signal(signal.SIGTERM)
    assert agent.wait(90) == 0
    wait_for(lambda: not desk.statuses[-1].online, "the farewell")


def test_after_a_week_offline_live_readings_go_first(tmp_path, mosquitto, desk, start_agent):
    now = round(time.time())
    week = Readings.of(np.arange(now - 7 * 86_400, now - 3 * 3600, 20), "van", speed=0)
    agent = start_agent("-", "--device", "van")
    send(agent, week[:2])
    desk.wait_for_readings(1)  # by now the agent has checked its clock, without which live readings wait
    mosquitto.kill()
    wait_for(lambda: not desk.connected, "the outage")
    send(agent, week[2:])
    send(agent, Readings.of(range(now - 59, now + 1), "van", speed=[70] * 50 + HARD_STOP))
    wait_for(lambda: (tmp_path / "cab.log").read_text(), "the cab alert that shows the readings were taken")
    agent.send_signal(signal.SIGSTOP)  # or its first batch could be sent to nobody, and arrive only at the second try
    mosquitto.start()
    wait_for(lambda: desk.connected, "the desk to connect again")
    agent.send_signal(signal.SIGCONT)
    assert end_input(agent) == 0
    times = desk.readings.time
    assert sorted(times) == [*week.time, *range(now - 59, now + 1)]
    assert np.flatnonzero(times > now - 60)[0] < len(week) / 2
    backlog = [time for received in desk.received if received.lane == 1 for time in received.batch.time]
    assert len(backlog) > 0.7 * len(week)
    assert backlog == sorted(backlog)
    assert desk.received[-1].batch.final


def test_a_full_outbox_pushes_back_on_a_file(tmp_path, desk, start_agent):
    drive = Fleet(100).drive(400)
    (tmp_path / "fleet.jsonl").write_text(as_json_lines(drive))
    desk.answering = False
    agent = start_agent("fleet.jsonl", outbox_mb=0.25)
    wait_for(lambda: desk.statuses, "the agent to connect")
    time.sleep(1)
    agent.send_signal(signal.SIGINT)
    assert agent.wait(90) == 0
    wait_for(lambda: not desk.statuses[-1].online, "the farewell")
    assert 0 < desk.statuses[-1].backlog < len(drive) / 2
    desk.answering = True
    assert start_agent("fleet.jsonl", outbox_mb=0.25).wait(90) == 0
    assert desk.readings.time.tolist() == drive.time.tolist()


def test_a_restored_copy_of_the_outbox_does_not_have_its_readings_taken_for_repeats(tmp_path, desk, start_agent):
    network, outbox = Network(400, start=DUSK), tmp_path / "roadwatch-data" / "outbox.sqlite"
    sent = 0
    for run, hours in enumerate((0.1, 2, 2.1)):
        readings = network.observe(DUSK + hours * 3600)
        (tmp_path / f"{run}.jsonl").write_text(as_json_lines(readings))
        assert start_agent(f"{run}.jsonl").wait(90) == 0
        assert len(desk.readings) == (sent := sent + len(readings))
        if run == 0:
            copy = outbox.read_bytes()
        outbox.write_bytes(copy)


def test_a_serial_receiver_and_an_accelerometer_become_one_reading_a_second(tmp_path, desk, start_agent):
    receiver, port = pty.openpty()
    agent = start_agent(os.ttyname(port), "-", "--device", "van", send_interval_s=0)
    wait_for(lambda: desk.statuses, "the agent to connect")
    began = int(time.time()) + 1
    for tick in range(40):
        time.sleep(max(began + (tick + 1) / 10 - time.time(), 0))
        send(agent, Readings.of(began + tick / 10 + np.arange(10) / 100, "van", accel_x=0.1, accel_y=0, accel_z=9.8))
        if tick % 10 == 1:
            when = datetime.fromtimestamp(began + tick // 10, UTC)
            os.write(receiver, f"$GPRMC,{when:%H%M%S},A,5500.000,N,02400.000,E,27.0,90.0,{when:%d%m%y},,\r\n".encode())
    wait_for(lambda: len(desk.readings) and desk.readings.time[-1] >= began + 3, "the last second")
    assert len(desk.readings) < 10
    assert np.nanmax(desk.readings.columns["speed"]) == pytest.approx(50, abs=0.01)
    assert np.nanmean(desk.readings.columns["accel_x"]) == pytest.approx(0.1)
    assert (np.diff(desk.readings.time) > 0).all()
    os.close(receiver)
    os.close(port)
    wait_for(lambda: "Trying again" in (tmp_path / "agent.log").read_text(), "the unplugged receiver to be noticed")
    assert agent.poll() is None


def test_a_second_agent_on_the_folder_is_refused(tmp_path, desk, start_agent):
    start_agent("-")
    wait_for(lambda: desk.statuses, "the first agent")
    assert start_agent("-").wait(90) == 1
    assert "Another agent is using" in (tmp_path / "agent.log").read_text()


def test_a_device_may_not_send_another_devices_readings(tmp_path, desk, start_agent):
    (tmp_path / "fleet.jsonl").write_text(as_json_lines(Fleet(2).drive(2)))
    assert start_agent("fleet.jsonl", "--device", "van-01").wait(90) == 2
    assert "--device feed-van-01" in (tmp_path / "agent.log").read_text()
    assert not desk.received


def test_the_agent_loads_none_of_the_servers_libraries(tmp_path, mosquitto, desk):
    (tmp_path / "van.csv").write_text("time,speed\n" + "".join(f"{DUSK + n},{v}\n" for n, v in enumerate(HARD_STOP)))
    command = [sys.executable, "-X", "importtime", "-m", "roadwatch", "agent", "van.csv", "--group", "g"]
    done = subprocess.run(
        [*command, "--broker", mosquitto.url], cwd=tmp_path, capture_output=True, text=True, timeout=90
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "harsh_braking" in done.stdout
    assert "numpy" in loaded
    assert not loaded & {"pandas", "sklearn", "xgboost", "river", "numba", "scipy", "pyarrow", "fastapi", "amqtt"}


@pytest.mark.parametrize("old", [False, True], ids=["worker", "old worker"])
def test_a_restored_folder_whose_numbers_line_up_loses_nothing(tmp_path, mosquitto, start_agent, old):
    data, image = tmp_path / "roadwatch-data", tmp_path / "image"
    with Desk(mosquitto.url, old=old) as desk:
        for run in range(3):
            (tmp_path / "van.csv").write_text(f"time,speed\n{DUSK + run * 100},0\n")
            assert start_agent("van.csv").wait(90) == 0
            shutil.copytree(*((image, data) if run else (data, image)), dirs_exist_ok=True)
    assert desk.readings.time.tolist() == [DUSK, DUSK + 100, DUSK + 200]
    assert not desk.unreadable
    assert ("has everything" in (tmp_path / "agent.log").read_text()) != old


def test_an_agent_goes_back_to_json_when_its_worker_is_replaced_by_an_old_one(tmp_path, desk, monkeypatch, mosquitto):
    monkeypatch.setattr(delivery, "RESEND", Backoff(0.1, 0.1))
    monkeypatch.setattr(delivery, "ANSWER_S", 0.1)
    outbox, drive = Outbox(tmp_path / "outbox.sqlite", "g", "van-01", 1e8), Fleet(1).drive(20)
    with closing(Uplink(BrokerSettings(urls=[mosquitto.url]), "g", "van-01", outbox, AgentClock())):
        outbox.append(OutboxBatch(drive[:10]), b"")
        wait_for(outbox.is_empty, "the first ack")
        desk.old = True
        outbox.append(OutboxBatch(drive[10:]), b"")
        assert list(desk.wait_for_readings(20).rows()) == list(drive.rows())


@pytest.mark.parametrize(("source", "rotated"), [("follow:log.jsonl", 0), ("follow:log.jsonl", 3000), ("log.jsonl", 0)])
def test_a_file_makes_up_for_a_damaged_outbox(tmp_path, desk, start_agent, source, rotated):
    drive, path = Fleet(10).drive(500), tmp_path / "roadwatch-data" / "outbox.sqlite"
    (tmp_path / "log.jsonl").write_text(as_json_lines(drive[: rotated or None]))
    desk.answering = False
    agent = start_agent(source)

    def holds(count):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as outbox:
            return outbox.execute("SELECT total(readings) FROM parcels").fetchone()[0] == count

    if rotated:
        wait_for(lambda: holds(rotated), "the first file to be read")
        (tmp_path / "log.jsonl").rename(tmp_path / "log.jsonl.1")
        (tmp_path / "log.jsonl").write_text(as_json_lines(drive[rotated:]))
    wait_for(lambda: holds(5000), "the file to be read")
    agent.terminate()
    agent.wait()
    with closing(sqlite3.connect(path)) as outbox, outbox:  # damage that is found only when the batch's turn comes
        outbox.execute("UPDATE parcels SET body = zeroblob(99) WHERE id IN (2, 3)")
    desk.answering = True
    start_agent(source)
    wait_for(lambda: len(set(zip(desk.readings.time, desk.readings.device, strict=False))) == 5000, "every row")
    wait_for(lambda: "data_gap" in {alert.kind for alert in desk.alerts}, "the report")


def test_a_finished_agent_leaves_no_backlog_on_show(tmp_path, desk, start_agent):
    (tmp_path / "fleet.jsonl").write_text(as_json_lines(Fleet(10).drive(100)))
    assert start_agent("fleet.jsonl").wait(90) == 0
    wait_for(lambda: not desk.statuses[-1].online, "the farewell")
    assert desk.statuses[-2:] == [Status(online=True, backlog=0), Status(online=False, backlog=0)]


def test_a_link_whose_round_trips_take_seconds_is_kept(tmp_path, mosquitto, desk):
    drive = Fleet(1).drive(100)
    (tmp_path / "van.jsonl").write_text(as_json_lines(drive))
    with SlowLink(mosquitto.port, 16_000, delay_s=2.6) as link:
        command = [*ROADWATCH, "agent", "van.jsonl", "--group", "g", "--broker", link.url]
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, timeout=120)
    assert (len(desk.readings), link.connections) == (100, 1)
