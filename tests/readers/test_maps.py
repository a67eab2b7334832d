from collections import Counter

import pytest

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.convert import convert_rows
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.telemetry.errors import InputError

T = 1_706_781_600


@pytest.mark.parametrize(
    "field, options, cell, value",
    [
        ("surface_temp", 'unit = "°F"', 32, 0),
        ("air_temp", 'unit = "K", scale = 0.1', 2731.5, 0),
        ("speed", 'unit = "mph"', 50, 80.4672),
        ("pressure", 'unit = "kPa"', "101.3", 1013),
        ("humidity", 'unit = "fraction"', 0.85, 85),
        ("accel_x", 'unit = "g", scale = -1', 1, -9.80665),
        ("precipitation", 'plus = "snow"', 1, 3),
        ("air_temp", "missing = [-9], scale = 0.1", "-9.0", None),
        ("speed", "default = 0", None, 0),
        ("speed", "when = { snow = 3 }", 50, None),
        ("lat", r"pattern = 'POINT \(\S+ (\S+)\)'", "POINT (10.5 59.9)", 59.9),
        ("surface_state", 'codes = { 3 = "ice" }', "3.0", "ice"),
        ("surface_state", 'codes = { 3 = "ice" }', 4, None),
        ("precipitation_type", "", "Freezing rain", "freezing_rain"),
        ("ignition", "codes = { run = 1 }", "RUN", 1),
        ("brake", "", True, 100),
        ("speed", "", True, None),
    ],
)
def test_a_source_gives_our_units_and_words(map_of, field, options, cell, value):
    map = map_of(f'fields.{field} = {{ column = "x"{options and ", "}{options} }}')
    [row] = convert_rows([{"time": T, "x": cell, "snow": 2}], map, "a")[0].rows()
    assert row.get(field) == value


def test_a_sentinel_is_no_missing_device_and_a_taken_column_has_one_meaning(read):
    map = 'missing = [999]\nfields.wind_speed = "speed"'
    rows, _ = read(f"time,device,speed,pressure\n{T},999,5,999\n", map)
    assert rows == [{"time": T, "device": "999", "wind_speed": 5}]


def test_a_map_can_extend_a_shipped_one(map_of):
    map = map_of('extends = "owntracks"\nfields.driver = "tid"')
    [row] = convert_rows([{"_type": "location", "tst": T, "tid": "JP", "vel": 5}], map, "a")[0].rows()
    assert row == {"time": T, "device": "a", "driver": "JP", "speed": 5}


@pytest.mark.parametrize(
    "text, message",
    [
        ("timezone = Europe/Oslo", "line 1"),
        ('time_zone = "UTC"', "unknown field `time_zone`"),
        ('timezone = "Oslo"', "timezone 'Oslo' is unknown"),
        ("version = 2", "version"),
        ('encoding = "ansi-ish"', "encoding 'ansi-ish' is unknown"),
        ('fields.airtemp = "x"', "use air_temp"),
        ('fields.speed = { column = "x", unit = "F" }', "must be km/h or m/s or mph or knots"),
        ('fields.speed = { colum = "x" }', "fields.speed: .*unknown field `colum`"),
        ('fields.speed = { pattern = "(" }', "fields.speed"),
        ('fields.surface_state.codes = { 1 = "icy" }', "'icy' is not one of"),
        ('time.format = "%H:%M"', "must give the year, month and day"),
        ('time.format = "%Y-%m-%d %I:%M"', "%I together with %p"),
        ('time = { unit = "s", start = 2024-01-01T00:00:00 }', "needs an offset"),
        ('timezone = "?"\nfields.speed.unit = "?"', "replace each .*: timezone, fields.speed.unit"),
        ('extends = "../map"', "must name a shipped map"),
    ],
)
def test_a_faulty_map_is_refused_with_the_cause(map_of, text, message):
    with pytest.raises(InputError, match=f"map.toml: .*{message}"):
        map_of(text)


def test_a_missing_map_lists_the_shipped_ones():
    with pytest.raises(InputError, match="owntracks, torque, traccar"):
        load_map("tracar")


@pytest.mark.parametrize(
    "name, path, readings, devices, first",
    [
        ("stockholm", "stockholm", 8760, 1, {"time": 1277938800, "surface_temp": 20.82, "humidity": 60.25}),
        ("curitiba", "curitiba", 13399, 2, {"time": 1566857847, "device": "A", "lat": -25.451837}),
        ("bangalore", "bangalore", 146916, 26, {}),
        ("obd", "obd", 14055, 8, {"device": "drive1", "wheel_speed": 0}),
        ("saboor", "saboor", 23275, 37, {}),
        ("ferreira", "ferreira", 50689, 2, {"time": 1463235429}),
        ("nmea", "nmea", 16, 3, {"device": "bt451"}),
        ("formats/seattle", "formats/seattle_rwis.csv.gz", 21419, 8, {}),
        ("formats/toa5", "formats/toa5_TestLogger_Hourly_1.dat", 3, 1, {"air_temp": 26.29}),
    ],
)
def test_the_public_recordings_read_with_their_maps(shared_data, maps, name, path, readings, devices, first):
    recording, report = read_recording([shared_data / path], load_map(maps / f"{name}.toml"))
    assert (len(recording), len(set(recording.device))) == (readings, devices)
    assert first.items() <= next(recording.rows()).items()
    assert report.rows == readings + report.repeats + report.skipped_rows
    assert report.blanked_values <= 1


def test_each_sound_pavement_sensor_of_the_ntcip_feed_is_read(shared_data, maps):
    path = shared_data / "formats" / "ntcip1204_michigan_midotmet.json.gz"
    readings, report = read_recording([path], load_map(maps / "formats" / "ntcip.toml"))
    assert len(set(zip(readings.device, readings.time, strict=True))) == report.rows == 401
    assert (len(readings), len(set(readings.device))) == (481, 107)
    assert Counter(readings.columns["surface_state"]) == Counter(
        {None: 249, "dry": 134, "moist": 59, "wet": 30, "salted": 4, "snow": 3, "ice_watch": 1, "frost": 1}
    )
    assert (report.blanked_values, report.skipped_rows, report.notes) == (1, 0, {})


def test_lithuania_on_the_night_that_the_clocks_go_back(shared_data, maps):
    map, folder = load_map(maps / "lithuania.toml"), shared_data / "lithuania"
    stations = read_stations(folder / "stations.csv", map)
    readings, report = read_recording([folder / "logs" / "EIW_20211031.csv.gz"], map, stations=stations)
    assert stations["1166"] == ("Vilnius", 54.642475, 25.17984)
    assert report.skipped["in a repeated hour"].count == 357  # the feed kept only one of the two passes
    vilnius = {row["time"]: row for row in readings[readings.device == "1166"].rows()}
    assert (vilnius[1635637800]["air_temp"], vilnius[1635645900]["air_temp"]) == (8.7, 7.4)  # 02:50 and 04:05
    assert vilnius[1635637800]["lat"] == 54.642475
