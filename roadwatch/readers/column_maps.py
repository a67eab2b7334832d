"""Maps: small TOML files that say how a foreign file or message is read."""

import codecs
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

import msgspec

from roadwatch.readers.cells.lists import EVERY, Selector, selector_in
from roadwatch.readers.sensors import SENSOR_FIELDS
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.text import MAX_TEXT, tidy
from roadwatch.telemetry.units import unit_named, units_like

SHIPPED = Path(__file__).with_name("shipped_maps")
UNKNOWN = "?"  # marks what the user must fill in, in a drafted map
INPUT_FIELDS = ("device", *(name for name in FIELDS if name != "flags"))

_SHIPPED_BY_COLUMNS = (
    ("torque", ["GPS Time"]),
    ("owntracks", ["_type"]),
    ("traccar", ["position.fixTime"]),
    ("iem", ["station", "obtime", "tfs0"]),
    ("digitraffic", ["dataUpdatedTime", "sensorValues[id=1].stationId"]),
    ("digitraffic", ["stations.0.dataUpdatedTime", "stations.0.sensorValues.0.stationId"]),
)

MapSource = Path | str | Mapping[str, Any]
Value = str | bool | float
Item = TypeVar("Item")


class FieldSource(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """Where one field's values come from."""

    column: str | None = None
    plus: str | None = None
    value: Value | None = None
    default: Value | None = None
    unit: str | None = None
    scale: float = 1.0
    missing: tuple[Value, ...] = ()
    codes: dict[str, Value] = {}
    pattern: str | None = None
    when: dict[str, Value | list[Value]] = {}
    sensors: dict[str, str] = {}  # each pavement sensor's column; a checked map has a source for each

    @property
    def sensor_list(self) -> Selector | None:
        """The list whose items are pavement sensors, if the column is such as `sensors[id=*].temp`."""
        selector = selector_in(self.column or "")
        return selector if selector and selector.id == EVERY else None


class TimeSource(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """Where the time comes from."""

    column: str | Annotated[list[str], msgspec.Meta(min_length=1)] = "time"
    format: str | list[str] = []
    unit: Literal["days", "h", "min", "s", "ms", "us", "ns"] | None = None
    start: datetime | None = None
    counter: str | None = None
    when: dict[str, Value | list[Value]] = {}
    otherwise: str | None = None
    gps: bool = False  # it is a receiver's, which may have missed a week rollover
    every: Annotated[float, msgspec.Meta(gt=0, le=86400)] | None = None

    @property
    def columns(self) -> list[str]:
        return [] if self.every else listed(self.column)


class StationColumns(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    device: str | None = None
    name: str = "name"
    lat: str | None = None
    lon: str | None = None


class Map(msgspec.Struct, forbid_unknown_fields=True, eq=False, dict=True, weakref=True):
    """A map's keys, which docs/files.md describes. The defaults read roadwatch's own names and units.

    >>> map = map_from({"timezone": "Europe/Oslo", "fields": {"air_temp": {"column": "Air", "unit": "°F"}}})
    >>> map.timezone.key, map.fields["air_temp"][0].unit
    ('Europe/Oslo', 'F')
    """

    version: Literal[1] = 1
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    missing: tuple[Value, ...] = ()
    files: str = "*"
    records: str | None = None
    only: dict[str, Value | list[Value]] = {}
    stations: StationColumns = StationColumns()
    # These three keys have short forms. Use the checked attributes `timezone`, `time` and `fields` instead.
    written_timezone: str | None = msgspec.field(default=None, name="timezone")
    written_time: str | TimeSource = msgspec.field(default="time", name="time")
    written_fields: dict[str, Any] = msgspec.field(default_factory=dict, name="fields")

    def __post_init__(self) -> None:
        self.timezone = None if self.written_timezone is None else zone_named(self.written_timezone)
        self.encoding = codec_named(self.encoding)
        self.time = TimeSource(self.written_time) if isinstance(self.written_time, str) else self.written_time
        _check_time(self.time, self.timezone)
        self.fields = {name: _sources(name, entry) for name, entry in self.written_fields.items()}
        self.tables: dict[str, Any] = {}  # what `map_from` was given

    @property
    def key_columns(self) -> list[str]:
        """The column names that identify the header row."""
        named = [source.column for sources in self.fields.values() for source in sources if source.column]
        return self.time.columns[:1] or named or list(INPUT_FIELDS)


def shipped_map_for(has_column: Callable[[str], bool]) -> str | None:
    """The shipped map that a table with such columns seems to need."""
    return next((name for name, columns in _SHIPPED_BY_COLUMNS if all(map(has_column, columns))), None)


def listed(value: Item | list[Item]) -> list[Item]:
    return value if isinstance(value, list) else [value]


def load_map(source: MapSource | None, default_zone: ZoneInfo | None = None) -> Map:
    """A file, its tables, or the name of a shipped map such as `traccar`. None reads roadwatch's own names."""
    if source is None:
        return Map()
    path = "the map" if isinstance(source, Mapping) else source
    try:
        contents = _extended(dict(source)) if isinstance(source, Mapping) else _contents(Path(source))
        if open_questions := list(_unanswered(contents, "")):
            raise ValueError(f"replace each {UNKNOWN!r}, or remove its line: {', '.join(open_questions)}")
        return map_from({"timezone": default_zone.key} | contents if default_zone else contents)
    except UnicodeDecodeError:
        raise InputError(f"{path}: a map must be saved as UTF-8") from None
    except (ValueError, LookupError, RecursionError, re.error) as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}") from None


def _contents(path: Path) -> dict[str, Any]:
    if not path.is_file():
        path = _shipped(path.name, "there is no such file, and no shipped map of that name")
    return _extended(tomllib.loads(path.read_text(encoding="utf-8-sig")))


def _extended(contents: dict[str, Any]) -> dict[str, Any]:
    if "extends" not in contents:
        return contents
    base = _contents(_shipped(contents.pop("extends"), "`extends` must name a shipped map"))
    if isinstance(contents.get("fields"), dict):
        contents["fields"] = base["fields"] | contents["fields"]
    return base | contents


def _unanswered(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _unanswered(inner, f"{key}.{name}" if key else name)
    elif UNKNOWN in listed(value) and not key.endswith("missing"):
        yield key


def _shipped(name: Any, otherwise: str) -> Path:
    names = sorted(path.stem for path in SHIPPED.glob("*.toml"))
    if name not in names:
        raise ValueError(f"{otherwise} ({', '.join(names)})")
    return SHIPPED / f"{name}.toml"


def map_from(tables: dict[str, Any]) -> Map:
    """Build a map from the contents of its TOML file, in which `extends` has already been applied."""
    map = msgspec.convert(tables, Map)
    map.tables = tables
    return map


def codec_named(encoding: str) -> str:
    """Check the name of an encoding. UTF-8 becomes the codec that also skips a byte-order mark."""
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"encoding {encoding!r} is unknown: write it as utf-8, cp1252 or utf-16") from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def zone_named(name: str) -> ZoneInfo:
    # The database's own names for fixed offsets have the sign reversed, which nobody expects.
    fixed = re.fullmatch(r"(?:UTC|GMT)?([+-]\d\d?)(:00)?", name)
    try:
        return ZoneInfo(f"Etc/GMT{-int(fixed[1]):+d}" if fixed else name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"timezone {name!r} is unknown: write it as Europe/Vilnius, UTC or UTC+1") from None


def _check_time(clock: TimeSource, zone: tzinfo | None) -> None:
    if clock.every and not clock.start:
        raise ValueError("time.every needs time.start, the time of the first row")
    if (clock.counter or (clock.start and not clock.every)) and not clock.unit:
        raise ValueError("a time that is counted needs time.unit")
    if clock.when and not clock.otherwise:
        raise ValueError("time.when needs time.otherwise, the column for the other rows")
    if clock.start and not (clock.start.tzinfo or zone):
        raise ValueError("time.start needs an offset, or the map a timezone")
    sample = datetime(2001, 2, 3, tzinfo=UTC)
    for pattern in listed(clock.format):
        pattern = re.sub("%us$", "%f", pattern)
        try:
            whole = datetime.strptime(sample.strftime(pattern), pattern).date() == sample.date()  # noqa: DTZ007
        except (ValueError, re.error):
            whole = False
        if not whole or "%Z" in pattern or ("%I" in pattern) != ("%p" in pattern):
            raise ValueError(
                f"time.format {pattern!r} must give the year, month and day once each, "
                "%I together with %p, and any zone as %z"
            )


def _sources(name: str, entry: Any) -> list[FieldSource]:
    if name not in INPUT_FIELDS:
        close = get_close_matches(name, INPUT_FIELDS, n=1)
        raise ValueError(f"fields.{name} is not a field: use {close[0] if close else ', '.join(INPUT_FIELDS)}")
    try:
        sources = msgspec.convert(listed(entry), list[str | FieldSource])
        tables = [FieldSource(source) if isinstance(source, str) else source for source in sources]
        return [_source(name, own) for source in tables for own in _one_for_each_sensor(name, source)]
    except (ValueError, re.error) as error:
        raise ValueError(f"fields.{name}: {str(error).replace('$[0].', '').removesuffix(' - at `$[0]`')}") from None


def _one_for_each_sensor(name: str, source: FieldSource) -> list[FieldSource]:
    each = source.sensor_list
    if (source.sensors or each) and name not in SENSOR_FIELDS:
        raise ValueError(f"it is of the whole station; only {', '.join(SENSOR_FIELDS)} can be given for each sensor")
    if source.sensors and (source.column or source.value is not None):
        raise ValueError("give sensors in place of a column or a value, not beside it")
    if not all(0 < len(tidy(sensor)) <= MAX_TEXT for sensor in source.sensors):
        raise ValueError(f"a sensor's name must have 1 to {MAX_TEXT} characters")
    for path in (source.column or "", source.plus or "", *source.when, *source.sensors.values()):
        selector = selector_in(path)
        is_own_list = each and selector and selector[:3] == each[:3] and selector.rest
        if len(re.findall(r"= *\* *\]", path)) > bool(is_own_list):
            raise ValueError(f"in {path!r}, * must be in the column's first list and have a member after it")
    replace = msgspec.structs.replace
    return [replace(source, column=at, sensors={tidy(sensor): at}) for sensor, at in source.sensors.items()] or [source]


def _source(name: str, source: FieldSource) -> FieldSource:
    ours, choices = (FIELDS[name].unit, FIELDS[name].choices) if name in FIELDS else ("", ())
    unit = source.unit and unit_named(source.unit)
    if source.unit is not None and unit not in units_like(ours):
        raise ValueError(f"the unit is {source.unit!r}, but must be {' or '.join(units_like(ours)) or 'left out'}")
    if source.column and source.value is not None:
        raise ValueError("give a column or a value, not both")
    if source.pattern and re.compile(source.pattern).groups != 1:
        raise ValueError("the pattern needs exactly one (group)")
    for meaning in source.codes.values():
        if choices and meaning not in (*choices, ""):
            raise ValueError(f"{meaning!r} is not one of {', '.join(choices)}")
    column = None if source.value is not None else source.column or name
    return msgspec.structs.replace(source, column=column, unit=unit)


# For formats that fix their own names, units and zone.
FIXED_FORMAT_MAP = map_from({"timezone": "UTC", "decimal": ".", "fields": {"speed": {"unit": "m/s"}}})
