"""Whole JSON documents. A long list is read item by item, so that a document need not fit in memory."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from roadwatch.readers.cells.parsing import name_key
from roadwatch.readers.cells.table import ObjectTable
from roadwatch.readers.formats.json_rows import cause_of, rows_in, table_of
from roadwatch.telemetry.errors import InputError

MAX_VALUE = 16_000_000  # characters of one reading, or of anything else that is not the list of readings
TABLE_CHARACTERS = 1_000_000

_LONGEST_CUT_TOKEN = 32  # a number, a word or an escape that ends this near the end of the text may be incomplete
_NOT_SPACE = re.compile(r"\S")
_ITEM_BEGINNING = re.compile(r'\{\s{0,200}("[^"]{0,200}"|\})')
_FIRST_LIST = re.compile(r'"([^"\\]{1,200})"\s*:\s*\[\s*\{')
_decode = json.JSONDecoder().raw_decode


class ValueTooLargeError(InputError):
    """`records` names the first list of objects inside the value, if it has one."""

    records: str | None = None


def read_json_documents(source: str, blocks: Iterable[str], records: str | None) -> Iterator[ObjectTable]:
    """Read one document, or several end to end as some feeds write them. A row's line is its document's first."""
    text, values, flushed_at = _Text(source, blocks), [], 0
    while text.peek():
        line = text.line()
        for rows in _rows(text, records):
            values.append((line, rows))
            if text.characters_read > flushed_at + TABLE_CHARACTERS:
                yield table_of(source, values, None)
                values, flushed_at = [], text.characters_read
    yield table_of(source, values, None)


def json_documents(source: str, blocks: Iterable[str], records: str | None) -> ObjectTable:
    """All the readings as one table, for a text whose size has been checked."""
    tables = list(read_json_documents(source, blocks, records))
    lines, rows = [line for table in tables for line in table.lines], [row for table in tables for row in table.rows]
    return ObjectTable(source, lines, rows, skipped=[entry for table in tables for entry in table.skipped])


def _rows(text: "_Text", records: str | None) -> Iterator[list[Any]]:
    """The readings in the next value, some at a time. A value that is short enough is decoded at once."""
    if (whole := text.container_at_hand()) is not None:
        yield rows_in(whole, records)
    else:
        yield from _rows_at(text, records.split(".") if records and text.peek() == "{" else [])


def _rows_at(text: "_Text", path: list[str]) -> Iterator[list[Any]]:
    """The items of the list at `path` within the next value."""
    opening = text.peek()
    if not path:
        yield from text.items() if opening == "[" else [[text.value()]]
        return
    found = False
    for place in text.members() if opening in ("{", "[") else ():
        name = text.name() if opening == "{" else str(place)
        steps = name.count(".") + 1
        if name_key(name) == name_key(".".join(path[:steps])):
            found = True
            yield from _rows_at(text, path[steps:])
        else:
            text.value()
    if not found:
        raise InputError(f"{text.source}, line {text.line()}: the document has no list at {'.'.join(path)!r}")


class _Text:
    """The part of a long text that is being read."""

    def __init__(self, source: str, blocks: Iterable[str]) -> None:
        self.source, self._blocks = source, iter(blocks)
        self._text, self._at, self._dropped = "", 0, 0
        self._line, self._counted_to, self._column = 1, 0, 0  # the column is that of the text's first character

    @property
    def characters_read(self) -> int:
        return self._dropped + self._at

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._line

    def peek(self) -> str:
        """The next character that is no space, or "" at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def members(self) -> Iterator[int]:
        """Step through a list or an object. The caller reads each member, whose place this yields."""
        closing = "]" if self.peek() == "[" else "}"
        self._at, place = self._at + 1, 0
        while self.peek() != closing:
            if place:
                self._skip(",")
            yield place
            place += 1
        self._at += 1

    def name(self) -> str:
        name = str(self.value())
        self._skip(":")
        return name

    def items(self) -> Iterator[list[Any]]:
        """The items of a list, some at a time."""
        in_runs = True
        for _ in self.members():
            run = self._run_of_items() if in_runs else None
            in_runs = run is not None
            yield run or [self.value()]

    def _run_of_items(self) -> list[Any] | None:
        """Decode up to where another item seems to begin as this one does, which is far faster than one by one.

        None if that was no item's beginning, and so this list is not to be read in runs.
        """
        self.peek()
        beginning = _ITEM_BEGINNING.match(self._text, self._at)
        cut = self._text.rfind(beginning[0], self._at + 1, self._at + TABLE_CHARACTERS) if beginning else -1
        if cut < 0:
            return []
        run = self._text[self._at : cut].rstrip().removesuffix(",")
        try:
            items: list[Any] = json.loads(f"[{run}]")
        except (ValueError, RecursionError):
            return None
        self._at += len(run)
        return items

    def container_at_hand(self) -> Any:
        """The next list or object, or None if it is long or faulty."""
        while self.peek() in ("[", "{"):
            try:
                value, self._at = _decode(self._text, self._at)
            except (ValueError, RecursionError):
                if len(self._text) - self._at > TABLE_CHARACTERS or not self._read_more():
                    break
            else:
                return value
        return None

    def value(self) -> Any:
        self.peek()
        while True:
            complete = len(self._text) - _LONGEST_CUT_TOKEN
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > complete or error.msg.startswith("Unterminated")
                if not (may_be_cut and self._read_more()):
                    raise self._error(error) from None
            except (ValueError, RecursionError) as error:
                raise InputError(f"{self.source}, line {self.line()}: {cause_of(error)}") from None
            else:
                if end <= complete or not self._read_more():
                    self._at = end
                    return value

    def _skip(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._error(json.JSONDecodeError(f"Expecting {mark!r} delimiter", self._text, self._at))
        self._at += 1

    def _read_more(self) -> bool:
        if not (block := next(self._blocks, "")):
            return False
        line = self.line()
        if len(self._text) - self._at >= MAX_VALUE:
            found = _FIRST_LIST.search(self._text, self._at, self._at + TABLE_CHARACTERS)
            advice = f'set records = "{found[1]}" in a map' if found else "write it as JSON Lines"
            error = ValueTooLargeError(
                f"{self.source}, line {line}: a JSON value over {MAX_VALUE:,} characters; {advice}"
            )
            error.records = found[1] if found else None
            raise error
        line_start = self._text.rfind("\n", 0, self._at) + 1
        self._column = self._at - line_start + (0 if line_start else self._column)
        self._text, self._dropped = self._text[self._at :] + block, self.characters_read
        self._at = self._counted_to = 0
        return True

    def _error(self, error: json.JSONDecodeError) -> InputError:
        self._at = error.pos
        error.colno += self._column if error.lineno == 1 else 0
        return InputError(f"{self.source}, line {self.line()}: {cause_of(error)}")
