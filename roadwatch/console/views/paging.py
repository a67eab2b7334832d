"""Long lists, a page at a time."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from roadwatch.telemetry.errors import InputError

T = TypeVar("T")


class Page(Struct, Generic[T]):
    """To get the next page, repeat the request with `next` as its `cursor`. The last page has none."""

    items: list[T]
    next: str | None


def offset_of(cursor: str | None) -> int:
    if cursor and not (cursor.isdecimal() and len(cursor) < 10):
        raise InputError("That cursor is not one that this list gave out.")
    return int(cursor or 0)


def page_of(items: Sequence[T], cursor: str | None, limit: int) -> Page[T]:
    start = offset_of(cursor)
    return Page(list(items[start : start + limit]), str(start + limit) if start + limit < len(items) else None)
