"""`roadwatch replay`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from roadwatch.app.arguments import DEFAULT_GROUP, Inputs
from roadwatch.cli import options
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.text import counted

app = Typer()


@app.command()
def replay(
    files: options.Files,
    since: options.Since = None,
    until: options.Until = None,
    alerts: Annotated[Path | None, Option(metavar="OUT.jsonl", help="Write every revision of every alert.")] = None,
    forecasts: Annotated[Path | None, Option(metavar="OUT.csv", help="Write the hourly forecasts.")] = None,
    to: Annotated[str | None, Option(metavar="URL", help="Send to this broker, for a running worker.")] = None,
    speed: Annotated[
        float | None, Option(min=1e-3, help="With --to: times real speed.", show_default="as fast as it is taken")
    ] = None,
    weather: Annotated[Path | None, Option(help="A file of weather forecasts, as an extra input.")] = None,
    arrival_order: Annotated[
        bool, Option("--arrival-order", help="Take rows as they are written, as a worker had them, and not by time.")
    ] = False,
    map: options.Map = None,
    stations: options.Stations = None,
    osm: options.Osm = None,
    models: options.Models = None,
    group: options.Group = DEFAULT_GROUP,
    device: options.Device = None,
    data: options.Data = None,
    config: options.Config = None,
) -> None:
    """Run a recording through the engine, or send it to a broker.

    In process, readings before --since only warm the engine up. With --to, they are not sent.
    """
    from roadwatch.app.memory import tune_memory
    from roadwatch.app.replay import analyse, send
    from roadwatch.cli.plan_summary import summary_lines

    if to and (alerts or forecasts or weather or osm or models):
        raise InputError(
            "with --to the worker does the analysis, "
            "so --alerts, --forecasts, --weather, --osm and --models do not apply"
        )
    if speed and not to:
        raise InputError("--speed needs --to")
    settings = options.read_settings(config, data, models, [to] if to else None)
    inputs = Inputs(files, group, map, stations, device, since, until, weather, arrival_order, osm)
    if to:
        print(f"The worker has acknowledged {counted(send(settings, inputs, speed), 'reading')}.")
        return
    tune_memory()
    done = analyse(settings, inputs, alerts, forecasts, needs_bundle=models is not None)
    counts = {"reading": done.readings, "forecast": done.forecasts, "trip": done.trips, "alert": done.alerts.total()}
    print(", ".join(counted(count, noun) for noun, count in counts.items()))
    for kind, count in done.alerts.most_common():
        print(f"{count:>9,}  {kind}")
    for line in summary_lines(done.season):
        print(line)
