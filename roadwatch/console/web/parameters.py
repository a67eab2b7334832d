"""Query parameters that pages and the API share."""

from typing import Annotated, Literal

from fastapi import Depends, Query
from pydantic import BeforeValidator

from roadwatch.console.views.alerts import AlertFilter
from roadwatch.console.views.paging import Paging

PERIODS = {1: "Today", 7: "7 days", 30: "30 days", 90: "90 days", 0: "All"}

Days = Annotated[
    Literal[1, 7, 30, 90, 0], BeforeValidator(int), Query(description="Local days up to today, or 0 for all.")
]
Filter = Annotated[AlertFilter, Depends()]
Paged = Annotated[Paging, Depends()]
