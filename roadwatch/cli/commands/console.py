"""`roadwatch notify-test` and `roadwatch forget-group`."""

from typing import Annotated

import typer

from roadwatch.cli.options import Config, Data, read_settings

app = typer.Typer()


@app.command("notify-test")
def notify_test(
    names: Annotated[list[str] | None, typer.Argument(metavar="[RECIPIENT]...", show_default="all")] = None,
    config: Config = None,
) -> None:
    """Send a test message to the recipients under console.notify."""
    from roadwatch.console.notifications.delivery import send_tests

    for name in send_tests(read_settings(config).console.notify, names or ()):
        print(f"{name}: sent")


@app.command("forget-group")
def forget(
    group: Annotated[str, typer.Argument(metavar="GROUP")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Remove a retired group from the console, with its alerts, notes and trips. Its series stay."""
    from roadwatch.console.database import Database
    from roadwatch.console.erasure import forget_group

    if not yes:
        typer.confirm(f"Remove {group}, with its alerts, notes and trips, from the console for good?", abort=True)
    forget_group(Database(read_settings(config, data).data), group)
    print(f"Forgot {group}.")
