"""`roadwatch backup` and `roadwatch restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from roadwatch.cli.options import Config, Data, Influx, Models, read_settings

app = Typer()


@app.command()
def backup(
    folder: Annotated[Path, Argument(help="Where backups are kept. Each is a new file.")],
    data: Data = None,
    models: Models = None,
    influx: Influx = None,
    config: Config = None,
) -> None:
    """Copy the data folder and the models into one file. `serve` may be running."""
    from roadwatch.store.backups import back_up
    from roadwatch.store.series import EMBEDDED_FILE

    settings = read_settings(config, data, models, influx=influx)
    file = back_up(settings.data, settings.models_folder, settings.store.influx, folder)
    print(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB). It holds neither the settings nor secrets/.")
    if settings.store.influx or not (settings.data / EMBEDDED_FILE).exists():
        print("Nor does it hold the series in InfluxDB: now run `influx backup` (version 2) or `influxd backup` (1).")


@app.command()
def restore(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="A file that `backup` wrote.")],
    none_erased_since: Annotated[
        bool,
        Option("--none-erased-since", help="Go on without its erasures-*.json, and void passwords and tokens."),
    ] = False,
    data: Data = None,
    models: Models = None,
    config: Config = None,
) -> None:
    """Fill an empty data folder from a backup. Drivers, users and tokens that were removed since stay removed."""
    from roadwatch.app.restore import restore
    from roadwatch.telemetry.text import counted

    settings = read_settings(config, data, models)
    manifest, erased, changes = restore(settings, file, none_erased_since)
    taken = f"{manifest.taken:%Y-%m-%d %H:%M} UTC"
    print(f"Restored {settings.data} as it was at {taken}, with {counted(erased, 'later erasure')}.")
    if changes is None:
        print("Any user or token may have been removed since, so all passwords and tokens are void: issue new ones.")
    elif changes.access is None:
        print("Any users and tokens are as they were then: check `roadwatch user list` and `roadwatch token list`.")
    if manifest.influx:
        print(f"The series are not in this backup: they were in InfluxDB at {manifest.influx}.")
