"""`roadwatch inspect`: how a file would be read, and a draft of its map."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from roadwatch.cli.options import Device, Map, Stations

app = typer.Typer()


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A recording: a file or folder, compressed or not.")],
    map: Map = None,
    stations: Stations = None,
    device: Device = None,
    draft: Annotated[bool, typer.Option("--draft", help="Draft a map even if the file reads without one.")] = False,
    timezone: Annotated[str | None, typer.Option(help="For the draft: the zone of local times.")] = None,
    encoding: Annotated[str, typer.Option(help="For the draft: the file's encoding.")] = "utf-8",
) -> None:
    """Show how a file would be read, or draft the map that it needs.

    The draft goes to standard output: roadwatch inspect export.csv > map.toml
    """
    from roadwatch.readers.column_maps import UNKNOWN, codec_named, load_map, zone_named
    from roadwatch.readers.drafting.draft import draft_map
    from roadwatch.readers.inspection import summary
    from roadwatch.readers.recordings import read_recording
    from roadwatch.readers.stations import read_stations
    from roadwatch.telemetry.errors import InputError

    if map and (draft or timezone or encoding != "utf-8"):
        raise InputError("--draft, --timezone and --encoding are for drafting a map, and cannot go with --map")
    if timezone:
        zone_named(timezone)
    codec, loaded = codec_named(encoding), load_map(map)
    listed = read_stations(stations, loaded)
    fault = None
    if not (draft or timezone or encoding != "utf-8"):
        try:
            readings, report = read_recording([file], loaded, device, listed)
        except InputError as error:
            if map:
                raise
            fault = error
        else:
            _print(summary(readings, report))
            if report.unknown_columns and not map:
                print("To read the other columns too, draft a map with --draft.", file=sys.stderr)
            return
    try:
        lines = draft_map(file, timezone, codec)
    except InputError as error:
        raise fault or error from None
    _print(lines)
    questions = sum(f'"{UNKNOWN}"' in line for line in lines[1:])
    if fault:
        print(f"Without a map: {str(fault).partition(' among ')[0]}", file=sys.stderr)
    answer = f' Replace each "{UNKNOWN}": the file does not say.' if questions else ""
    print(f"Drafted a map.{answer} Check it with: roadwatch inspect FILE --map MAP.toml", file=sys.stderr)


def _print(lines: list[str]) -> None:
    """In UTF-8, as a map must be, whatever the terminal's encoding."""
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
    sys.stdout.flush()
