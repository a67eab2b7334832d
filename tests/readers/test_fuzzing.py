"""Seeded fuzzing: no input crashes a reader, and no shortcut or batching changes a result."""

import gzip
import json
import random
from contextlib import suppress

import numpy as np
import pytest

from roadwatch.readers.column_maps import SHIPPED, load_map
from roadwatch.readers.convert import convert_rows
from roadwatch.readers.drafting.draft import draft_map
from roadwatch.readers.formats import delimited
from roadwatch.readers.inspection import summary
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.readers.streams import LineReader
from roadwatch.telemetry.cleaning import clean
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.wire import is_id
from tests.readers.test_formats import gpx, parquet, rmc, workbook
from tests.readers.test_messages import forwarded

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

T = 1_706_781_600
OSLO = 'timezone = "Europe/Oslo"\nmissing = [-99]\n'
TEXTS = ["", " ", "1", "-0", "1.0", "1,5", "1,250", "1.250", " 7 ", "+5", "1e2", "1e999", "1_0", "0x10", "inf", "NaN"]
TEXTS += ["-99", "true", "wet", "a b", "'=a", "é", "５", "5.", ".5", "2024-02-01", "2023-10-29 02:30", "9999-12-31"]
TIMES = [str(T), f"{T}.5", "2024-02-01T10:00:00Z", "2024-02-01 10:00:00.123+01:00", "2024-02-01 10:00", "20240201T10Z"]
VALUES = [*TEXTS, *TIMES, None, True, False, 0, 1, 1.0, -99, 55.5, T, 10**400, 1e308, float("nan"), [], {"a": 1}]
VALUES += ["x" * 300, "\ud800", "\0", "0001-01-01T00:00+05:00"]
KEYS = ["time", "Time", "device", "speed", "SPEED", "air_temp", "humidity", "dew_point", "lat", "lon", "driver"]
KEYS += ["surface_state", "ignition", "position", "position.speed", "_type", "tst", "vel", "", "."]

CSV = "time,device,speed,lat,lon,driver\n" + "".join(f'2023-10-29 02:{i}0,a,{i}.5,54,25,"A, B"\n' for i in (1, 4, 2))
CSV += "".join(f"2024-02-01 10:0{i},b,{i},55,24,\n" for i in range(6))
FILES = {
    "a.csv": CSV.encode(),
    "a.dat": b'"TOA5","x"\n"time","air_temp"\n"TS","Deg C"\n"","Avg"\n"2024-02-01 10:00",1\n"2024-02-01 10:01",2\n',
    "a.jsonl": "".join(json.dumps({"time": T + i, "device": "a", "speed": i}) + "\n" for i in range(4)).encode(),
    "a.json": json.dumps([{"time": T, "speed": 1, "more": {"a": [1]}}], indent=1).encode(),
    "a.nmea": (rmc() + rmc("220899")).replace("*", ",*").replace("*", "\n*").encode(),
    "a.gpx": gpx(f'<trkpt lat="54" lon="25"><time>{T}</time></trkpt>' * 6).encode(),
    "a.csv.gz": gzip.compress(CSV.encode(), mtime=0),
    "a.xlsx": workbook(Log=[["time", "speed"], [T, 1]]),
    "a.parquet": parquet(),
}
SPLINTERS = [
    b'"',
    b"\n",
    b"\r",
    b",",
    b";",
    b"\0",
    b"{",
    b"[",
    b"]",
    b"-",
    b".",
    b"9" * 25,
    b"e999",
    b"time",
    b"%",
    b"=",
]


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        source = rng.randrange(len(content) + 1)
        pieces = [b"", rng.choice(SPLINTERS), rng.randbytes(1), content[source : source + rng.randint(1, 40)]]
        content[start : start + rng.choice([0, 1, 1, 5, 60])] = rng.choice(pieces)
    return bytes(content)


