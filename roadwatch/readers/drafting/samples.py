"""The columns that a draft chooses from, with the paths to the values inside JSON objects and lists."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from roadwatch.readers.cells.lists import EVERY, id_keys, items_in, selector_in
from roadwatch.readers.cells.parsing import name_key, read_number, shown
from roadwatch.readers.cells.table import ItemTable, ObjectTable, Table
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.text import read_text
from roadwatch.telemetry.units import unit_named, units_like

MAX_DEPTH = 5
MAX_NAMES = 500  # of one object's members, or of one list's ids
MAX_UNNAMED_ITEMS = 8

_VALUE_MEMBER = re.compile(r"(?i)(sensor|measured)?_?(value|val|v|reading|result)")
_NAME_MEMBERS = ("name", "sensor_name", "sensorname", "label", "type", "parameter")
_PAVEMENT_LIST = re.compile(r"\b(surfaces?|roads?|pavements?|lanes?)\b")
# The Iowa Environmental Mesonet's names, which many American exports share, spelt out.
_ABBREVIATIONS = {
    r"tmpf": "air temp (F)",
    r"tmpc": "air temp (C)",
    r"dwpf": "dew point (F)",
    r"dwpc": "dew point (C)",
    r"subf": "subsurface temp (F)",
    r"relh": "humidity (%)",
    r"sknt": "wind speed (knots)",
    r"drct": "wind direction (deg)",
    r"tfs(\d)": r"surface temp \1 (F)",
    r"tfs(\d)_text": r"surface state \1",
}


@dataclass
class Sample:
    """The first rows of one column."""

    name: str
    table: Table
    title: str  # what says its meaning: its name, or the name of its item in a list
    unit: str = ""  # as a row of units or its item states it
    in_each_item: str | None = None  # the path to the same member of all the items in its list

    @cached_property
    def texts(self) -> list[str]:
        return [text for text in self.table.cells(self.name).parse(read_text, object).values if text]

    @cached_property
    def numbers(self) -> Floats:
        cells = self.table.cells(self.name)
        numbers = cells.parse(lambda cell: read_number(cell, self.table.decimal or ".", "%", 1), float).values
        return numbers[np.isfinite(numbers)]

    @cached_property
    def words(self) -> str:
        return words_of(self.title)

    def stated_unit(self, ours: str) -> str | None:
        """From a row of units, from brackets, or from the name's last word, before any sensor's number."""
        spellings = [self.unit, *re.findall(r"[(\[]([^()\[\]]+)[)\]]", self.title)]
        last = re.split(r"[ _]", re.sub(r"[ _]\d\d?$", "", self.title))[1:][-1:]
        spellings += ["m/s" if word.lower() == "ms" else word for word in last]
        return next((unit for unit in map(unit_named, spellings) if unit in units_like(ours)), None)

    def described(self) -> str:
        if len(self.numbers) > len(self.texts) / 2 and abs(self.numbers).max() < 1e9:
            return f"{self.numbers.min():g} to {self.numbers.max():g}"
        return ", ".join(map(shown, list(dict.fromkeys(self.texts))[:3]))


def words_of(name: str) -> str:
    """
    >>> words_of("SurfaceTemp2_F")
    'surface temp 2 f'
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z]{2})(?=\d)|(?<=\d)(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def samples_of(table: Table) -> list[Sample]:
    if isinstance(table, ObjectTable):
        samples = [replace(sample, table=table) for sample in _members(table, MAX_DEPTH)]
    else:
        samples = [Sample(n, table, _title(n), table.units.get(name_key(n), "")) for n in table.names if n]
    counts = Counter(name_key(sample.name) for sample in samples)
    samples = [sample for sample in samples if counts[name_key(sample.name)] == 1]
    table.decimal = table.evident_decimal([sample.name for sample in samples])
    return [sample for sample in samples if sample.texts]


def _title(name: str) -> str:
    for short, long in _ABBREVIATIONS.items():
        if found := re.fullmatch(short, name_key(name)):
            return found.expand(long)
    return re.sub(r"^.*\.(?=[^\W\d])", "", name)


def _members(table: ObjectTable, depth: int) -> Iterator[Sample]:
    """A sample for each value in the objects. A list's items are found by their ids, if they have any."""
    for name in filter(None, table.names[:MAX_NAMES]):
        if depth and (key := _id_key(table, name)):
            yield from _identified_items(table.items(name, key), name, key, depth)
            continue
        if name.isdecimal() and not (len(name) == 1 and int(name) < MAX_UNNAMED_ITEMS):
            continue
        inside = table.inside(name)
        inner = list(_members(inside, depth - 1)) if depth else []
        for sample in inner:
            place = sample.name.partition(".")[0]
            number = f" {int(place) + 1}" if place.isdecimal() and "1" in inside else ""
            title = _in_list(name, sample.title) + number if place.isdecimal() else sample.title
            yield _below(name, replace(sample, title=title))
        if not inner:
            yield Sample(name, table, _title(name))


def _below(path: str, sample: Sample) -> Sample:
    each = sample.in_each_item
    return replace(sample, name=f"{path}.{sample.name}", in_each_item=each and f"{path}.{each}")


def _in_list(name: str, title: str) -> str:
    """In a list named `pavementSensors`, `temp` is the surface's."""
    return f"surface {title}" if _PAVEMENT_LIST.search(words_of(name)) and "sub" not in name.lower() else title


def _id_key(table: ObjectTable, name: str) -> str | None:
    """The member that tells a list's items apart, and does so alike in each row: a name beats a serial number."""
    lists = [items_in(value) for value in table.cells(name).tolist()[:1000] if isinstance(value, list)]
    keys = id_keys(max(lists, key=len, default=[]))
    if lists and max(map(len, lists)) == 1:
        return next(iter(keys), None)
    return min(keys, key=lambda key: len({str(item.get(key)) for items in lists for item in items}), default=None)


def _identified_items(items: ItemTable, name: str, key: str, depth: int) -> Iterator[Sample]:
    by_id: dict[str, list[int]] = {}
    for row, id in enumerate(items.members.cells(key).parse(read_text, object).values):
        if id and id != EVERY and selector_in(f"list[{key}={id}]"):
            by_id.setdefault(id, []).append(row)
    for id in sorted(by_id, key=lambda id: (len(id), id))[:MAX_NAMES]:
        own = ObjectTable(items.source, by_id[id], [items.members.rows[row] for row in by_id[id]])
        label, unit = _first_text(own, _NAME_MEMBERS) or id, _first_text(own, ("unit", "units", "uom"))
        members = [sample for sample in _members(own, depth - 1) if sample.name != key]
        if value := next((sample for sample in members if _VALUE_MEMBER.fullmatch(sample.name)), None):
            times = [sample for sample in members if re.search(r"\b(time|timestamp|date)\b", sample.words)]
            members = [replace(value, title=_title(label), unit=unit), *times]
        else:
            members = [
                replace(sample, title=_in_list(name, f"{label} {sample.title}"), unit=unit, in_each_item=each)
                for sample in members
                for each in [None if selector_in(sample.name) else f"{name}[{key}={EVERY}].{sample.name}"]
            ]
        yield from (replace(sample, name=f"{name}[{key}={id}].{sample.name}") for sample in members)


def _first_text(table: ObjectTable, names: tuple[str, ...]) -> str:
    return next((cell for name in names for cell in table.cells(name)[:1] if isinstance(cell, str)), "")
