"""A locked-down installation in the current folder: its settings, secrets, certificates and logins."""

import os
import pwd
import shutil
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from roadwatch.broker import credentials
from roadwatch.broker.certificates import Identity, new_authority, new_server_identity, validity
from roadwatch.broker.credentials import SERVICE_GRANTS, Login, Role, hashed, new_password
from roadwatch.broker.mosquitto import FORMAT, Mosquitto, PluginState, Register, write_private
from roadwatch.broker.topics import checked_id
from roadwatch.settings import DEFAULT_FILE, Settings
from roadwatch.telemetry.errors import InputError

SECRETS = Path("secrets")
TLS, ISSUED, CA_KEY = SECRETS / "tls", SECRETS / "logins", SECRETS / "ca.key"
COMPOSE_VARIABLES, BACKUPS = Path(".env"), Path("backups")
BROKER = Mosquitto(SECRETS / "mosquitto")
LOOPBACK = ("127.0.0.1", "localhost")
IMAGE_UID = 10001  # the user in deploy/Dockerfile
_COMPOSE_SECRETS = (
    "INFLUX_ADMIN_PASSWORD",
    "INFLUX_ADMIN_TOKEN",
    "INFLUX_WORKER_PASSWORD",
    "INFLUX_GRAFANA_PASSWORD",
    "GRAFANA_ADMIN_PASSWORD",
)

_SETTINGS = """\
# This file holds passwords. Paths are relative to the folder in which roadwatch runs.

[broker]
urls = ["mqtts://127.0.0.1:{port}"]
ca_file = "{tls}/ca.crt"
# Each login has one connection at a time. This first one only reads; `roadwatch record` uses it.
username = "reader"
password = "{reader}"
worker_username = "worker"
worker_password = "{worker}"
console_username = "console"
console_password = "{console}"
doctor_username = "doctor"
doctor_password = "{doctor}"

[console]
"""
_LOCAL_CONSOLE = 'http = "127.0.0.1:8080"\n'
_OPEN_CONSOLE = """\
http = "0.0.0.0:8080"
public_url = "https://{host}:8080"
tls_certificate = "{tls}/server.crt"
tls_key = "{tls}/server.key"
"""
_LOGIN_SETTINGS = """\
# {use}

[broker]
urls = ["mqtts://{host}:{port}"]
ca_file = "ca.crt"
username = "{user}"
password = "{password}"
"""
_USAGE = {
    "device": "roadwatch agent SOURCE... --group {group} --device {name}",
    "subscriber": "Subscribe to roadwatch/v1/{group}/+/alerts and roadwatch/v1/{group}/+/forecast",
    "worker": "roadwatch serve --only worker --influx URL",
}


class Reload(NamedTuple):
    command: str | None  # None if the running broker has been told
    plugin: PluginState  # the one that keeps an absent worker's rights through a reload


class Renewal(NamedTuple):
    hosts: list[str]
    expires: datetime
    reload: Reload


class LoginChange(NamedTuple):
    logins: dict[str, Login]  # by user name
    reload: Reload


def initialise(hosts: Sequence[str], port: int, compose: bool) -> bool:
    """Write a new installation. Return whether only this machine can connect to it."""
    for path in (DEFAULT_FILE, SECRETS, *([COMPOSE_VARIABLES] if compose else [])):
        if path.exists():
            raise InputError(f"{path} exists already, and nothing was changed: move it away, or use another folder")
    hosts = list(hosts or LOOPBACK[:1])
    authority = new_authority()
    server = _server_identity(authority, hosts, compose)
    local = not compose and set(hosts) <= set(LOOPBACK)
    passwords = {user: new_password() for user in SERVICE_GRANTS}
    # No server should run as root, so root gives their files to an unprivileged account.
    root = os.geteuid() == 0
    account = _broker_account() if root and not compose else None
    uid, gid = (IMAGE_UID, IMAGE_UID) if root and compose else (os.getuid(), os.getgid())

    data = Settings().data
    _keep_out_of_git(DEFAULT_FILE, SECRETS, COMPOSE_VARIABLES, data, BACKUPS)
    for folder in (SECRETS, TLS, ISSUED, BROKER.folder, *([data, BACKUPS] if compose else [])):
        folder.mkdir(mode=0o700, exist_ok=True)
        os.chown(folder, *((account.pw_uid, account.pw_gid) if account and folder == BROKER.folder else (uid, gid)))
    write_private(SECRETS / ".gitignore", "*\n")
    write_private(CA_KEY, authority.key)
    for folder in (TLS, BROKER.folder):
        write_private(folder / "ca.crt", authority.certificate)
    _install(server)
    hashes = {user: hashed(password) for user, password in passwords.items()}
    BROKER.create(Register(FORMAT, hosts, port, compose, hashes, {}), local, account.pw_name if account else None)
    if compose:
        variables = {"SITE_USER": f"{uid}:{gid}", "MQTT_PORT": port, "MQTT_HEALTH_PASSWORD": passwords["health"]}
        variables |= {name: new_password() for name in _COMPOSE_SECRETS}
        write_private(COMPOSE_VARIABLES, "".join(f"{name}={value}\n" for name, value in variables.items()))
    settings = _SETTINGS + (_LOCAL_CONSOLE if local else _OPEN_CONSOLE)
    write_private(DEFAULT_FILE, settings.format(port=port, tls=TLS, host=_in_url(hosts[0]), **passwords))
    os.chown(DEFAULT_FILE, uid, gid)
    return local


