"""Long lists, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from msgspec import Struct
from pydantic import Field

from roadwatch.telemetry.errors import InputError

T = TypeVar("T")
BAD_CURSOR = "That cursor is not one that this list gave out."


class Page(Struct, Generic[T]):
    """To get the next page, repeat the request with `next` as its `cursor`. The last page has none."""

    items: list[T]
    next: str | None


@dataclass(frozen=True)
class Paging:
    """Which page is wanted. Its fields are also the API's query parameters."""

    cursor: str | None = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 100

    @property
    def offset(self) -> int:
        if self.cursor and not (self.cursor.isdecimal() and len(self.cursor) < 10):
            raise InputError(BAD_CURSOR)
        return int(self.cursor or 0)

    def of(self, items: Sequence[T]) -> Page[T]:
        end = self.offset + self.limit
        return Page(list(items[self.offset : end]), str(end) if end < len(items) else None)
