"""What the coded readings say: what is falling, and what lies on the road."""

from functools import cache

import numpy as np

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement.arrays import Values
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Floats, Mask

WET_STATES = ("moist", "wet", "salted")
FROZEN_STATES = ("ice", "frost", "snow", "slush")
LOW_GRIP, GOOD_GRIP = 0.4, 0.6
_RAINS, _SNOWS = ("drizzle", "rain", "freezing_rain", "sleet"), ("snow", "hail")


def codes_of(field: str, *choices: str) -> tuple[float, ...]:
    """For compiled code, which asks `code in codes`."""
    return tuple(float(FIELDS[field].choices.index(choice)) for choice in choices)


(DRY,), FROZEN_CODES = codes_of("surface_state", "dry"), codes_of("surface_state", *FROZEN_STATES)
(_FOG,), _FALLING = codes_of("precipitation_type", "fog"), codes_of("precipitation_type", *_RAINS, *_SNOWS)


@cache
def _table(field: str, choices: tuple[str, ...]) -> Mask:
    return np.array([*(choice in choices for choice in FIELDS[field].choices), False])


def is_one_of(codes: Values | Floats, field: str, *choices: str) -> Mask:
    table = _table(field, choices)
    return table[np.fmin(codes, len(table) - 1).astype(np.intp)]


def state_is(codes: Values | Floats, *choices: str) -> Mask:
    return is_one_of(codes, "surface_state", *choices)


@cached_jit
def measures_water(freezing_point: float, before: float) -> bool:
    """Only a film of water has a freezing point to measure, and a lowered one that changes is being measured."""
    return abs(freezing_point - before) > 0 and freezing_point < -0.25


@cached_jit
def is_falling(kind: float, amount: float) -> bool:
    return kind in _FALLING or (amount > 0 and kind != _FOG)


def rain_and_snow(kinds: Values, amounts: Values, air: Values) -> tuple[Mask, Mask]:
    """Where each is falling. The air decides for a gauge that does not tell them apart."""
    untyped = (amounts > 0) & ~is_one_of(kinds, "precipitation_type", *_RAINS, "fog")
    snow = is_one_of(kinds, "precipitation_type", *_SNOWS) | (untyped & (air <= 0))
    return is_one_of(kinds, "precipitation_type", *_RAINS) | (untyped & ~snow), snow
