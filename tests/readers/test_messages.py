"""JSON readings, trackers' messages, and the checks on every reading."""

import json

import numpy as np
import pytest

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.convert import convert_rows
from roadwatch.telemetry.cleaning import clean
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Readings

T = 1_706_781_600
OWN = load_map(None)


def converted(rows, map=OWN, device=None):
    readings, report = convert_rows(rows, map, device)
    return list(readings.rows()), report


def forwarded(attributes=None, device="860001", **position):
    fix = {"fixTime": "2024-02-01T10:00:00.000+00:00", "deviceTime": "2024-02-01T10:00:30.000+00:00", "valid": True}
    fix |= {"deviceId": 7, "latitude": 54.6, "longitude": 25.2, "speed": 10.0, "course": 90.0, "accuracy": 0.0}
    return {"position": fix | position | {"attributes": attributes or {}}, "device": {"id": 7, "uniqueId": device}}


def test_rows_keep_their_order_and_faults_their_index():
    rows = [{"time": T + 1, "speed": 900, "rpm": 800}, [1], {"speed": 1}, {"time": "2024-02-01T10:00"}, {"time": T}]
    readings, report = converted(rows, device="a")
    assert readings == [{"time": T + 1, "device": "a", "rpm": 800}, {"time": T, "device": "a"}]
    assert (report.kept.tolist(), report.blanked_values) == ([0, 4], 1)
    assert [row for row, _ in report.rejected] == [1, 2, 3]
    for (_, reason), cause in zip(report.rejected, ("not a JSON object", "missing", "no time zone"), strict=True):
        assert cause in reason


def test_a_device_for_each_row_overrides_what_the_row_claims():
    rows = [{"time": T, "device": "other"}, {"time": T, "device": 17}, {"time": T, "device": []}, {"time": T}]
    readings, report = converted(rows + rows[2:3], device=["topic", None, "topic", None, None])
    assert [row["device"] for row in readings] == ["topic", "17", "topic"]
    assert [row for row, _ in report.rejected] == [3, 4]


def test_the_repeated_hour_is_refused_in_a_lone_message(map_of):
    _, report = converted([{"time": "2023-10-29 02:30"}], map_of('timezone = "Europe/Oslo"'), "a")
    assert "hour that the clocks repeat" in report.rejected[0].reason


def test_owntracks_leaves_out_zero_speed_and_sends_other_messages():
    location = {"_type": "location", "tst": T, "lat": 54.6, "lon": 25.2, "acc": 8, "tid": "JP"}
    messages = [location, {"_type": "lwt", "tst": T}, {"_type": "card"}, location | {"vel": 54, "cog": 270}]
    (parked, moving), report = converted(messages, load_map("owntracks"), "phone")
    assert parked == {"time": T, "device": "phone", "lat": 54.6, "lon": 25.2, "accuracy": 8, "speed": 0}
    assert moving == parked | {"speed": 54, "heading": 270}
    assert (report.rejected, report.ignored, report.kept.tolist()) == ([], 2, [0, 3])


def test_traccar_forwards_a_fleet_in_knots():
    messages = [forwarded({"ignition": True, "speedLimit": 27, "driverUniqueId": "ann"}), forwarded(device="860002")]
    (first, second), _ = converted(messages, load_map("traccar"))
    assert second == {"time": T, "device": "860002", "lat": 54.6, "lon": 25.2, "speed": 18.52, "heading": 90}
    assert first == second | {"device": "860001", "ignition": 1, "speed_limit": 50.004, "driver": "ann"}


@pytest.mark.parametrize("stale", [{"valid": False}, {"outdated": True}])
def test_traccar_without_a_fresh_fix_gives_only_its_alarm_at_its_own_time(stale):
    rows, _ = converted([forwarded({"alarm": "hardBraking"}, **stale)], load_map("traccar"))
    assert rows == [{"time": T + 30, "device": "860001", "alarm": "harsh_braking"}]


@pytest.mark.parametrize(
    "theirs, ours", [("overspeed", "speeding"), ("overspeed,hardCornering", "harsh_cornering"), ("lowBattery", None)]
)
def test_traccar_alarms(theirs, ours):
    [row], report = converted([forwarded({"alarm": theirs})], load_map("traccar"))
    assert (row.get("alarm"), report.lines()) == (ours, [])


def test_clean_blanks_only_the_impossible_and_leaves_its_input_alone():
    given = Readings.of(
        [T, T], "a", speed=[np.inf, 50], lat=[0, 0], lon=[0, 9], surface_state=["lava", "wet"], flags="x"
    )
    cleaned, blanked = clean(given)
    assert list(cleaned.rows()) == [
        {"time": T, "device": "a"},
        {"time": T, "device": "a", "speed": 50, "lat": 0, "lon": 9, "surface_state": "wet"},
    ]
    assert (blanked, given.columns["surface_state"][0], clean(cleaned)[1]) == (3, "lava", 0)


def test_dew_point_and_humidity_follow_from_each_other():
    nan = np.nan
    given = Readings.of([T] * 5, "a", air_temp=20, humidity=[50, nan, 40, nan, 0], dew_point=[nan, 9.26, 1, 30, nan])
    columns = clean(given)[0].columns
    np.testing.assert_allclose(columns["dew_point"], [9.26, 9.26, 1, 30, nan], atol=0.02)  # from psychrometric tables
    np.testing.assert_allclose(columns["humidity"], [50, 50, 40, nan, 0], atol=0.05)


READINGS = [{"time": T + i, "device": "a", "speed": i} for i in range(3)]
DOCUMENTS = {
    "as recorded": "".join(json.dumps(row | {"group": "north"}) + "\n" for row in READINGS),
    "a list": json.dumps(READINGS, indent=1),
    "lists on lines": f"{json.dumps(READINGS[:2])}\n{json.dumps(READINGS[2:])}\n",
    "objects end to end": "".join(json.dumps(row, indent=1) for row in READINGS),
    "with NaN": "".join(json.dumps(row | {"rpm": float("nan")}) + "\n\n" for row in READINGS),
}


@pytest.mark.parametrize("text", DOCUMENTS.values(), ids=DOCUMENTS)
def test_json_files(read, text):
    rows, report = read(text, name="log.json")
    assert (rows, report.lines()) == (READINGS, [])


def test_nested_json_is_reached_by_paths(read):
    text = json.dumps({"data": {"items": [{"at": T, "sensors": [{"t": "-15"}, {"t": "20"}]}]}})
    rows, _ = read(
        text, 'records = "data.items"\ntime = "at"\nfields.air_temp = { column = "sensors.0.t", scale = 0.1 }'
    )
    assert rows == [{"time": T, "device": "log", "air_temp": -1.5}]


def test_a_damaged_line_is_skipped_but_a_damaged_document_is_refused(read):
    rows, report = read('{"time": 17\n' + DOCUMENTS["as recorded"] + '{"a":' * 5000 + "\n")
    assert (rows, report.skipped_rows) == (READINGS, 2) and "line 1: not JSON" in report.lines()[0]
    with pytest.raises(InputError, match="line 4: not JSON"):
        read(DOCUMENTS["a list"].replace('"a"', "a"))
