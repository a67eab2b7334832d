"""Delimited text, as people and programs write it."""

import bz2
import gzip
import lzma
import zipfile

import pytest

from roadwatch.readers import files
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.readers.tables import read_table
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.text import as_text

T = 1_706_781_600
HEADER, FIRST, SECOND = "time,device,air_temp,pressure", f"{T},a,-1.5,1013.25", f"{T + 60},b,2,998"
PLAIN = f"{HEADER}\n{FIRST}\n{SECOND}\n"
ROWS = [
    {"time": T, "device": "a", "air_temp": -1.5, "pressure": 1013.25},
    {"time": T + 60, "device": "b", "air_temp": 2, "pressure": 998},
]
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "byte-order mark": "\ufeff" + PLAIN,
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1013", "1.013"),
    "thousands commas": PLAIN.replace("1013.25", '"1,013.25"'),
    "spaces": PLAIN.replace(",", " , "),
    "quotes after spaces": PLAIN.replace(",a,", ', "a",'),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "blank rows": f"{HEADER}\n\n{FIRST}\n  \n,,,\n{SECOND}\n\n",
    "titles": f"Road weather, February\nTime,UTC\n\n{PLAIN}",
    "a row of units": f"{HEADER}\n,,°C,hPa\n{FIRST}\n{SECOND}\n",
    "units in cells": PLAIN.replace("-1.5", "−1.5 °C"),
    "trailing minus": PLAIN.replace("-1.5", "1.5-"),
    "other capitals": PLAIN.replace(HEADER, "Time,DEVICE,Air Temp,Pressure "),
    "joined logs": f"{HEADER}\n{FIRST}\npressure,air_temp,device,time\n998,2,b,{T + 60}\n",
    "TOA5": f'"TOA5","Hill","CR1000"\n{HEADER}\n"TS","","Deg C","mbar"\n"","","Avg","Smp"\n{FIRST}\n{SECOND}\n',
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_readings(read, text):
    rows, report = read(text)
    assert (rows, report.lines()) == (ROWS, [])


