"""`roadwatch demo`."""

from pathlib import Path
from typing import Annotated

import typer

from roadwatch.cli import options
from roadwatch.cli.signals import stop_on_signals

app = typer.Typer()


@app.command()
def demo(
    seconds: Annotated[float | None, typer.Option("--for", min=0, metavar="SECONDS", help="End by itself.")] = None,
    data: Annotated[Path | None, typer.Option(help="A new folder to keep.", show_default="a temporary one")] = None,
    broker: options.Brokers = None,
    influx: options.Influx = None,
    http: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where the console listens.")] = None,
) -> None:
    """Run everything on a simulated fleet and stations, on a night when the road freezes."""
    from roadwatch.app.demo.run import run_demo

    # Unlike `print`, `echo` writes a line and its end together, so the agents' threads cannot mix their lines.
    run_demo(seconds, data, broker or [], influx, http, stop_on_signals(), typer.echo)
