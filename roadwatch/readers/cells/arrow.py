"""Columns held in Arrow arrays, which split and convert whole blocks of large files at once.

Arrow imports pandas as soon as it is handed a Python value or asked for a NumPy array, so this module does neither.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from roadwatch.readers.cells.header import MAX_COLUMNS
from roadwatch.readers.cells.table import Cells, Indices
from roadwatch.telemetry.readings import Column, Floats
from roadwatch.telemetry.text import MAX_TEXT

# The strptime codes that Arrow reads as Python does.
_PORTABLE_FORMAT = re.compile(r"(%[YmdHIMSp]|[^%])+")
_LONGEST_REPEATED = 2 * MAX_TEXT


class ArrowCells(Cells):
    def __init__(self, array: Any) -> None:
        self._array = _decoded(array) if pa.types.is_dictionary(array.type) else array
        self._is_text = pa.types.is_string(self._array.type) or pa.types.is_large_string(self._array.type)

    def tolist(self) -> Sequence[Any]:
        return _python(self._array)

    def __getitem__(self, rows: int | slice) -> Any:
        return _python(self._array[rows]) if isinstance(rows, slice) else self[rows : rows + 1][0]

    def take(self, rows: Indices) -> Cells:
        places = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))])
        return ArrowCells(self._array.take(places))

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
            return _floats(array)
        return None

    def instants(self, formats: list[str]) -> tuple[Floats, bool] | None:
        array = self._array
        if pa.types.is_timestamp(array.type):
            return _seconds(array), array.type.tz is None
        if self._is_text and len(formats) == 1 and _PORTABLE_FORMAT.fullmatch(formats[0]):
            with suppress(pa.ArrowException):
                times = pc.strptime(array, formats[0], "s")
                # Arrow turns 31 April into 1 May. Reading the month as a week number ignores it, and so keeps the day.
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
        return _python(encoded.dictionary), np.from_dlpack(encoded.indices).astype(np.intp)


def _decoded(array: Any) -> Any:
    """A dictionary's texts in each row. One that is too long to be a value is cut, or each row would have a copy."""
    texts = array.dictionary
    if pa.types.is_binary(texts.type) or pa.types.is_large_binary(texts.type):
        texts = pc.binary_slice(texts, 0, _LONGEST_REPEATED)
    elif pa.types.is_string(texts.type) or pa.types.is_large_string(texts.type):
        is_short = (pc.max(pc.binary_length(texts)).as_py() or 0) <= _LONGEST_REPEATED
        texts = texts if is_short else pc.utf8_slice_codeunits(texts, 0, _LONGEST_REPEATED)
    return texts.take(array.indices)


def _bytes(texts: Any) -> Column:
    """The bytes of all the texts, end to end. A slice shares them with the array that it came from."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def _has_byte(texts: Any, character: str) -> bool:
    return bool((_bytes(texts) == ord(character)).any())


def _with_points(texts: Any) -> Any:
    """Replace decimal commas by points in the raw bytes, which is far faster than Arrow's text by text replacement."""
    data = _bytes(texts)
    changed = data + (data == ord(",")) * np.uint8(ord(".") - ord(","))
    buffers = [*texts.buffers()[:2], pa.py_buffer(changed)]
    return pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)


def _python(array: Any) -> list[Any]:
    values: list[Any] = (array.cast(pa.string()) if pa.types.is_temporal(array.type) else array).to_pylist()
    return values


def _floats(numbers: Any) -> Floats:
    """NaN for null."""
    batch = pa.record_batch([numbers.cast(pa.float64(), safe=False)], ["values"])
    return np.array(batch.to_tensor(null_to_nan=True, row_major=False), np.float64).ravel()


def _seconds(timestamps: Any) -> Floats:
    microseconds = timestamps.cast(pa.timestamp("us", timestamps.type.tz), safe=False).cast(pa.int64())
    return _floats(microseconds) / 1e6


class Block(NamedTuple):
    columns: list[ArrowCells]
    fullest_row: list[str]  # "" for a column that is empty throughout
    lines: Sequence[int]  # each row's line number
    next_line: int


def split_block(text: str, delimiter: str, first_line: int) -> Block | None:
    """Split whole lines into cells. Returns None unless each line is empty or one row, and the rows are equally wide.

    It also declines a row of blank cells, and a quote after a space, which Arrow does not read as a quote.
    """
    first_row = re.search(".+", text)
    width = first_row[0].count(delimiter) + 1 if first_row else 0
    if width > MAX_COLUMNS or ('"' in text and (f'{delimiter} "' in text or '\n "' in text or text.count('"') % 2)):
        return None
    data = text.encode()
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    places = np.flatnonzero(np.diff(line_ends, prepend=-1) > 1)
    as_text = {f"f{place}": pa.string() for place in range(width)}
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=as_text, null_values=[""], strings_can_be_null=True, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(places):
        return None
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    # One column with no blank cell proves that no row is blank, and saves the search.
    has_blanks = (column.null_count or pc.utf8_is_space(column).true_count for column in columns)
    if all(has_blanks) and re.search(rf'\n(?:[^\S\n]|["{delimiter}])+\n', f"\n{text}"):
        return None
    next_line = first_line + len(line_ends)
    lines = range(first_line, next_line) if len(places) == len(line_ends) else (places + first_line).tolist()
    fullest_row = ["value" if column.null_count < len(table) else "" for column in columns]
    return Block(list(map(ArrowCells, columns)), fullest_row, lines, next_line)
