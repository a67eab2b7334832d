"""`roadwatch init` and `roadwatch renew-certificate`."""

from typing import Annotated

from typer import Option, Typer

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
) -> None:
    """Write settings, secrets, a private CA and a locked-down Mosquitto configuration in this folder."""
    from roadwatch.app.installation import initialise

    initialise(hosts or [], port, compose)


@app.command("renew-certificate")
def renew(hosts: Hosts = None) -> None:
    """Give the broker and the console a new certificate from the same CA."""
    from roadwatch.app.installation import renew_certificate

    renew_certificate(hosts or [])
