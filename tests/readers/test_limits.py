"""Files that unpack to far more than their size, and memory that follows the readings and not the text."""

import bz2
import gzip
import io
import json
import lzma
import random
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from roadwatch.readers import files, recordings, tables
from roadwatch.readers.column_maps import Map, map_from
from roadwatch.readers.drafting.draft import draft_map
from roadwatch.readers.formats import gpx as gpx_format
from roadwatch.readers.formats import json_documents
from roadwatch.readers.formats import workbook as workbook_format
from roadwatch.readers.formats.registry import tables_in
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.errors import InputError
from tests.readers.test_formats import gpx, rmc, workbook

T = 1_706_781_600


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), compression="zstd")
    return buffer.getvalue()


def peak_bytes(path):
    tracemalloc.start()
    try:
        read_recording(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(files, "UNPACKED_BYTES", 100_000)
    monkeypatch.setattr(files, "MAX_RATIO", 20)


PACKERS = {
    ".gz": lambda name, data: gzip.compress(data),
    ".bz2": lambda name, data: bz2.compress(data),
    ".xz": lambda name, data: lzma.compress(data, preset=0),
    ".zip": lambda name, data: zipped({name: data}),
    ".gz.zip": lambda name, data: zipped({f"{name}.gz": gzip.compress(data)}),
}
REPEATED = {
    "a.gpx": lambda count: gpx(f'<trkpt lat="54" lon="25"><time>{T}</time></trkpt>' * count),
    "a.csv": lambda count: "time,speed\n" + f"{T},1\n" * count,
    "a.jsonl": lambda count: f'{{"time": {T}, "speed": 1}}\n' * count,
    "a.json": lambda count: json.dumps([{"time": T, "speed": 1}] * count),
    "a.nmea": lambda count: rmc() * count,
}


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("name", REPEATED)
def test_any_format_in_any_compression_is_refused_only_past_the_limit(write, small_limit, name, packing):
    def packed(count):
        return write(name + packing, PACKERS[packing](name, REPEATED[name](count).encode()))

    assert read_recording(packed(1000))[1].rows == 1000
    with pytest.raises(InputError, match="unpacks to over"):
        read_recording(packed(9000))


def test_the_limit_is_of_the_whole_file_and_of_the_whole_archive(write, small_limit):
    rng = random.Random(0)
    rows = "".join(f"{T + second},{rng.random()}\n" for second in range(20_000))
    assert (
        len(read_recording(write("a.csv.gz", gzip.compress(f"time,speed\n{chr(10) * 10**6}{rows}".encode())))[0])
        == 20_000
    )
    with pytest.raises(InputError, match="unpacks to over"):
        read_recording(write("a.zip", zipped({f"{n}.csv": REPEATED["a.csv"](5000) for n in range(9)})))


def test_formats_that_compress_themselves_have_the_same_limit(write, small_limit):
    book = zipfile.ZipFile(io.BytesIO(workbook(Log=[["time", "speed"], [T, 1]])))
    members = {name: book.read(name).replace(b"<sheetData>", b"<sheetData>" + b" " * 10**6) for name in book.namelist()}
    many = as_parquet(time=[T] * 100_000, speed=[1] * 100_000)
    for name, content in {"a.xlsx": zipped(members), "a.parquet": many, "a.pq.gz": gzip.compress(bytes(10**6))}.items():
        with pytest.raises(InputError, match="unpacks to over"):
            read_recording(write(name, content))
    few = as_parquet(time=[T], speed=[1])
    assert len(read_recording(write("b.parquet.gz", gzip.compress(few)))[0]) == 1


def test_a_long_text_that_parquet_repeats_is_not_copied_to_each_row(write):
    driver = pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 100_000])
    pq.write_table(
        pa.table({"time": range(T, T + 2000), "driver": driver}), path := write("a.pq", ""), store_schema=False
    )
    [table] = tables_in(files.find_files(path)[0], Map())
    assert len(table.cells("driver")[1999]) < 1000 and read_recording(path)[1].blanked_values == 2000


@pytest.mark.parametrize(
    "inside, message",
    [("<a>" * 200, "nested over"), (f"<!--{'x' * 3_000_000}-->", "a tag or a comment is over")],
    ids=["deep", "long"],
)
def test_gpx_that_a_parser_would_hold_whole_is_refused(read, inside, message):
    with pytest.raises(InputError, match=message):
        read(gpx(inside), name="a.gpx")


