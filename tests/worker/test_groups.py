"""A group is one object: a worker acquires and releases it whole, and its failure is its own."""

import sqlite3
import time
from contextlib import closing

import pytest

from roadwatch.models.pavement.model import STARTER_FOLDER
from roadwatch.store.bundles import load_bundle
from roadwatch.store.database import DamagedFileError
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.telemetry.events import Alert, ModelStatus, Quarantined
from tests.rig import Rig
from tests.servers import wait_for
from tests.worker.bench import HOUR, NOW, weather


def ice(group, time):
    return f"{group}/s/telemetry", weather(time)[1]


def test_a_worker_that_no_longer_owns_a_group_neither_takes_its_readings_nor_raises_its_alerts(bench):
    bench.cycle(ice("roads", NOW), ice("hills", NOW))
    bench.start('worker.groups = ["roads"]')
    for second in range(600, 3 * HOUR, 600):
        bench.run_until(NOW + second, ice("roads", NOW + second), ice("hills", NOW + second))
    assert {alert.group for alert in bench.events(Alert)} == {"roads"}
    assert bench.stored("hills") == 1
    assert {(event.device, "worker.groups" in event.reason) for event in bench.events(Quarantined)} == {
        ("hills/s", True)
    }


def test_a_group_that_is_released_and_acquired_again_goes_on_with_its_open_alert(bench):
    limit = "defaults.driving.speed_limit = 80\n"
    bench.start(limit).drive(20, speed=100)
    bench.edit("bench.toml", limit + 'worker.groups = ["other"]')
    bench.drive(2, speed=100)
    assert bench.stored() == 20
    bench.edit("bench.toml", limit + 'worker.groups = ["other", "g"]')
    bench.drive(5, speed=100)
    bench.run_until(NOW + 1000)
    (alert,) = bench.alerts("speeding")
    assert alert.end.timestamp() > NOW + 25


def test_the_broker_stops_sending_a_group_that_has_moved_to_another_worker(tmp_path, mosquitto):
    limit = "defaults.driving.speed_limit = 80\n"
    (tmp_path / "second").mkdir()
    with (
        Rig(tmp_path, mosquitto, settings=limit) as first,
        Rig(tmp_path / "second", mosquitto, settings=limit + 'worker.name = "second"') as second,
    ):
        worker = first.worker()
        worker.process.terminate()
        worker.process.wait(60)
        first.worker("--group", "roads")
        second.worker("--group", "vans")
        client = first.listen("alerts", "events")
        start = int(time.time()) - 100
        client.publish("vans/v/telemetry", [{"time": start + second, "speed": 100} for second in range(30)])
        second.wait_for_count("vans", 30)

        def first_worker_hears_no_more():
            """It handles messages in order, so once it has stored one of its own it has seen the van's."""
            marker = time.time()
            client.publish("vans/probe/telemetry", {"time": marker, "speed": 0})
            stored = first.count("roads")
            client.publish("roads/v/telemetry", {"time": marker, "speed": 0})
            first.wait_for_count("roads", stored + 1)
            with closing(sqlite3.connect(first.data / "journal.sqlite")) as journal:
                queued = b"".join(body for (body,) in journal.execute("SELECT body FROM queues"))
            return repr(marker).encode() not in queued

        wait_for(first_worker_hears_no_more, "the old subscription to end")
        assert (first.count("vans"), [alert.kind for alert in client.alerts()]) == (0, ["speeding"])


@pytest.mark.parametrize("restart", [False, True])
def test_a_bundle_that_could_not_be_read_once_is_used_when_it_can_be(bench, restart):
    bundle = load_bundle(STARTER_FOLDER)
    bench.cycle(weather(NOW))
    file = bench.bundles.promote(bundle) / "forecaster.json.gz"
    if restart:
        bench.run_until(NOW + 100)
    file.rename(aside := bench.folder / "aside")
    (bench.start() if restart else bench).run_until(NOW + HOUR + 100, weather(NOW + HOUR))
    assert bench.events(ModelStatus)[-1].bundle == "starter"
    aside.rename(file)
    bench.cycle(after=10)
    assert bench.events(ModelStatus)[-1].bundle == bundle.id


def flip_checksum(bench, group):
    with closing(sqlite3.connect(bench.folder / "journal.sqlite")) as journal, journal:
        journal.execute("UPDATE snapshots SET crc = ~crc WHERE grp = ?", [group])


def test_a_group_whose_state_cannot_be_read_is_reported_and_stored_while_the_others_are_analysed(bench):
    bench.cycle(ice("roads", NOW), ice("hills", NOW))
    flip_checksum(bench, "hills")
    bench.start().run_until(NOW + 1000, ice("roads", NOW + 900), ice("hills", NOW + 900))
    assert [alert.group for alert in bench.alerts("icing")] == ["roads"]
    assert bench.stored("hills") == 2
    assert bench.event_batches()[-1].clocks.keys() == {"roads"}  # so the console shows the other as unwatched
    assert [(alert.group, alert.severity, alert.end) for alert in bench.alerts("worker_fault")] == [
        ("hills", "critical", None)
    ]
    flip_checksum(bench, "hills")
    bench.run_until(NOW + 1200)
    assert [alert.group for alert in bench.alerts("icing")] == ["roads", "hills"]
    assert bench.alerts("worker_fault")[0].end


def test_a_worker_that_can_recover_none_of_its_groups_does_not_start(bench):
    bench.cycle(weather(NOW))
    flip_checksum(bench, "g")
    with pytest.raises(DamagedFileError):
        bench.start()


def test_an_error_in_one_groups_engine_costs_that_input_alone(bench, monkeypatch):
    bench.start("defaults.driving.speed_limit = 80").drive(8, speed=100)
    process = FleetMonitor.process

    def failing_on_rpm(monitor, arrivals, out):
        process(monitor, arrivals, out)
        if "rpm" in arrivals.readings.columns:
            raise DamagedFileError("planted")

    monkeypatch.setattr(FleetMonitor, "process", failing_on_rpm)
    bench.cycle(("v/telemetry", {"time": NOW + 9, "speed": 100, "rpm": 1}), ice("roads", NOW), after=1)
    bench.drive(8, speed=100)
    assert [alert.start.timestamp() for alert in bench.alerts("speeding")] == [NOW + 1]
    assert (bench.stored(), bench.stored("roads")) == (17, 1)
    assert [(alert.device, "planted" in alert.message) for alert in bench.alerts("worker_fault")] == [("v", True)]
