"""Who may log in to the broker, and what each login may read and write."""

import hashlib
import secrets
from base64 import b64encode
from typing import Literal, NamedTuple

from msgspec import Struct

from roadwatch.broker.topics import ANY, ROOT, UPTIME, WORKERS, Channel, checked_id, topic
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.wire import is_feed

Role = Literal["device", "subscriber", "worker"]
_ROUNDS = 101  # Mosquitto's own; it checks on its one thread, and a random password needs no more


class Grant(NamedTuple):
    access: Literal["read", "write", "readwrite"]
    topic: str


class Login(Struct, frozen=True):
    role: Role
    group: str
    name: str


# The server's own users. Theirs are the only names with no dot.
SERVICE_GRANTS = {
    "worker": [Grant("readwrite", f"{ROOT}/#"), Grant("read", UPTIME)],
    "console": [Grant("read", topic(WORKERS, ANY, "events")), Grant("write", topic(WORKERS, ANY, "events-ack"))],
    "reader": [Grant("read", f"{ROOT}/#")],
    "doctor": [Grant("read", topic(WORKERS, ANY, "events"))],
    "health": [],
}


def username(group: str, name: str) -> str:
    if checked_id(group, "group").startswith("_"):
        raise InputError(f"{group!r} cannot be the id of a group: those that start with _ are roadwatch's own")
    return f"{group}.{checked_id(name, 'device')}"


def grants(login: Login) -> list[Grant]:
    """Nobody but a worker may write an ack, a hazard or an event. The broker holds a will to the same rules."""
    group, name = login.group, login.name
    if login.role == "subscriber":
        return [Grant("read", topic(group, ANY, "alerts")), Grant("read", topic(group, ANY, "forecast"))]
    if login.role == "worker":
        return [
            Grant("readwrite", f"{ROOT}/{group}/#"),
            Grant("read", topic(ANY, ANY, "hazard")),
            Grant("write", topic(WORKERS, worker_name(login), "events")),
            Grant("read", topic(WORKERS, worker_name(login), "events-ack")),
            Grant("readwrite", topic(WORKERS, worker_name(login), "probe")),
            Grant("write", topic(WORKERS, worker_name(login), "claim")),
            Grant("read", topic(WORKERS, ANY, "claim")),
            Grant("read", UPTIME),
        ]
    sent: list[Channel] = ["batch", "telemetry", "status"]
    heard: list[Channel] = ["ack"] if is_feed(name) else ["ack", "alerts", "forecast"]
    return [
        *(Grant("write", topic(group, name, channel)) for channel in sent),
        *(Grant("read", topic(group, name, channel)) for channel in heard),
    ]


def queued_topics(logins: dict[str, Login]) -> dict[str, list[str]]:
    """By the user name of each worker, what the broker must go on queueing for it while it is away."""
    queued = {"worker": [topic(ANY, ANY, "telemetry"), topic(ANY, ANY, "hazard"), topic(WORKERS, ANY, "probe")]}
    for user, login in logins.items():
        if login.role == "worker":
            probe = topic(WORKERS, worker_name(login), "probe")
            queued[user] = [topic(login.group, ANY, "telemetry"), topic(ANY, ANY, "hazard"), probe]
    return queued


def worker_name(login: Login) -> str:
    return f"{login.group}-{login.name}"


def new_password() -> str:
    return secrets.token_hex(20)


def hashed(password: str) -> str:
    """As `mosquitto_passwd` writes it."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${b64encode(salt).decode()}${b64encode(digest).decode()}"
