"""`roadwatch erase-driver` and `roadwatch erase-again`."""

from typing import Annotated

from typer import Argument, Option, Typer, confirm

from roadwatch.cli.options import Config, Data, Group, Influx, Models

app = Typer()


@app.command("erase-driver")
def erase_driver(
    driver: Annotated[str, Argument(help="The name, exactly as the console shows it.")],
    group: Group,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    data: Data = None,
    models: Models = None,
    influx: Influx = None,
    config: Config = None,
) -> None:
    """Delete all of one driver's data so far, for good. Run it while `serve` is stopped."""
    from roadwatch.app import erase as erasing
    from roadwatch.broker.topics import checked_id
    from roadwatch.settings import load_settings

    settings = load_settings(config, data=data, models=models, store={"influx": influx})
    checked_id(group, "group")
    if not yes:
        confirm(f"Erase {driver!r} from group {group}? No backup will bring the data back.", abort=True)
    erasing.erase_driver(settings, group, driver)


@app.command("erase-again")
def erase_again(data: Data = None, influx: Influx = None, config: Config = None) -> None:
    """Repeat every erasure in the series store, after InfluxDB alone has been restored."""
    from roadwatch.app.erase import erase_series
    from roadwatch.settings import load_settings
    from roadwatch.store.privacy import ERASURES_FILE, read_erasures
    from roadwatch.telemetry.text import counted

    settings = load_settings(config, data=data, store={"influx": influx})
    file = settings.data / ERASURES_FILE
    erasures = read_erasures(file) if file.exists() else []
    erase_series(settings, erasures)
    print(f"Repeated {counted(len(erasures), 'erasure')} from {settings.data}.")
