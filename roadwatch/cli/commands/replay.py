import math
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from roadwatch.app.arguments import DEFAULT_GROUP, seconds
from roadwatch.cli.options import Config, Data, Device, Files, Group, Map, Models, Since, Stations, Until

app = Typer()


@app.command()
def replay(
    files: Files,
    since: Since = None,
    until: Until = None,
    alerts: Annotated[Path | None, Option(metavar="OUT.jsonl", help="Write every revision of every alert.")] = None,
    forecasts: Annotated[Path | None, Option(metavar="OUT.csv", help="Write the hourly forecasts.")] = None,
    to: Annotated[str | None, Option(metavar="URL", help="Send to this broker, for a running worker.")] = None,
    speed: Annotated[
        float | None, Option(min=1e-3, help="With --to: times real speed.", show_default="as fast as it is taken")
    ] = None,
    weather: Annotated[Path | None, Option(help="A file of weather forecasts, as an extra input.")] = None,
    map: Map = None,
    stations: Stations = None,
    models: Models = None,
    group: Group = DEFAULT_GROUP,
    device: Device = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Run a recording through the engine, or send it to a broker.

    In process, readings before --since only warm the engine up. With --to, they are not sent.
    """
    from roadwatch.app import recordings
    from roadwatch.app import replay as replaying
    from roadwatch.broker.topics import checked_id
    from roadwatch.settings import load_settings
    from roadwatch.telemetry.errors import InputError

    if to and (alerts or forecasts or weather or models):
        raise InputError(
            "with --to the worker does the analysis, so --alerts, --forecasts, --weather and --models do not apply"
        )
    if speed and not to:
        raise InputError("--speed needs --to")
    settings = load_settings(config, data=data, models=models, broker={"urls": [to] if to else None})
    first, last = seconds(since, -math.inf), seconds(until, math.inf)
    group_settings = settings.group(checked_id(group, "group"))
    bundles = [] if to else recordings.live_bundles(settings.models_folder, group, named=models is not None)
    recording = recordings.load_recording(files, group_settings, map, stations, device, last)
    if recording.readings.time[-1] < first:
        raise InputError(f"the recording has no readings since {since}")
    if to:
        replaying.send(recording.readings[recording.readings.time >= first], settings.broker, group, speed)
    else:
        replaying.analyse(recording, group, bundles, first, weather, alerts, forecasts)
