"""`roadwatch device`: who may use the broker."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from roadwatch.cli.options import Group

app = Typer(name="device", help="Issue and revoke logins to the broker that `init` set up.", no_args_is_help=True)

Names = Annotated[list[str], Argument(metavar="ID...", help="One that starts with feed- may send for a whole group.")]
_ROLE = "A subscriber only reads the group's alerts and forecasts. A worker owns the group from another machine."


def print_reload(command: str | None, until_then: str) -> None:
    if command:
        print(f"No running broker could be told. If it is running, {until_then} until you run:\n\n    {command}")
    else:
        print("The running broker has been told.")


@app.command()
def add(
    names: Names,
    group: Group,
    role: Annotated[Literal["device", "subscriber", "worker"], Option(help=_ROLE)] = "device",
) -> None:
    """Make a login, and a folder of settings to copy to its user."""
    from roadwatch.app.installation import ISSUED, add_logins, usage

    added = add_logins(role, group, names)
    for user, login in added.logins.items():
        print(f"{ISSUED / user}/: {usage(login)}")
    print("Move each folder's two files to the folder in which its user runs.")
    print_reload(added.reload_command, "it refuses the new logins")


@app.command()
def revoke(names: Names, group: Group) -> None:
    """End a login, and its connection."""
    from roadwatch.app.installation import revoke_logins

    revoked = revoke_logins(group, names)
    print(f"Revoked {', '.join(revoked.logins)}.")
    print_reload(revoked.reload_command, "the revoked logins STILL WORK")


@app.command("list")
def list_logins() -> None:
    """List the logins by group, id and role."""
    from roadwatch.app.installation import BROKER

    for _, login in sorted(BROKER.register().logins.items()):
        print(f"{login.group}\t{login.name}\t{login.role}")
