"""Drafts a map's `[fields]`. Columns are proposed by name, and what the file does not state is left as "?"."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from roadwatch.readers.cells.parsing import code_key, name_key, read_number, shown
from roadwatch.readers.cells.table import ObjectTable, Table
from roadwatch.readers.column_maps import INPUT_FIELDS, UNKNOWN
from roadwatch.readers.convert import DEVICE_NAME
from roadwatch.telemetry.cleaning import impossible
from roadwatch.telemetry.errors import UnreadableError
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.text import read_text, tidy
from roadwatch.telemetry.units import unit_named, units_like

MAX_CODES = 30
MAX_DEPTH = 5

# Searched for in a column's words. A column goes to the first field that it fits.
_USUAL_NAMES = {
    "lat": r"\blat(itude)?\b",
    "lon": r"\b(lon|lng|longitude)\b|^long( wgs.*)?$",
    "coolant_temp": r"coolant",
    "subsurface_temp": r"(sub ?surface|under ?gr|soil).*temp",
    "surface_temp": r"(surface|road|pavement).*temp|temp.*(surface|road)|^t ?surf",
    "dew_point": r"dew ?(point|pnt|pt)",
    "freezing_point": r"freez\w* ?(point|pnt|temp)",
    "air_temp": r"^(?!.*intake).*\bair (t\b|temp)|^t ?2 ?m\b|^t ?air\b|^temp(erature)?\b",
    "humidity": r"humid|^rh\b",
    "pressure": r"^(?!.*(manifold|oil|fuel|t[iy]re)).*pressure",
    "wind_direction": r"wind.*dir|^dd\b",
    "wind_speed": r"wind.*(speed|spd)|^ff\b",
    "precipitation_type": r"(precip\w*|prcp) (type|situation)",
    "precipitation": r"^(rain|precipitation|prcp)\b|precip\w* (rate|intensity)",
    "visibility": r"visibility(?! situation)",
    "grip": r"\bgrip\b|friction",
    "surface_state": r"(surface|road) (state|status|condition)|^road surface$",
    "driver": r"^driver( id| name)?$",
    "area": r"\b(area|ward|district|bairro)\b",
    "speed_limit": r"speed ?limit|\blimite?\b",
    "speed": r"\b(speed|spd|velocity|vel)\b",
    "heading": r"\b(heading|bearing|course)\b",
    "accuracy": r"\baccuracy\b",
    "accel_x": r"\bacc\w* x\b",
    "accel_y": r"\bacc\w* y\b",
    "accel_z": r"\bacc\w* z\b",
    "yaw_rate": r"yaw rate|\bgyro\w* z\b",
    "rpm": r"\brpm\b",
    "throttle": r"^throttle\b",
    "brake": r"^brake\b",
    "clutch": r"^clutch\b",
    "fuel_level": r"fuel (level|tank)",
    "ignition": r"\bignition\b",
    "adas_alert": r"(alarm|alert) type",
}
_SELF_EVIDENT_UNITS = ("", "rpm")
_SENTINEL = re.compile(r"-?(9{2,}[89]?(\.9+)?|65535|32767|32768|1001|1000001)")


@dataclass
class Sample:
    """The first rows of one column."""

    name: str
    table: Table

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
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name.rpartition(".")[2] or self.name)
        return " ".join(re.findall(r"[^\W_]+", spaced.lower()))

    def stated_unit(self, ours: str) -> str | None:
        """From a row of units, from brackets, or from the name's last word."""
        spellings = [self.table.units.get(name_key(self.name), ""), *re.findall(r"[(\[]([^()\[\]]+)[)\]]", self.name)]
        last = re.split(r"[ _]", self.name)[1:][-1:]
        spellings += ["m/s" if word.lower() == "ms" else word for word in last]
        return next((unit for unit in map(unit_named, spellings) if unit in units_like(ours)), None)

    def described(self) -> str:
        if len(self.numbers) > len(self.texts) / 2 and abs(self.numbers).max() < 1e9:
            return f"{self.numbers.min():g} to {self.numbers.max():g}"
        return ", ".join(map(shown, list(dict.fromkeys(self.texts))[:3]))