def upgrade() -> Reload:
    """Bring the broker's files up to this release, as every change of a login or a certificate also does."""
    with BROKER.editing() as register:
        pass
    return _reload(register)


def renew_certificate(hosts: Sequence[str]) -> Renewal:
    with BROKER.editing() as register:
        register.hosts = list(hosts) or register.hosts
        authority = Identity((TLS / "ca.crt").read_bytes(), CA_KEY.read_bytes())
        server = _server_identity(authority, register.hosts, register.in_compose)
        _install(server)
    return Renewal(register.hosts, validity(server.certificate)[1], _reload(register))


def add_logins(role: Role, group: str, names: Sequence[str]) -> LoginChange:
    logins = {credentials.username(group, name): Login(role, group, name) for name in names}
    with BROKER.editing() as register:
        for user, login in logins.items():
            if user in register.logins:
                raise InputError(f"{user} has a login already, and nothing was changed: revoke it first for a new one")
            if role != "worker" and user in register.former_workers:
                raise InputError(f"{user} was a worker's login, and could keep a worker's rights: choose another name")
            if role == "worker":
                checked_id(credentials.worker_name(login), "worker")
        for user, login in logins.items():
            password = new_password()
            register.logins[user], register.hashes[user] = login, hashed(password)
            _issue(register, user, password)
    return LoginChange(logins, _reload(register))


def revoke_logins(group: str, names: Sequence[str]) -> LoginChange:
    users = list(dict.fromkeys(credentials.username(group, name) for name in names))
    with BROKER.editing() as register:
        if unknown := [user for user in users if user not in register.logins]:
            raise InputError(f"there is no login {unknown[0]}, and nothing was changed: see `roadwatch device list`")
        revoked = {user: register.logins.pop(user) for user in users}
        register.former_workers += [user for user, login in revoked.items() if login.role == "worker"]
        for user in revoked:
            del register.hashes[user]
            shutil.rmtree(ISSUED / user, ignore_errors=True)
    return LoginChange(revoked, _reload(register))


def _issue(register: Register, user: str, password: str) -> None:
    login = register.logins[user]
    text = _LOGIN_SETTINGS.format(
        use=usage(login), host=_in_url(register.hosts[0]), port=register.port, user=user, password=password
    )
    if login.role == "worker":
        text += f'\n[worker]\nname = "{credentials.worker_name(login)}"\ngroups = ["{login.group}"]\n'
    write_private(ISSUED / user / DEFAULT_FILE, text)
    write_private(ISSUED / user / "ca.crt", (TLS / "ca.crt").read_bytes())


def usage(login: Login) -> str:
    return _USAGE[login.role].format(group=login.group, name=login.name)


def _reload(register: Register) -> Reload:
    """Make the broker read its files again. If it cannot be signalled from here, return the command that does so."""
    plugin = BROKER.add_plugin(register)
    if BROKER.reload():
        return Reload(None, plugin)
    if register.in_compose:
        return Reload("docker compose exec mosquitto kill -HUP 1", plugin)
    return Reload(f"sudo kill -HUP $(sudo cat {BROKER.folder}/mosquitto.pid)", plugin)


def _server_identity(authority: Identity, hosts: Sequence[str], compose: bool) -> Identity:
    return new_server_identity(authority, [*hosts, *LOOPBACK, *(["mosquitto"] if compose else [])])


def _install(server: Identity) -> None:
    """The broker gets a copy, since it runs as another user or in another container."""
    for folder in (TLS, BROKER.folder):
        write_private(folder / "server.crt", server.certificate)
        write_private(folder / "server.key", server.key)


def _broker_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("mosquitto")
    except KeyError:
        return pwd.getpwnam("nobody")


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _keep_out_of_git(*paths: Path) -> None:
    file = Path(".gitignore")
    lines = file.read_text().splitlines() if file.exists() else []
    if missing := [f"/{path}" for path in paths if str(path) not in (line.strip("/") for line in lines)]:
        file.write_text("".join(f"{line}\n" for line in lines + missing))
