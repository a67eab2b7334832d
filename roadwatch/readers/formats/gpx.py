"""GPX tracks."""

from collections.abc import Iterator, Sequence
from typing import IO, Any
from xml.parsers import expat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from roadwatch.readers.cells.table import ObjectTable, Table
from roadwatch.readers.column_maps import FIXED_FORMAT_MAP, TimeSource
from roadwatch.readers.times.column import TimeReader
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.units import METRES_PER_DEGREE

LONGEST_STEP_S = 60
SLOWEST_WITH_HEADING = 3.0  # m/s; below it, GPS noise is larger than the distance travelled

# GPX 1.0 has speed and course, and the usual extensions of 1.1 keep their names and their m/s.
_ELEMENTS = {"time": "time", "speed": "speed", "course": "heading", "bearing": "heading"}


def read_gpx(source: str, stream: IO[bytes], keys: Sequence[str]) -> Iterator[Table]:
    """Read the track points. Routes and waypoints are plans, not driving."""
    points, lines = _track_points(source, stream)
    table = ObjectTable(source, lines, points)
    if points and "speed" not in table:
        time = TimeReader(TimeSource(), FIXED_FORMAT_MAP.timezone).read(table, ".").seconds
        speeds, headings = _motion(time, table.numbers("lat"), table.numbers("lon"))
        motion = zip(points, speeds.tolist(), headings.tolist(), strict=True)
        points = [{"speed": speed, "heading": heading} | point for point, speed, heading in motion]
        table = ObjectTable(source, lines, points, notes={"Points whose speed was worked out from positions": lines})
    table.needs_no_map = True
    yield table


def _track_points(source: str, stream: IO[bytes]) -> tuple[list[dict[str, Any]], list[int]]:
    points: list[dict[str, Any]] = []
    lines: list[int] = []
    text: list[str] = []
    inside = False

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal inside
        text.clear()
        if tag.rpartition(":")[2] == "trkpt":
            inside = True
            points.append({"lat": attributes.get("lat"), "lon": attributes.get("lon")})
            lines.append(parser.CurrentLineNumber)

    def end(tag: str) -> None:
        nonlocal inside
        name = tag.rpartition(":")[2]
        inside &= name != "trkpt"
        if inside and name in _ELEMENTS:
            points[-1].setdefault(_ELEMENTS[name], "".join(text).strip())

    def refuse_entity(*_: Any) -> None:
        raise InputError(f"{source}, line {parser.CurrentLineNumber}: GPX has no use for XML entities")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = text.append, refuse_entity
    try:
        parser.ParseFile(stream)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{source}: not readable GPX: {error}") from None
    return points, lines


def _motion(time: Floats, lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
    """Speed in m/s and heading. A median over five steps keeps one stray fix from looking like a manoeuvre."""
    with np.errstate(all="ignore"):
        seconds = np.diff(time, prepend=np.nan)
        seconds[~((seconds > 0) & (seconds <= LONGEST_STEP_S))] = np.nan
        north = np.diff(lat, prepend=np.nan) * METRES_PER_DEGREE
        east = ((np.diff(lon, prepend=np.nan) + 180) % 360 - 180) * METRES_PER_DEGREE * np.cos(np.radians(lat))
        north, east = (_running_median(metres / seconds) for metres in (north, east))
        speed = np.hypot(north, east)
        heading = np.where(speed >= SLOWEST_WITH_HEADING, np.degrees(np.arctan2(east, north)) % 360, np.nan)
        return speed.round(3), heading.round(1)


def _running_median(values: Floats) -> Floats:
    """The median of each five neighbours, or NaN if any of them is missing."""
    return np.median(sliding_window_view(np.pad(values, 2, constant_values=np.nan), 5), axis=1)
