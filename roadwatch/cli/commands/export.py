"""`roadwatch export`."""

import math
import sys
from contextlib import nullcontext
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from roadwatch.app.arguments import seconds
from roadwatch.cli.options import AnyGroup, Config, Data, Influx, Since, Until, read_settings
from roadwatch.progress import progress

app = Typer()


@app.command()
def export(
    what: Annotated[Literal["readings", "alerts", "forecasts", "trips"], Argument()],
    group: AnyGroup = None,
    device: Annotated[str | None, Option(help="One device.", show_default="all")] = None,
    since: Since = None,
    until: Until = None,
    data: Data = None,
    influx: Influx = None,
    config: Config = None,
) -> None:
    """Write stored series as CSV on standard output. Drivers appear as pseudonymous keys."""
    from roadwatch.app.export import write_csv

    settings = read_settings(config, data, influx=influx)
    span = seconds(since, 0), seconds(until, math.inf)
    with nullcontext() if sys.stdout.isatty() else progress("Exporting", None):
        write_csv(settings, what, sys.stdout, group, device, span)
