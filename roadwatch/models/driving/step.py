"""One reading through the reconcile stage and all the detectors. The agent and the worker both run this."""

from collections.abc import Callable
from typing import Any, NamedTuple

from roadwatch.models.driving import crash, durations, manoeuvres, pushes, sensor_faults, speeding, towing
from roadwatch.models.driving.device_alarms import note_sensors, pass_on_alarms
from roadwatch.models.driving.kinds import AlertDraft, Wording
from roadwatch.models.driving.reconcile import LookUps, interrupts_episodes, reconcile
from roadwatch.models.driving.records import kernel
from roadwatch.models.driving.road_state import has_been_matched
from roadwatch.models.driving.state import Row, Signal, Sink, Tuning, Vehicle
from roadwatch.models.driving.trace import extend_trace


class EpisodeDetector(NamedTuple):
    watch: Callable[[Vehicle, Row, Tuning, Sink], None]  # a kernel that takes each reconciled reading
    close: Callable[[Vehicle, Tuning, Sink], None]  # a kernel that ends whatever is open
    describe: Callable[[Vehicle, int, Wording], AlertDraft]  # plain Python; the number is the signal's subject


# By the signal that each reports, in the order in which they run.
DETECTORS = {
    Signal.CRASH: EpisodeDetector(crash.watch, crash.close, crash.describe),
    Signal.MANOEUVRE: EpisodeDetector(manoeuvres.watch, pushes.close, manoeuvres.describe),
    Signal.SPEEDING: EpisodeDetector(speeding.watch, speeding.close, speeding.describe),
    Signal.RULE: EpisodeDetector(durations.watch, durations.close, durations.describe),
    Signal.TOWING: EpisodeDetector(towing.watch, towing.close, towing.describe),
    Signal.SENSOR_FAULT: EpisodeDetector(sensor_faults.watch, sensor_faults.close, sensor_faults.describe),
}


def _in_turn(first: Callable[..., None], *others: Callable[..., None]) -> Callable[..., None]:
    """One kernel that calls several, since numba cannot loop over a list of functions.

    numba compiles a kernel again for each call around it, so the largest should come early.
    """
    if not others:
        return first
    rest = _in_turn(*others)

    @kernel
    def each(*arguments: Any) -> None:
        first(*arguments)
        rest(*arguments)

    return each


_run_detectors = _in_turn(*(detector.watch for detector in DETECTORS.values()))
close_episodes = _in_turn(*(detector.close for detector in DETECTORS.values()))


@kernel
def step(vehicle: Vehicle, row: Row, look_ups: LookUps, sink: Sink) -> None:
    """Take a reading that `reconcile_time` accepted."""
    if interrupts_episodes(vehicle, row):
        close_episodes(vehicle, look_ups.tuning, sink)
    reconcile(vehicle, row, look_ups)
    if row.detected:
        note_sensors(vehicle, row)
        if has_been_matched(vehicle.road):  # an agent has no map, so it cannot judge by the map's limits
            extend_trace(vehicle, row.time)
            speeding.watch(vehicle, row, look_ups.tuning, sink)
    else:
        _run_detectors(vehicle, row, look_ups.tuning, sink)
    pass_on_alarms(vehicle, row, sink)
