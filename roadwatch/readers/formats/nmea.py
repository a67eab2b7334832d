"""NMEA 0183 from a GPS receiver, line by line."""

import operator
import re
from datetime import UTC, datetime
from functools import reduce
from typing import Any

from roadwatch.readers.cells.table import ObjectTable, Table
from roadwatch.telemetry.gps_week import ROLLED_OVER, undo_rollover
from roadwatch.telemetry.units import CONVERSIONS

SENTENCE = re.compile(r"\$[A-Z]{5},")

_RMC = re.compile(r"\$(?!P)([A-Z]{2}RMC,[^*$]*)(?:\*([0-9A-Fa-f]{2}))?")
_WHEN = re.compile(r"(\d\d)(\d\d)(\d\d)(\.\d+)? (\d\d)(\d\d)(\d\d|-1)", re.ASCII)
_ANGLE = re.compile(r"(\d{1,3})([0-5]\d(?:\.\d*)?)", re.ASCII)
_KNOT = CONVERSIONS["m/s"]["knots"][0]


def _fix(line: str) -> dict[str, Any] | None:
    """A valid fix, with its speed in m/s; None for any other sentence, and ValueError for a damaged one.

    RMC alone has the date, the position and the speed together, and nearly every receiver sends it.
    """
    found = _RMC.search(line)
    if not found or ",V," in found[1]:  # V stands for no fix
        return None
    body, checksum = found.groups()
    # The checksum is optional in old versions of the standard. Without it, only the field count shows a cut line.
    if checksum and reduce(operator.xor, body.encode(errors="replace")) != int(checksum, 16):
        raise ValueError("the sentence's checksum is wrong")
    fields = body.split(",")
    if len(fields) < 12:
        raise ValueError("the RMC sentence has too few fields")
    _, clock, status, lat, north, lon, east, knots, course, day, *rest = fields
    if status != "A" or rest[2:3] == ["N"] or not day:
        return None
    return {
        "time": _time(clock, day),
        "lat": _degrees(lat, north, "NS"),
        "lon": _degrees(lon, east, "EW"),
        "speed": float(knots) * _KNOT if knots else None,
        "heading": float(course) if course else None,
    }


def _time(clock: str, day: str) -> float:
    found = _WHEN.fullmatch(f"{clock} {day}")
    if not found:
        raise ValueError("the RMC sentence has no readable time")
    hour, minute, second, fraction, day_of_month, month, year = found.groups()
    # Some firmware writes 1999 as -1.
    full_year = int(year) + (1900 if int(year) >= 80 else 2000)
    time = datetime(full_year, int(month), int(day_of_month), int(hour), int(minute), min(int(second), 59), tzinfo=UTC)
    return time.timestamp() + float(fraction or 0)


def _degrees(angle: str, side: str, sides: str) -> float:
    found = _ANGLE.fullmatch(angle)
    if not found or side not in tuple(sides):
        raise ValueError("the RMC sentence has no readable position")
    return round((int(found[1]) + float(found[2]) / 60) * (1 if side == sides[0] else -1), 8)


def read_nmea(source: str, numbers: range, lines: list[str], records: str | None) -> Table:
    now = datetime.now(UTC).timestamp()
    fixes, skipped, moved = {}, [], []
    for number, line in zip(numbers, lines, strict=True):
        try:
            if not line.startswith("#") and (fix := _fix(line)):
                if (true_time := undo_rollover(fix["time"], now, from_receiver=True)) != fix["time"]:
                    moved.append(number)
                fixes[number] = fix | {"time": true_time}
        except ValueError as error:
            skipped.append((number, str(error)))
    notes = {ROLLED_OVER: moved} if moved else {}
    return ObjectTable(source, list(fixes), list(fixes.values()), skipped=skipped, notes=notes, needs_no_map=True)