def test_a_workbooks_endless_row_is_refused(read, monkeypatch):
    monkeypatch.setattr(workbook_format, "MAX_ROW_BYTES", 10_000)
    book = zipfile.ZipFile(io.BytesIO(workbook(Log=[["time", "speed"], [T, 1]])))
    members = {name: book.read(name).replace(b"</row>", b"<c/>" * 9000 + b"</row>") for name in book.namelist()}
    with pytest.raises(InputError, match="a row takes over"):
        read(zipped(members), name="a.xlsx")


def test_tracks_and_sheets_read_the_same_in_pieces_of_any_size(read, monkeypatch):
    rng = random.Random(0)
    points = (
        f'<trkpt lat="{54 + n / 5e3 + rng.random() / 1e4}" lon="25"><time>{T + n}</time></trkpt>\n' for n in range(60)
    )
    sheet = [["time", "speed"], ["s", "km/h"], *([T + n, n] for n in range(12))]
    contents = {"a.gpx": gpx("".join(points)), "a.xlsx": workbook(Log=sheet)}

    def results():
        return [(rows, report.lines()) for name, text in contents.items() for rows, report in [read(text, name=name)]]

    whole = results()
    assert [sum("speed" in row for row in rows) for rows, _ in whole] == [55, 12]
    for size in (5, 7, 100, 333):
        monkeypatch.setattr(gpx_format, "BLOCK_BYTES", size)
        monkeypatch.setattr(workbook_format, "TABLE_CELLS", size)
        assert results() == whole


@pytest.mark.parametrize("records", [None, "a.0.Rows"])
def test_a_json_document_reads_the_same_however_it_is_cut(monkeypatch, records):
    rng = random.Random(records)

    def outcome(blocks):
        try:
            table = json_documents.json_documents("a", blocks, records)
        except InputError as error:
            return str(error)
        return table.rows, list(table.lines), table.skipped

    for _ in range(150):
        values = [1.25e10, None, True, 'é"},{"id"', [{"id": 1}, {"id": 2}], "x" * 50]
        rows = [rng.choice([{"id": rng.choice(values)}] * 5 + [{}, 1234.5]) for _ in range(rng.randint(0, 30))]
        document = {"before": values, "a": [{"rows": rows, "after": 1}]} if records else rows
        text = "\n".join([json.dumps(document, indent=rng.choice([None, 1]))] * 2)
        text = text[: rng.randrange(len(text))] if rng.random() < 0.3 else text
        monkeypatch.setattr(json_documents, "TABLE_CHARACTERS", 10**6)
        whole, size = outcome([text]), rng.randint(1, 200)
        monkeypatch.setattr(json_documents, "TABLE_CHARACTERS", rng.choice([1, 60, 300]))
        assert outcome([text[at : at + size] for at in range(0, len(text), size)]) == whole


def test_a_document_too_large_to_hold_is_read_and_drafted_by_its_list(write, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 120_000)
    monkeypatch.setattr(json_documents, "MAX_VALUE", 120_000)
    monkeypatch.setattr(json_documents, "TABLE_CHARACTERS", 50_000)
    path = write("a.json", json.dumps({"fixes": [{"time": T + n, "speed": 1} for n in range(9000)]}))
    with pytest.raises(InputError, match='set records = "fixes"'):
        read_recording(path)
    assert 'records = "fixes"' in draft_map(path, None, "utf-8")
    assert len(read_recording(path, map_from({"records": "fixes"}))[0]) == 9000


@pytest.mark.parametrize("name", ["a.gpx", "a.json"])
def test_memory_follows_the_readings_and_not_the_text(write, monkeypatch, name):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 20_000)
    monkeypatch.setattr(json_documents, "TABLE_CHARACTERS", 10_000)
    monkeypatch.setattr(gpx_format, "BLOCK_BYTES", 20_000)
    small, large = (peak_bytes(write(name, REPEATED[name](count))) for count in (3000, 9000))
    assert (large - small) / 6000 < 200


def test_a_file_of_bad_rows_is_refused_without_reading_on(write, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(recordings, "MAX_BAD_ROWS", 100)
    monkeypatch.setattr(tables, "MAX_BAD_ROWS", 100)
    path = write("a.csv", b"time,speed\n" + b"x\n" * 20_000 + b"\xff")  # the last byte would be another error
    for read in (read_recording, lambda path: tables.read_table(path, Map(), ["time"])):
        with pytest.raises(InputError, match="line 2: 1 cells"):
            read(path)
