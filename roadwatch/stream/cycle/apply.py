"""Step 3: runs each group's inputs through its engine."""

from collections.abc import Iterator

from roadwatch.store.journal import Changes
from roadwatch.stream.cycle.admit import AdmittedInputs
from roadwatch.stream.group import GroupRuntime
from roadwatch.stream.groups import Groups
from roadwatch.stream.inputs import Input, Notice, Tick
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.outgoing import marked_late
from roadwatch.stream.self_check import Problems
from roadwatch.telemetry.events import Alert, DeviceStatus, Hazard

LATE_AFTER_S = 1800.0


def apply(
    inputs: AdmittedInputs, groups: Groups, changes: Changes, now: float, worker_problems: Problems | None
) -> dict[str, Outputs]:
    """Every few seconds a cycle reports, and has `worker_problems`. It then also looks for new bundles, checks each
    group's health, and says who has been heard from."""
    if reporting := worker_problems is not None:
        groups.bundles.retry_failed()
    groups.hazards |= {(hazard.group, hazard.station): hazard for hazard in inputs.hazards}
    outputs = {}
    for group in groups:
        if not group.is_active:
            continue
        out = outputs[group.name] = Outputs()
        is_due = reporting or group.has_new_version
        for update in group.updates(changes) if is_due else ():
            group.apply(update, out, changes)
        # A fleet that is new, or has new settings, may have missed the hazards so far.
        hazards = list(groups.hazards.values()) if group.has_new_version else inputs.hazards
        admitted = inputs.of_group[group.name]
        for item in (*admitted.clock_changes, *_notices(group, hazards), *admitted.work):
            group.apply(item, out, changes)
        if group.clock.live:
            group.apply(Tick(group.clock.now), out, changes)
        group.has_new_version = False
        _mark_missed_episodes(group, out)
        out.events += group.faults.report("settings_error", group.version.error, now, changes)
        if is_due or group.failure:
            statuses = group.presence.report(group.engine.station_ids if group.engine else set()) if reporting else []
            out.events += [*statuses, *_faults(group, statuses, worker_problems or {}, now, changes)]
    return outputs


def _notices(group: GroupRuntime, hazards: list[Hazard]) -> Iterator[Input]:
    """Other groups' ice, and outside weather forecasts."""
    if engine := group.engine:
        now = group.clock.now if group.clock.live else engine.now
        for hazard in hazards:
            if hazard.group != group.name and hazard.group in engine.resolved.settings.hazards_from:
                yield Notice(now, hazard)
        while not group.weather.empty():
            yield Notice(now, group.weather.get())


def _mark_missed_episodes(group: GroupRuntime, out: Outputs) -> None:
    """When stations catch up after downtime, alerts that began long ago are marked `late`."""
    if 0 < group.catches_up_at <= group.clock.now:
        group.catches_up_at = 0.0
        out.events = marked_late(out.events, group.clock.now - LATE_AFTER_S)


def _faults(
    group: GroupRuntime, statuses: list[DeviceStatus], worker_problems: Problems, now: float, changes: Changes
) -> Iterator[Alert]:
    if group.clock.live:
        now = group.clock.now
        group.device_clocks.watch_lags(statuses, group.version.resolved.settings.driving.late_after_s, now)
    clocks = group.device_clocks.findings(now)
    failure = group.failure or group.canary_problem()
    blind = f"Readings are stored but not analysed, so no alerts are raised: {failure}"
    problems = worker_problems | {
        "worker_fault": blind if failure else None,
        "clock_fault": group.clock.problem or clocks.of_server,
        "clocks_skewed": clocks.of_many,
    }
    for kind, message in problems.items():
        yield from group.faults.report(kind, message, now, changes)
    for kind, messages in (
        ("clock_skew", clocks.of_device),
        ("worker_fault", group.failing_devices()),
    ):
        for device, message in messages.items():
            yield from group.faults.report(kind, message, now, changes, device)
