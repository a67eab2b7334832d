"""`roadwatch agent`."""

import sys
from typing import Annotated

import typer

from roadwatch.app.arguments import Inputs
from roadwatch.cli import options
from roadwatch.cli.signals import stop_on_signals
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.text import counted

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
    from roadwatch.app.agent import prepare_agent, run_agent
    from roadwatch.edge.cab import Cab

    settings = options.read_settings(config, data, broker=broker)
    cab = Cab(settings.agent.cab_command)
    prepared = prepare_agent(settings, Inputs(sources, group, map, stations, device), speed)
    stop = stop_on_signals()
    unsent, refusals, heard_old_worker = run_agent(*prepared, stop, cab.tell)
    refused = f"The worker refused at least {counted(refusals.readings, 'reading')}: {refusals.reason}"
    if stop.is_set():
        print(f"Stopped, with {counted(unsent, 'reading')} in the outbox for the next start.", file=sys.stderr)
        if refusals.readings:
            print(refused, file=sys.stderr)
        return
    cab.wait()
    if refusals.readings:
        raise RoadwatchError(f"{refused}. It has the rest. The console lists what it refused under Models and health.")
    if heard_old_worker:
        print("The worker has answered all that was sent, but is too old to say if it refused any.", file=sys.stderr)
    else:
        print("The worker has everything.", file=sys.stderr)
