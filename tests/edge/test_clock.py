"""An agent on a machine whose clock is wrong, and steps."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from roadwatch.broker.settings import BrokerSettings
from roadwatch.edge import clock as clock_module
from roadwatch.edge.agent import Agent
from roadwatch.edge.clock import AgentClock
from roadwatch.edge.settings import AgentSettings
from roadwatch.edge.sources.source import Chunk, Source
from roadwatch.models.settings import GroupSettings
from roadwatch.stream.checks import alert_fault
from roadwatch.telemetry.readings import Readings
from tests.edge.desk import Desk
from tests.edge.test_agent import HARD_STOP
from tests.servers import wait_for

NOW, DAY = 1_800_000_000.0, 86_400.0


class Machine:
    """Its uptime moves only when the test says so. The true time is `NOW` plus the uptime."""

    def __init__(self):
        self.uptime, self.error = 100.0, 0.0

    def monotonic(self):
        return self.uptime

    def time(self):
        return self.true_time + self.error

    @property
    def true_time(self):
        return NOW + self.uptime


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.setattr(clock_module, "time", machine := Machine())
    return machine


def hear_twice(machine, clock, worker_error=0):
    for _ in range(2):
        machine.uptime += 6
        clock.hear_worker(machine.true_time + worker_error)


@pytest.mark.parametrize("error", [-NOW, -30 * DAY, -600])
def test_a_clock_that_is_behind_is_set_by_the_worker(machine, error):
    machine.error = error
    hear_twice(machine, clock := AgentClock())
    assert clock.now() == machine.true_time


@pytest.mark.parametrize(("error", "worker_error"), [(600, 0), (0, -600), (0, 20)])
def test_the_worker_never_sets_a_clock_back_or_by_a_little(machine, error, worker_error):
    machine.error = error
    hear_twice(machine, clock := AgentClock(), worker_error)
    assert (clock.now(), clock.snapshot().basis) == (machine.time(), "system")


def test_a_leap_of_the_workers_clock_is_not_followed(machine):
    clock = AgentClock()
    for worker_error in (3600, 3600, 0):
        machine.uptime += 2
        clock.hear_worker(machine.true_time + worker_error)
        assert clock.now() == machine.true_time
    restarted = AgentClock()
    restarted.restore(clock.snapshot())
    hear_twice(machine, restarted, 3600)
    assert restarted.now() == machine.true_time


@pytest.mark.parametrize("error", [-NOW, -3600, 365 * DAY])
def test_a_wrong_step_of_a_checked_clock_is_undone(machine, error):
    hear_twice(machine, clock := AgentClock())
    machine.error = error
    hear_twice(machine, clock)
    assert clock.now() == machine.true_time


def test_rows_from_another_clock_keep_their_times(machine):
    machine.error = -DAY
    hear_twice(machine, clock := AgentClock())
    for last in (machine.true_time, machine.time() - 3600, machine.time() + 3600):
        readings = Readings.of(last - np.arange(7200.0)[::-1], "van")
        assert clock.own_rows_dated(readings, clock.snapshot().base)[0].time.tolist() == readings.time.tolist()


class Sensor(Source):
    name, dated_here = "sensor", True

    def __init__(self):
        self.readings = queue.SimpleQueue()

    def read(self, position, stop):
        while (readings := self.readings.get()) is not None:
            yield Chunk(readings)


@pytest.fixture
def van(tmp_path, mosquitto, machine, monkeypatch):
    monkeypatch.setattr("tests.edge.desk.time", SimpleNamespace(time=lambda: machine.true_time))
    monkeypatch.setattr(clock_module, "_SECOND_OPINION_S", 0)

    @contextmanager
    def start():
        broker, sensor, stop, cab = BrokerSettings(urls=[mosquitto.url]), Sensor(), threading.Event(), []
        agent = Agent("g", "van", tmp_path, broker, AgentSettings(send_interval_s=0), GroupSettings())

        def brake():
            """Returns the true times of the readings, once the cab has been told."""
            told, machine.uptime = len(cab), machine.uptime + 40
            sensor.readings.put(Readings.of(machine.time() - 9 + np.arange(10), "van", speed=HARD_STOP))
            wait_for(lambda: len(cab) > told or running.done(), "the cab alert")
            return (machine.true_time - 9 + np.arange(10)).tolist()

        def finish():
            sensor.readings.put(None)
            assert running.result(90).unsent == 0

        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(agent.run, [sensor], stop, cab.append)
            try:
                yield SimpleNamespace(brake=brake, finish=finish, clock=agent.clock)
            finally:
                stop.set()

    return start


def assert_delivered(desk, *stops):
    assert sorted(desk.readings.time) == pytest.approx([time for stop in stops for time in stop], abs=0.01)
    alerts = {alert.id: alert for alert in desk.alerts}.values()
    assert len(alerts) == len(stops)
    for alert, stop in zip(sorted(alerts, key=lambda alert: alert.start), stops, strict=True):
        assert stop[0] <= alert.start.timestamp() <= alert.end.timestamp() <= stop[-1]
        assert alert_fault(alert, "g") is None


@pytest.mark.parametrize(
    ("error", "learns_from"),
    [(-NOW, "worker"), (-3 * DAY, "worker"), (-NOW, "step"), (-3 * DAY, "gps"), (3600, "step"), (50, "gps")],
)
def test_what_a_wrong_clock_dated_is_corrected_once_the_time_is_known(mosquitto, machine, van, error, learns_from):
    machine.error = error
    with van() as agent:
        stops = [agent.brake()]
        if learns_from == "step":
            machine.error = 0
        elif learns_from == "gps":
            agent.clock.observe(Readings.of(machine.true_time, "van", lat=55, lon=24))
        stops.append(agent.brake())
        with Desk(mosquitto.url) as desk:
            desk.wait_for_readings(10)
            stops.append(agent.brake())
            agent.finish()
    assert_delivered(desk, *stops)


def test_held_readings_outlast_a_restart_of_the_agent(mosquitto, machine, van):
    machine.error = -NOW
    with van() as agent:
        first = agent.brake()
    with Desk(mosquitto.url) as desk, van() as agent:
        second = agent.brake()
        agent.finish()
    assert_delivered(desk, first, second)


def test_readings_from_before_the_machine_restarted_are_sent_as_they_are(mosquitto, machine, van, monkeypatch):
    with van() as agent:
        first = agent.brake()
    monkeypatch.setattr(clock_module, "boot_id", lambda: "another")
    machine.uptime, machine.error = machine.uptime + DAY, -DAY  # it starts at the time when it was shut down
    with Desk(mosquitto.url) as desk, van() as agent:
        second = agent.brake()
        agent.finish()
    assert_delivered(desk, first, second)


@pytest.mark.parametrize("error", [-3600, 3600])
def test_a_step_in_mid_drive_stops_no_alert(machine, desk, van, error):
    with van() as agent:
        first = agent.brake()
        desk.wait_for_readings(9)
        machine.error = error
        second = agent.brake()
        agent.finish()
    assert_delivered(desk, first, second)


def test_an_old_worker_is_not_waited_for_to_give_the_time(mosquitto, van):
    with Desk(mosquitto.url, old=True) as desk, van() as agent:
        stop = agent.brake()
        agent.finish()
    assert_delivered(desk, stop)
    assert not desk.unreadable
