"""Columns that Arrow splits and converts at once, for large files.

Arrow imports pandas as soon as it is handed a Python value or asked for a NumPy array, so this does neither.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from roadwatch.readers.cells.table import Cells, Indices, Table
from roadwatch.readers.files import MAX_LINE
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Column, Floats

PARQUET_BATCH = 200_000

_PORTABLE_FORMAT = re.compile(r"(%[YmdHIMSp]|[^%])+")


class ArrowCells(Cells):
    def __init__(self, array: Any) -> None:
        self._array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        self._is_text = pa.types.is_string(self._array.type) or pa.types.is_large_string(self._array.type)

    def tolist(self) -> Sequence[Any]:
        return _python(self._array)

    def head(self, count: int) -> Sequence[Any]:
        return _python(self._array[:count])

    def __getitem__(self, row: int) -> Any:
        return _python(self._array[row : row + 1])[0]

    def numbers(self, decimal: str | None) -> Floats | None:
        array = self._array
        if pa.types.is_temporal(array.type) or pa.types.is_boolean(array.type):
            return None
        if pa.types.is_float32(array.type):
            array = array.cast(pa.string())  # so that 0.1 stays 0.1
        with suppress(pa.ArrowException):
            if self._is_text:
                if _has_byte(array, " "):
                    array = pc.ascii_trim_whitespace(array)
                if decimal == ",":
                    if _has_byte(array, "."):
                        return None
                    array = _with_points(array)
            array[:20].cast(pa.float64(), safe=False)  # a failing cast is slow, so fail early
            return _numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
        return None

    def instants(self, formats: list[str]) -> tuple[Floats, bool] | None:
        array = self._array
        if pa.types.is_timestamp(array.type):
            return _seconds(array), array.type.tz is None
        if self._is_text and len(formats) == 1 and _PORTABLE_FORMAT.fullmatch(formats[0]):
            with suppress(pa.ArrowException):
                times = pc.strptime(array, formats[0], "s")
                # Arrow turns 31 April into 1 May. With the month read as a week, and so ignored, the day is as written.
                written = pc.strptime(array, formats[0].replace("%m", "%U"), "s")
                return (_seconds(times), True) if pc.day(times).equals(pc.day(written)) else None
        if self._is_text and not formats:
            for zone in ("UTC", None):
                with suppress(pa.ArrowException):
                    array[:20].cast(pa.timestamp("us", zone))
                    return _seconds(array.cast(pa.timestamp("us", zone))), zone is None
        return None

    def joined(self, others: Sequence[Cells]) -> Cells:
        parts = [cells._array for cells in (self, *others) if isinstance(cells, ArrowCells)]
        if any(part.type != pa.string() or pc.any(pc.ends_with(part, ".0")).as_py() for part in parts):
            return super().joined(others)
        space = pa.StringArray.from_buffers(1, pa.py_buffer(np.array([0, 1], np.int32)), pa.py_buffer(b" "))[0]
        return ArrowCells(pc.binary_join_element_wise(*parts, space))

    def distinct(self) -> tuple[Sequence[Any], Indices]:
        if not self._is_text:
            return Cells(self.tolist()).distinct()
        encoded = self._array.dictionary_encode(null_encoding="encode")
        return _python(encoded.dictionary), _numpy(encoded.indices, np.int32, 0).astype(np.intp)


def _bytes(texts: Any) -> Column:
    """Of all the texts end to end; in a slice, of its neighbours too."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def _has_byte(texts: Any, character: str) -> bool:
    return bool((_bytes(texts) == ord(character)).any())


def _with_points(texts: Any) -> Any:
    """Decimal commas as points. Arrow's own replacement goes text by text, and is far slower."""
    data = _bytes(texts)
    changed = data + (data == ord(",")) * np.uint8(ord(".") - ord(","))
    buffers = [*texts.buffers()[:2], pa.py_buffer(changed)]
    return pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)


def _python(array: Any) -> list[Any]:
    values: list[Any] = (array.cast(pa.string()) if pa.types.is_temporal(array.type) else array).to_pylist()
    return values


def _numpy(array: Any, dtype: Any, blank: float) -> Column:
    if array.null_count == len(array):
        return np.full(len(array), blank, dtype)
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data, dtype, rows.stop)[rows].copy()
    if array.null_count:
        values[np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows] == 0] = blank
    return values


def _seconds(timestamps: Any) -> Floats:
    microseconds = timestamps.cast(pa.timestamp("us", timestamps.type.tz), safe=False).cast(pa.int64())
    return _numpy(microseconds.cast(pa.float64(), safe=False), np.float64, np.nan) / 1e6


def split_regular_lines(text: str, delimiter: str, width: int) -> tuple[Indices, int, Callable[[int], Cells]] | None:
    """Each row's place among the lines, their count, and the columns; None unless each line is empty or one row."""
    if '"' in text and (f'{delimiter} "' in text or '\n "' in text or text.count('"') % 2):
        return None
    data = text.encode()
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    places = np.flatnonzero(np.diff(line_ends, prepend=-1) > 1)
    widest = max(width, text[:MAX_LINE].lstrip("\n").partition("\n")[0].count(delimiter) + 1)
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(
                column_types={f"f{place}": pa.string() for place in range(widest)},
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    if len(table) != len(places) or len(columns) < width:
        return None
    if any(extra.null_count < len(table) for extra in columns[width:]):
        return None
    if all(column.null_count for column in columns) and f"\n{delimiter * (len(columns) - 1)}\n" in f"\n{text}":
        return None
    return places, len(line_ends), lambda place: ArrowCells(columns[place])


def parquet_tables(source: str, file: IO[bytes]) -> Iterator[Table]:
    from pyarrow.parquet import ParquetFile

    try:
        parquet, first = ParquetFile(file), 1
        if not parquet.metadata.num_rows:
            yield _table(source, parquet.read(use_threads=False), first)
            return
        for batch in parquet.iter_batches(PARQUET_BATCH, use_threads=False):
            yield _table(source, pa.Table.from_batches([batch]), first)
            first += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{source}: not a readable Parquet file: {error}") from None


def _table(source: str, table: Any, first: int) -> Table:
    table.validate(full=True)  # Parquet's checksums are optional, so damage can get this far
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    rows = range(first, first + len(table))
    return Table(source, table.column_names, rows, lambda place: ArrowCells(table.column(place).combine_chunks()))
