"""NMEA, GPX, Torque, workbooks and Parquet; and streams."""

import io
import operator
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from functools import reduce

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.files import MAX_LINE
from roadwatch.readers.streams import LineReader
from roadwatch.telemetry.errors import InputError

T = 1_706_781_600
TEN = datetime.fromtimestamp(T, UTC)
OSLO = 'timezone = "Europe/Oslo"\n'


def rmc(day="010224", clock="100000.50", status="A"):
    body = f"GNRMC,{clock},{status},5430.000,S,02515.000,W,10.0,90.5,{day},,,A"
    return f"${body}*{reduce(operator.xor, body.encode()):02X}\r\n"


def gpx(points):
    return f'<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>\n{points}</trkseg></trk></gpx>'


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["C3"].number_format = "0%"
    book.save(file)
    return file.getvalue()


def test_nmea_takes_sound_fixes_whatever_the_map(read):
    noise = b"\xb5b\x01,N*4\r\n$GPGSV,1,1,00*79\r\n"
    text = rmc(status="V") + rmc() + rmc().replace("5430", "5431") + rmc()[:30] + "\n"
    rows, report = read(noise + text.encode(), 'fields.speed = { column = "speed", unit = "mph" }', "van.nmea")
    assert rows == [{"time": T + 0.5, "device": "van", "lat": -54.5, "lon": -25.25, "speed": 18.52, "heading": 90.5}]
    assert report.skipped_rows == 2


def test_the_gps_week_rollover_is_undone_and_reported(read):
    rows, report = read(rmc("060419", "235959") + rmc("220899", "000000") + rmc("2208-1", "000001"))
    midnight = datetime(2019, 4, 7, tzinfo=UTC).timestamp()
    assert [row["time"] - midnight for row in rows] == [-1, 0, 1]
    assert "rollover: 2; first" in report.lines()[0]


def test_a_live_receiver_one_rollover_behind_is_put_right():
    now = datetime.now(UTC).replace(microsecond=0)
    behind = now - timedelta(weeks=1024)
    assert LineReader(load_map(None), "a").feed(rmc(f"{behind:%d%m%y}", f"{behind:%H%M%S}")).time == [now.timestamp()]


def test_gpx_speed_is_in_metres_a_second(read):
    point = (
        '<trkpt lat="54.5" lon="25.1"><time>2024-02-01T10:00:00Z</time><extensions><x:speed>10</x:speed></extensions>'
    )
    rows, _ = read(gpx(f'{point}</trkpt><wpt lat="1" lon="1"><time>2024-02-01T11:00:00Z</time></wpt>'), name="a.gpx")
    assert rows == [{"time": T, "device": "a", "lat": 54.5, "lon": 25.1, "speed": 36}]


def test_gpx_without_speed_gets_it_from_positions_and_ignores_a_stray_fix(read):
    lats = [54 + 20 * second / 111_195 + 0.001 * (second == 10) for second in range(20)]
    points = (
        f'<trkpt lat="{lat}" lon="25"><time>2024-02-01T10:00:{s:02}Z</time></trkpt>' for s, lat in enumerate(lats)
    )
    rows, report = read(gpx("".join(points)), name="a.gpx")
    assert {(row["speed"], row["heading"]) for row in rows[3:-2]} == {(72, 0)}
    assert "worked out from positions" in report.lines()[0]


@pytest.mark.parametrize("text", [gpx("<trkpt>"), '<!DOCTYPE gpx [<!ENTITY a "b">]><gpx>&a;</gpx>'])
def test_unsound_gpx_is_refused(read, text):
    with pytest.raises(InputError, match=r"a\.gpx.*line"):
        read(text, name="a.gpx")


def test_torque_changes_its_columns_and_units_within_a_log(read):
    start = "GPS Time, Device Time, Longitude, Latitude,"
    text = (
        f"{start}GPS Speed (Meters/second),Engine RPM(rpm)\n"
        "Thu Feb 01 11:00:00 GMT+01:00 2024,01-Feb-2024 11:00:00.512,7.6,45.1,10.0,-\n"
        f"{start}Speed (OBD)(mph),Engine Coolant Temperature(°F)\n"
        "Thu Feb 01 05:00:01 EST 2024,01-Feb-2024 05:00:01.512,7.6,45.1,50,212\n"
    )
    place = {"device": "log", "lat": 45.1, "lon": 7.6}
    assert read(text, 'extends = "torque"')[0] == [
        place | {"time": T, "speed": 36},
        place | {"time": T + 1, "wheel_speed": 80.4672, "coolant_temp": 100},
    ]


def test_torque_keeps_every_row_by_the_phones_clock(read):
    rows = "".join(f"-,01-Feb-2024 11:00:00.{part},800\n" for part in ("250", "750"))
    map = OSLO + 'extends = "torque"\ntime = { column = "Device Time", format = "%d-%b-%Y %H:%M:%S.%f" }'
    found, _ = read(f"GPS Time, Device Time,Engine RPM(rpm)\n{rows}", map)
    assert [row["time"] - T for row in found] == [0.25, 0.75]


