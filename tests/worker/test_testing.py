"""What `roadwatch.testing.replay` takes and gives, beyond files."""

import json
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Trip, last_revisions
from roadwatch.testing import replay
from tests.rig import read_alerts
from tests.worker.bench import Bench

START = datetime(2026, 1, 13, 15, tzinfo=UTC)
LIMIT = {"driving": {"speed_limit": 80}}
CHICAGO = LIMIT | {"timezone": "America/Chicago"}


def drive(minutes=30, device="van", driver="Ann", fast=range(300, 360)):
    """At 70 km/h, and at 90 in the `fast` seconds, which it reaches gently."""
    rows, lat, speed = [], 55.0, 70.0
    for second in range(minutes * 60):
        speed = min(speed + 4, 90) if second in fast else max(speed - 4, 70)
        lat += speed / 3.6 / 111_195
        position = {"lat": lat, "lon": 24.0, "heading": 0, "speed": speed}
        rows.append({"time": START.timestamp() + second, "device": device, "driver": driver, **position})
    return rows


def in_chicago(rows):
    return [
        row | {"time": (datetime.fromtimestamp(row["time"], UTC) - timedelta(hours=6)).replace(tzinfo=None)}
        for row in rows
    ]


def test_scores_come_best_first():
    scores = replay(drive() + drive(device="bus", driver="Bob", fast=()), settings=LIMIT).scores
    assert [(driver, score.status, score.value, score.coach) for driver, score in scores.items()] == [
        ("Bob", "scored", 100, None),
        ("Ann", "scored", 95, "speeding"),
    ]


def test_since_does_not_part_a_trip_from_its_earlier_alerts():
    result = replay(drive(), settings=LIMIT, since="2026-01-13T15:20")
    assert not result.alerts and result.scores["Ann"].value == 95


def test_local_times_are_in_the_settings_zone_however_they_are_given(tmp_path):
    expected, rows = replay(drive(7), settings=LIMIT).alerts, in_chicago(drive(7))
    pd.DataFrame(rows).to_csv(file := tmp_path / "local.csv", index=False)
    for source in (rows, iter(rows), pd.DataFrame(rows), pd.DataFrame(rows).to_dict("records"), file):
        assert replay(source, settings=CHICAGO).alerts == expected != []
    assert not replay(rows, settings=CHICAGO, until="2026-01-13T09:04").alerts
    assert replay(rows, settings=CHICAGO, since=datetime.fromisoformat("2026-01-13T09:04")).alerts == expected
    assert not replay(rows, settings=CHICAGO, since="2026-01-13T09:06:50").alerts
    assert replay(rows, {"timezone": "America/Chicago"}, settings=LIMIT | {"timezone": "Asia/Tokyo"}).alerts == expected


def test_a_map_may_be_a_dict_and_may_extend_a_shipped_one():
    rows = [{"t": row["time"], "gps": {"mph": row["speed"] / 1.609344}} for row in drive(7)]
    map = {"time": "t", "fields": {"speed": {"column": "gps.mph", "unit": "mph"}}}
    (alert,) = replay(rows, map, settings=LIMIT, device="van").alerts
    assert alert.evidence["peak"] == 90
    phone = [
        {"_type": "location", "tst": row["time"], "lat": row["lat"], "lon": 24, "kph": row["speed"]} for row in drive(7)
    ]
    map = {"extends": "owntracks", "fields": {"speed": "kph"}}
    assert [alert.kind for alert in replay(phone, map, settings=LIMIT, device="van").alerts] == ["speeding"]
    assert map == {"extends": "owntracks", "fields": {"speed": "kph"}}


@pytest.mark.parametrize(
    ("source", "map", "cause"),
    [
        ([], None, "no readings"),
        ({"time": [1, 2]}, None, "a dict for each"),
        ([{"time": object()}], None, "holds a"),
        (drive(1), {"fields": {"sped": "v"}}, "the map: fields.sped is not a field"),
        (in_chicago(drive(1)), None, "timezone"),
    ],
)
def test_bad_input_is_named(source, map, cause):
    with pytest.raises(InputError, match=cause):
        replay(source, map)


def test_in_order_of_arrival_a_replay_finds_what_a_live_worker_does(tmp_path, roadwatch):
    rows = drive(15)
    arrived = rows[:200] + rows[800:810] + rows[200:800] + rows[810:]  # a tunnel, and then its backlog
    bench = Bench(tmp_path).start("[defaults.driving]\nspeed_limit = 80")
    bench.now = rows[0]["time"] - 1
    for row in arrived:
        bench.cycle(("van/telemetry", row), after=max(row["time"] - bench.now, 0.01))
    result = replay(arrived, settings=LIMIT, group="g", arrival_order=True)
    assert result.alerts == bench.alerts("speeding") and [alert.late for alert in result.alerts] == [True]
    assert {trip.id for trip in result.trips} == {trip.id for trip in last_revisions(bench.events(Trip))}
    assert [alert.late for alert in replay(arrived, settings=LIMIT).alerts] == [False]

    (tmp_path / "day.jsonl").write_text("\n".join(map(json.dumps, arrived)))
    options = ("--config", bench.config, "--group", "g", "--alerts", tmp_path / "alerts.jsonl")
    roadwatch("replay", tmp_path / "day.jsonl", "--arrival-order", *options)
    assert last_revisions(read_alerts(tmp_path / "alerts.jsonl")) == result.alerts


def test_one_row_from_a_wrong_clock_does_not_make_all_later_ones_late():
    rows = drive(7)
    rows.insert(100, rows[100] | {"time": rows[100]["time"] + 7200, "device": "other"})
    assert [alert.late for alert in replay(rows, settings=LIMIT, arrival_order=True).alerts] == [False]


def test_an_error_names_the_reading_and_no_temporary_file():
    with pytest.raises(InputError, match=r"^reading 1: time .* has no time zone"):
        replay([{"time": "2026-01-13 08:00", "device": "van", "speed": 50}])


def test_settings_that_are_only_for_another_group_are_refused():
    drive = [{"time": 1_768_316_400 + second, "device": "van", "speed": 100} for second in range(60)]
    settings = {"groups": {"vans": {"driving": {"speed_limit": 80}}}}
    with pytest.raises(InputError, match=r"nothing applies to group 'default'.*'vans'"):
        replay(drive, settings=settings)
    assert [alert.kind for alert in replay(drive, settings=settings, group="vans").alerts] == ["speeding"]
    assert replay(drive, settings=settings | {"defaults": {"timezone": "UTC"}}).alerts == []
