"""Query parameters that pages and the API share."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Depends, Query
from pydantic import BeforeValidator

from roadwatch.console.handling import State
from roadwatch.console.views.alerts import AlertFilter
from roadwatch.telemetry.events import Severity

PERIODS = {1: "Today", 7: "7 days", 30: "30 days", 90: "90 days", 0: "All"}

_Blank = BeforeValidator(lambda value: value or None)  # a form sends its empty fields too
Days = Annotated[
    Literal[1, 7, 30, 90, 0], BeforeValidator(int), Query(description="Local days up to today, or 0 for all.")
]
_Time = Annotated[datetime | None, _Blank, Query(description="In the group's zone, unless it has an offset.")]


async def _filter(
    kind: str = "",
    severity: Annotated[Severity | None, _Blank, Query(description="At least this, at its worst.")] = None,
    state: Annotated[State | Literal["waiting", "ongoing"] | None, _Blank] = None,
    device: str = "",
    driver: str = "",
    since: _Time = None,
    until: _Time = None,
) -> AlertFilter:
    return AlertFilter(kind or None, severity, state, device or None, driver or None, since, until)


Filter = Annotated[AlertFilter, Depends(_filter)]
