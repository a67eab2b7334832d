"""Step 2: turns away the readings that must not enter an engine, and stamps the rest with their group's clock."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from roadwatch.store.privacy import Privacy
from roadwatch.stream.checks import wrong_clocks
from roadwatch.stream.cycle.decode import DecodedMessages, GroupMessages, RecordingEnded
from roadwatch.stream.group import GroupRuntime
from roadwatch.stream.groups import Groups
from roadwatch.stream.inputs import Finished, Input, Notice
from roadwatch.stream.monitor import Arrivals
from roadwatch.stream.publishers import Publishers
from roadwatch.stream.quarantine import Quarantine
from roadwatch.telemetry.events import Alert, Hazard


class AdmittedInputs(NamedTuple):
    of_group: dict[str, list[Input]]
    hazards: list[Hazard]


def admit(
    decoded: DecodedMessages, groups: Groups, privacy: Privacy, quarantine: Quarantine, now: float
) -> AdmittedInputs:
    inputs = {}
    for group in groups:
        messages = decoded.of_group.get(group.name)
        if messages or group.is_active:
            group.clock.advance(now, only_stations=group.has_only_stations)
        if messages:
            items = inputs[group.name] = list(_inputs(group, messages, privacy, quarantine, now))
            groups.readings_total += sum(len(item) for item in items if isinstance(item, Arrivals))
            group.is_active |= bool(items or messages.statuses)
    return AdmittedInputs(inputs, decoded.hazards)


def _inputs(
    group: GroupRuntime, messages: GroupMessages, privacy: Privacy, quarantine: Quarantine, now: float
) -> Iterator[Input]:
    clock, publishers = group.clock, group.publishers
    items = [checked(i, publishers, quarantine, now) if isinstance(i, Arrivals) else i for i in messages.items]
    for feed, devices in messages.devices_of_feed.items():
        publishers.note_feed(feed, devices)
    for item in items:
        if isinstance(item, RecordingEnded):
            yield Finished(clock.now, sorted(publishers.devices_of(item.device) | {item.device}))
        elif isinstance(item, Alert):
            if not privacy.is_erased(item):
                yield Notice(clock.now, item)
        else:
            kept = privacy.kept(group.name, item.readings)
            if len(arrivals := item if kept is None else item[kept]):
                yield replace(arrivals, now=clock.stamp(arrivals.readings.time))
                group.presence.saw(arrivals.readings, now if clock.live else clock.now)
    for device, status in messages.statuses:
        group.presence.heard(device, status, now if clock.live else clock.now or now)


def checked(arrivals: Arrivals, publishers: Publishers, quarantine: Quarantine, now: float) -> Arrivals:
    """Without the rows that have an impossible time or a bad id, or whose device is one too many."""
    readings = arrivals.readings
    faults = [*wrong_clocks(readings, now), *publishers.unknown_devices(readings)]
    for rows, reason in faults:
        refused = readings[rows]
        names, firsts, counts = np.unique(refused.device.astype("U64"), return_index=True, return_counts=True)
        for device, first, count in zip(names.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            sample = msgspec.json.encode(next(refused[first : first + 1].rows()))
            quarantine.add(publishers.group, device, reason, now, sample, count)
    return arrivals[~np.any([rows for rows, _ in faults], axis=0)] if faults else arrivals
