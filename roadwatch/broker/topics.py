"""Topic names: `roadwatch/v1/<group>/<device>/<channel>`."""

from typing import Literal

from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.wire import ID_RULE, is_id

ROOT = "roadwatch/v1"
ANY = "+"
WORKERS = "_workers"  # stands in the group's place for what workers tell the console
UPTIME = "$SYS/broker/uptime"  # Mosquitto's, as "12 seconds"

Channel = Literal[
    "batch", "ack", "telemetry", "status", "alerts", "forecast", "hazard", "events", "events-ack", "claim", "probe"
]


def checked_id(name: str, what: str) -> str:
    if not is_id(name):
        raise InputError(f"{name!r} cannot be the id of a {what}: use {ID_RULE}")
    return name


def topic(group: str, device: str, channel: Channel) -> str:
    """`ANY` stands for every group or device, in a subscription."""
    for name, what in ((group, "group"), (device, "device")):
        if name != ANY:
            checked_id(name, what)
    return f"{ROOT}/{group}/{device}/{channel}"


def parts(name: str) -> list[str]:
    """The group, device and channel of a topic that matched a subscription."""
    return name.split("/")[2:]
