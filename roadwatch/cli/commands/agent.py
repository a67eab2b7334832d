"""`roadwatch agent`."""

from typing import Annotated

import typer

from roadwatch.cli import options
from roadwatch.cli.signals import stop_on_signals

app = typer.Typer()

_SOURCES = (
    "Recordings; or live sources: - (standard input), follow:FILE, serial:PORT, gpsd://HOST:PORT,"
    " can:INTERFACE:CHANNEL, or an http(s) URL to poll."
)
_DEVICE = "This device's id. One that starts with feed- may send the readings of many."


@app.command()
def agent(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help=_SOURCES)],
    group: options.Group,
    device: Annotated[str | None, typer.Option(help=_DEVICE, show_default="the recording's, or a feed")] = None,
    broker: options.Brokers = None,
    data: options.Data = None,
    map: options.Map = None,
    stations: options.Stations = None,
    speed: Annotated[float | None, typer.Option(min=1e-3, help="Pace a recording at N times real time.")] = None,
    config: options.Config = None,
) -> None:
    """Send one device's readings, or a feed's, to the worker, and raise alerts in the cab."""
    from roadwatch.app.agent import run_agent
    from roadwatch.settings import load_settings

    settings = load_settings(config, data=data, broker={"urls": broker or None})
    run_agent(sources, group, device, settings, map, stations, speed, stop_on_signals())
