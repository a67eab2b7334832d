"""The folder in which Mosquitto runs: its configuration, passwords and access list."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from roadwatch.broker.credentials import SERVICE_GRANTS, Login, grants, queued_topics
from roadwatch.store.files import Versioned, read_versioned, write_durably
from roadwatch.store.locks import exclusive
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.wire import MAX_MESSAGE_BYTES

PluginState = Literal["present", "added", "missing"]

FORMAT = 1
_REGISTER = "register.json"

_CONFIGURATION = """\
# Start it in this folder: mosquitto -c mosquitto.conf
# `roadwatch device` rewrites `passwords`, `acl` and `workers.json`. This file is yours to change.
{user}allow_anonymous false
password_file passwords
acl_file acl
pid_file mosquitto.pid
set_tcp_nodelay true

# Twice the worker's limit, so that the worker can report a message that is a little too large.
max_packet_size {max_packet_size}

# Plain JSON waits here while the worker is down. By default, all past 1,000 messages would be dropped.
max_queued_messages 2000000
max_queued_bytes 1000000000
persistence true
persistence_location ./
autosave_interval 30
persistent_client_expiration 60d

listener {listener}
certfile server.crt
keyfile server.key
tls_version tlsv1.2
# Or else anyone who gave the worker's client id would take over its session.
use_username_as_clientid true
"""
_IN_FLIGHT = "max_inflight_messages"
_IN_FLIGHT_CONFIGURATION = f"""
# A publisher may send its whole buffer at once. By default, QoS 2 messages past 20 would be confirmed and dropped.
{_IN_FLIGHT} 65535
"""
_PLUGIN = "mosquitto_dynamic_security.so"
_PLUGIN_CONFIGURATION = """
# After a restart, a reload detaches `acl` from each client that has not connected since, and its messages are dropped.
# This plugin, which comes with Mosquitto, looks rights up by user name, so an absent worker's are still queued.
plugin {plugin}
plugin_opt_config_file workers.json
"""


class Register(Versioned):
    hosts: list[str]  # devices are given the first
    port: int
    in_compose: bool
    hashes: dict[str, str]  # by user name
    logins: dict[str, Login]  # of all but the server's own users
    former_workers: list[str] = []  # a running broker's plugin still lets these user names read a worker's topics


def write_private(path: Path, content: str | bytes) -> None:
    """Write a file that only its folder's owner can read, even when root writes it."""
    write_durably(path, content.encode() if isinstance(content, str) else content, mode=0o600)
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid)


class Mosquitto:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, register: Register, loopback_only: bool, user: str | None) -> None:
        """`user` is the account that it changes to when root starts it."""
        configuration = _CONFIGURATION.format(
            user=f"user {user}\n" if user else "",
            max_packet_size=2 * MAX_MESSAGE_BYTES,
            listener=f"{register.port} 127.0.0.1" if loopback_only else register.port,
        )
        write_private(self.folder / "mosquitto.conf", configuration)
        self._save(register)
        self.add_plugin(register)

    def register(self) -> Register:
        if not (self.folder / _REGISTER).exists():
            raise InputError(f"there is no {self.folder} here: run this in the folder that `roadwatch init` set up")
        return read_versioned(self.folder / _REGISTER, Register, FORMAT)

    @contextmanager
    def editing(self) -> Iterator[Register]:
        self.register()  # reports a wrong folder before the lock would create it
        with exclusive(self.folder / "register.lock", "another `roadwatch device`"):
            register = self.register()
            yield register
            self._save(register)

    def add_plugin(self, register: Register) -> PluginState:
        """Name the plugin in the configuration, unless it is there, even commented out. It loads at the next start."""
        configuration = (self.folder / "mosquitto.conf").read_text()
        if _PLUGIN in configuration:
            return "present"
        if not (plugin := _PLUGIN if register.in_compose else _installed_plugin()):
            return "missing"
        write_private(self.folder / "mosquitto.conf", configuration + _PLUGIN_CONFIGURATION.format(plugin=plugin))
        return "added"

    def reload(self) -> bool:
        """Make a running broker read its files again and drop revoked logins. False if none can be reached."""
        try:
            pid = int((self.folder / "mosquitto.pid").read_text())
            # The number may be stale, or from inside a container, and then it is some other process's.
            process = Path(f"/proc/{pid}")
            if (process / "comm").read_text() != "mosquitto\n" or not (process / "cwd").samefile(self.folder):
                return False
            os.kill(pid, signal.SIGHUP)
        except (OSError, ValueError):
            return False
        return True

    def _save(self, register: Register) -> None:
        if _IN_FLIGHT not in (configuration := (self.folder / "mosquitto.conf").read_text()):
            write_private(self.folder / "mosquitto.conf", configuration + _IN_FLIGHT_CONFIGURATION)
        allowed = SERVICE_GRANTS | {user: grants(login) for user, login in register.logins.items()}
        acl = (
            f"user {user}\n" + "".join(f"topic {access} {topic}\n" for access, topic in listed)
            for user, listed in allowed.items()
        )
        write_private(self.folder / "acl", "\n".join(acl))
        write_private(self.folder / "workers.json", _workers_rights(register))
        write_private(self.folder / "passwords", "".join(f"{user}:{text}\n" for user, text in register.hashes.items()))
        write_private(self.folder / _REGISTER, msgspec.json.format(msgspec.json.encode(register)))


def _installed_plugin() -> Path | None:
    """Some builds come without it, and a broker that is told to load a plugin that it lacks does not start."""
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/local/sbin:/usr/sbin")
    patterns = (f"lib*/{_PLUGIN}", f"lib/*/{_PLUGIN}") if program else ()
    return next((path for pattern in patterns for path in Path(program or "").parents[1].glob(pattern)), None)


def _workers_rights(register: Register) -> bytes:
    """The plugin's file. It has no passwords and denies by default, which leaves all else to `passwords` and `acl`."""
    queued = queued_topics(register.logins)
    defaults = dict.fromkeys(("publishClientSend", "publishClientReceive", "subscribe", "unsubscribe"), False)
    roles = [
        {"rolename": user, "acls": [{"acltype": "publishClientReceive", "topic": t, "allow": True} for t in topics]}
        for user, topics in queued.items()
    ]
    clients = [{"username": user, "roles": [{"rolename": user}]} for user in queued]
    return msgspec.json.format(msgspec.json.encode({"defaultACLAccess": defaults, "clients": clients, "roles": roles}))
