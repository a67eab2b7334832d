"""Arguments that several commands share, and the settings that result from them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from roadwatch.settings import Settings

Files = Annotated[list[Path], Argument(metavar="FILE...", help="Recordings: files or folders, compressed or not.")]
Config = Annotated[
    Path | None, Option("--config", envvar="ROADWATCH_CONFIG", help="The settings file.", show_default="roadwatch.toml")
]
Data = Annotated[Path | None, Option("--data", help="The folder for stored state.", show_default="roadwatch-data")]
Map = Annotated[Path | None, Option("--map", help="A TOML map of foreign column names, units and time zone.")]
Stations = Annotated[Path | None, Option("--stations", help="A list of stations with their coordinates.")]
Osm = Annotated[
    Path | None, Option("--osm", metavar="EXTRACT", help="The road map: OpenStreetMap's .osm.pbf or .osm[.gz].")
]
Models = Annotated[Path | None, Option("--models", help="The folder of model bundles.", show_default="DATA/models")]
Group = Annotated[str, Option("--group", help="The fleet or station network.")]
AnyGroup = Annotated[str | None, Option("--group", help="One fleet or station network.", show_default="all")]
Device = Annotated[str | None, Option("--device", help="The device's id, for data that names none.")]
Brokers = Annotated[list[str] | None, Option("--broker", help="mqtt:// or mqtts:// URL; repeat it for a cluster.")]
Influx = Annotated[str | None, Option("--influx", help="InfluxDB's URL.", show_default="the embedded store")]
Since = Annotated[str | None, Option("--since", help="ISO 8601; in UTC unless it has an offset.")]
Until = Annotated[str | None, Option("--until", help="ISO 8601; in UTC unless it has an offset. Exclusive.")]


def read_settings(
    config: Config, data: Data = None, models: Models = None, broker: Brokers = None, influx: Influx = None
) -> "Settings":
    from roadwatch.settings import load_settings

    return load_settings(config, data=data, models=models, broker={"urls": broker or None}, store={"influx": influx})
