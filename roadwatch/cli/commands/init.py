"""`roadwatch init` and `roadwatch renew-certificate`."""

from typing import Annotated

from typer import Option, Typer

from roadwatch.cli.commands.device import print_reload

app = Typer()

Hosts = Annotated[
    list[str] | None,
    Option("--host", help="A name or address by which devices reach this machine; repeat it for more."),
]


@app.command()
def init(
    hosts: Hosts = None,
    port: Annotated[int, Option(min=1024, max=65535, help="The broker's port.")] = 8883,
    compose: Annotated[bool, Option("--compose", help="Also write the passwords for docker-compose.yml.")] = False,
    upgrade: Annotated[bool, Option("--upgrade", help="Only bring the broker's files up to this release.")] = False,
) -> None:
    """Write settings, secrets, a private CA and a locked-down Mosquitto configuration in this folder."""
    from roadwatch.app import installation
    from roadwatch.app.installation import BROKER, SECRETS
    from roadwatch.settings import DEFAULT_FILE

    if upgrade:
        print_reload(installation.upgrade(), "it keeps the old access list")
        return
    is_local = installation.initialise(hosts or [], port, compose)
    print(f"Wrote {DEFAULT_FILE} and {SECRETS}/. Keep a copy of both somewhere safe. Next:\n")
    if compose:
        print("    docker compose up --detach")
    else:
        print(f"    (cd {BROKER.folder} && mosquitto -c mosquitto.conf)\n    roadwatch serve")
    print("    roadwatch device add van-7 --group vans")
    if is_local:
        print("\nOnly this machine can connect. For devices elsewhere, set up with --host NAME instead.")


@app.command("renew-certificate")
def renew(hosts: Hosts = None) -> None:
    """Give the broker and the console a new certificate from the same CA."""
    from roadwatch.app.installation import renew_certificate

    renewal = renew_certificate(hosts or [])
    print(f"The certificate for {', '.join(renewal.hosts)} lasts until {renewal.expires:%Y-%m-%d}.")
    print_reload(renewal.reload, "it shows the old certificate")
    print("Restart `roadwatch serve` for the console to use it. Devices need no change.")
