"""`roadwatch inspect`: how a file would be read, and a draft of its map."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from roadwatch.cli.options import Device, Map, Stations
from roadwatch.telemetry.errors import InputError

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
    from roadwatch.app.inspection import draft_for, inspect_file

    drafting = draft or timezone or encoding != "utf-8"
    if map and drafting:
        raise InputError("--draft, --timezone and --encoding are for drafting a map, and cannot go with --map")
    lines, advice = draft_for(file, timezone, encoding) if drafting else inspect_file(file, map, stations, device)
    # A map must be UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
    sys.stdout.flush()
    sys.stderr.writelines(f"{line}\n" for line in advice)