def test_a_workbook_gives_what_its_cells_show_and_a_device_a_sheet(read):
    rows = [["Road weather"], ["Time", "Air temp", "Humidity"], [TEN.replace(tzinfo=None), -2, 0.85]]
    found, _ = read(workbook(Notes=[["Read me"]], Hill=rows, Vale=rows), OSLO, "w.xlsx")
    assert [(row["device"][:6], row["time"], row["humidity"]) for row in found] == [
        ("w-Hill", T - 3600, 85),
        ("w-Vale", T - 3600, 85),
    ]


def test_a_workbook_may_split_date_and_time(read):
    rows = [["day", "clock", "speed"], [TEN.date(), TEN.time(), 5]]
    found, _ = read(workbook(Log=rows), OSLO + 'time.column = ["day", "clock"]', "w.xlsx")
    assert found == [{"time": T - 3600, "device": "w", "speed": 5}]


def parquet(zone="UTC"):
    columns = {
        "time": pa.array([T * 10**9, None, (T + 1) * 10**9], pa.timestamp("ns", zone)),
        "device": pa.array([7, 7, 8]),
        "speed": pa.array([0.1, 1, None], pa.float32()),
        "ignition": pa.array([True, True, False]),
        "driver": pa.array(["Ann", None, None]).dictionary_encode(),
    }
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def test_parquet_keeps_its_types_and_zones(read):
    rows, report = read(parquet("Asia/Tokyo"), name="p.parquet")
    assert rows == [
        {"time": T, "device": "7", "speed": 0.1, "ignition": 1, "driver": "Ann"},
        {"time": T + 1, "device": "8", "ignition": 0},
    ]
    assert report.skipped_rows == 1
    with pytest.raises(InputError, match="no time zone"):
        read(parquet(None), name="p.parquet")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.zip", "a.xls"])
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name):
    with pytest.raises(InputError, match=name):
        read("time,speed\n", name=name)


def test_a_stream_gives_each_row_as_soon_as_its_line_ends(map_of):
    reader = LineReader(map_of(OSLO + 'time = "TIMESTAMP"\nfields.air_temp = "T"'), "hill")
    assert not len(reader.feed('"TOA5","Hill"\r\n"TIMESTAMP","RECORD","T"\r\n"TS","RN","Deg C"\r\n"","","Avg"\r\n'))
    assert not len(reader.feed('"2024-02-01 11:00:00",1,-1'))
    assert list(reader.feed(".5\r\n").rows()) == [{"time": T, "device": "hill", "air_temp": -1.5}]
    assert list(reader.feed('"2024-02-01 11:01:00",2,"NAN"\r\n').rows()) == [{"time": T + 60, "device": "hill"}]
    assert reader.report.skipped_rows == reader.report.blanked_values == 0


def test_a_stream_counts_the_lines_before_its_first_sentence():
    reader = LineReader(load_map(None), "a")
    reader.feed("# a banner\n")
    reader.feed(rmc().replace("5430", "5431"))
    assert "line 2: the sentence's checksum is wrong" in reader.report.lines()[0]


def test_a_stream_outlives_an_endless_line():
    reader = LineReader(load_map(None), "a")
    reader.feed(f'{{"time": {T}}}\n{{"driver": "')
    for _ in range(5):
        reader.feed("x" * MAX_LINE)
    assert reader.feed(f'"}}\n{{"time": {T + 1}}}\n').time.tolist() == [T + 1]
    assert reader.report.skipped_rows == 1


@pytest.mark.parametrize(
    "text, message",
    [
        ("when,speed\n" + "1,2\n" * 10, "no column 'time'"),
        ("time,speed\n" + "2024-02-01 10:00,2\n" * 20, "no time zone"),
    ],
)
def test_a_stream_that_the_map_does_not_fit_stops_early(text, message):
    with pytest.raises(InputError, match=message):
        LineReader(load_map(None), "a").feed(text)


def test_streams_load_no_arrow_and_files_no_pandas(write):
    large = write("large.csv", "d;t;speed\n" + "01.02.2024;10:00:00;1,5\n" * 9000)
    map = write("map.toml", OSLO + 'time = { column = ["d", "t"], format = "%d.%m.%Y %H:%M:%S" }')
    script = f"""
import sys
from roadwatch.readers import column_maps, recordings, streams
map = column_maps.load_map({str(map)!r})
assert len(streams.LineReader(map, "a").feed(open({str(large)!r}).read())) == 9000 and "pyarrow" not in sys.modules
recordings.read_recording([{str(large)!r}], map)
recordings.read_recording([{str(write("p.parquet", parquet()))!r}])
assert "pyarrow" in sys.modules and "pandas" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
