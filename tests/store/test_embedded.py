"""The embedded store's own format: its size, its migration and its damage. The vehicles are simulated."""

import math
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.store import batches, simulated_fleet
from roadwatch.store.database import connect
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.store.series.embedded import EmbeddedSeries, blocks, buffer, format_1, store
from roadwatch.store.series.embedded.encoding import decode, encode
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.readings import Readings

T = 1_700_000_000.0


@pytest.fixture
def file(tmp_path):
    return tmp_path / "series.sqlite"


@pytest.fixture(scope="module")
def fleet():
    return simulated_fleet(4, 2500, seed=77)


def rows(series, *query):
    return [row for chunk in series.readings("g", *query) for row in chunk.rows()]


def by_device(readings):
    return sorted(readings.rows(), key=lambda row: (row["device"], row["time"]))


def size(file):
    return sum(part.stat().st_size for part in file.parent.glob(f"{file.name}*"))


def write_format_1(file, readings):
    names = list(readings.columns)
    with closing(connect(file, store.SCHEMA[:1])) as db:
        db.execute("BEGIN")
        for name in names:
            if name != "driver":
                db.execute(f"ALTER TABLE readings ADD COLUMN {name} REAL")
        ids = {device: number for number, device in enumerate(sorted(set(readings.device)), start=1)}
        db.executemany("INSERT INTO devices VALUES (?, 'g', ?)", [(number, device) for device, number in ids.items()])
        db.executemany(
            f"INSERT INTO readings (id, time, {', '.join(names)}) VALUES (?, ?{', ?' * len(names)})",
            [(ids[row["device"]], row["time"], *map(row.get, names)) for row in readings.rows()],
        )
        db.execute("COMMIT")


def pragma(file, name):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(f"PRAGMA {name}").fetchone()[0]


def is_migrated(file):
    with closing(sqlite3.connect(file)) as db:
        return not format_1.OldRows(db).exist


decimals = st.builds(round, st.floats(-1e6, 1e6), st.integers(0, 10))
special = st.sampled_from([math.nan, -0.0, 0.0, math.inf, 2.0**53, -(2.0**63), 5e-324])


@given(st.lists(st.tuples(st.floats(), decimals | special, st.none() | st.text(min_size=1)), min_size=1))
def test_every_value_comes_back_to_the_bit(cells):
    anything, decimal, text = zip(*cells, strict=True)
    readings = Readings.of(T + np.arange(len(cells)) / 3, "v", speed=anything, lat=decimal, area=text)
    assert repr(list(decode(encode(readings), "v").rows())) == repr(list(readings.rows()))


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_repeats_late_rows_and_deletions_gives_what_a_dictionary_would(file, monkeypatch, seed):
    monkeypatch.setattr(blocks, "FULL_ROWS", 8)
    monkeypatch.setattr(format_1, "_LOT_ROWS", 7)
    monkeypatch.setattr(store, "MIGRATE_FOR_S", 0)
    monkeypatch.setattr(buffer, "SHARD_DEVICES", 2)
    monkeypatch.setattr(buffer, "_capacity", lambda *_: 12)
    random = np.random.default_rng(seed)
    old = Readings.of(T + np.arange(0, 200, 2), np.tile(["a", "b"], 50), speed=-1, grip=0.5)
    write_format_1(file, old)
    expected = {(row["device"], row["time"], "", ""): row for row in old.rows()}
    choices = {"sensor": ["deck", "lane"], "adas_alert": ["FCW"], "speed": [1, 2.5], "rpm": [900, 1e-9], "area": ["x"]}
    with closing(EmbeddedSeries(file)) as series:
        for step in range(70):
            count = random.integers(1, 12)
            names = random.permutation(list(choices))[: random.integers(0, 5)].tolist()
            columns = {name: random.choice([None, *choices[name]], count) for name in names}
            times = T + random.integers(0, 200, count) * 0.5 ** (step % 2) + (step % 9 == 0) * 1e8
            series.write("g", written := Readings.of(times, random.choice(["a", "b", "c"], count), **columns))
            for row in written.rows():
                key = row["device"], row["time"], row.get("adas_alert", ""), row.get("sensor", "")
                expected[key] = expected.get(key, {}) | row
            if step % 3 == 0:
                series.upkeep()
            if step % 20 == 19:
                series.prune("g", T + step)
                expected = {key: row for key, row in expected.items() if row["time"] >= T + step}
            since, until = T + np.sort(random.integers(0, 200, 2))
            assert rows(series) == [expected[key] for key in sorted(expected)]
            assert rows(series, "b", since, until) == [
                expected[key] for key in sorted(expected) if key[0] == "b" and since <= key[1] < until
            ]
            assert series.newest("g") == max(key[1] for key in expected)
            assert series.newest("g", T + 1e7) == max(key[1] for key in expected if key[1] < T + 1e7)
        assert is_migrated(file)
        series.check()


def test_a_vehicles_reading_takes_under_35_bytes_when_written_live(file):
    readings = simulated_fleet(20, 1200, seed=78)
    with closing(EmbeddedSeries(file)) as series:
        for batch in batches(readings, 1):
            series.write("g", batch)
        assert rows(series) == by_device(readings)
    assert size(file) / len(readings) < 35


