"""`roadwatch import`."""

from typer import Typer

from roadwatch.app.arguments import DEFAULT_GROUP
from roadwatch.cli.options import Config, Data, Device, Files, Group, Influx, Map, Models, Osm, Stations, read_settings

app = Typer()


@app.command("import")
def import_history(
    files: Files,
    group: Group = DEFAULT_GROUP,
    map: Map = None,
    stations: Stations = None,
    osm: Osm = None,
    models: Models = None,
    device: Device = None,
    data: Data = None,
    influx: Influx = None,
    config: Config = None,
) -> None:
    """Store a group's history and warm its models, notifying nobody. Run it while `serve` is stopped."""
    from roadwatch.app.import_history import import_history
    from roadwatch.broker.topics import checked_id
    from roadwatch.telemetry.text import counted

    settings = read_settings(config, data, models, influx=influx)
    imported = import_history(settings, checked_id(group, "group"), files, map, stations, device, osm)
    if not imported.readings:
        print("Nothing was imported: all of it is of erased drivers.")
        return
    print(f"Imported {counted(imported.readings, 'reading')} into group {group}.")
    state = "Its models are warm." if imported.has_warmed else "Its live state is kept."
    print(f"{state} `serve` will retrain on this history." if imported.will_retrain else state)
    if imported.past_retention:
        print(
            f"Once new data comes, `serve` will delete {counted(imported.past_retention, 'reading')} of these, as "
            f"older than store.retention_days ({settings.store.retention_days:g}). Raise it to keep them."
        )
