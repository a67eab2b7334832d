from typing import Annotated, Literal

from typer import Option, Typer

from roadwatch.cli.options import Brokers, Config, Data, Influx, Map, Models, Osm, Stations
from roadwatch.cli.signals import stop_on_signals

app = Typer()


@app.command()
def serve(
    data: Data = None,
    broker: Brokers = None,
    influx: Influx = None,
    http: Annotated[str | None, Option(metavar="HOST:PORT", help="Where the console listens.")] = None,
    only: Annotated[Literal["worker", "console"] | None, Option(help="Run one of the two.")] = None,
    clock: Annotated[
        Literal["live", "data"] | None, Option(help="`data` follows the readings' times, for recordings.")
    ] = None,
    group: Annotated[list[str] | None, Option(help="Own only this group; repeat it for more.")] = None,
    models: Models = None,
    stations: Stations = None,
    map: Map = None,
    osm: Osm = None,
    config: Config = None,
) -> None:
    """Run the worker and the console, with an embedded broker and store unless given others."""
    from roadwatch.app.serve import serve

    flags = {
        "data": data,
        "models": models,
        "broker": {"urls": broker or None},
        "store": {"influx": influx},
        "console": {"http": http},
        "worker": {"clock": clock, "groups": group or None},
        "defaults": {"stations": stations, "map": map, "osm": osm},
    }
    serve(config, flags, only, stop_on_signals())
