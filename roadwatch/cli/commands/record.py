from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from roadwatch.cli.options import AnyGroup, Brokers, Config, Map
from roadwatch.cli.signals import stop_on_signals

app = Typer()


@app.command()
def record(
    out: Annotated[Path, Argument(help="A JSON Lines file, .gz to compress. One that exists is added to.")],
    broker: Brokers = None,
    group: AnyGroup = None,
    duration: Annotated[float | None, Option("--for", min=0, metavar="SECONDS", help="Stop after this.")] = None,
    map: Map = None,
    config: Config = None,
) -> None:
    """Save live MQTT traffic as a recording that `replay` reads."""
    from roadwatch.app.record import record
    from roadwatch.settings import load_settings
    from roadwatch.telemetry.text import counted

    settings = load_settings(config, broker={"urls": broker or None}, defaults={"map": map})
    recorded = record(settings, out, group, duration, stop_on_signals())
    print(f"Recorded {counted(recorded.readings, 'reading')} in {out}, and left out {recorded.left_out:,} bad ones.")
