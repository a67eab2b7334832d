"""JSON as tables: a value a line, or whole documents."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from roadwatch.readers.cells.table import Objects, Table
from roadwatch.readers.files import MAX_LINE
from roadwatch.telemetry.errors import InputError

MAX_DOCUMENT = 200_000_000

_DECODER = msgspec.json.Decoder()
OPENING = re.compile(r'\s*(\[\s*)?(\{\s*["}]|\])')
_SPACE = re.compile(r"\s*")


def rows_in(value: Any, records: str | None) -> list[Any]:
    """The readings in one JSON value: itself, its items, or those at the map's `records`."""
    if records and isinstance(value, dict) and (inner := Objects("", [1], [value]).cells(records)[0]) is not None:
        value = inner
    return value if isinstance(value, list) else [value]


class JsonLines:
    def __init__(self, source: str, records: str | None, first_line: int = 1) -> None:
        self.source, self._records, self._line = source, records, first_line

    def feed(self, text: str, last: bool = False) -> Iterator[Table]:
        lines = text.split("\n")[:-1]
        numbers = range(self._line, self._line + len(lines))
        self._line += len(lines)
        try:
            values = list(map(_DECODER.decode, lines))
        except (ValueError, RecursionError):
            yield self._one_by_one(numbers, lines)
        else:
            plain = not self._records and set(map(type, values)) <= {dict}
            yield (
                Objects(self.source, numbers, values)
                if plain
                else _table(self.source, zip(numbers, values, strict=True), self._records)
            )

    def _one_by_one(self, numbers: range, lines: list[str]) -> Table:
        """With the standard parser, which also takes the NaN that Python programs write."""
        values, skipped = [], []
        for number, line in zip(numbers, lines, strict=True):
            try:
                if line.strip() and not line.startswith(("#", "//", "```")):
                    values.append((number, json.loads(line)))
            except (ValueError, RecursionError) as error:
                skipped.append((number, _cause(error)))
        table = _table(self.source, values, self._records)
        table.skipped += skipped
        return table


def is_json_document(start: str) -> bool:
    """Whether text must be read whole. Two lines are tried, so that one damaged line cannot hide JSON Lines."""
    if not OPENING.match(start):
        return False
    for line in start.lstrip().split("\n", 2)[:2]:
        with suppress(ValueError, RecursionError):
            if len(line) < MAX_LINE / 10 and isinstance(json.loads(line), dict) and not start.lstrip().startswith("["):
                return False
    return True


def json_documents(source: str, blocks: Iterable[str], records: str | None) -> Table:
    """One document, or several in a row as some feeds write them."""
    parts, size = [], 0
    for block in blocks:
        parts.append(block)
        if (size := size + len(block)) > MAX_DOCUMENT:
            raise InputError(f"{source}: a JSON document over {MAX_DOCUMENT:,} characters; write it as JSON Lines")
    text, decoder = "".join(parts), json.JSONDecoder()
    values, end, start, line = [], 0, 0, 1
    while (following := next(_SPACE.finditer(text, end)).end()) < len(text):
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}, line {getattr(error, 'lineno', line)}: {_cause(error)}") from None
        values.append((line, value))
    return _table(source, values, records)


def _table(source: str, values: Iterable[tuple[int, Any]], records: str | None) -> Table:
    rows = [(line, row) for line, value in values for row in rows_in(value, records)]
    objects = [(line, row) for line, row in rows if isinstance(row, dict)]
    table = Objects(source, [line for line, _ in objects], [row for _, row in objects])
    table.skipped = [(line, "not a JSON object") for line, row in rows if not isinstance(row, dict)]
    return table


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return "JSON that is nested too deeply, or has too long a number"