def assert_sound(readings):
    assert np.isfinite(readings.time).all() and all(map(is_id, readings.device)) and clean(readings)[1] == 0
    json.dumps(list(readings.rows()), ensure_ascii=False, allow_nan=False).encode()


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_gives_sound_readings_or_a_clear_error(write, map_of, name):
    rng, map = random.Random(name), map_of(OSLO)
    assert len(read_recording([write(name, FILES[name])], map)[0])
    for _ in range(150):
        path = write(name, mutated(FILES[name], rng))
        with suppress(InputError):
            readings, report = read_recording([path], map)
            assert_sound(readings)
            assert report.rows == len(readings) + report.repeats + report.skipped_rows
            assert summary(readings, report)
        with suppress(InputError):
            draft_map(path, None, "utf-8")
        with suppress(InputError):
            read_stations(path, map)


def test_a_damaged_map_works_or_gives_a_clear_error(write, maps):
    rng = random.Random(0)
    for path in sorted([*SHIPPED.iterdir(), *maps.rglob("*.toml")]):
        for _ in range(40):
            with suppress(InputError):
                map = load_map(write("map.toml", mutated(path.read_bytes(), rng)))
                assert_sound(convert_rows([forwarded(), {"time": T, "speed": 1}], map, "a")[0])


@pytest.mark.parametrize("map_text", ["", OSLO, 'extends = "traccar"', 'extends = "owntracks"'])
def test_what_a_row_gives_never_depends_on_the_other_rows(map_of, map_text):
    rng, map = random.Random(map_text), map_of(map_text)
    for _ in range(100):
        rows = []
        for _ in range(rng.randint(2, 5)):
            row = forwarded() | {"time": rng.choice([T, *TIMES]), "device": "a", "_type": "location", "tst": T}
            row["position"][rng.choice(list(row["position"]))] = rng.choice(VALUES)
            rows.append(row | {key: rng.choice(VALUES) for key in rng.sample(KEYS, rng.randint(0, 5))})
        readings, report = convert_rows(rows, map)
        alone = [convert_rows([row], map) for row in rows]
        assert list(readings.rows()) == [row for one, _ in alone for row in one.rows()]
        assert report.rejected == [(i, why) for i, (_, one) in enumerate(alone) for _, why in one.rejected]
        assert report.blanked_values == sum(one.blanked_values for _, one in alone)
        assert_sound(readings)


@pytest.mark.parametrize("decimal", ["", 'decimal = ","', 'decimal = "."'])
def test_arrow_and_python_read_the_same(read, monkeypatch, decimal):
    rng = random.Random(decimal)

    def outcome(text, bulk_from):
        monkeypatch.setattr(delimited, "BULK_CHARACTERS", bulk_from)
        try:
            rows, report = read(text, OSLO + decimal)
        except InputError as error:
            return str(error)
        return rows, report.rows, report.skipped_rows, report.blanked_values

    for _ in range(120):
        pools = [rng.sample(TIMES, rng.choice([1, 1, 2])), ["a", "b", "c"], *(rng.sample(TEXTS, 2) for _ in range(3))]
        lines = [";".join(rng.choice(["{}", '"{}"']).format(rng.choice(pool)) for pool in pools) for _ in range(5)]
        text = "time;device;visibility;air_temp;driver\n" + "\n".join(lines) + "\n"
        text = mutated(text.encode(), rng) if rng.random() < 0.3 else text
        assert outcome(text, 0) == outcome(text, 10**9), text


@pytest.mark.parametrize("name", ["a.csv", "a.dat", "a.jsonl", "a.nmea"])
def test_a_stream_gives_the_same_however_it_is_cut(map_of, name):
    rng, map = random.Random(name), map_of(OSLO)
    text = FILES[name].decode().replace("\n", "\r\n")
    whole = list(LineReader(map, "x").feed(text, last=True).rows())
    for _ in range(30):
        reader, cuts = LineReader(map, "x"), sorted(rng.sample(range(len(text)), 12))
        pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert [row for piece in pieces for row in reader.feed(piece).rows()] == whole != []
