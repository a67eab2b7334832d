"""`roadwatch device`: who may use the broker, and which devices the worker remembers."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from roadwatch.cli.options import Config, Data, Group, read_settings

if TYPE_CHECKING:
    from roadwatch.app.installation import Reload

app = Typer(name="device", help="Issue and revoke logins to the broker, and remove devices.", no_args_is_help=True)

Names = Annotated[list[str], Argument(metavar="ID...", help="One that starts with feed- may send for a whole group.")]
_ROLE = "A subscriber only reads the group's alerts and forecasts. A worker owns the group from another machine."


def print_reload(reload: "Reload", until_then: str) -> None:
    if reload.command:
        print(f"No running broker could be told. If it is running, {until_then} until you run:\n\n    {reload.command}")
    else:
        print("The running broker has been told.")
    if reload.plugin == "missing":
        print(
            "This machine's Mosquitto lacks its dynamic security plugin. If the broker has restarted since a worker "
            "last connected, restart it again now, or it drops that worker's plain JSON."
        )
    elif reload.plugin == "added":
        print("mosquitto.conf has been upgraded. Restart the broker once, or it may drop an absent worker's messages.")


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
    print_reload(added.reload, "it refuses the new logins")


@app.command()
def revoke(names: Names, group: Group) -> None:
    """End a login, and its connection."""
    from roadwatch.app.installation import revoke_logins

    revoked = revoke_logins(group, names)
    print(f"Revoked {', '.join(revoked.logins)}.")
    print_reload(revoked.reload, "the revoked logins STILL WORK")


@app.command()
def forget(
    group: Group,
    names: Annotated[list[str] | None, Argument(metavar="[ID]...", show_default=False)] = None,
    feed: Annotated[str | None, Option(help="Every device that this feed brought in.")] = None,
    junk: Annotated[bool, Option("--junk", help="Only devices that have sent under three readings.")] = False,
    everything: Annotated[bool, Option("--all", help="Every device, and the group itself.")] = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Remove devices from the worker and the console. Their history stays, and one that sends again is back."""
    from roadwatch.app.forget import forget_devices

    count = forget_devices(read_settings(config, data), group, names or [], feed, junk=junk, everything=everything)
    what = f"{count:,} device{'s' * (count != 1)}" + f", and the group {group}" * everything
    print(f"The worker removes {what} within seconds, or when it next starts.")


@app.command("list")
def list_logins() -> None:
    """List the logins by group, id and role."""
    from roadwatch.app.installation import BROKER

    for _, login in sorted(BROKER.register().logins.items()):
        print(f"{login.group}\t{login.name}\t{login.role}")
