"""Query parameters that pages and the API share."""

from functools import update_wrapper
from typing import Annotated, Any, Literal

from fastapi import Depends, Query
from pydantic import BeforeValidator

from roadwatch.console.views.alerts import AlertFilter
from roadwatch.console.views.paging import Paging

PERIODS = {1: "Today", 7: "7 days", 30: "30 days", 90: "90 days", 0: "All"}

Days = Annotated[
    Literal[1, 7, 30, 90, 0], BeforeValidator(int), Query(description="Local days up to today, or 0 for all.")
]


def _from_query(shape: type) -> Any:
    """Build a dataclass from the query. A plain `Depends(shape)` would do it on a thread, which is slower."""

    async def build(**fields: Any) -> Any:
        return shape(**fields)

    return Depends(update_wrapper(build, shape, updated=()))


Filter = Annotated[AlertFilter, _from_query(AlertFilter)]
Paged = Annotated[Paging, _from_query(Paging)]
