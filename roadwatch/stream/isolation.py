"""Finds the readings that make an engine fail, so that they cost their own devices alone."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from roadwatch.stream.engine import Engine
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.readings import Mask

MOST_FAILURES = 100  # in one search, since each means restoring the engine
SUSPEND_AFTER = 3  # bad readings of one device, each within `QUIET_S` of the last
SUSPEND_S, QUIET_S = 60.0, 600.0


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
        self, engine: Engine, arrivals: Arrivals, out: Outputs, monotonic: float
    ) -> tuple[Engine, list[Arrivals]]:
        """Applies all that can be, by halves and in order, and only stores the rest.

        Returns the engine that has taken them, and the parts that it took.
        """
        parts, taken, failures = [arrivals], [], 0
        while parts:
            part = parts.pop()
            skipped = self.suspended(part, monotonic) | (failures >= MOST_FAILURES)
            out.readings.append(part.readings[skipped])
            if not len(part := part[~skipped]):
                continue
            spare, own = engine.copy(), Outputs()
            try:
                engine.apply(part, own)
            except Exception as error:
                engine, failures = spare, failures + 1
                if len(part) > 1:
                    parts += [part[len(part) // 2 :], part[: len(part) // 2]]
                else:
                    self.note(part.readings.device[0], error, monotonic)
                    out.readings.append(part.readings)
            else:
                out.extend(own)
                taken.append(part)
        return engine, taken

    def note(self, device: str, error: Exception, monotonic: float) -> None:
        self.errors[device] = repr(error), monotonic
        self._counts[device] += 1

    def findings(self, monotonic: float) -> dict[str, str | None]:
        """A message for each device that fails, or None for one that has stopped."""
        messages: dict[str, str | None] = {}
        for device, (error, time) in list(self.errors.items()):
            if monotonic - time > QUIET_S:
                del self.errors[device], self._counts[device]
                messages[device] = None
            elif error:
                messages[device] = (
                    f"Some of its data is stored but not analysed, because of a fault in roadwatch: {error}"
                )
        return messages
