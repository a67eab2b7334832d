"""Backups, and erasure that neither they nor a resend undo. The fleet is simulated."""

import json
import shutil
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest

from roadwatch.broker.delivery import decode_ack
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.privacy import Privacy
from roadwatch.telemetry.readings import Readings
from tests.edge.desk import batches_in
from tests.rig import Rig, write_recording
from tests.servers import wait_for

ERASED, KEPT = "driver-01", "driver-02"


def holders(folder, text):
    return {path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()}


def trips_in_console(rig):
    with closing(sqlite3.connect(rig.data / "console.sqlite")) as console:
        return console.execute("SELECT driver, max(start) FROM trips GROUP BY driver").fetchall()


def keep_driving(rig, name, readings):
    """With no end to the recording, so that trips stay open."""
    log = write_recording(rig.folder / f"{name}.jsonl", readings)
    return rig.agent(name, f"follow:{log}", "--group", "g", "--device", f"feed-{name}")


def test_an_erased_driver_is_in_no_file_and_comes_back_by_no_resend_or_restore(tmp_path, mosquitto, roadwatch):
    fleet = Fleet(2, seed=3)
    first, second, third = fleet.drive(1500), fleet.drive(1500), fleet.drive(1000)
    whole = write_recording(tmp_path / "whole.jsonl", Readings.concat([first, second]))
    with Rig(tmp_path, mosquitto) as rig:
        roadwatch("train", "drivers", whole, "--data", rig.data)
        serve = rig.worker("--clock", "data", only=None)
        rig.listen("ack").publish("g/van-01/telemetry", {"time": 5, "speed": 1, "driver": ERASED})  # quarantined
        keep_driving(rig, "first", first)
        rig.wait_for_count("g", len(first))
        wait_for(lambda: len(trips_in_console(rig)) == 2, "the console")
        assert (
            "stop it" in roadwatch("erase-driver", ERASED, "--group", "g", "--yes", *rig.store_flags, status=1).stderr
        )
        serve.kill()

        # With the console down, events wait in the journal. The kill leaves inputs there too.
        worker = rig.worker("--clock", "data")
        keep_driving(rig, "second", second)
        rig.wait_for_count("g", len(first) + len(second))
        roadwatch("backup", "backups", *rig.store_flags)
        worker.kill()
        assert {"trees", "report", "journal", "console"} == {name.split(".")[0] for name in holders(rig.data, ERASED)}
        key = Privacy(rig.data).key("g", ERASED)

        def check_gone():
            assert holders(rig.data, ERASED) == set()
            assert not {name for name in holders(rig.data, key) if name.startswith(("series", "console"))}
            assert set(FleetTrees.from_bundle(Bundles(rig.data / "models").live("drivers", "g")).usual) == {KEPT}
            assert [driver for driver, _ in trips_in_console(rig)] == [KEPT]

        roadwatch("erase-driver", ERASED, "--group", "g", "--yes", *rig.store_flags)
        check_gone()
        assert rig.count("g") == 3000

        shutil.rmtree(rig.data)
        (backup,) = (tmp_path / "backups").glob("*.zip")
        assert "1 later erasure" in roadwatch("restore", backup, "--data", rig.data).stdout
        check_gone()
        assert rig.count("g") == 3000

        rig.restart(serve)
        resent = write_recording(tmp_path / "resent.jsonl", Readings.concat([first, second, third]))
        rig.send("resend", resent, "--group", "g")
        rig.wait_for_count("g", 4000)
        with closing(sqlite3.connect(rig.data / "console.sqlite")) as console:
            wait_for(lambda: console.execute("SELECT min(ended) FROM trips").fetchone() == (1,), "the trip's end")
        check_gone()


