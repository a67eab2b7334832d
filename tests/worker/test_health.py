"""A worker that cannot do its job says so, and goes on with all of it that it can."""

import json
import random
import subprocess
import sys
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest

from roadwatch.models.pavement.forecaster import Forecaster
from roadwatch.store.journal import Changes
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.inputs import Forget
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.forecasting import Forecasting
from roadwatch.stream.stations.monitor import StationMonitor
from roadwatch.telemetry.events import Alert, DeviceRemoved, Trip
from tests.rig import Rig, essentials
from tests.servers import free_port, wait_for
from tests.worker.bench import HOUR, NOW, batch, weather

LIMIT = "defaults.driving.speed_limit = 80\n"


def fail_on(monkeypatch, monitor, is_poison):
    """The fault strikes after the state has changed, which is the harder case."""
    process = monitor.process

    def failing(self, arrivals, out):
        process(self, arrivals, out)
        if is_poison(arrivals.readings):
            raise ArithmeticError("planted")

    monkeypatch.setattr(monitor, "process", failing)


@pytest.mark.parametrize("poisoned", [1, 400])
def test_an_exception_on_one_devices_readings_costs_that_device_alone(bench, monkeypatch, poisoned):
    fail_on(monkeypatch, FleetMonitor, lambda readings: (readings.column("rpm") == 13).any())
    messages = [(f"v{n}/telemetry", {"time": NOW + second, "speed": 100}) for second in range(20) for n in range(8)]
    for n in range(poisoned):
        messages.insert(random.Random(n).randrange(160), ("bad/telemetry", {"time": NOW + n / 100, "rpm": 13}))
    bench.start(LIMIT).cycle(*messages, after=20)
    bench.start().run_until(NOW + 1000)
    assert bench.stored() == len(messages)
    assert [(alert.device, alert.start.timestamp()) for alert in bench.alerts("speeding")] == [
        (f"v{n}", NOW) for n in range(8)
    ]
    assert [(alert.device, alert.end is None) for alert in bench.alerts("worker_fault")] == [("bad", False)]


def test_an_exception_on_one_stations_reading_does_not_hide_ice_at_another(bench, monkeypatch):
    fail_on(monkeypatch, StationMonitor, lambda readings: "bad" in readings.device)
    bench.cycle(weather(NOW, "a"), weather(NOW, "bad"), weather(NOW, "b"))
    bench.run_until(NOW + 200)
    assert [alert.device for alert in bench.alerts("icing")] == ["a", "b"]


def fail_steps_with(monkeypatch, poisoned):
    """The readings are taken, and the fault strikes only in the forecast, which all stations share."""
    step = Forecasting.step

    def failing(self, *given):
        if poisoned & set(self.network.slots.stations):
            raise ArithmeticError("planted")
        return step(self, *given)

    monkeypatch.setattr(Forecasting, "step", failing)


def report_ice(bench, stations, since, until):
    for time in range(int(since), int(until), 600):
        bench.run_until(time, *(weather(time, station) for station in stations))


@pytest.mark.parametrize("clock", ["live", "data"])
@pytest.mark.parametrize("poisoned", [{"c"}, {"a", "f"}])
def test_an_exception_in_the_stations_step_costs_only_those_that_cause_it(bench, monkeypatch, clock, poisoned):
    stations = "abcdefg"
    with monkeypatch.context() as broken:
        fail_steps_with(broken, poisoned)
        report_ice(bench.start(f"worker.clock = '{clock}'"), stations, NOW, NOW + HOUR)
        report_ice(bench.start(), stations, NOW + HOUR, NOW + 2 * HOUR)
    assert sorted((a.device, a.end) for a in bench.alerts("worker_fault")) == [(s, None) for s in sorted(poisoned)]
    assert [(a.device, a.end) for a in bench.alerts("icing")] == [(s, None) for s in stations if s not in poisoned]
    assert not bench.events(DeviceRemoved)  # the console goes on showing them, as unknown

    report_ice(bench, stations, NOW + 2 * HOUR, NOW + 4 * HOUR)
    assert [alert.end is None for alert in bench.alerts("worker_fault")] == [False] * len(poisoned)
    assert sorted(alert.device for alert in bench.alerts("icing")) == list(stations)
    assert bench.stored() == 24 * len(stations)


@pytest.mark.parametrize("clock", ["live", "data"])
def test_a_step_that_fails_for_most_stations_is_the_groups_fault_and_forgets_none(bench, monkeypatch, clock):
    report_ice(bench.start(f"worker.clock = '{clock}'"), "abcd", NOW, NOW + HOUR)
    with monkeypatch.context() as broken:
        fail_steps_with(broken, set("abc"))
        report_ice(bench, "abcd", NOW + HOUR, NOW + 1.5 * HOUR)
    assert {alert.device for alert in bench.alerts("worker_fault")} == {""}
    report_ice(bench, "abcd", NOW + 1.5 * HOUR, NOW + 2 * HOUR)
    assert all(alert.end for alert in bench.alerts("worker_fault"))
    assert [(alert.device, alert.end) for alert in bench.alerts("icing")] == [(s, None) for s in "abcd"]
    assert bench.stored() == 12 * 4


def test_a_fault_that_strikes_every_reading_is_one_alert_for_the_group_until_it_is_mended(bench, monkeypatch):
    with monkeypatch.context() as broken:
        fail_on(broken, FleetMonitor, len)
        bench.start(LIMIT).drive(150, speed=100)
    assert [(alert.device, alert.end) for alert in bench.alerts("worker_fault")] == [("", None)]
    assert "planted" in bench.event_batches()[-1].faults["worker_fault"]
    bench.drive(100, speed=100)
    assert [alert.end is None for alert in bench.alerts("worker_fault")] == [False]
    assert (bench.stored(), len(bench.alerts("speeding"))) == (250, 1)


