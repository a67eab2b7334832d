"""Shows how a file would be read, or drafts the map that it needs."""

from pathlib import Path
from typing import NamedTuple

from roadwatch.readers.column_maps import UNKNOWN, codec_named, load_map, zone_named
from roadwatch.readers.drafting.draft import draft_map
from roadwatch.readers.inspection import summary
from roadwatch.readers.recordings import read_recording
from roadwatch.readers.stations import read_stations
from roadwatch.telemetry.errors import InputError


class Inspection(NamedTuple):
    lines: list[str]  # a summary of the readings, or a drafted map
    advice: list[str]  # what to do next


def inspect_file(file: Path, map_file: Path | None, stations_file: Path | None, device: str | None) -> Inspection:
    """Summarise the file's readings. If it cannot be read and has no map, draft one."""
    column_map = load_map(map_file)
    stations = read_stations(stations_file, column_map)
    try:
        readings, report = read_recording([file], column_map, device, stations)
    except InputError as fault:
        if map_file:
            raise
        try:
            lines, advice = draft_for(file)
        except InputError:
            raise fault from None
        return Inspection(lines, [f"Without a map: {str(fault).partition(' among ')[0]}", *advice])
    advice = ["To read the other columns too, draft a map with --draft."]
    return Inspection(summary(readings, report), advice if report.unknown_columns and not map_file else [])


def draft_for(file: Path, timezone: str | None = None, encoding: str = "utf-8") -> Inspection:
    if timezone:
        zone_named(timezone)
    lines = draft_map(file, timezone, codec_named(encoding))
    has_questions = any(f'"{UNKNOWN}"' in line for line in lines[1:])
    answer = f' Replace each "{UNKNOWN}": the file does not say.' if has_questions else ""
    return Inspection(lines, [f"Drafted a map.{answer} Check it with: roadwatch inspect FILE --map MAP.toml"])
