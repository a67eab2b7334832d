"""The export of the plan's log as CSV."""

import csv
import io
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

from roadwatch.console.core import Console, Group
from roadwatch.console.plan.log import Entry, find_entries
from roadwatch.console.views.paging import Paging
from roadwatch.models.pavement.prospects import night_of
from roadwatch.models.pavement.treatment import Dose
from roadwatch.telemetry.text import as_text

_EXPORT_PAGE = 500
COLUMNS = (
    *("id", "group", "night", "route", "kind", "time", "by", "action", "material", "rate_g_m2", "passes", "start"),
    *("salt_t", "note", "proposed_action", "proposed_material", "proposed_rate_g_m2", "proposed_passes"),
    *("proposed_latest_start", "forecast_issued", "minimum_c", "minimum_low_c", "minimum_high_c", "hazard", "chance"),
    *("onset", "unknown_stations", "reason", "table"),
)


def log_csv(console: Console, group: Group, first: date | None, last: date | None, route: str | None) -> Iterator[str]:
    """Times are in the group's zone, with their offset."""

    def cell(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.astimezone(group.settings.timezone).isoformat(timespec="seconds")
        return as_text(value)

    yield f"\N{BYTE ORDER MARK}{','.join(COLUMNS)}\r\n"
    cursor: str | None = ""
    while cursor is not None:
        page, text = find_entries(console, group, first, last, route, Paging(cursor, _EXPORT_PAGE)), io.StringIO()
        csv.writer(text).writerows(map(cell, _cells(group, entry)) for entry in page.items)
        yield text.getvalue()
        cursor = page.next


def _dose(dose: Dose | None) -> tuple[Any, ...]:
    return (dose.material, dose.rate, dose.passes) if dose else (None, None, None)


def _cells(group: Group, entry: Entry) -> list[Any]:
    night = night_of(entry.time.timestamp(), group.settings.timezone)
    cells = [entry.id, group.name, night, entry.route, entry.kind, entry.time, entry.by, entry.action]
    cells += [*_dose(entry.dose), entry.start, entry.salt_t, entry.note]
    if grounds := entry.grounds:
        said = grounds.proposal
        cells += [said.action, *_dose(said.dose), said.latest_start, grounds.issued, said.minimum, said.low, said.high]
        cells += [said.hazard, said.chance, said.onset, " ".join(said.unknown), grounds.reason, grounds.table]
    return cells + [None] * (len(COLUMNS) - len(cells))