def test_the_canary_finds_a_model_that_gives_nonsense_without_failing(bench, monkeypatch):
    bench.cycle(weather(NOW))
    bench.run_until(NOW + 100)
    assert not bench.alerts("worker_fault")
    predict = Forecaster.predict
    monkeypatch.setattr(Forecaster, "predict", lambda *given: tuple(part + 1000 for part in predict(*given)))
    bench.run_until(NOW + 450)
    assert "a test reading of an icy road" in bench.alerts("worker_fault")[0].message
    assert {row["device"] for row in bench.rows()} == {alert.device for alert in bench.alerts("icing")} == {"s"}


def test_an_account_that_can_write_no_cache_still_compiles():
    """The locators are how numba looks for a folder to write in."""
    program = """
import numba.core.caching as caching
caching.CacheImpl._locator_classes.clear()
import roadwatch.stream.fleet.compiled, roadwatch.stream.stations.monitor, roadwatch.models.c45.classifier
from roadwatch.models.jit import cached_jit
assert cached_jit(lambda x: x + 1)(1) == 2
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def in_lane(lane, body, seq):
    return batch(body, seq).replace(b'"lane":0', f'"lane":{lane}'.encode())


def test_a_full_journal_holds_back_backlogs_and_not_alerts(bench, monkeypatch):
    def speeding(start):
        return {"time": list(range(int(start), int(start) + 30)), "numbers": {"speed": [100] * 30}}

    bench.start(LIMIT + "worker.max_backlog_mb = 0.001").drive(3, speed=0)
    with monkeypatch.context() as outage:
        outage.setattr(bench.writer, "write_some", lambda: False)
        bench.writer.problem = "InfluxDB is down."
        bench.drive(20, speed=0)
        bench.cycle(("a/batch", in_lane(1, speeding(NOW - HOUR), 1)), ("a/batch", in_lane(0, speeding(NOW), 1)))
        for time in range(600, 4500, 600):
            bench.run_until(NOW + time, ("roads/s/telemetry", weather(NOW + time)[1]))
        assert [alert.late for alert in (*bench.alerts("speeding"), *bench.alerts("icing"))] == [False, False]
        assert bench.event_batches()[-1].faults.keys() == {"store_fault", "journal_filling"}
        assert [row[2] for row in bench.journal.cursors("roadwatch/v1/g/")] == [0]

        outage.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1e6, total=1e12, used=1e12))
        bench.cycle(("a/batch", in_lane(0, speeding(NOW + 4000), 2)), after=5)
        assert "journal_full" in bench.event_batches()[-1].faults
    bench.writer.problem = None
    bench.cycle()
    assert (bench.stored(), bench.stored("roads")) == (3 + 20 + 30, 7)


def test_a_message_with_no_weather_does_not_turn_off_the_stations_catch_up(bench):
    bench.cycle(("s/telemetry", {"time": NOW - 1, "battery": 12.4}), ("van/telemetry", {"time": NOW, "speed": 3}))
    for time in range(0, HOUR, 600):
        bench.run_until(NOW + time, weather(NOW + time))
    before = essentials(bench.events(Alert))
    bench.start().cycle(after=NOW + 6 * HOUR - bench.now)
    bench.start().cycle(after=20)
    bench.cycle(*(weather(NOW + time) for time in range(HOUR, 6 * HOUR + 1, 600)), after=15)
    bench.run_until(NOW + 6 * HOUR + 200)
    assert [alert[:4] for alert in essentials(bench.events(Alert))] == [alert[:4] for alert in before]


def test_a_vehicle_is_forgotten_without_disturbing_the_others(bench):
    def drive(seconds, *devices):
        for _ in range(seconds):
            bench.cycle(*((f"{name}/telemetry", {"time": bench.now + 1, "speed": 100}) for name in devices), after=1)

    bench.start(LIMIT)
    drive(20, "a", "b", "c")
    (group,), out = bench.worker.groups, Outputs()
    group.apply(Forget(bench.now, ["a", "unknown"]), out, Changes())
    assert {(type(event), event.device) for event in out.events if getattr(event, "end", None)} == {
        (Alert, "a"),
        (Trip, "a"),
    }
    drive(20, "b", "c", "d")
    bench.run_until(NOW + 1000)
    spans = {a.device: (a.start.timestamp() - NOW, a.end.timestamp() - NOW) for a in bench.alerts("speeding") if a.end}
    assert spans == {"b": (1, 40), "c": (1, 40), "d": (21, 40)}
    assert group.engine.snapshot().monitors["drivers"].vehicles.tracks.devices == ["b", "c", "d"]


def test_healthz_and_doctor_follow_a_dead_history_database(tmp_path, mosquitto, influx, roadwatch):
    def problems():
        try:
            return json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz"))["problems"]
        except urllib.error.HTTPError as error:
            return json.load(error)["problems"]
        except OSError:
            return None

    with Rig(tmp_path, mosquitto, influx) as rig:
        rig.serve("--http", f"127.0.0.1:{(port := free_port())}")
        client = rig.listen("alerts")
        wait_for(lambda: problems() == [], "a healthy console")
        influx.kill()
        client.publish("g/v/telemetry", {"time": 1.7e9, "speed": 0})
        wait_for(lambda: problems() == ["history is not being kept whole"], "/healthz to fail")
        assert "store_fault" in roadwatch("doctor", "--broker", rig.url, *rig.store_flags, status=1).stdout
        influx.start()
        wait_for(lambda: problems() == [], "/healthz to recover")
        rig.wait_for_count("g", 1)
