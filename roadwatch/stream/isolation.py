"""Finds the readings, or the remembered state, that make an engine fail, so that they cost their own devices alone."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from roadwatch.stream.engine import Engine
from roadwatch.stream.inputs import Forget, Input, Notice, Tick
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, DeviceRemoved
from roadwatch.telemetry.readings import Mask

MOST_FAILURES = 100  # in one search, since each means restoring the engine
SUSPEND_AFTER = 3  # bad readings of one device, each within `QUIET_S` of the last
SUSPEND_S, QUIET_S = 60.0, 600.0
STATIONS_QUIET_S = 90 * 60.0  # a station may report only once an hour, and fail only in the step after that


class Isolation:
    """The devices of one group whose readings have lately failed. Its times are monotonic."""

    def __init__(self, alerted: Iterable[str], monotonic: float) -> None:
        """`alerted` are the devices whose alert was open when the worker last ran."""
        self.errors = dict.fromkeys(alerted, ("", monotonic))  # each one's last, and when
        self._counts: Counter[str] = Counter()

    def suspended(self, arrivals: Arrivals, monotonic: float) -> Mask:
        """Which rows are of devices that keep failing. Trying them all would hold up the others."""
        devices = [
            device
            for device, (_, time) in self.errors.items()
            if self._counts[device] >= SUSPEND_AFTER and monotonic - time < SUSPEND_S
        ]
        return np.isin(arrivals.readings.device, devices)

    def search(
        self, engine: Engine, item: Input, devices: Sequence[str], out: Outputs, monotonic: float
    ) -> tuple[Engine, list[Input]]:
        """Applies all that can be, by halves and in order, and only stores the rest. Those of the group's `devices`
        whose remembered state is what fails start afresh.

        Returns the engine that has taken the inputs, and those that it took. Raises if the fault is the whole group's.
        """
        taken: list[Input] = []
        parts, failures = [item], 0
        while parts:
            part = parts.pop()
            if isinstance(part, Arrivals):
                skipped = self.suspended(part, monotonic) | (failures >= MOST_FAILURES)
                out.readings.append(part.readings[skipped])
                if not len(part := part[~skipped]):
                    continue
            spare, own = engine.copy(), Outputs()
            try:
                engine.apply(part, own)
            except Exception as error:
                engine, failures = spare, failures + 1
                if isinstance(part, Arrivals) and len(part) > 1:
                    parts += [part[len(part) // 2 :], part[: len(part) // 2]]
                elif failures <= MOST_FAILURES and (culprits := _culprits(engine, _without_data(part), devices)):
                    taken.append(self._start_afresh(engine, culprits, out, monotonic))
                    parts.append(part)
                elif isinstance(part, Arrivals | Notice):
                    self.skip(part, error, out, monotonic)
                else:
                    raise
            else:
                out.extend(own)
                taken.append(part)
        return engine, taken

    def skip(self, item: Arrivals | Notice, error: Exception, out: Outputs, monotonic: float) -> None:
        """For one reading or notice that fails. Its device, if it has one, is at fault."""
        pass_through(item, out)
        if isinstance(item, Arrivals):
            self._note(item.readings.device[0], error, monotonic)
        elif isinstance(item.notice, Alert):
            self._note(item.notice.device, error, monotonic)

    def _start_afresh(self, engine: Engine, culprits: dict[str, Exception], out: Outputs, monotonic: float) -> Forget:
        forget, own = Forget(engine.now, sorted(culprits)), Outputs()
        engine.apply(forget, own)
        # They are still the group's, so the console goes on showing them.
        out.events += [event for event in own.events if not isinstance(event, DeviceRemoved)]
        for device, error in culprits.items():
            self._note(device, error, monotonic)
        return forget

    def keep_alerted(self, device: str, error: Exception, monotonic: float) -> None:
        """Its new readings are still analysed."""
        self.errors[device] = repr(error), monotonic

    def _note(self, device: str, error: Exception, monotonic: float) -> None:
        self.keep_alerted(device, error, monotonic)
        self._counts[device] += 1

    def findings(self, monotonic: float, quiet_s: float) -> dict[str, str | None]:
        """A message for each device that fails, or None for one that has been sound for `quiet_s`."""
        messages: dict[str, str | None] = {}
        for device, (error, time) in list(self.errors.items()):
            if monotonic - time > quiet_s:
                del self.errors[device], self._counts[device]
                messages[device] = None
            elif error:
                messages[device] = (
                    f"Some of its data is stored but not analysed, because of a fault in roadwatch: {error}"
                )
        return messages


def pass_through(item: Input, out: Outputs) -> None:
    """What a device has sent is kept even when it cannot be analysed."""
    if isinstance(item, Arrivals):
        out.readings.append(item.readings)
    elif isinstance(item, Notice) and isinstance(item.notice, Alert):
        out.events.append(item.notice)


def _without_data(item: Input) -> Input:
    """A reading or a notice also lets time pass, so it can fail for a step that has nothing to do with it."""
    if isinstance(item, Arrivals):
        return Tick(float(item.now[0]))
    return Tick(item.now) if isinstance(item, Notice) else item


def _culprits(engine: Engine, item: Input, devices: Sequence[str]) -> dict[str, Exception]:
    """The devices that the engine must forget to take this input, found by letting them in by halves.

    Raises the engine's error if that is no help, or if it would be most of them.
    """

    def error_with(kept: Sequence[str]) -> Exception | None:
        trial = engine.copy()
        try:
            if others := sorted(set(devices).difference(kept)):
                trial.apply(Forget(trial.now, others), Outputs())
            trial.apply(item, Outputs())
        except Exception as error:
            return error
        return None

    sound: list[str] = []
    culprits: dict[str, Exception] = {}
    parts, failures = [devices], 0
    while parts:
        part = parts.pop()
        if (error := error_with([*sound, *part])) is None:
            sound += part
            continue
        failures += 1
        if (failures == 1 and error_with([])) or failures > MOST_FAILURES:
            raise error
        if len(part) > 1:
            parts += [part[len(part) // 2 :], part[: len(part) // 2]]
        else:
            culprits |= dict.fromkeys(part, error)
        if len(culprits) > max(len(devices) // 2, 1):
            raise error
    return culprits
