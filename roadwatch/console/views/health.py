"""How the models, the devices and the notifications are doing."""

import time
from datetime import datetime
from typing import Literal

from msgspec import Struct, structs

from roadwatch.console.core import Console, Group
from roadwatch.console.latest import MINED_RULES
from roadwatch.console.notifications.routing import Filter
from roadwatch.telemetry.events import DeviceStatus, ModelStatus, Rules, RuleText, Training, moment
from roadwatch.telemetry.units import DAY_S, HOUR_S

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
    trainings: list[Training]  # the last attempt at each kind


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
    last_error: str  # empty unless the last attempt failed, or a message is waiting to be tried again
    mistakes: list[str]  # unknown names in the recipient's filters


def _contact(device: DeviceStatus, now: float) -> Contact:
    if device.online is False:
        return "offline"
    if now - device.last_contact.timestamp() > SILENT_AFTER_S[device.source]:
        return "silent"
    return "backlog" if device.backlog >= _BACKLOG else "ok"


def _without_stale_backlog(device: DeviceStatus, now: float) -> DeviceStatus:
    return structs.replace(device, backlog=0) if now - device.last_contact.timestamp() > DAY_S else device


def is_current(vehicle: DeviceView, group: Group) -> bool:
    """Whether its last position is recent. A vehicle that is sending a backlog is in contact, but has moved on."""
    seen = vehicle.status.last_reading or vehicle.status.last_contact
    return vehicle.contact != "offline" and group.now - seen.timestamp() <= SILENT_AFTER_S["vehicle"]


def devices(console: Console, group: Group, source: str | None = None) -> list[DeviceView]:
    """Those in trouble first."""
    found = console.devices(group.name, *([source] if source else SILENT_AFTER_S))
    views = [DeviceView(_without_stale_backlog(device, group.now), _contact(device, group.now)) for device in found]
    return sorted(views, key=lambda view: (_WORST_FIRST.index(view.contact), view.status.device))


def models(console: Console, group: Group) -> Models:
    mined = console.latest(group.name, Rules, MINED_RULES)
    statuses, trainings = console.latest(group.name, ModelStatus), console.latest(group.name, Training)
    return Models(statuses, mined[0].rules if mined else [], trainings)


def quarantine(console: Console, group: Group) -> list[QuarantineEntry]:
    """Newest first, without the senders that have been mended."""
    statuses = {status.device: status for status in console.devices(group.name, *SILENT_AFTER_S)}
    rows = console.database.sql.execute(
        "SELECT stored, device, reason, time, count, sample FROM quarantine WHERE grp = ? ORDER BY stored DESC",
        [group.name],
    )
    return [
        QuarantineEntry(device, reason, moment(last), *rest)
        for stored, device, reason, last, *rest in rows
        if not _is_mended(statuses.get(device), last, stored, group)
    ]


def _is_mended(sender: DeviceStatus | None, last_bad: float, stored: float, group: Group) -> bool:
    """Whether good readings have gone on for a while since. One is not enough: the sender may mix good and bad."""
    # A wrong id never sends a good reading, and a recording's times cannot be compared with when bad input came.
    if (sender is None or not group.live) and time.time() - stored > DAY_S:
        return True
    if sender is None:
        return False
    last_good = sender.last_contact if sender.source == "feed" else sender.last_reading
    return last_good is not None and last_good.timestamp() - last_bad > SILENT_AFTER_S[sender.source]


def deliveries(console: Console, group: Group) -> list[Delivery]:
    """The group's recipients, and those who may have misspelt its name."""
    sql, found = console.database.sql, []
    groups = [name for (name,) in sql.execute("SELECT name FROM groups")]
    last_errors = dict(sql.execute("SELECT recipient, error FROM last_attempts"))
    for name, recipient in console.settings.notify.items():
        wanted = Filter.of(console, recipient)
        if recipient.covers(group.name) or wanted.may_mean(group.name, groups):
            messages, whose = "FROM messages WHERE recipient = ? AND grp = ?", (name, group.name)
            counts = dict(sql.execute(f"SELECT state, count(*) {messages} GROUP BY state", whose))
            sent, waiting, failed = (counts.get(state, 0) for state in ("sent", "waiting", "failed"))
            (stuck,) = sql.execute(f"SELECT max(error) {messages} AND state = 'waiting'", whose).fetchone()
            error = last_errors.get(name) or stuck or ""
            found.append(Delivery(name, sent, waiting, failed, error, wanted.mistakes(groups)))
    return found
