"""`roadwatch device`: who may use the broker."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from roadwatch.cli.options import Group

app = Typer()
devices = Typer(help="Issue and revoke logins to the broker that `init` set up.", no_args_is_help=True)
app.add_typer(devices, name="device")

Names = Annotated[list[str], Argument(metavar="ID...", help="One that starts with feed- may send for a whole group.")]
_ROLE = "A subscriber only reads the group's alerts and forecasts. A worker owns the group from another machine."


@devices.command()
def add(
    names: Names,
    group: Group,
    role: Annotated[Literal["device", "subscriber", "worker"], Option(help=_ROLE)] = "device",
) -> None:
    """Make a login, and a folder of settings to copy to its user."""
    from roadwatch.app.installation import add_logins

    add_logins(role, group, names)


@devices.command()
def revoke(names: Names, group: Group) -> None:
    """End a login, and its connection."""
    from roadwatch.app.installation import revoke_logins

    revoke_logins(group, names)


@devices.command("list")
def list_logins() -> None:
    """List the logins by group, id and role."""
    from roadwatch.app.installation import BROKER

    for _, login in sorted(BROKER.register().logins.items()):
        print(f"{login.group}\t{login.name}\t{login.role}")
