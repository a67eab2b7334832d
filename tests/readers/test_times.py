from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from roadwatch.readers.streams import LineReader
from roadwatch.readers.tables import read_table
from roadwatch.readers.times.column import read_times
from roadwatch.telemetry.errors import InputError

T = datetime(2024, 2, 1, 10, tzinfo=UTC).timestamp()
OSLO = 'timezone = "Europe/Oslo"\n'
CHANGE = datetime(2023, 10, 29, 1, tzinfo=UTC).timestamp()


def table(*times):
    return "time;speed\n" + "".join(f"{time};{place % 100}\n" for place, time in enumerate(times))


def wall_clock(times):
    return [f"{datetime.fromtimestamp(time, ZoneInfo('Europe/Oslo')):%Y-%m-%d %H:%M}" for time in times]


@pytest.mark.parametrize(
    "text, map, offset",
    [
        ("2024-02-01T10:00:00.25Z", "", 0.25),
        ("2024-02-01 15:30:00+0530", OSLO, 0),
        ("2024/2/1 10:00:00 UTC", "", 0),
        ("Feb 1, 2024 11:00 AM", OSLO, 0),
        ("01-Feb-2024 11:00:00.5", OSLO, 0.5),
        ("2024-02-01 12:00", 'timezone = "UTC+2"', 0),
        ("01.02.2024 11:00", OSLO + 'time.format = "%d.%m.%Y %H:%M"', 0),
        ("1-2-2024 11:0:0:5000", OSLO + 'time.format = ["%Y%m%d", "%d-%m-%Y %H:%M:%S:%us"]', 0.005),
        ("2024-02-01 04:00:00 CST", 'timezone = "America/Chicago"', 0),
        (f"{T * 1000:.0f}", 'time.unit = "ms"', 0),
        ("90", 'time = { unit = "min", start = 2024-02-01T08:30:00Z }', 0),
        ("45323.458333333", OSLO + 'time = { unit = "days", start = 1899-12-30T00:00:00 }', 0),
    ],
)
def test_times_with_one_meaning_are_read(read, text, map, offset):
    assert read(table(text), map)[0][0]["time"] == pytest.approx(T + offset, abs=1e-6)


@pytest.mark.parametrize(
    "text, map, message",
    [
        ("2024-02-01 10:00", "", "line 2: time '2024-02-01 10:00' has no time zone"),
        ("01/02/2024 10:00", OSLO, "day or the month first"),
        ("2024-02-01 04:00:00 CST", "", "one of several zones"),
        ("2024-1 -29 10:00", OSLO, "neither ISO 8601"),
        ("01-Feb-24 10:00", OSLO, "neither ISO 8601"),
        ("1 Feb 2024 13:00 AM", OSLO, "neither ISO 8601"),
        ("2024-03-31 02:30", OSLO, "does not exist in Europe/Oslo"),
        ("31.04.2024", OSLO + 'time.format = "%d.%m.%Y"', "does not fit the format"),
        (f"{T * 1000:.0f}", "", "epoch milliseconds"),
        ("45323.5", "", "before 1980"),
        ("2100013106", "", "over a year ahead"),
    ],
)
def test_times_are_never_guessed(read, text, map, message):
    with pytest.raises(InputError, match=message):
        read(table(text), map)


def test_a_large_file_takes_no_impossible_date(read):
    days = ["30.04.2024"] * 6000 + ["31.04.2024"]
    text = "day;clock;speed\n" + "".join(f"{d};{i // 3600}:{i // 60 % 60}:{i % 60};1\n" for i, d in enumerate(days))
    map = OSLO + 'time = { column = ["day", "clock"], format = "%d.%m.%Y %H:%M:%S" }'
    rows, report = read(text, map)
    assert (len(rows), report.skipped_rows) == (6000, 1)
    assert read(text.rpartition("31.04")[0], map)[0] == rows


def test_rows_can_be_counted_from_a_start(read):
    rows, _ = read("speed,rpm\n1,800\n2,900\n", "time = { every = 0.5, start = 2024-02-01T10:00:00Z }")
    assert [row["time"] for row in rows] == [T, T + 0.5]


def test_a_counter_refines_the_clock_until_they_part(read):
    text = f"time,ticks,speed\n{T},5000,1\n{T},5250,1\n{T + 1},6100,1\n{T + 2},9000000,1\n"
    rows, report = read(text, 'time = { counter = "ticks", unit = "ms" }')
    assert [row["time"] - T for row in rows] == pytest.approx([0, 0.25, 1.1], abs=1e-6)
    assert report.skipped_rows == 1


@pytest.mark.parametrize("step", [600, 1800, 3600])
def test_order_places_the_repeated_hour_in_files_and_streams(read, map_of, step):
    times = [CHANGE + offset for offset in range(-3 * 3600, 3 * 3600, step)]
    for written in (times, times[::-1]):
        rows, report = read(table(*wall_clock(written)), OSLO)
        assert [(row["time"], row["speed"]) for row in rows] == sorted(zip(written, range(100), strict=False))
        assert report.lines() == []
    reader = LineReader(map_of(OSLO), "a")
    assert [time for line in table(*wall_clock(times)).splitlines(True) for time in reader.feed(line).time] == times


@pytest.mark.parametrize(
    "clocks",
    [
        ["01:40", "02:10", "02:40", "03:10"],  # only one of the two passes is there
        ["01:40", "02:10", "02:10", "02:40", "02:40", "03:10"],  # sorted by the wall clock
        ["02:40", "03:10", "02:10", "01:40"],  # in no order
    ],
)
def test_the_repeated_hour_is_skipped_where_order_does_not_settle_it(read, clocks):
    rows, report = read(table(*(f"2023-10-29 {clock}" for clock in clocks)), OSLO)
    assert [row["time"] - CHANGE for row in rows] == [-4800, 4200]
    assert report.skipped["in a repeated hour"].count == len(clocks) - 2


def test_a_roster_may_leave_a_time_blank_but_not_in_doubt(write):
    roster = read_table(write("roster.csv", "driver,start,end\nAnn,2024-02-01 11:00,\nBob,2024-02-01T10:00Z,soon\n"))
    assert read_times(roster, "start", ZoneInfo("Europe/Oslo")).tolist() == [T, T]
    with pytest.raises(InputError, match="line 3: end 'soon'"):
        read_times(roster, "end", None)