@pytest.mark.parametrize("suffix, module", [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_and_cut_ones_refused(read, suffix, module):
    packed = module.compress(PLAIN.encode())
    assert read(packed, name=f"log.csv.{suffix}")[0] == ROWS
    with pytest.raises(InputError, match="damaged or cut short"):
        read(packed[:-12], name=f"log.csv.{suffix}")


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "is empty"),
        ("when,temp\n1,2\n", "line 1: no column 'time' among 'when', 'temp'"),
        (f"time,temp\n{T},2\n", "no column that roadwatch knows"),
        (f'time,visibility\n{T},"1,250"\n', "line 2: '1,250' has a comma for decimals or for thousands"),
        (f"time,air_temp\n{T},(1.5)\n", "line 2: .* may be negative"),
        (f"time,speed\n,mph\n{T},50\n", "'speed' is in mph, not km/h"),
        (f"time,speed,speed\n{T},1,2\n", "two columns are named 'speed'"),
        (f"time,speed\n{T},50,5\n{T + 1},51,5\n", "line 2: 3 cells, but the header names 2"),
        (f"time,station,air_temp\n{T},a,1\n{T + 1},b,2\n", "'station' seems to tell devices apart"),
        (f"time,device,speed\n{T},8.64504E+14,1\n", "a spreadsheet has rounded"),
        (f"time,driver\n{T},Zoë\n".encode("cp1252"), "not UTF-8 text"),
        (PLAIN.encode("utf-16"), "not UTF-8 text"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_place(read, text, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        read(text)


def test_the_map_settles_encoding_and_decimals(read):
    text = f"time;driver;visibility;air_temp\n{T};Zoë;1.250;1,250\n".encode("cp1252")
    [row], _ = read(text, 'encoding = "cp1252"\ndecimal = ","')
    assert (row["driver"], row["visibility"], row["air_temp"]) == ("Zoë", 1250, 1.25)


def test_a_bad_row_or_value_costs_only_itself(read):
    text = f'{HEADER}\n"{T},a\n{FIRST}\n{T + 30},a,broken,5000\n{T + 31},,1,1000\n{SECOND}\n{T + 90},a,1\n'
    rows, report = read(text)
    assert rows == [ROWS[0], {"time": T + 30, "device": "a"}, ROWS[1]]
    assert (report.rows, report.skipped_rows, report.blanked_values) == (6, 3, 2)
    for expected in ("line 2: a quote is not closed", "line 4: 'broken' is not a number", "line 5: device is missing"):
        assert expected in "\n".join(report.lines())


def test_repeats_fill_gaps_but_change_nothing(read):
    rows, report = read(f"{HEADER}\n{SECOND}\n{T},a,-1.5,\n{T},a,7,1013.25\n{SECOND}\n")
    assert (rows, report.repeats, report.conflicts) == (ROWS, 2, 1)


def test_different_collision_alerts_in_one_second_are_no_repeats(read):
    rows, _ = read(f"time,adas_alert\n{T},PCW\n{T},FCW\n{T},PCW\n")
    assert [row["adas_alert"] for row in rows] == ["FCW", "PCW"]


def test_ids_become_safe_and_stay_apart(read):
    names = ["bus 1", "bus/1", "bus-1", "bus.1", "автобус", "巴士", "007", "7", "x" * 70, "x" * 71]
    rows, _ = read("time,device,speed\n" + "".join(f"{T},{name},1\n" for name in names))
    ids = {row["device"] for row in rows}
    assert len(ids) == len(names) and {"bus-1", "007", "7"} < ids
    assert all(len(i) <= 64 and i.isascii() and i.replace("-", "").isalnum() for i in ids)


def test_a_device_comes_from_the_row_the_argument_the_map_or_the_file_name(read):
    text, constant = f"time,speed\n{T},1\n", 'fields.device = { value = "mapped" }'
    assert read(PLAIN, constant, device="given")[0][0]["device"] == "a"
    assert read(text, constant, device="given")[0][0]["device"] == "given"
    assert read(text, constant)[0][0]["device"] == "mapped"
    assert read(gzip.compress(text.encode()), name="van_2.csv.gz")[0][0]["device"] == "van_2"


def test_a_folder_keeps_namesakes_apart_and_reports_other_files(write, tmp_path):
    for name in ("in/bus1/log.csv", "in/bus2/log.csv"):
        write(name, f"time,speed\n{T},1\n")
    write("in/README.md", "Logs, by bus")
    write("in/photo.jpg", b"\xff\xd8\xff")
    write("in/.DS_Store", b"\xff")
    readings, report = read_recording([tmp_path / "in"])
    assert [device[:8] for device in readings.device] == ["bus1-log", "bus2-log"]
    assert report.notes["Files passed over"].count == 2


def test_an_archive_is_a_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("one.csv", f"{HEADER}\n{FIRST}\n")
        archive.writestr("two.csv", f"{HEADER}\n{SECOND}\n")
    assert list(read_recording([tmp_path / "logs.zip"])[0].rows()) == ROWS
    assert read_table(tmp_path / "logs.zip" / "two.csv").texts("device").tolist() == ["b"]
    with pytest.raises(InputError, match="holds 2 files"):
        read_table(tmp_path / "logs.zip")


def test_an_export_reads_back_without_complaint(read):
    header = "group,time,device,driver,speed,flags\n"
    rows, report = read(f"{header}north,2024-02-01T10:00:00Z,{as_text('-a')},{as_text('=1+1')},3,speed:stuck\n")
    assert (rows, report.lines()) == ([{"time": T, "device": "-a", "driver": "=1+1", "speed": 3}], [])
    assert read(header)[0] == []


def test_one_id_in_two_groups_is_two_devices(read):
    rows, _ = read(f"group,time,device,speed\nnorth,{T},bus,1\nsouth,{T},bus,2\nsouth,{T + 1},bus,3\n")
    assert [row["device"][:9] for row in rows] == ["bus", "south-bus", "south-bus"]


@pytest.mark.parametrize(
    "oddity",
    ["", "\n", "broken\n", f'{T - 1},"two\nlines",1,1000\n', f"{HEADER}\n", ",,,\n", " , , , \n", '"","","",""\n'],
)
def test_large_files_keep_their_line_numbers_across_blocks(read, monkeypatch, oddity):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 150_000)
    lines = [f"{T + i},d{i % 7},{i % 50 / 4},{900 + i % 100}\n" for i in range(20_000)]
    lines[19_000] = f"{T + 19_000},d2,500,900\n"
    rows, report = read(f"{HEADER}\n" + "".join(lines[:9000]) + oddity + "".join(lines[9000:]))
    assert len(rows) == 20_000 + ("two" in oddity) and report.skipped_rows == (oddity == "broken\n")
    assert rows[-1] == {"time": T + 19_999, "device": "d0", "air_temp": 12.25, "pressure": 999}
    assert f"line {19_002 + oddity.count(chr(10))}: '500'" in report.blanked["air_temp"].first


def test_any_table_is_found_below_its_title_and_keeps_its_text(write):
    text = 'Crashes 2020\nExported;today\n\nid;injury;age;note\n01;None;4,5;"a;\nb"\n02;Fatal;.;\n03;short\n'
    table = read_table(write("crashes.csv", text))
    assert (table.names, list(table.lines)) == (["id", "injury", "age", "note"], [5, 7])
    assert (table.texts("ID").tolist(), table.texts("injury").tolist()) == (["01", "02"], ["None", "Fatal"])
    assert table.numbers("age")[0] == 4.5 and table.skipped == [(8, "2 cells, but the header names 4")]
    with pytest.raises(InputError, match="line 7: injury 'Fatal' is not a number"):
        table.numbers("injury")


def test_units_and_totals_are_not_rows_of_a_table(write):
    table = read_table(write("crashes.csv", "id,injury,age\n,,years\nA,Fatal,70\nB,Slight,20\nTotal,,90\n"))
    assert table.numbers("age").tolist() == [70, 20]
    assert table.skipped == [(2, "a row of units"), (5, "a row of totals")]


def test_stations_give_their_coordinates_to_readings(read, write):
    stations = read_stations(write("list.csv", "Station;Name;Latitude;Longitude\na;Hill;54,642;25,179\nc;New;;\n"))
    assert stations == {"a": Station("Hill", 54.642, 25.179)}
    rows, report = read(PLAIN, stations=stations)
    assert rows == [ROWS[0] | {"lat": 54.642, "lon": 25.179}, ROWS[1]]
    assert report.lines() == ["Devices not in the station list: 1; first b"]


@pytest.mark.parametrize(
    "rows, message",
    [
        ("a,576155,6056858", "line 2: .* not a latitude and a longitude"),
        ("a,54,", "line 2: .* only one of its coordinates"),
        ("a,54,25\na,55,25", "line 3: station a is listed twice"),
        ("a,54°N,25", "line 2: lat '54°N' is not a number"),
    ],
)
def test_a_doubtful_station_list_is_refused(write, rows, message):
    with pytest.raises(InputError, match=message):
        read_stations(write("list.csv", f"device,lat,lon\n{rows}\n"), load_map(None))