def test_influxdb_and_what_waits_for_it_are_erased_even_if_it_is_down(tmp_path, mosquitto, influx, roadwatch):
    readings = Fleet(2, seed=3).drive(1200)
    with Rig(tmp_path, mosquitto, influx) as rig:
        worker = rig.worker("--clock", "data")
        rig.send("agent", write_recording(tmp_path / "1.jsonl", readings[:1200]), "--group", "g", "--device", "feed-1")
        rig.wait_for_count("g", 1200)
        influx.kill()
        rig.send("agent", write_recording(tmp_path / "2.jsonl", readings[1200:]), "--group", "g", "--device", "feed-1")
        worker.kill()
        said = roadwatch("erase-driver", ERASED, "--group", "g", "--yes", *rig.store_flags, status=1).stderr
        assert "All else is erased" in said
        assert holders(rig.data, ERASED) == set()
        influx.start()
        rig.restart(worker)
        series = rig.series()
        wait_for(lambda: [row["device"] for c in series.readings("g") for row in c.rows()] == ["van-02"] * 1200, "it")

        series.write("g", Privacy(rig.data).masked_readings("g", readings))  # as a restore of InfluxDB would
        roadwatch("erase-again", *rig.store_flags)
        assert rig.count("g") == 1200
        assert "influx backup" in roadwatch("backup", "backups", *rig.store_flags).stdout


def test_a_backup_under_load_holds_every_reading_that_was_acknowledged_before_it(tmp_path, mosquitto, roadwatch):
    readings = Fleet(20, seed=1).drive(1000)
    with Rig(tmp_path, mosquitto) as rig:
        worker, listener = rig.worker("--clock", "data"), rig.listen("batch", "ack")
        agent = rig.agent("agent", write_recording(tmp_path / "all.jsonl", readings), "--group", "g", "--speed", 40)
        wait_for(lambda: rig.count("g"), "the first readings")
        acked = {ack.lane: ack.seq for ack in (decode_ack(ack) for topic, ack in listener.messages if "/ack" in topic)}
        roadwatch("backup", "backups", *rig.store_flags)
        agent.kill()
        (backup,) = (tmp_path / "backups").glob("*.zip")
        assert "stop it" in roadwatch("restore", backup, "--data", rig.data, status=1).stderr
        worker.kill()
        assert "not empty" in roadwatch("restore", backup, "--data", rig.data, status=2).stderr

        shutil.rmtree(rig.data)
        roadwatch("restore", backup, "--data", rig.data)
        rig.restart(worker)
        rig.wait_until_stored()
        bodies = [batch for sent, batch in batches_in(listener.messages) if 0 < sent.seq <= acked.get(sent.lane, 0)]
        expected = {row for body in bodies for row in zip(body.device, body.time, strict=True)}
        assert expected
        assert expected <= {(row["device"], row["time"]) for c in rig.series().readings("g") for row in c.rows()}


@pytest.fixture
def backup(tmp_path, roadwatch):
    with closing(Journal(tmp_path / "data/journal.sqlite")) as journal:
        journal.commit(Changes(notes={"a": 1}))
    roadwatch("backup", "backups", "--data", "data")
    return next((tmp_path / "backups").glob("*.zip"))


def test_a_damaged_or_newer_backup_is_refused(tmp_path, backup, roadwatch):
    assert backup.stat().st_mode & 0o077 == 0
    content = bytearray(backup.read_bytes())
    content[len(content) // 3] ^= 0xFF
    backup.write_bytes(content)
    assert "is damaged" in roadwatch("restore", backup, "--data", "new", status=2).stderr
    with ZipFile(backup, "w") as archive:
        archive.writestr("backup.json", json.dumps({"format": 99}))
    assert "newer roadwatch" in roadwatch("restore", backup, "--data", "new", status=1).stderr
    assert {path.suffix for path in (tmp_path / "new").iterdir()} == {".lock"}


def test_a_backup_away_from_its_list_of_erasures_is_not_restored_unasked(tmp_path, backup, roadwatch):
    backup.parent.rename(tmp_path / "unplugged")
    said = roadwatch("erase-driver", ERASED, "--group", "g", "--yes", "--even-if-unknown", "--data", "data").stdout
    assert "could not be told" in said
    alone = shutil.copy(tmp_path / "unplugged" / backup.name, tmp_path)
    assert "could bring back erased drivers" in roadwatch("restore", alone, "--data", "new", status=2).stderr
    roadwatch("restore", alone, "--data", "new", "--none-erased-since")
    with closing(Journal(tmp_path / "new/journal.sqlite")) as journal:
        assert journal.note("a") == 1
