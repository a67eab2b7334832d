"""Midnight written as 24:00, or as 00:00 of the day that ends."""

import random
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from roadwatch.readers.convert import convert_rows
from roadwatch.readers.formats import delimited, registry
from roadwatch.readers.streams import LineReader
from roadwatch.readers.times.midnight import MOVED_MIDNIGHTS
from tests.readers.test_formats import workbook

OSLO = ZoneInfo("Europe/Oslo")
IN_OSLO = 'timezone = "Europe/Oslo"\n'
# The header, the spelling with HH for the hour, its zone, and the map.
SPELLINGS = [
    ("time", "%Y-%m-%dTHH:%M:%SZ", UTC, ""),
    ("time", "%Y-%m-%d HH:%M%z", OSLO, ""),
    ("time", "%Y/%m/%d HH:%M", OSLO, IN_OSLO),
    ("time", "%Y%m%dHH%M", OSLO, IN_OSLO + 'time.format = "%Y%m%d%H%M"'),
    ("d,t", "%d.%m.%Y,HH:%M", OSLO, IN_OSLO + 'time = { column = ["d", "t"], format = "%d.%m.%Y %H:%M" }'),
    ("y,d,t", "%Y,%j,HH%M", OSLO, IN_OSLO + 'time = { column = ["y", "d", "t"], format = "%Y %j %H%M" }'),
]


def written(seconds, spelling, zone, midnight):
    """`midnight` is the hour that ends a day, or None for a logger that begins each day with 00:00."""
    when = datetime.fromtimestamp(seconds, zone)
    hour = f"{when:%H}"
    if midnight and when.time() == time():
        spelling, when, hour = spelling.replace("%z", f"{when:%z}"), when - timedelta(days=1), midnight
    return when.strftime(spelling.replace("HH", hour))


def days(step, zone=UTC, first=(2024, 2, 23), count=3):
    start = datetime(*first, tzinfo=zone)
    return list(range(int(start.timestamp()) + step, int((start + timedelta(days=count)).timestamp()) + 1, step))


def log(rows, header="time", spelling=SPELLINGS[0][1], zone=UTC, midnight="00"):
    lines = (f"{written(when, spelling, zone, midnight)},{device},{when % 89}\n" for when, device in rows)
    return f"{header},device,surface_temp\n" + "".join(lines)


def assert_right(rows, expected):
    found = sorted((row["time"], row["device"], row["surface_temp"]) for row in rows)
    assert found == sorted((when, device, when % 89) for when, device in set(expected))


def streamed(text, map, lines_at_once=7):
    reader, lines = LineReader(map), text.splitlines(True)
    pieces = ("".join(lines[at : at + lines_at_once]) for at in range(0, len(lines), lines_at_once))
    return [row for piece in pieces for row in reader.feed(piece).rows()], reader.report


@pytest.mark.parametrize("midnight", ["24", "00"])
@pytest.mark.parametrize("step", [600, 3600, 6 * 3600])
@pytest.mark.parametrize("header, spelling, zone, map", SPELLINGS)
def test_the_midnight_that_ends_a_day_is_the_next_days(read, map_of, header, spelling, zone, map, step, midnight):
    by_time = [(when, device) for when in days(step, zone) for device in "ab"]
    by_station = sorted(by_time, key=lambda row: row[1])
    for order in (by_time, by_station, by_time[::-1], by_station[::-1]):
        text = log(order, header, spelling, zone, midnight)
        for rows, report in [read(text, map)] + ([streamed(text, map_of(map))] if order[0] == by_time[0] else []):
            assert_right(rows, order)
            assert {note: tally.count for note, tally in report.notes.items()} == (
                {MOVED_MIDNIGHTS: 6} if midnight == "00" else {}
            )


@pytest.mark.parametrize("first", [(2024, 3, 30), (2024, 10, 26)])
@pytest.mark.parametrize("header, spelling, zone, map", SPELLINGS[1:3])
def test_a_day_on_which_the_clocks_change_ends_at_its_own_midnight(read, map_of, header, spelling, zone, map, first):
    expected = [(when, "a") for when in days(1800, zone, first)]
    text = log(expected, header, spelling, zone)
    assert_right(read(text, map)[0], expected)
    assert_right(streamed(text, map_of(map), 1)[0], expected)