def test_repeats_take_no_room_and_pruning_gives_room_back(file, fleet):
    sizes = []
    for action in (*[lambda series: series.write("g", fleet)] * 2, lambda series: series.prune("g", fleet.time[-1])):
        with closing(EmbeddedSeries(file)) as series:
            action(series)
        sizes.append(size(file))
    assert sizes[1] < 1.1 * sizes[0]
    assert sizes[2] < 0.4 * sizes[0]


@pytest.mark.parametrize("stored_as", ["format 1", "blocks and buffer"])
def test_erasure_leaves_no_trace_and_spares_the_next_driver_of_the_vehicle(file, fleet, stored_as):
    gone = (fleet.time // 300 % 2 == 0) | (fleet.time > fleet.time[-1] - 5)
    readings = fleet.with_columns({"driver": np.where(gone, "d-erased", "d-kept").astype(object)})
    if stored_as == "format 1":
        write_format_1(file, readings[:6000])
    with closing(EmbeddedSeries(file)) as series:
        for batch in batches(readings[6000 * (stored_as == "format 1") :], 10):
            series.write("g", batch)
        series.erase("g", "d-erased", fleet.time[-1] + 1)
        assert rows(series) == by_device(readings[~gone])
        assert not any(b"d-erased" in part.read_bytes() for part in file.parent.iterdir())


def test_a_reader_is_not_disturbed_by_compression_under_it(file, fleet, monkeypatch):
    monkeypatch.setattr(store.reading, "CHUNK_ROWS", 1)
    with closing(EmbeddedSeries(file)) as series, closing(EmbeddedSeries(file)) as reader:
        series.write("g", fleet[:100])
        chunks = reader.readings("g")
        first = next(chunks)
        series.write("g", fleet[100:])
        assert list(Readings.concat([first, *chunks]).rows()) == by_device(fleet[:100])


def test_migration_goes_in_steps_within_the_files_own_size_and_then_shrinks_it(file, fleet, monkeypatch):
    monkeypatch.setattr(store, "MIGRATE_FOR_S", 0)
    monkeypatch.setattr(format_1, "_LOT_ROWS", 1024)
    write_format_1(file, fleet)
    pages, steps = pragma(file, "page_count"), 0
    with closing(EmbeddedSeries(file)) as series:
        while not is_migrated(file):
            assert sum(map(len, series.readings("g"))) == len(fleet)
            assert pragma(file, "page_count") <= pages + 12
            series.upkeep()
            steps += 1
        assert rows(series) == by_device(fleet)
    assert steps > 10
    assert size(file) / len(fleet) < 35


KILLED_MIGRATION = """
import os, signal, sys
from pathlib import Path
from roadwatch.store.series.embedded import EmbeddedSeries

series, seen = EmbeddedSeries(Path(sys.argv[1])), []

def watch(statement):
    seen.extend([statement] * statement.startswith(sys.argv[2]))
    if len(seen) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)

series._writer.set_trace_callback(watch)
while True:
    series.upkeep()
"""


def test_migration_survives_a_kill_at_each_stage(file, fleet):
    write_format_1(file, fleet)
    for statement, count in (("DELETE FROM readings", 2), ("COMMIT", 2), ("DROP", 1), (" VACUUM", 1)):
        command = [sys.executable, "-c", KILLED_MIGRATION, file, statement, str(count)]
        assert subprocess.run(command, timeout=120).returncode == -signal.SIGKILL
        with closing(EmbeddedSeries(file)) as series:
            assert rows(series) == by_device(fleet)
    with closing(EmbeddedSeries(file)) as series:
        series.upkeep()
    assert size(file) / len(fleet) < 35


def test_a_newer_format_is_refused_by_number(file):
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version=99")
    with pytest.raises(RoadwatchError, match="format 99"):
        EmbeddedSeries(file)


def test_the_rolling_check_finds_damage_in_any_page_that_holds_readings(file, fleet, monkeypatch):
    monkeypatch.setattr(store, "CHECK_FOR_S", math.inf)
    with closing(EmbeddedSeries(file)) as series:
        series.write("g", fleet[:-20])
        series.write("g", fleet[-20:])
    sound, expected, found = file.read_bytes(), by_device(fleet), 0
    for page in range(0, len(sound), 4096):
        file.write_bytes(sound[: page + 4000] + b"\xa5" * 96 + sound[page + 4096 :])
        with closing(EmbeddedSeries(file)) as series:
            try:
                series.check()
            except StoreUnavailableError as error:
                assert "is damaged" in str(error)
                found += 1
            else:
                assert rows(series) == expected
    assert found > 0.8 * len(sound) / 4096


def test_nothing_is_written_to_a_file_that_has_been_deleted(file, fleet):
    with closing(EmbeddedSeries(file)) as series:
        file.unlink()
        with pytest.raises(StoreUnavailableError, match="deleted"):
            series.write("g", fleet[:10])
