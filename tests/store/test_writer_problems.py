"""Whatever goes wrong with the series store is told, and loses nothing."""

import os
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import requests

from roadwatch.app.erase import erase_driver
from roadwatch.settings import Settings
from roadwatch.store import disk
from roadwatch.store.privacy import Privacy
from roadwatch.store.series.embedded import EmbeddedSeries
from roadwatch.stream import worker
from roadwatch.telemetry.events import Alert, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S
from tests.servers import influx_server, wait_for
from tests.worker.bench import Bench, weather

T = 1_700_000_000.0


def vans(second, *devices):
    return Readings.of([T + second] * len(devices), devices, speed=50, driver=[f"of {name}" for name in devices])


def speeding(revision):
    return Alert(id="x", group="g", kind="speeding", severity="info", device="a", start=moment(T), revision=revision)


def test_points_past_influxdbs_series_limit_wait_without_blocking_others_and_are_not_counted(writing, tmp_path):
    def settle(condition):
        wait_for(lambda: site.run(10) or condition(), "the writer")

    def held():
        with closing(EmbeddedSeries(tmp_path / "refused.sqlite")) as file:
            return {row["device"] for chunk in file.readings("g") for row in chunk.rows()}

    influx = influx_server(tmp_path / "influx")
    influx.env = os.environ | {"INFLUXDB_DATA_MAX_SERIES_PER_DATABASE": "2"}
    with influx:
        site = writing.start(influx=influx.url)
        site.send(vans(0, "a", "b"))
        for second in range(1, 6):
            site.send(vans(second, "a", "b", "c", "d"), speeding(second))
            assert site.writer.written <= site.count()
        settle(lambda: site.writer.written == 12)
        site.send(vans(5.5, "a", "b", "c", "d"))
        assert len(Readings.concat(list(site.series.readings("g", "b")))) == 7
        settle(lambda: site.writer.written == site.count() == 14)
        assert site.journal.is_empty("series")
        assert "max-series-per-database" in site.writer.problem
        assert held() == {"c", "d"}

        site.stop()
        erase_driver(Settings(data=tmp_path, store={"influx": influx.url}), "g", "of d")
        assert Privacy(tmp_path).key("g", "of d").encode() not in (tmp_path / "refused.sqlite").read_bytes()
        influx.kill()
        influx.env = None
        assert "refuses some points" in site.start(influx=influx.url).writer.problem
        influx.start()
        site.send(vans(6, "a"), speeding(6))
        settle(lambda: site.writer.problem is None)
        assert (site.count(), site.writer.written, held()) == (14 + 6 + 1, 6 + 1, set())
        assert list(site.series.alerts("g")) == [speeding(6)]

        def keep_for(duration):
            query = f"ALTER RETENTION POLICY autogen ON roadwatch DURATION {duration}"
            assert "error" not in requests.post(f"{influx.url}/query", {"q": query}).text

        keep_for("1w")
        site.send(vans(7, "a"))
        assert "retention policy" in site.writer.problem
        keep_for("INF")
        settle(lambda: site.writer.problem is None)
        assert site.count() == 22


def test_an_outage_is_told_in_the_same_words_throughout(writing, tmp_path):
    site, told = writing.start(influx=influx_server(tmp_path / "influx").url), set()
    for second in range(20):
        site.send(vans(second, "a"))
        told.add(site.writer.problem)
    assert len(told) == 1
    assert "No answer" in told.pop()


@pytest.mark.parametrize("damage", ["header", "old readings", "cut short"])
def test_a_damaged_file_is_a_problem_even_with_nothing_to_write(writing, tmp_path, damage):
    site, file = writing.start(), tmp_path / "series.sqlite"
    site.send(Readings.of(T + np.arange(20_000), "a", speed=np.random.default_rng(0).random(20_000)))
    site.stop()
    content = bytearray(file.read_bytes())
    at = 0 if damage == "header" else len(content) // 8192 * 4096 + 4000
    content[at : at + 16] = b"x" * 16
    file.write_bytes(content[:at] if damage == "cut short" else content)
    site.start()
    wait_for(lambda: site.run(10) or site.writer.problem, "the check")
    site.send(vans(30_000, "b"))
    site.run(10)
    assert "series.sqlite is damaged" in site.writer.problem

    waiting = not site.journal.is_empty("series")
    assert waiting or list(site.series.readings("g", "b"))
    site.stop()
    file.rename(tmp_path / "damaged")
    site.start().run(1)
    assert (site.writer.problem, site.count()) == (None, int(waiting))


def test_an_unexpected_error_is_a_problem_that_stops_neither_the_writer_nor_pruning(writing, monkeypatch):
    site = writing.start(1)
    site.send(vans(0, "a"))
    with monkeypatch.context() as broken:
        broken.setattr(site.series, "write", lambda *_: {}["of a"])
        site.send(vans(10 * DAY_S, "b"))
        for _ in range(3):
            site.run(DAY_S)
        assert (site.writer.problem, site.count()) == ("Unexpected KeyError: please report the log.", 0)
    site.run(10)
    assert (site.writer.problem, site.count()) == (None, 1)


def watch_disk(folder, clocks, monkeypatch, free_gb, hours):
    """Each hour's warning, with a restart each day. `free_gb` is a function of the hour."""
    started, told = clocks.true, []
    monkeypatch.setattr(disk, "write_durably", Path.write_bytes)  # quicker

    def disk_usage(_):
        return SimpleNamespace(free=int(free_gb((clocks.true - started) / HOUR_S) * 1e9))

    monkeypatch.setattr(disk, "shutil", SimpleNamespace(disk_usage=disk_usage))
    watch = disk.DiskWatch(folder)
    for hour in range(hours):
        watch.measure()
        if hour % 24 == 23:
            watch = disk.DiskWatch(folder)
        told.append(watch.problem)
        clocks.true += HOUR_S
    return told


@pytest.mark.parametrize("working_hours", [24, 8])
def test_steady_growth_is_told_over_ten_days_ahead_and_in_few_messages(tmp_path, clocks, monkeypatch, working_hours):
    def free_gb(hour):  # full after 20 days
        return 200 - 10 * (hour // 24 + min(hour % 24 / working_hours, 1))

    told = watch_disk(tmp_path, clocks, monkeypatch, free_gb, 20 * 24)
    assert all(told[10 * 24 :])
    assert sum(earlier != later for earlier, later in pairwise(told[72:])) <= 4
    assert "less than 1,000 MB" in told[-1]


def test_slow_growth_is_no_warning(tmp_path, clocks, monkeypatch):
    assert not any(watch_disk(tmp_path, clocks, monkeypatch, lambda hour: 200 - hour / 24, 100))


def test_one_large_file_is_not_growth_and_a_warning_ends_when_there_is_room(tmp_path, clocks, monkeypatch):
    told = watch_disk(tmp_path, clocks, monkeypatch, lambda hour: 100 if hour < 30 else 0.5 if hour == 99 else 20, 110)
    assert [hour for hour, problem in enumerate(told) if problem] == [99]


def test_every_group_is_told_of_a_low_disk_until_there_is_room(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "REPORT_EVERY_S", 0)
    bench = Bench(tmp_path).start()
    for free, is_open in ((5e8, True), (5e10, False)):
        usage = SimpleNamespace(free=int(free))
        monkeypatch.setattr(disk, "shutil", SimpleNamespace(disk_usage=lambda _, usage=usage: usage))
        bench.writer.disk.measure()
        bench.cycle(weather(time.time()))
        assert [alert.end is None for alert in bench.alerts("disk_low")] == [is_open]
