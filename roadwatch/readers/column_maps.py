"""Maps: small TOML files that say how a foreign file or message is read."""

import codecs
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

import msgspec

from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.units import unit_named, units_like

SHIPPED = Path(__file__).with_name("shipped_maps")
UNKNOWN = "?"  # in a drafted map, what only the user can know
INPUT_FIELDS = ("device", *(name for name in FIELDS if name != "flags"))

Value = str | bool | float
Item = TypeVar("Item")


class Source(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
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


class Clock(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """Where the time comes from."""

    column: str | Annotated[list[str], msgspec.Meta(min_length=1)] = "time"
    format: str | list[str] = []
    unit: Literal["days", "h", "min", "s", "ms", "us", "ns"] | None = None
    start: datetime | None = None
    counter: str | None = None
    when: dict[str, Value | list[Value]] = {}
    otherwise: str | None = None
    every: Annotated[float, msgspec.Meta(gt=0, le=86400)] | None = None

    @property
    def columns(self) -> list[str]:
        return [] if self.every else listed(self.column)


class StationColumns(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    device: str | None = None
    name: str = "name"
    lat: str | None = None
    lon: str | None = None


class _MapFile(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1] = 1
    timezone: str | None = None
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    missing: tuple[Value, ...] = ()
    files: str = "*"
    records: str | None = None
    only: dict[str, Value | list[Value]] = {}
    time: str | Clock = Clock()
    fields: dict[str, Any] = {}
    stations: StationColumns = StationColumns()


@dataclass(frozen=True, eq=False)
class Map:
    """The defaults read roadwatch's own names and units. docs/files.md describes each key."""

    timezone: ZoneInfo | None = None
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    missing: tuple[Value, ...] = ()
    files: str = "*"
    records: str | None = None
    only: dict[str, Value | list[Value]] = field(default_factory=dict)
    time: Clock = field(default_factory=Clock)
    fields: dict[str, list[Source]] = field(default_factory=dict)
    stations: StationColumns = field(default_factory=StationColumns)
    tables: dict[str, Any] = field(default_factory=dict)  # as written, for `map_from`

    @property
    def key_columns(self) -> list[str]:
        """The names by which a header row is known."""
        named = [source.column for sources in self.fields.values() for source in sources if source.column]
        return self.time.columns[:1] or named or list(INPUT_FIELDS)


# For formats that fix their own names, units and zone.
STANDARD = Map(timezone=ZoneInfo("UTC"), decimal=".", fields={"speed": [Source("speed", unit="m/s")]})


def listed(value: Item | list[Item]) -> list[Item]:
    return value if isinstance(value, list) else [value]


def load_map(path: Path | str | None) -> Map:
    """`path` is a file, or the name of a shipped map such as `traccar`. None reads roadwatch's own names."""
    if path is None:
        return Map()
    try:
        contents = _contents(Path(path))
        if open_questions := list(_unanswered(contents, "")):
            raise ValueError(f"replace each {UNKNOWN!r}, or remove its line: {', '.join(open_questions)}")
        return map_from(contents)
    except UnicodeDecodeError:
        raise InputError(f"{path}: a map must be saved as UTF-8") from None
    except (ValueError, LookupError, RecursionError, re.error) as error:
        raise InputError(f"{path}: {str(error).replace('`$.', '`')}") from None


def _contents(path: Path) -> dict[str, Any]:
    if not path.is_file():
        path = _shipped(path.name, "there is no such file, and no shipped map of that name")
    contents = tomllib.loads(path.read_text(encoding="utf-8-sig"))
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
    """From the tables of a map's TOML file, with its `extends` applied."""
    file = msgspec.convert(tables, _MapFile)
    zone = None if file.timezone is None else zone_named(file.timezone)
    return Map(
        timezone=zone,
        encoding=codec_named(file.encoding),
        decimal=file.decimal,
        missing=file.missing,
        files=file.files,
        records=file.records,
        only=file.only,
        time=_clock(Clock(file.time) if isinstance(file.time, str) else file.time, zone),
        fields={name: _sources(name, entry) for name, entry in file.fields.items()},
        stations=file.stations,
        tables=tables,
    )


def codec_named(encoding: str) -> str:
    """UTF-8 may start with a byte-order mark."""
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


def _clock(clock: Clock, zone: tzinfo | None) -> Clock:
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
    return clock


def _sources(name: str, entry: Any) -> list[Source]:
    if name not in INPUT_FIELDS:
        close = get_close_matches(name, INPUT_FIELDS, n=1)
        raise ValueError(f"fields.{name} is not a field: use {close[0] if close else ', '.join(INPUT_FIELDS)}")
    try:
        sources = msgspec.convert(listed(entry), list[str | Source])
        return [_source(name, Source(source) if isinstance(source, str) else source) for source in sources]
    except (ValueError, re.error) as error:
        raise ValueError(f"fields.{name}: {str(error).replace('$[0].', '').removesuffix(' - at `$[0]`')}") from None


def _source(name: str, source: Source) -> Source:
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
