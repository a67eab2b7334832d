"""`roadwatch notify-test` and `roadwatch forget-group`."""

from typing import Annotated

import typer

from roadwatch.cli.options import Config, Data

app = typer.Typer()


@app.command("notify-test")
def notify_test(
    names: Annotated[list[str] | None, typer.Argument(metavar="[RECIPIENT]...", show_default="all")] = None,
    config: Config = None,
) -> None:
    """Send a test message to the recipients under console.notify."""
    import secrets

    from roadwatch.console.notifications.channels import DeliveryError, open_channel
    from roadwatch.console.notifications.wording import trial
    from roadwatch.settings import load_settings
    from roadwatch.telemetry.errors import InputError

    recipients = load_settings(config).console.notify
    if not recipients:
        raise InputError("the settings have no recipient: add a table such as [console.notify.duty]")
    if unknown := set(names or ()) - recipients.keys():
        raise InputError(f"no recipient is named {', '.join(sorted(unknown))}; there are {', '.join(recipients)}")
    failed = []
    for name in names or recipients:
        try:
            open_channel(name, recipients[name]).send(secrets.token_hex(10), trial(name))
            print(f"{name}: sent")
        except DeliveryError as error:
            failed.append(f"{name}: {error}")
    if failed:
        raise DeliveryError("; ".join(failed))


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
    from roadwatch.settings import load_settings
    from roadwatch.telemetry.errors import InputError

    if not yes:
        typer.confirm(f"Remove {group}, with its alerts, notes and trips, from the console for good?", abort=True)
    if not forget_group(Database(load_settings(config, data=data).data), group):
        raise InputError(f"the console knows no group named {group}")
    print(f"Forgot {group}.")
