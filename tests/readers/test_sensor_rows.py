"""A station's pavement sensors, given as rows with a `sensor` column."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from roadwatch.app.export import READING_COLUMNS, csv_writer, reading_rows
from roadwatch.edge.merge import Merger
from roadwatch.readers.column_maps import Map
from roadwatch.readers.convert import convert_rows
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.streams import LineReader
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.telemetry.readings import Readings

T = 1_768_233_600
TWO_LANES = f"time,device,sensor,surface_temp\n{T},a,1.0,4\n{T},a,2,-1\n{T},a,2.0,-1\n{T},a,deck,-3\n{T},a,,5\n"


def surfaces(rows):
    return [(row.get("sensor"), row["surface_temp"]) for row in rows]


def test_each_sensor_is_a_reading_and_only_true_repeats_are_dropped(read):
    rows, report = read(TWO_LANES, "missing = [2]")
    assert surfaces(rows) == [(None, 5), ("1", 4), ("2", -1), ("deck", -3)]
    assert (report.repeats, report.conflicts) == (1, 0)


def test_messages_and_streams_name_sensors_as_files_do():
    messages = [{"time": T, "sensor": name, "surface_temp": 1} for name in (1, 2.0, "3.0", "1.10")]
    assert convert_rows(messages, Map(), "a")[0].columns["sensor"].tolist() == ["1", "2", "3", "1.10"]
    assert LineReader(Map()).feed(TWO_LANES).columns["sensor"].tolist() == ["1", "2", "2", "deck", None]


def test_what_export_and_record_write_reads_back_with_its_sensors(write, tmp_path):
    readings, _ = read_recording(write("log.csv", TWO_LANES))
    with (tmp_path / "export.csv").open("w") as file:
        csv_writer(file, READING_COLUMNS).writerows(reading_rows("roads", readings))
    write("record.jsonl", "".join(json.dumps(row | {"group": "roads"}) + "\n" for row in readings.rows()))
    for name in ("export.csv", "record.jsonl"):
        again, report = read_recording(tmp_path / name)
        assert (list(again.rows()), report.lines()) == (list(readings.rows()), [])


def test_an_agent_keeps_each_sensor_when_it_merges_sources_or_thins_a_backlog():
    arrived = {name: Readings.of(T, "a", sensor=name, surface_temp=value) for name, value in (("1", 4), ("2", -1))}
    assert surfaces(Merger(["1", "2"]).merge(arrived, flush=True).rows()) == [("1", 4), ("2", -1)]
    backlog = Readings.of([T + row // 2 for row in range(40)], "a", sensor=["1", "2"] * 20, surface_temp=[4, -1] * 20)
    assert surfaces(OutboxBatch(backlog).thinned(0).readings.rows()) == [("1", 4), ("2", -1)] * 2


def test_a_vehicles_sensor_column_is_not_read(read):
    rows, report = read(f"time,sensor,lat,lon,speed,air_temp\n{T},gps,1,2,,\n{T},obd,,,50,\n{T},probe,,,,3\n")
    assert rows == [{"time": T, "device": "log", "lat": 1, "lon": 2, "speed": 50, "air_temp": 3}]
    assert report.lines() == ["Dropped 2 repeats of a device and time", "Columns not read: 'sensor'"]
    readings, report = convert_rows([{"time": T, "speed": 5, "sensor": {"kind": "gps"}}], Map(), "van")
    assert (list(readings.columns), report.blanked_values) == (["speed"], 0)


@pytest.mark.parametrize("step", [600, 3600])
def test_each_sensor_passes_twice_through_the_hour_that_the_clocks_repeat(read, map_of, step):
    start = int(datetime(2025, 10, 25, 21, tzinfo=UTC).timestamp())
    expected = [(time, sensor) for time in range(start, start + 7 * 3600, step) for sensor in "12"]
    text = "time,sensor,surface_temp\n" + "".join(
        f"{datetime.fromtimestamp(time, ZoneInfo('Europe/Oslo')):%F %T},{sensor},1\n" for time, sensor in expected
    )
    zone = 'timezone = "Europe/Oslo"'
    for rows in (read(text, zone)[0], LineReader(map_of(zone), "a").feed(text).rows()):
        assert [(row["time"], row["sensor"]) for row in rows] == expected
