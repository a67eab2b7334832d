"""JSON Lines, and the readings in a JSON value."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from roadwatch.readers.cells.table import ObjectTable
from roadwatch.readers.files import COMMENT_STARTS, MAX_LINE

OPENING = re.compile(r'\s*(\[\s*)?(\{\s*["}]|\])')

_DECODER = msgspec.json.Decoder()


def rows_in(value: Any, records: str | None) -> list[Any]:
    """The readings in one JSON value: the value itself, its items, or the items at the path `records`."""
    inner = ObjectTable("", [1], [value]).cells(records)[0] if records and isinstance(value, dict) else None
    value = value if inner is None else inner
    return value if isinstance(value, list) else [value]


def read_json_lines(source: str, numbers: range, lines: list[str], records: str | None) -> ObjectTable:
    with suppress(ValueError, RecursionError):
        rows = list(map(_DECODER.decode, lines))
        if not records and set(map(type, rows)) <= {dict}:
            return ObjectTable(source, numbers, rows)
        return table_of(source, zip(numbers, rows, strict=True), records)
    # Some line is bad. The standard parser is slower, but also takes the NaN that Python programs write.
    values, skipped = [], []
    for number, line in zip(numbers, lines, strict=True):
        try:
            if line.strip() and not line.startswith(COMMENT_STARTS):
                values.append((number, json.loads(line)))
        except (ValueError, RecursionError) as error:
            skipped.append((number, cause_of(error)))
    table = table_of(source, values, records)
    table.skipped += skipped
    return table


def is_json_document(start: str) -> bool:
    """Whether the text is JSON but not JSON Lines. Two lines are tried, in case the first is damaged."""
    if not OPENING.match(start):
        return False
    for line in start.lstrip().split("\n", 2)[:2]:
        with suppress(ValueError, RecursionError):
            if len(line) < MAX_LINE / 10 and isinstance(json.loads(line), dict) and not start.lstrip().startswith("["):
                return False
    return True


def table_of(source: str, values: Iterable[tuple[int, Any]], records: str | None) -> ObjectTable:
    rows = [(line, row) for line, value in values for row in rows_in(value, records)]
    objects = [(line, row) for line, row in rows if isinstance(row, dict)]
    skipped = [(line, "not a JSON object") for line, row in rows if not isinstance(row, dict)]
    return ObjectTable(source, [line for line, _ in objects], [row for _, row in objects], skipped=skipped)


def cause_of(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return "JSON that is nested too deeply, or has too long a number"
