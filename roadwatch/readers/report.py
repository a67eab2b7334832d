"""Tells the user what was read, skipped and blanked."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from roadwatch.readers.cells.parsing import shown
from roadwatch.readers.cells.table import Indices, Table
from roadwatch.telemetry.text import counted

MAX_NAMES = 100
WORSE_ROAD = (
    "Repeats of a station and time that disagree about the road, of which the worse values were kept "
    "(if they are from different sensors, name the column that tells them apart as fields.sensor in a map)"
)


class Rejected(NamedTuple):
    row: int
    reason: str


@dataclass
class Tally:
    count: int
    first: str


@dataclass
class ReadReport:
    """Its size is bounded, so one report can serve a stream that never ends."""

    rows: int = 0
    ignored: int = 0  # rows that the map's `only` leaves out, which is no fault
    repeats: int = 0
    conflicts: int = 0  # repeats with another value than the first, but not about the road
    skipped: dict[str, Tally] = field(default_factory=dict)  # rows, by cause
    blanked: dict[str, Tally] = field(default_factory=dict)  # values, by field
    unknown_columns: dict[str, None] = field(default_factory=dict)
    notes: dict[str, Tally] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)  # field -> where it was read from
    # Only `convert_rows` fills these two: the input row of each reading, and each row that is at fault.
    kept: Indices = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    rejected: list[Rejected] = field(default_factory=list)

    @property
    def skipped_rows(self) -> int:
        return sum(tally.count for tally in self.skipped.values())

    @property
    def blanked_values(self) -> int:
        return sum(tally.count for tally in self.blanked.values())

    def skip(self, cause: str, example: str, count: int = 1) -> None:
        self.skipped.setdefault(cause, Tally(0, example)).count += count

    def blank(self, name: str, example: str, count: int) -> None:
        self.blanked.setdefault(name, Tally(0, example)).count += count

    def note(self, what: str, example: str, count: int = 1) -> None:
        self.notes.setdefault(what, Tally(0, example)).count += count

    def disagreed(self, device: str, time: float, count: int) -> None:
        example = f"{device} at {datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"
        self.note(WORSE_ROAD, example, count)

    def read_from(self, name: str, origin: str, is_one_of_several: bool) -> None:
        if origin not in (known := self.columns.setdefault(name, origin)).split("; ") and is_one_of_several:
            self.columns[name] = f"{known}; {origin}"

    def add_table(self, table: Table, faults: dict[int, str]) -> None:
        """Record a table's notes and unparsed lines, and the rows that `faults` says gave no reading."""
        for row, fault in faults.items():
            cause = "with no usable device" if fault.startswith("device") else "with no usable time"
            self.skip(cause, f"{table.where(row)}: {fault}")
        for line, fault in table.skipped:
            self.skip("that could not be parsed", f"{table.source}, line {line}: {fault}")
        for note, lines in table.notes.items():
            self.note(note, f"{table.source}, line {lines[0]}", len(lines))
        self.rows += len(table.skipped)

    def unknown(self, names: list[str]) -> None:
        self.unknown_columns.update(dict.fromkeys(names[: max(0, MAX_NAMES - len(self.unknown_columns))]))

    def lines(self) -> list[str]:
        """The report in words. Empty when nothing was skipped, blanked or changed."""
        lines = [f"Skipped {counted(t.count, 'row')} {cause}; first {t.first}" for cause, t in self.skipped.items()]
        lines += [f"Blanked {counted(t.count, f'{name} value')}; first {t.first}" for name, t in self.blanked.items()]
        if self.repeats:
            differing = f"; {self.conflicts:,} had other values, and the first was kept" if self.conflicts else ""
            lines.append(f"Dropped {counted(self.repeats, 'repeat')} of a device and time{differing}")
        if self.ignored:
            lines.append(f"Ignored {counted(self.ignored, 'row')} that the map leaves out")
        lines += [f"{what}: {t.count:,}; first {t.first}" for what, t in self.notes.items()]
        if self.unknown_columns:
            lines.append(f"Columns not read: {', '.join(map(shown, self.unknown_columns))}")
        return lines
