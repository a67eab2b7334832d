"""Guards a map that reads a list by position, such as `values.2.value`, although the items have ids.

Feeds leave out a sensor that is not fitted, and the items after it move up: a state code then reads as a temperature.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from roadwatch.readers.cells.lists import EVERY, id_keys, items_in
from roadwatch.readers.cells.table import Table
from roadwatch.readers.sensors import ROAD_FIELDS
from roadwatch.telemetry.readings import Mask

MAX_IDS = 100_000  # remembered for one map; some feeds give each measurement a new id

POSITION = re.compile(r"(.+?)\.(\d{1,2})\.(.+)")


class Finding(NamedTuple):
    row: int  # the first whose items have ids
    advice: str
    moved: Mask  # the rows that have another item at the position than earlier rows had


class PositionGuard:
    def __init__(self) -> None:
        self._advice: dict[str, str] = {}  # by column, from its first row
        # For each column and each id in a list: the id that was at the column's position when the two first met.
        self._expected: dict[tuple[str, Any], Any] = {}

    def check(self, table: Table, field: str, column: str) -> Finding | None:
        """None if the column is no position among items with ids."""
        found = POSITION.fullmatch(column)
        if not found or found[1] not in table:
            return None
        path, place, member = found[1], int(found[2]), found[3]
        # `surfaceTemperature` is that in whichever item it stands, but `value` may be anything.
        names_its_field = field.partition("_")[0][:5] in member.lower()
        finding, moved = None, np.zeros(len(table), dtype=bool)
        for row, value in enumerate(table.cells(path).tolist()):
            items = items_in(value) if isinstance(value, list) else []
            if place >= len(items) or not (keys := id_keys(items)):
                continue
            chosen = items[place][keys[0]]
            if finding is None:
                id = EVERY if names_its_field and field in ROAD_FIELDS else str(chosen)[:60]
                by_id = f"{path}[{keys[0]}={id}].{member}"
                advice = self._advice.setdefault(column, f"in place of {column!r}, write a path such as {by_id!r}")
                finding = Finding(row, advice, moved)
            if names_its_field:
                break
            met = [(column, item[keys[0]]) for item in items]
            moved[row] = any(self._expected.get(key, chosen) != chosen for key in met)
            if not moved[row] and len(self._expected) < MAX_IDS:
                self._expected |= dict.fromkeys(met, chosen)
        return finding