def quoted(value: Any) -> str:
    """As TOML, which spells texts, numbers and lists as JSON does."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def samples_of(table: Table) -> list[Sample]:
    names = _paths(table, MAX_DEPTH) if isinstance(table, ObjectTable) else [name for name in table.names if name]
    counts = Counter(map(name_key, names))
    names = [name for name in names if counts[name_key(name)] == 1]
    table.decimal = table.evident_decimal(names)
    return [sample for sample in (Sample(name, table) for name in names) if sample.texts]


def _paths(table: ObjectTable, depth: int) -> list[str]:
    """The dotted paths to all values. Of a list, only the first item is followed."""
    paths = []
    for name in [name for name in table.names[:500] if name and (name == "0" or not name.isdecimal())]:
        inner = _paths(table.inside(name), depth - 1) if depth else []
        paths += [f"{name}.{path}" for path in inner] or [name]
    return paths


def field_lines(samples: list[Sample]) -> list[str]:
    """The map's `[fields]`, and the columns that it leaves unread."""
    candidates: dict[str, list[Sample]] = {}
    for sample in samples:
        if name := _field_named_like(sample):
            candidates.setdefault(name, []).append(sample)
    lines, codes, used = ["[fields]"], [], set()
    if "device" not in candidates:
        lines += _no_device(candidates)
    for name in (name for name in INPUT_FIELDS if name in candidates):
        best, *others = sorted(candidates[name], key=lambda sample: _rank(name, sample))
        used.add(best.name)
        if name in FIELDS and FIELDS[name].choices and (unknown := _unknown_codes(name, best)):
            codes += ["", f"[fields.{name}]", f"column = {quoted(best.name)}", ""]
            codes += [f'[fields.{name}.codes]  # {", ".join(FIELDS[name].choices)}, or "" for missing']
            codes += [f"{quoted(code)} = {quoted(UNKNOWN)}" for code in unknown[:MAX_CODES]]
            continue
        instead = f"; or use {' or '.join(shown(other.name) for other in others[:3])}" if others else ""
        lines.append(_entry(name, best) + instead)
    if "lat" not in candidates and {"surface_temp", "air_temp"} & set(candidates):
        lines += ["# Forecasts are better with the station's place: give --stations, or", "# lat = { value = 0.0 }"]
        lines += ["# lon = { value = 0.0 }"]
    unread = [f"#   {tidy(sample.name)}: {sample.described()}" for sample in samples if sample.name not in used]
    return lines + codes + (["", "# Not read:", *unread] if unread else [])


def _field_named_like(sample: Sample) -> str | None:
    if name_key(sample.name) in INPUT_FIELDS:
        return name_key(sample.name)
    if any(DEVICE_NAME.fullmatch(name_key(name)) for name in (sample.name, " ".join(sample.words.split()[-2:]))):
        return "device"
    has_repeats = len(set(sample.texts)) < len(sample.texts)
    if name_key(sample.name) == "id" and isinstance(sample.table, ObjectTable) and has_repeats:
        return "device"
    if re.search(r"\b(index|depth|height|error)$", sample.words):
        return None
    name = next((name for name, pattern in _USUAL_NAMES.items() if re.search(pattern, sample.words)), None)
    return name if name and (FIELDS[name].text or len(sample.numbers)) else None


def _no_device(candidates: dict[str, list[Sample]]) -> list[str]:
    lines = ["# No column seems to name the device, so each file is one. If a column does, name it:"]
    return [*lines, f"# device = {quoted(candidates['driver'][0].name if 'driver' in candidates else 'COLUMN')}"]


def _rank(name: str, sample: Sample) -> tuple[bool, ...]:
    """Sort key. First comes our own name, then a plain measurement in our unit, then one in any stated unit."""
    ours = FIELDS[name].unit if name in FIELDS else ""
    unit = sample.stated_unit(ours)
    extreme = bool(re.search(r"\b(max|min|gust|spot)\b", sample.words))
    return name_key(sample.name) != name, extreme, unit != ours, unit is None, len(sample.texts) < len(sample.table) / 2


def _unknown_codes(name: str, sample: Sample) -> list[str]:
    codes = {code_key(text): text for text in sorted(set(sample.texts), key=lambda text: (len(text), text))[::-1]}
    return [text for key, text in reversed(codes.items()) if key not in FIELDS[name].choices]


def _entry(name: str, sample: Sample) -> str:
    options: dict[str, Any] = {"column": sample.name}
    comment = sample.described()
    if name in FIELDS and not FIELDS[name].text:
        ours = FIELDS[name].unit
        unit = sample.stated_unit(ours)
        if unit is None and not _unit_is_evident(name, sample):
            unit, comment = UNKNOWN, f"{comment}; the unit is {' or '.join(units_like(ours))}"
        if unit:
            options["unit"] = unit
        if missing := _sentinels(name, sample):
            options["missing"] = missing
    entry = ", ".join(f"{key} = {quoted(value)}" for key, value in options.items())
    return f"{name} = {f'{{ {entry} }}' if len(options) > 1 else quoted(sample.name)}  # {comment}"


def _unit_is_evident(name: str, sample: Sample) -> bool:
    """Whether the values leave only our unit: 60 cannot be a fraction, nor 200 an angle in radians."""
    ours = FIELDS[name].unit
    if ours in _SELF_EVIDENT_UNITS or name in ("lat", "lon"):
        return True
    usual = sample.numbers[~impossible(name, sample.numbers)]
    return ours in ("%", "deg") and bool((usual > 7).any())


def _sentinels(name: str, sample: Sample) -> list[str | float]:
    """Values that seem to mean "missing", such as -999 or a repeated word."""
    found: list[str | float] = []
    distinct = np.unique(sample.numbers)
    extremes = {*distinct[:2].tolist(), *distinct[-1:].tolist()}
    for text, count in Counter(sample.texts).most_common():
        with suppress(UnreadableError):
            number = read_number(text, sample.table.decimal or ".", "%", 1)
            # 99 is a plausible speed, and a plausible temperature in Fahrenheit.
            is_extreme = number in extremes and not 0 < number < 900
            if is_extreme and _SENTINEL.fullmatch(f"{number:.10g}") and impossible(name, np.array(number)):
                found.append(int(number) if number.is_integer() else number)
            continue
        if count > 2 and not re.search(r"\d", text):
            found.append(text)
    return list(dict.fromkeys(found))[:5]
