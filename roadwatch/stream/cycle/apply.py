"""Step 3: runs each group's inputs through its engine."""

from collections.abc import Iterator

from roadwatch.store.journal import Changes
from roadwatch.stream.cycle.admit import AdmittedInputs
from roadwatch.stream.group import GroupRuntime
from roadwatch.stream.groups import Groups
from roadwatch.stream.inputs import Input, Notice, Tick
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.outgoing import marked_late
from roadwatch.telemetry.events import Hazard

LATE_AFTER_S = 1800.0


def apply(
    inputs: AdmittedInputs, groups: Groups, changes: Changes, now: float, *, reporting: bool, ticking: bool
) -> dict[str, Outputs]:
    """Every few seconds a cycle is `reporting`: it also looks for new bundles, and says who has been heard from."""
    if reporting:
        groups.bundles.retry_failed()
    groups.hazards |= {(hazard.group, hazard.station): hazard for hazard in inputs.hazards}
    outputs = {}
    for group in groups:
        if not group.is_active:
            continue
        out = outputs[group.name] = Outputs()
        for item in group.updates(changes) if reporting or group.has_new_version else ():
            group.apply(item, out, changes)
        # A fleet that is new, or has new settings, may have missed the hazards so far.
        hazards = list(groups.hazards.values()) if group.has_new_version else inputs.hazards
        for item in (*_notices(group, hazards), *inputs.of_group.get(group.name, ())):
            group.apply(item, out, changes)
        if ticking and group.clock.live:
            group.apply(Tick(group.clock.now), out, changes)
        group.has_new_version = False
        _mark_missed_episodes(group, out, now)
        _report_faults(group, out, now, changes)
        if reporting:
            out.events += group.presence.report(group.engine.station_ids if group.engine else set())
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


def _mark_missed_episodes(group: GroupRuntime, out: Outputs, now: float) -> None:
    """When a station network catches up after downtime, alerts that began long ago are marked `late`."""
    if 0 < group.clock.waits_until <= now:
        group.clock.waits_until = 0.0
        if group.clock.live and group.has_only_stations:
            out.events = marked_late(out.events, now - LATE_AFTER_S)


def _report_faults(group: GroupRuntime, out: Outputs, now: float, changes: Changes) -> None:
    failure = group.failure and f"Readings are stored but not analysed, so no alerts are raised: {group.failure}"
    out.events += group.faults.report("worker_fault", failure or None, now, changes)
    out.events += group.faults.report("settings_error", group.version.error, now, changes)
