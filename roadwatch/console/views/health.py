"""How the models, the devices and the notifications are doing."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from roadwatch.console.core import Console, Group
from roadwatch.console.latest import MINED_RULES
from roadwatch.telemetry.events import DeviceStatus, ModelStatus, Rules, RuleText, moment
from roadwatch.telemetry.units import HOUR_S

Contact = Literal["offline", "silent", "backlog", "ok"]
SILENT_AFTER_S = {"station": 2 * HOUR_S, "feed": 2 * HOUR_S, "vehicle": 10 * 60}
_BACKLOG = 100  # an outbox always holds the few readings that are on their way
_WORST_FIRST: list[Contact] = ["backlog", "offline", "silent", "ok"]


class DeviceView(Struct):
    status: DeviceStatus
    contact: Contact


class Models(Struct):
    models: list[ModelStatus]
    mined_rules: list[RuleText]


class QuarantineEntry(Struct):
    device: str
    reason: str
    time: datetime  # of the last
    count: int
    sample: str


class Delivery(Struct):
    """One recipient's messages about a group."""

    recipient: str
    sent: int
    waiting: int
    failed: int
    last_error: str


def _contact(device: DeviceStatus, now: float) -> Contact:
    if device.online is False:
        return "offline"
    if now - device.last_contact.timestamp() > SILENT_AFTER_S[device.source]:
        return "silent"
    return "backlog" if device.backlog >= _BACKLOG else "ok"


def is_current(vehicle: DeviceView, group: Group) -> bool:
    """Whether its last position is recent. A vehicle that is sending a backlog is in contact, but has moved on."""
    seen = vehicle.status.last_reading or vehicle.status.last_contact
    return vehicle.contact != "offline" and group.now - seen.timestamp() <= SILENT_AFTER_S["vehicle"]


def devices(console: Console, group: Group, source: str | None = None) -> list[DeviceView]:
    """Those in trouble first."""
    found = console.devices(group.name, *([source] if source else SILENT_AFTER_S))
    views = [DeviceView(device, _contact(device, group.now)) for device in found]
    return sorted(views, key=lambda view: (_WORST_FIRST.index(view.contact), view.status.device))


def models(console: Console, group: Group) -> Models:
    mined = console.latest(group.name, Rules, MINED_RULES)
    return Models(console.latest(group.name, ModelStatus), mined[0].rules if mined else [])


def quarantine(console: Console, group: Group) -> list[QuarantineEntry]:
    rows = console.database.sql.execute(
        "SELECT device, reason, time, count, sample FROM quarantine WHERE grp = ? ORDER BY stored DESC", [group.name]
    )
    return [QuarantineEntry(device, reason, moment(time), *rest) for device, reason, time, *rest in rows]


def deliveries(console: Console, group: Group) -> list[Delivery]:
    sql, found = console.database.sql, []
    for name, recipient in console.settings.notify.items():
        if recipient.covers(group.name):
            messages, whose = "FROM messages WHERE recipient = ? AND grp = ?", (name, group.name)
            counts = dict(sql.execute(f"SELECT state, count(*) {messages} GROUP BY state", whose))
            last = sql.execute(f"SELECT error {messages} AND attempts ORDER BY stored DESC LIMIT 1", whose).fetchone()
            sent, waiting, failed = (counts.get(state, 0) for state in ("sent", "waiting", "failed"))
            found.append(Delivery(name, sent, waiting, failed, last[0] if last else ""))
    return found
