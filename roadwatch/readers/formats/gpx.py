"""GPX tracks."""

from collections.abc import Iterator, Sequence
from typing import IO, Any
from xml.parsers import expat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from roadwatch.readers.cells.table import ObjectTable, Table
from roadwatch.readers.column_maps import FIXED_FORMAT_MAP, TimeSource
from roadwatch.readers.files import File
from roadwatch.readers.times.column import TimeReader
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.text import MAX_TEXT
from roadwatch.telemetry.units import METRES_PER_DEGREE

BLOCK_BYTES = 500_000
MAX_TAG_BYTES = 1_000_000
MAX_DEPTH = 100
LONGEST_STEP_S = 60
SLOWEST_WITH_HEADING = 3.0  # m/s; below it, GPS noise is larger than the distance travelled

_NEIGHBOURS = 3  # on each side of a point, that its median of five steps can reach
# GPX 1.0 has speed and course, and the usual extensions of 1.1 keep their names and their m/s.
_ELEMENTS = {"time": "time", "speed": "speed", "course": "heading", "bearing": "heading"}


def read_gpx(file: File, stream: IO[bytes], keys: Sequence[str]) -> Iterator[Table]:
    """Read the track points, some at a time. Routes and waypoints are plans, not driving."""
    parser, given, has_speeds, is_last = _TrackParser(str(file)), 0, False, False
    while not is_last:
        block = stream.read(BLOCK_BYTES)
        parser.feed(block, is_last := not block)
        points, lines = parser.points, parser.lines
        # A point's speed is worked out from its neighbours, so those at the end wait, and those before them stay.
        end = len(points) if is_last else max(given, len(points) - _NEIGHBOURS)
        if end == given and not is_last:
            continue
        has_speeds = has_speeds or any("speed" in point for point in points)
        rows = (points if has_speeds or not points else _with_motion(str(file), points, lines))[given:end]
        notes = {} if has_speeds or not rows else {"Points whose speed was worked out from positions": lines[given:end]}
        yield ObjectTable(str(file), lines[given:end], rows, notes=notes, needs_no_map=True)
        given = min(end, _NEIGHBOURS)
        del points[: end - given], lines[: end - given]


class _TrackParser:
    """Keeps nothing of the XML but its track points."""

    def __init__(self, source: str) -> None:
        self.points: list[dict[str, Any]] = []
        self.lines: list[int] = []
        self._source, self._bytes_fed, self._bytes_parsed, self._depth = source, 0, 0, 0
        self._point: dict[str, Any] | None = None
        self._point_line = 0
        self._text: list[str] = []
        self._parser = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text.append
        parser.EntityDeclHandler = lambda *_: self._refuse("GPX has no use for XML entities")

    def feed(self, block: bytes, is_last: bool) -> None:
        try:
            self._parser.Parse(block, is_last)
        except InputError:
            raise
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise InputError(f"{self._source}: not readable GPX: {error}") from None
        self._text[:] = ["".join(self._text).lstrip()[: MAX_TEXT + 1]]
        self._parser.intern.clear()  # the names of all the elements so far
        self._bytes_fed += len(block)
        # Expat holds an unfinished tag whole. It gives no index while it waits for more of one.
        self._bytes_parsed = max(self._bytes_parsed, self._parser.CurrentByteIndex)
        if not is_last and self._bytes_fed - self._bytes_parsed > MAX_TAG_BYTES:
            self._refuse(f"a tag or a comment is over {MAX_TAG_BYTES:,} bytes")

    def _refuse(self, cause: str) -> None:
        raise InputError(f"{self._source}, line {self._parser.CurrentLineNumber}: {cause}")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._text.clear()
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._refuse(f"elements are nested over {MAX_DEPTH} deep")
        if "trkpt" in tag and tag.rpartition(":")[2] == "trkpt":
            self._point = {"lat": attributes.get("lat"), "lon": attributes.get("lon")}
            self._point_line = self._parser.CurrentLineNumber

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if self._point is None:
            return
        name = tag.rpartition(":")[2] if ":" in tag else tag
        if name in _ELEMENTS:
            self._point.setdefault(_ELEMENTS[name], "".join(self._text).strip())
        elif name == "trkpt":
            self.points.append(self._point)
            self.lines.append(self._point_line)
            self._point = None


def _with_motion(source: str, points: list[dict[str, Any]], lines: list[int]) -> list[dict[str, Any]]:
    table = ObjectTable(source, lines, points)
    time = TimeReader(TimeSource(), FIXED_FORMAT_MAP.timezone).read(table, ".").seconds
    speeds, headings = _motion(time, table.numbers("lat"), table.numbers("lon"))
    motion = zip(points, speeds.tolist(), headings.tolist(), strict=True)
    return [{"speed": speed, "heading": heading} | point for point, speed, heading in motion]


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
