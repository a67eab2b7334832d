"""Pruning takes the word of no single clock or reading, and yet nothing stays for ever."""

from types import SimpleNamespace

import numpy as np
import pytest

from roadwatch.console import retention
from roadwatch.console.database import Database
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S

YEAR_S = 365 * DAY_S


def road(times, station="s"):
    return Readings.of(times, station, surface_temp=1)


def daily(until, days=31):
    return road(until - np.arange(days) * DAY_S)


def run_days(site, days, step=1):
    for _ in range(0, days, step):
        site.run(step * DAY_S)


def test_a_live_group_keeps_its_retention_and_at_most_a_day_more(writing, clocks):
    site = writing.start(10)
    for _ in range(30):
        site.send(road(clocks.true - np.arange(24) * HOUR_S))
        site.run(DAY_S - 1)
    assert 9 * 24 - 1 <= site.count() <= 11 * 24 + 1
    site.start(3).writer.prune()  # a shorter retention makes room at once
    assert 2 * 24 - 1 <= site.count() <= 4 * 24 + 1


@pytest.mark.parametrize("devices_follow", [False, True])
@pytest.mark.parametrize(
    ("leap", "hours", "restart"),
    [
        (YEAR_S, 0, "none"),
        (YEAR_S, 48, "process"),
        (YEAR_S, 48, "machine"),
        (50 * YEAR_S, 48, "none"),
        (-YEAR_S, 48, "machine"),
    ],
)
def test_a_leap_of_the_clock_deletes_nothing(writing, clocks, leap, devices_follow, hours, restart):
    site, before = writing.start(40), clocks.true
    site.send(daily(before))
    clocks.error = leap
    if restart == "machine":
        clocks.booted = clocks.true - 5
    if restart != "none":
        site.start(40)
    clocks.true += hours * HOUR_S
    site.send(road((clocks.time() if devices_follow else clocks.true) + 1 - np.arange(hours + 1) * HOUR_S, "t"))
    site.writer.prune()
    assert sum(map(len, site.series.readings("g", "s"))) == 31
    clocks.error = 0
    site.start(40).writer.prune()
    assert sum(map(len, site.series.readings("g", "s"))) == 31
    run_days(site, 70, step=35)
    assert not list(site.series.readings("g", "s"))


def test_a_clock_that_is_ahead_at_the_very_first_start_deletes_nothing(writing, clocks):
    clocks.error = YEAR_S
    site = writing.start(40)
    site.send(daily(clocks.true))
    site.send(road([clocks.time()]))
    site.writer.prune()
    assert site.count() == 32


@pytest.mark.parametrize("strays", [1, 3000])
@pytest.mark.parametrize("stray_comes_first", [False, True])
def test_stray_readings_dated_today_do_not_get_an_old_recording_pruned(writing, clocks, strays, stray_comes_first):
    site = writing.start(40)
    parts = [daily(clocks.true - 5 * YEAR_S), road(clocks.true - np.arange(strays))]
    for part in parts[::-1] if stray_comes_first else parts:
        site.send(part)
        site.writer.prune()
    run_days(site, 5)
    assert site.count() == 31 + strays


@pytest.mark.parametrize("age", [0, 5 * YEAR_S])
@pytest.mark.parametrize("junk", [None, -40 * YEAR_S, 60 * YEAR_S])
@pytest.mark.parametrize("days", [3, 31])
def test_a_silent_group_is_pruned_in_the_end_through_restarts_whatever_junk_it_holds(writing, clocks, age, junk, days):
    site = writing.start(40)
    site.send(daily(clocks.true - age, days))
    if junk:
        site.send(road([clocks.true + junk], "junk"))
    for _ in range(5):
        site.start(40)
        site.run(25 * DAY_S)
        site.writer.prune()
    assert not list(site.series.readings("g", "s"))


def test_readings_dated_ahead_neither_delete_nor_pin(writing, clocks):
    site = writing.start(40)
    site.send(daily(clocks.true, 100))
    site.send(road(clocks.true + YEAR_S + np.arange(100) * HOUR_S))
    site.writer.prune()
    assert 100 + 40 <= site.count() <= 100 + 40 + 24


def test_a_first_start_with_no_clock_is_forgiven_in_the_end(writing, clocks):
    clocks.error = -50 * YEAR_S
    site = writing.start(40)
    clocks.error = 0
    site.send(daily(clocks.true))
    run_days(site, 140, step=20)
    assert site.count() == 0


def test_another_workers_group_is_left_alone(writing, clocks):
    site = writing.start(40, owns=lambda group: group == "g")
    for group in "gh":
        site.send(daily(clocks.true), group=group)
    run_days(site, 100, step=20)
    assert (site.count("g"), site.count("h")) == (0, 31)


def test_a_damaged_count_of_time_is_begun_again(writing, clocks, tmp_path):
    (tmp_path / "series-retention.json").write_text("{")
    site = writing.start(40)
    site.send(daily(clocks.true))
    run_days(site, 100, step=20)
    assert (site.count(), site.writer.problem) == (0, None)


@pytest.fixture
def console(tmp_path, clocks, monkeypatch):
    """Gives the number of trips that pruning leaves, after adding some."""
    monkeypatch.setattr(retention, "time", SimpleNamespace(time=clocks.time, sleep=lambda _: None))
    database = Database(tmp_path)

    def add_and_expire(trips=0, prune=True):
        insert = """INSERT INTO trips (id, grp, driver, start, ended, day, revision, km, stored, body)
            VALUES (hex(randomblob(8)), 'g', 'Ann', ?, 0, 0, 0, '{}', ?, '')"""
        with database.writing() as sql:
            sql.executemany(insert, [[clocks.true, clocks.time()]] * trips)
        if prune:
            retention.expire(database, 180 * DAY_S)
        return database.sql.execute("SELECT count(*) FROM trips").fetchone()[0]

    return add_and_expire


@pytest.mark.parametrize("leap", [YEAR_S, 50 * YEAR_S, -YEAR_S])
@pytest.mark.parametrize("has_pruned_before", [True, False])
def test_the_console_deletes_nothing_for_a_leap_and_is_not_pinned_by_it(console, clocks, leap, has_pruned_before):
    console(1, prune=has_pruned_before or leap < 0)
    clocks.true += 30 * DAY_S
    console(700, prune=False)
    clocks.error = leap
    assert console(600) == 1301
    clocks.true += DAY_S
    assert console() == 1301
    clocks.error = 0
    assert console(1) == 1302
    clocks.true += 100 * DAY_S
    assert console(5) == 1307
    clocks.true += 100 * DAY_S
    assert console() == 5


@pytest.mark.parametrize("earlier", [0, 5])
@pytest.mark.parametrize("error_when_pruning", [0, -HOUR_S])
def test_rows_that_a_slow_clock_stamped_are_kept_and_so_are_those_before(console, clocks, earlier, error_when_pruning):
    console(earlier)
    clocks.error = -YEAR_S
    console(3, prune=False)
    clocks.error = error_when_pruning
    assert console() == earlier + 3
