"""Each station's rhythm: how old its newest reading usually gets before the next one arrives."""

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.telemetry.readings import Floats
from roadwatch.telemetry.units import HOUR_S

STEP_S, STEPS_PER_HOUR = 900, 4
FRESH_S = 20 * 60  # a value up to this old counts as current
HOURLY_WAIT_S = HOUR_S - STEP_S  # the oldest that a step finds the reading of a punctual hourly station
LEEWAY_S = 30 * 60
MAX_AGE_S = HOURLY_WAIT_S + LEEWAY_S  # any value counts for this long; see `max_age`
LONGEST_WAIT_S = 6 * HOUR_S  # a slower station is overdue however regular it is
TRUSTED_DELAY_S = 3 * HOUR_S  # a later reading may be from a backlog, and counts only once such delays are the habit
ESTABLISHED_AFTER = 4  # deliveries; a mistyped or made-up name seldom has so many
_REMEMBERED = 8

RHYTHM = np.dtype(
    [
        ("deliveries", "i8"),  # how many steps have found a newer reading
        ("delivered", "f8"),  # the time of the last of those steps
        ("waits", "f4", _REMEMBERED),  # a ring buffer: the age that the newest reading had reached before each
        ("usual_wait", "f8"),
    ]
)


@cached_jit
def learn_rhythm(rhythm: np.void, before: float, newest: float, now: float) -> None:
    """For a slot that got a newer reading: the time of its newest, as it was `before` this step and as it is now."""
    delay, wait, count = now - newest, now - STEP_S - before, rhythm["deliveries"]
    rhythm["waits"][count % _REMEMBERED] = wait if wait <= LONGEST_WAIT_S else 0
    rhythm["deliveries"], rhythm["delivered"] = count + 1, now
    longest = second = third = 0.0
    for past in rhythm["waits"]:
        longest, second, third = max(longest, past), max(second, min(longest, past)), max(third, min(second, past))
    # The third longest, once there are enough, so that an outage or two is not taken for a habit.
    habit = third if count >= 5 else second if count >= 3 else longest
    # A reading that comes late lasts as long from its arrival as a punctual one does.
    rhythm["usual_wait"] = max(habit, delay + HOURLY_WAIT_S if FRESH_S < delay <= TRUSTED_DELAY_S else 0)


def max_age(rhythm: NDArray[np.void]) -> Floats:
    """The age in seconds beyond which a slot's value counts as missing."""
    return np.asarray(np.maximum(rhythm["usual_wait"] + LEEWAY_S, MAX_AGE_S))


def overdue_after(rhythm: NDArray[np.void], silent_s: float) -> Floats:
    return np.asarray(np.maximum(rhythm["usual_wait"] + silent_s / 2, silent_s))
