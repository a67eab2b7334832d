"""`roadwatch erase-driver` and `roadwatch erase-again`."""

from typing import Annotated

from typer import Argument, Option, Typer, confirm

from roadwatch.cli.options import Config, Data, Group, Influx, Models, read_settings
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.text import counted

app = Typer()


@app.command("erase-driver")
def erase_driver(
    driver: Annotated[str, Argument(help="The name, exactly as the console shows it.")],
    group: Group,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    even_if_unknown: Annotated[
        bool, Option("--even-if-unknown", help="Bar a name that only a backup or a recording has.")
    ] = False,
    data: Data = None,
    models: Models = None,
    influx: Influx = None,
    config: Config = None,
) -> None:
    """Delete all of one driver's data so far, for good. Run it while `serve` is stopped."""
    from roadwatch.app.erase import erase_driver
    from roadwatch.broker.topics import checked_id

    settings = read_settings(config, data, models, influx=influx)
    checked_id(group, "group")
    if not yes:
        confirm(f"Erase {driver!r} from group {group}? No backup will bring the data back.", abort=True)
    erased = erase_driver(settings, group, driver, even_if_unknown=even_if_unknown)
    for folder in erased.unreached_backups:
        print(
            f"The backups in {folder} could not be told of this erasure. "
            "If there still are any, run `roadwatch backup` into their folder."
        )
    if erased.series_problem:
        raise RoadwatchError(f"{erased.series_problem} All else is erased; `serve` will erase the series when it can.")
    records = erased.console_records
    print(f"Erased the driver from group {group}: the series, the worker's state, the trees and the console.")
    print(f"The console held {counted(records, 'record')} of theirs.")
    if roster := settings.group(group).driving.roster:
        print(f"Take the name out of {roster}. Their shifts will go to nobody else, whether you do or not.")


@app.command("erase-again")
def erase_again(data: Data = None, influx: Influx = None, config: Config = None) -> None:
    """Repeat every erasure in the series store, after InfluxDB alone has been restored."""
    from roadwatch.app.erase import erase_again

    settings = read_settings(config, data, influx=influx)
    print(f"Repeated {counted(erase_again(settings), 'erasure')} from {settings.data}.")
