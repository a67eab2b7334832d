"""Step 2: turns away the readings that must not enter an engine, and stamps the rest with their group's clock."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from roadwatch.store.privacy import Privacy
from roadwatch.stream.checks import EARLIEST_TIME, impossible_times
from roadwatch.stream.cycle.decode import DecodedMessages, Departed, GroupMessages, RecordingEnded
from roadwatch.stream.device_clocks import FAR_AHEAD_S
from roadwatch.stream.group import GroupRuntime
from roadwatch.stream.groups import Groups
from roadwatch.stream.inputs import Finished, Forget, Input, Notice, Work
from roadwatch.stream.monitor import Arrivals
from roadwatch.stream.publishers import Publishers
from roadwatch.stream.quarantine import Quarantine
from roadwatch.telemetry.events import Alert, Hazard


class GroupInputs(NamedTuple):
    clock_changes: list[Input]
    work: list[Work]


class AdmittedInputs(NamedTuple):
    of_group: dict[str, GroupInputs]
    hazards: list[Hazard]


def admit(
    decoded: DecodedMessages, groups: Groups, privacy: Privacy, quarantine: Quarantine, now: float
) -> AdmittedInputs:
    inputs = {}
    for group in groups:
        messages = decoded.of_group.get(group.name)
        if not (messages or group.is_active):
            continue
        received = [item.readings for item in messages.items if isinstance(item, Arrivals)] if messages else []
        clock_changes = group.advance_clock(now, received)
        work = list(_work(group, messages, privacy, quarantine, now)) if messages else []
        groups.readings_total += sum(map(len, received))
        group.is_active |= bool(work or (messages and messages.statuses))
        inputs[group.name] = GroupInputs(clock_changes, work)
    return AdmittedInputs(inputs, decoded.hazards)


def _work(
    group: GroupRuntime, messages: GroupMessages, privacy: Privacy, quarantine: Quarantine, now: float
) -> Iterator[Work]:
    clock, publishers = group.clock, group.publishers
    now = clock.now if clock.live else now
    for readings in (item.readings for item in messages.items if isinstance(item, Arrivals)):
        if (unset := readings.time < EARLIEST_TIME).any():
            for device in filter(publishers.devices.__contains__, set(readings.device[unset].tolist())):
                group.device_clocks.note_refused(device, 0.0, now)
    items = [checked(i, publishers, quarantine, now) if isinstance(i, Arrivals) else i for i in messages.items]
    for feed, devices in messages.devices_of_feed.items():
        publishers.note_feed(feed, devices)
    for item in items:
        if isinstance(item, RecordingEnded):
            yield Finished(clock.now, recorded := sorted(publishers.devices_of(item.device) | {item.device}))
            group.device_clocks.forget_lags(recorded)
        elif isinstance(item, Departed):
            yield Forget(clock.now, item.devices)
            group.presence.forget(item.devices)
            group.device_clocks.forget(item.devices)
        elif isinstance(item, Alert):
            if not privacy.is_erased(item) and _is_credibly_dated(item, group, quarantine, now):
                yield Notice(clock.now, item)
        else:
            kept = privacy.kept(group.name, item.readings)
            if len(arrivals := item if kept is None else item[kept]):
                yield from _dated(arrivals, group)
                group.presence.saw(arrivals.readings, clock.now)
    for device, status in messages.statuses:
        group.presence.heard(device, status, clock.now or now)


def _dated(arrivals: Arrivals, group: GroupRuntime) -> Iterator[Work]:
    for stamped in group.clock.stamped(arrivals):
        if group.clock.live and isinstance(stamped, Arrivals):
            yield from group.device_clocks.reconciled(stamped, group.clock.now)
        else:
            yield stamped


def _is_credibly_dated(alert: Alert, group: GroupRuntime, quarantine: Quarantine, now: float) -> bool:
    """A device's alert with a wild date could charge the wrong driver, so it is refused, and people are told."""
    for when in (alert.start.timestamp(), (alert.end or alert.start).timestamp()):
        if not EARLIEST_TIME <= when <= max(now, group.clock.now) + FAR_AHEAD_S:
            reason = "its alert is dated before 1990, or over a day ahead: set the device's clock"
            quarantine.add(group.name, alert.device, reason, now, msgspec.json.encode(alert))
            group.device_clocks.note_refused(alert.device, when, now)
            group.is_active = True
            return False
    return True


def checked(arrivals: Arrivals, publishers: Publishers, quarantine: Quarantine, now: float) -> Arrivals:
    """Without the rows that have an impossible time or a bad id, or whose device is one too many."""
    readings = arrivals.readings
    faults = [*impossible_times(readings), *publishers.unknown_devices(readings)]
    for rows, reason in faults:
        refused = readings[rows]
        names, firsts, counts = np.unique(refused.device.astype("U64"), return_index=True, return_counts=True)
        for device, first, count in zip(names.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            sample = msgspec.json.encode(next(refused[first : first + 1].rows()))
            quarantine.add(publishers.group, device, reason, now, sample, count)
    return arrivals[~np.any([rows for rows, _ in faults], axis=0)] if faults else arrivals
