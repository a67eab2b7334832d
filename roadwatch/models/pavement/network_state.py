"""What a network of stations remembers."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.pavement import checks, rhythm
from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.checks import CHECKED, GOOD, TEMPERATURES, Faults
from roadwatch.models.pavement.cross_checks import EVIDENCE
from roadwatch.models.pavement.latest import QUANTITIES, CheckedReadings
from roadwatch.models.pavement.slots import SlotsState
from roadwatch.models.state import State
from roadwatch.telemetry.readings import Floats

WEEK_HOURS = 7 * 24
# `age` is that of the surface reading in hours; `estimate` is the modelled surface where none is measured;
# `rejected_surface` is what a surface sensor reads while it fails its checks.
HOURS_KEPT = {
    **dict.fromkeys(("surface_temp", "air_temp", "surface_state"), WEEK_HOURS),
    **dict.fromkeys(("dew_point", "humidity", "pressure", "estimate", "precipitation", "precipitation_type"), 24),
    **dict.fromkeys(("wind_speed", "wind_direction", "visibility", "subsurface_temp", "rejected_surface"), 6),
    **dict.fromkeys(("grip", "freezing_point", "age"), 1),
}


def _no_rows(*columns: int, dtype: Any = float) -> Any:
    return field(default_factory=lambda: np.zeros((0, *columns), dtype))


class NetworkState(State):
    """Arrays have a row for each slot, and a column for each of `TEMPERATURES`, `CHECKED` or `QUANTITIES`."""

    slots: SlotsState = field(default_factory=SlotsState)
    step: int = 0  # the last step taken, counted from 1970
    memory: NDArray[np.void] = _no_rows(len(TEMPERATURES), dtype=checks.MEMORY)
    rhythm: NDArray[np.void] = _no_rows(dtype=rhythm.RHYTHM)
    evidence: NDArray[np.void] = _no_rows(dtype=EVIDENCE)
    verdicts: Faults = _no_rows(len(CHECKED), dtype=np.int8)  # of the cross-checks
    # Each checked quantity's latest value, good or not, with its time and its fault.
    raw: Floats = _no_rows(len(CHECKED))
    raw_time: Floats = _no_rows(len(CHECKED))
    faults: Faults = _no_rows(len(CHECKED), dtype=np.int8)
    # Each quantity's latest value that passed the checks on arrival, with its time.
    latest: Floats = _no_rows(len(QUANTITIES))
    latest_time: Floats = _no_rows(len(QUANTITIES))
    heard: Floats = _no_rows()  # the time of each slot's latest reading
    rings: dict[str, Values] = {}  # the grid: a ring buffer for each quantity, as [step, slot]
    pending: list[CheckedReadings] = field(default=[], name="_waiting")  # not yet on the grid

    def lay_out_rings(self) -> None:
        """Gives the grid the rings of `HOURS_KEPT`, with what it has of each. Another release may have kept others."""
        rings = {}
        for name, hours in HOURS_KEPT.items():
            length, old = hours * rhythm.STEPS_PER_HOUR + 1, self.rings.get(name, np.zeros((0, 0), np.float32))
            rings[name] = old if len(old) == length else np.full((length, len(self.heard)), np.nan, np.float32)
            if 0 < len(old) != length:
                steps = self.step - np.arange(min(length, len(old)))
                rings[name][steps % length] = old[steps % len(old)]
        self.rings = rings


# The state's arrays, and what a new slot holds. The first three grow as a reading arrives, and the rest at a step.
BLANKS = {"memory": 0, "rhythm": 0, "verdicts": GOOD, "evidence": 0, "faults": GOOD, "raw": np.nan, "latest": np.nan}
BLANKS |= dict.fromkeys(("raw_time", "latest_time", "heard"), -np.inf)