@pytest.mark.parametrize("order", [1, -1])
def test_midnights_that_an_export_converted_to_another_zone_are_mended(read, order):
    expected = [(when, device) for when in days(3600, OSLO, count=2) for device in "ab"][::order]
    early = {when: when - 86400 * (when % 86400 == 23 * 3600) for when, _ in expected}
    lines = (f"{datetime.fromtimestamp(early[when], UTC).isoformat()},{name},{when % 89}\n" for when, name in expected)
    assert_right(read("time,device,surface_temp\n" + "".join(lines))[0], expected)


def test_the_report_names_the_first_line_that_moved(read):
    _, report = read(log([(when, "a") for when in days(3600, count=1)]))
    assert report.lines()[0].startswith(MOVED_MIDNIGHTS) and report.lines()[0].endswith("log.csv, line 25")


def test_midnights_are_mended_across_the_pieces_of_a_large_file_with_gaps(read, monkeypatch):
    monkeypatch.setattr(delimited, "BULK_CHARACTERS", 0)
    whole = registry.text_blocks
    monkeypatch.setattr(
        registry, "text_blocks", lambda *a: (t[i : i + 999] for t in whole(*a) for i in range(0, len(t), 999))
    )
    rng = random.Random(0)
    times = [days(900)[0] - 900, *(when for when in days(900, count=9) if rng.random() < 0.7)]
    expected = [(when, "a") for when in times]
    assert_right(read(log(expected))[0], expected)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_year_with_both_offsets_is_mended_in_bulk(read, grouped):
    header, spelling, zone, _ = SPELLINGS[1]
    expected = [(when, device) for when in days(3600, zone, (2024, 1, 1), 330) for device in "ab"]
    expected.sort(key=lambda row: grouped and row[1])
    assert_right(read(log(expected, header, spelling, zone))[0], expected)


@pytest.mark.parametrize("step", [900, 3600, 6 * 3600, 12 * 3600])
@pytest.mark.parametrize("header, spelling, zone, map", SPELLINGS[:3])
def test_right_dates_never_move_whatever_the_order(read, map_of, header, spelling, zone, map, step):
    rng, times = random.Random(step), days(step, zone, count=5)
    times = [times[0] - step, *times[:-1]]
    daily = [times[at : at + 86400 // step] for at in range(0, len(times), 86400 // step)]
    orders = [times, times[::-1], [when for day in daily[::-1] for when in day], [*times, daily[-1][0]]]
    orders += [[*daily[0], *daily[1][1:], daily[1][0], *daily[2]], *(rng.sample(times, len(times)) for _ in range(8))]
    orders.append([when for day in daily for when in day[::-1]])
    for order in orders:
        expected = [(when, "a") for when in order]
        rows, report = read(log(expected, header, spelling, zone, None), map)
        assert_right(rows, expected)
        assert not report.notes
    for order in orders[:4]:
        assert not streamed(log([(when, "a") for when in order], header, spelling, zone, None), map_of(map))[1].notes


@pytest.mark.parametrize(
    "text", ["2024-02-24T24:01:00Z", "2024-02-24T24:00:01Z", "2024-02-30T24:00Z", "9999-12-31T24Z"]
)
def test_no_other_time_is_taken_for_24_00(map_of, text):
    readings, report = convert_rows([{"time": text}, {"time": "2024-12-31T24:00:00.000+01:00"}], map_of(""), "a")
    assert readings.time.tolist() == [datetime(2025, 1, 1, tzinfo=OSLO).timestamp()] and len(report.rejected) == 1


@pytest.mark.parametrize("cell", [timedelta(days=1), datetime(1900, 1, 1)])  # noqa: DTZ001
def test_a_spreadsheets_24_00(read, cell):
    sheet = [["d", "t", "surface_temp"], ["2024-02-23", time(23), 1], ["2024-02-23", cell, 2]]
    rows, _ = read(workbook(Log=sheet), 'timezone = "UTC"\ntime.column = ["d", "t"]', "log.xlsx")
    assert [row["time"] for row in rows] == days(3600, count=1)[-2:]
