import math
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from roadwatch.app.arguments import DEFAULT_GROUP, seconds
from roadwatch.cli.options import AnyGroup, Config, Data, Device, Files, Influx, Map, Models, Stations, Until
from roadwatch.cli.signals import stop_on_signals

app = Typer()


@app.command()
def train(
    kind: Annotated[Literal["pavement", "drivers"], Argument()],
    files: Files,
    until: Until = None,
    map: Map = None,
    stations: Stations = None,
    models: Models = None,
    group: AnyGroup = None,
    device: Device = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Fit a model bundle on recordings, write its report, and make it live."""
    from roadwatch.app import train as training
    from roadwatch.app.recordings import load_recording
    from roadwatch.broker.topics import checked_id
    from roadwatch.settings import load_settings

    settings = load_settings(config, data=data, models=models)
    name = checked_id(group or DEFAULT_GROUP, "group")
    recording = load_recording(files, settings.group(name), map, stations, device, seconds(until, math.inf))
    training.promote(training.fit(kind, recording, name), settings.models_folder, group)


@app.command()
def retrain(
    group: Annotated[str | None, Option(help="Retrain this one now.", show_default="those that are due")] = None,
    watch: Annotated[bool, Option("--watch", help="Keep running, and retrain whenever a worker asks.")] = False,
    models: Models = None,
    data: Data = None,
    influx: Influx = None,
    config: Config = None,
) -> None:
    """Refit pavement models on the stored series. A new one goes live only if it beats the present one."""
    from roadwatch.app import train as training
    from roadwatch.broker.topics import checked_id
    from roadwatch.settings import load_settings

    settings = load_settings(config, data=data, models=models, store={"influx": influx})
    if group:
        training.retrain(settings, checked_id(group, "group"))
    if watch:
        training.keep_retraining(settings, stop_on_signals())
    elif not group:
        training.retrain_due(settings)
