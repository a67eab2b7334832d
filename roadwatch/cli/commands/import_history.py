"""`roadwatch import`."""

from typer import Typer

from roadwatch.app.arguments import DEFAULT_GROUP
from roadwatch.cli.options import Config, Data, Device, Files, Group, Influx, Map, Models, Stations

app = Typer()


@app.command("import")
def import_history(
    files: Files,
    group: Group = DEFAULT_GROUP,
    map: Map = None,
    stations: Stations = None,
    models: Models = None,
    device: Device = None,
    data: Data = None,
    influx: Influx = None,
    config: Config = None,
) -> None:
    """Store a group's history and warm its models, notifying nobody. Run it while `serve` is stopped."""
    from roadwatch.app.import_history import import_history
    from roadwatch.app.recordings import load_recording
    from roadwatch.app.serve import owned_journal
    from roadwatch.broker.topics import checked_id
    from roadwatch.settings import load_settings

    settings = load_settings(config, data=data, models=models, store={"influx": influx})
    with owned_journal(settings.data) as journal:
        recording = load_recording(files, settings.group(checked_id(group, "group")), map, stations, device)
        import_history(settings, journal, group, recording)
