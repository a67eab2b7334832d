"""Drafts a map's `[fields]`. Columns are proposed by name, and what the file does not state is left as "?"."""

import json
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from roadwatch.readers.cells.lists import selector_in
from roadwatch.readers.cells.parsing import code_key, name_key, read_number, shown
from roadwatch.readers.cells.table import ObjectTable
from roadwatch.readers.column_maps import INPUT_FIELDS, UNKNOWN
from roadwatch.readers.convert import DEVICE_NAME
from roadwatch.readers.drafting.samples import Sample
from roadwatch.readers.drafting.sensors import by_sensor, whole_list
from roadwatch.readers.sensors import ROAD_FIELDS
from roadwatch.readers.values import choice_named
from roadwatch.telemetry.cleaning import impossible
from roadwatch.telemetry.errors import UnreadableError
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.text import tidy
from roadwatch.telemetry.units import units_like

MAX_CODES = 30

_Place = tuple[dict[str, Any], list[Sample]]  # a source's `column` or `sensors`, and the columns that it reads

_ROAD = r"(surf|surface|sfc|road|pavement|pvmt|bridge|deck|lane)"
_ALONE = r"( \d\d?)?( (deg ?)?[cf])?$"  # nothing follows but a sensor's number and a unit
# Searched for in a column's words. A column goes to the first field that it fits.
_USUAL_NAMES = {
    "lat": r"\blat(itude)?\b",
    "lon": r"\b(lon|lng|longitude)\b|^long( wgs.*)?$",
    "coolant_temp": r"coolant",
    "subsurface_temp": r"(sub ?surface|under ?gr|soil).*temp",
    "dew_point": rf"dew ?(point|pnt|pt|temp)|^dew{_ALONE}",
    "freezing_point": r"freez\w* ?(point|pnt|temp)",
    "surface_temp": rf"{_ROAD}.*temp|temp.*{_ROAD}|^t ?surf|^(?!lane$){_ROAD}( deck)?{_ALONE}",
    "air_temp": rf"^(?!.*intake).*\bair (t\b|temp)|^t ?2 ?m\b|^t ?air\b|^temp(erature)?\b|^air{_ALONE}",
    "humidity": r"humid|^rh\b",
    "pressure": r"^(?!.*(manifold|oil|fuel|t[iy]re)).*pressure",
    "wind_direction": r"wind.*dir|^dd\b",
    "wind_speed": r"wind.*(speed|spd)|^ff\b",
    "precipitation_type": r"(precip\w*|prcp) (type|situation)",
    "precipitation": r"^(rain|precipitation|prcp)\b|precip\w* (rate|intensity)",
    "visibility": r"visibility(?! situation)",
    "grip": r"\bgrip\b|friction",
    "surface_state": rf"{_ROAD}( \w+)? (state|status|cond(ition)?)|^road surface$|^(state|condition)( \d\d?)?$",
    "sensor": r"^((pavement|surface|road) )?(sensor|lane)( (id|no|nr|number|index|name))?$",
    "driver": r"^driver( id| name)?$",
    "area": r"\b(area|ward|district|bairro)\b",
    "speed_limit": r"speed ?limit|\blimite?\b",
    "wheel_speed": r"\b(obd\w*|can|ecu|wheel)\b.*\b(speed|spd)\b|\b(speed|spd)\b.*\b(obd\w*|can|ecu|wheel)\b",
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


def quoted(value: Any) -> str:
    """As TOML, which spells texts, numbers and lists as JSON does."""
    if isinstance(value, dict):
        return f"{{ {_keys(value)} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _keys(table: dict[str, Any]) -> str:
    bare = re.compile(r"[A-Za-z0-9_-]+").fullmatch
    return ", ".join(f"{key if bare(key) else quoted(key)} = {quoted(value)}" for key, value in table.items())


def field_lines(samples: list[Sample], records: str | None) -> list[str]:
    """The map's `[fields]`, and the columns that it leaves unread."""
    candidates: dict[str, list[Sample]] = {}
    # A feed's list of stations, or objects that each hold a list of sensors: their `id` is no row's number.
    are_stations = bool(re.search("(?i)station|site", records or "")) or any(selector_in(s.name) for s in samples)
    for sample in samples:
        if name := _field_named_like(sample, are_stations):
            candidates.setdefault(name, []).append(sample)
    if not candidates.keys() & set(ROAD_FIELDS):
        candidates.pop("sensor", None)
    ranked = {name: sorted(found, key=partial(_rank, name)) for name, found in candidates.items()}
    sensors = _sensors(ranked)
    lines, codes, used = ["[fields]"], [], set()
    if "device" not in candidates:
        lines += _no_device(candidates)
    for name in (name for name in INPUT_FIELDS if name in candidates):
        best, *others = ranked[name]
        columns = list(sensors[name].values()) if name in sensors else [best]
        used |= {sample.name for sample in columns}
        places = _places(name, sensors[name], samples) if name in sensors else [({"column": best.name}, [best])]
        if name in FIELDS and FIELDS[name].choices and (unknown := _unknown_codes(name, columns)):
            codes += ["", f"[fields.{name}]", _keys(places[0][0]), ""]
            codes += [f'[fields.{name}.codes]  # {", ".join(FIELDS[name].choices)}, or "" for missing']
            codes += [f"{quoted(code)} = {quoted(UNKNOWN)}" for code in unknown[:MAX_CODES]]
            continue
        others = [other for other in others if other.name not in used]
        instead = f"; or use {' or '.join(shown(other.name) for other in others[:3])}" if others else ""
        lines.append(_entry(name, places) + instead)
    if "lat" not in candidates and {"surface_temp", "air_temp"} & set(candidates):
        lines += ["# Forecasts are better with the station's place: give --stations, or", "# lat = { value = 0.0 }"]
        lines += ["# lon = { value = 0.0 }"]
    unread = [f"#   {tidy(sample.name)}: {sample.described()}" for sample in samples if sample.name not in used]
    return lines + codes + (["", "# Not read:", *unread] if unread else [])


def _field_named_like(sample: Sample, are_stations: bool) -> str | None:
    if name_key(sample.name) in INPUT_FIELDS:
        return name_key(sample.name)
    if any(DEVICE_NAME.fullmatch(name_key(name)) for name in (sample.name, " ".join(sample.words.split()[-2:]))):
        return "device"
    has_repeats = len(set(sample.texts)) < len(sample.texts)
    if name_key(sample.name) == "id" and isinstance(sample.table, ObjectTable) and (has_repeats or are_stations):
        return "device"
    # In a list, the item's name comes before the member's: `north temp`.
    tried = [sample.words, *([sample.words.partition(" ")[2]] if sample.in_each_item else [])]
    name = next((name for words in tried for name, usual in _USUAL_NAMES.items() if re.search(usual, words)), None)
    if name == "sensor":
        return None if selector_in(sample.name) else name
    if re.search(r"\b(index|depth|height|error)$", sample.words):
        return None
    if name == "surface_temp" and not len(sample.numbers):  # `Pavement` may be either
        name = "surface_state" if any(choice_named("surface_state", text) for text in sample.texts) else None
    if name == "surface_state" and not re.search(_ROAD, sample.words) and not sample.in_each_item:
        name = name if any(choice_named(name, text) for text in sample.texts) else None  # `State` may be Iowa
    return name if name and (FIELDS[name].text or len(sample.numbers)) else None


def _no_device(candidates: dict[str, list[Sample]]) -> list[str]:
    lines = ["# No column seems to name the device, so each file is one. If a column does, name it:"]
    return [*lines, f"# device = {quoted(candidates['driver'][0].name if 'driver' in candidates else 'COLUMN')}"]


def _rank(name: str, sample: Sample) -> tuple[bool, ...]:
    """Sort key. First comes our own name, then a plain measurement in our unit, then one in any stated unit."""
    ours = FIELDS[name].unit if name in FIELDS else ""
    unit = sample.stated_unit(ours)
    extreme = bool(re.search(r"\b(max|min|gust|spot)\b", sample.words))
    # NTCIP's pavement temperature is measured below the surface.
    may_be_deep = name == "surface_temp" and "pavement" in sample.words
    is_sparse = len(sample.texts) < len(sample.table) / 2
    return name_key(sample.name) != name, extreme, may_be_deep, unit != ours, unit is None, is_sparse


def _sensors(ranked: dict[str, list[Sample]]) -> dict[str, dict[str, Sample]]:
    """For each field that the file has for several sensors, each sensor's column."""
    found = {name: by_sensor(ranked[name]) for name in ROAD_FIELDS if name in ranked}
    several = {sensor for columns in found.values() if len(columns) > 1 for sensor in columns}
    # In `surface_temp` beside `surface_temp_2`, the first sensor has no name.
    first = "main" if "1" in several or not any(map(str.isdecimal, several)) else "1"
    return {
        name: {sensor or first: sample for sensor, sample in columns.items()}
        for name, columns in found.items()
        if several & columns.keys() or any(sample.in_each_item for sample in columns.values())
    }


def _places(name: str, columns: dict[str, Sample], samples: list[Sample]) -> list[_Place]:
    """Where a field's sensors are. Columns in different units need a source each."""
    if path := whole_list(list(columns.values()), samples):
        return [({"column": path}, list(columns.values()))]
    by_unit: dict[str | None, dict[str, Sample]] = {}
    for sensor, sample in columns.items():
        by_unit.setdefault(sample.stated_unit(FIELDS[name].unit), {})[sensor] = sample
    return [
        ({"sensors": {sensor: sample.name for sensor, sample in alike.items()}}, list(alike.values()))
        for alike in by_unit.values()
    ]


def _unknown_codes(name: str, columns: list[Sample]) -> list[str]:
    texts = sorted({text for sample in columns for text in sample.texts}, key=lambda text: (len(text), text))
    codes = {code_key(text): text for text in texts[::-1]}
    return [text for text in reversed(codes.values()) if not choice_named(name, text)]


def _entry(name: str, places: list[_Place]) -> str:
    sources, comment = [], "; ".join(sample.described() for _, columns in places for sample in columns[:4])
    for place, columns in places:
        options = dict(place)
        if name in FIELDS and not FIELDS[name].text:
            ours = FIELDS[name].unit
            unit = columns[0].stated_unit(ours)
            if unit is None and not _unit_is_evident(name, columns[0]):
                unit, comment = UNKNOWN, f"{comment}; the unit is {' or '.join(units_like(ours))}"
            if unit:
                options["unit"] = unit
            if missing := [value for sample in columns for value in _sentinels(name, sample)]:
                options["missing"] = list(dict.fromkeys(missing))
        sources.append(quoted(options["column"] if list(options) == ["column"] else options))
    return f"{name} = {sources[0] if len(sources) == 1 else '[' + ', '.join(sources) + ']'}  # {comment}"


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
