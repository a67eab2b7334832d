"""Arguments that the commands and `roadwatch.testing` take alike."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from roadwatch.telemetry.errors import InputError

DEFAULT_GROUP = "default"


class Inputs(NamedTuple):
    """What a command reads for a group: its files or live sources, how to read them, and which span to use."""

    files: Sequence[Path | str]
    group: str = DEFAULT_GROUP
    map: Path | None = None
    stations: Path | None = None
    device: str | None = None
    since: str | None = None
    until: str | None = None
    weather: Path | None = None
    arrival_order: bool = False
    osm: Path | None = None


def seconds(text: str | datetime | None, default: float, zone: tzinfo = UTC) -> float:
    """A `--since` or `--until` as epoch seconds. One with no offset is in `zone`."""
    if text is None:
        return default
    try:
        time = text if isinstance(text, datetime) else datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a time: write it as 2022-01-31 or 2022-01-31T06:00+02:00") from None
    return time.replace(tzinfo=time.tzinfo or zone).timestamp()
