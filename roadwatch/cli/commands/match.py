"""`roadwatch match`."""

import sys

from typer import Typer

from roadwatch.app.arguments import DEFAULT_GROUP, Inputs
from roadwatch.cli import options

app = Typer()


@app.command()
def match(
    files: options.Files,
    osm: options.Osm = None,
    map: options.Map = None,
    group: options.Group = DEFAULT_GROUP,
    device: options.Device = None,
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """Write each reading's road and speed limit, in km/h, as CSV on standard output."""
    from roadwatch.app.match import write_matches

    write_matches(options.read_settings(config, data), Inputs(files, group, map, device=device, osm=osm), sys.stdout)
