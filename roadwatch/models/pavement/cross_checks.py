"""Checks of each sensor against the station's others and its neighbours, made at each step.

A verdict stands until the sensor does what a broken one would not. Time alone never lifts it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement import checks
from roadwatch.models.pavement.checks import (
    AIR,
    EVER_BELOW_AIR,
    FREEZING_POINT,
    GOOD,
    GRIP,
    STATE,
    SUDDENLY_BELOW_AIR,
    SURFACE,
    Faults,
)
from roadwatch.models.pavement.conditions import DRY, FROZEN_CODES, GOOD_GRIP, LOW_GRIP, is_falling, measures_water
from roadwatch.models.pavement.neighbours import Peers
from roadwatch.models.pavement.rhythm import STEPS_PER_HOUR
from roadwatch.telemetry.readings import Floats, Mask

NEIGHBOUR_GAP = 9.0
OFFSET_GAP, OFFSET_HOURS = 3.5, 3
# Hours of slight rain or snow on a road that is reported dry. Light snow can blow off a cold road, and a gauge can be
# wrong, so a sensor that has lately shown that it works is given longer.
UNPROVEN_DRY_HOURS, PROVEN_DRY_HOURS, PROOF_LASTS_HOURS = 0.5, 6, 14 * 24
HEAVY_FALL = 0.5  # mm/h
TOO_WARM_FOR_ICE, WARM_HOURS = 6.0, 2
SALT_WASHED_HOURS, SALT_LASTS_HOURS = 3, 24

# The evidence against each slot's sensors. Counts are in steps.
EVIDENCE = np.dtype(
    [
        ("offset_hours", "i4"),  # of darkness in a row, with the surface out of line
        ("followed", "i4"),  # how much longer the surface counts as having come gradually to its level
        ("cold_value", "f4"),  # the surface temperature that was found too far below the air
        ("proof", "i4"),  # how much longer the state counts as having lately been other than dry
        ("dry_in_fall", "i4"),  # since then, with rain or snow falling
        ("dry_in_water", "i4"),  # the same, weighted by the amount, or with a film of water on the sensor
        ("warm_ice", "i4"),
        ("warm_low_grip", "i4"),
        ("freezing_point", "f4"),
        ("same_salt", "i4"),  # with that freezing point
        ("same_salt_in_fall", "i4"),
    ]
)


class CrossCheck(NamedTuple):
    """One step's checks. They update `verdicts` and `evidence`, and blank the failed sensors' `values`."""

    values: NDArray[np.void]  # a record for each slot, with a field for each quantity
    verdicts: Faults
    evidence: NDArray[np.void]
    peers: Peers
    resolution: Floats  # of the surface temperature

    def run(self, dark: Mask | None) -> None:
        """`dark` is given once an hour. By day, sun and shade make healthy surfaces differ by more than any limit."""
        if dark is not None:
            self._compare_neighbours(AIR, np.ones_like(dark))
            self.values["air_temp"][self.verdicts[:, AIR] != GOOD] = np.nan
            self._compare_neighbours(SURFACE, dark)
            self._check_offset(dark)
        _check_own_sensors(self.values, self.verdicts, self.evidence)

    def _compare_neighbours(self, quantity: int, comparable: Mask) -> None:
        """The gap allowed grows where the neighbours differ among themselves, as they do in hills."""
        values = self.values[checks.CHECKED[quantity]]
        median, spread = self.peers.middle(values)
        gap, limit = np.abs(values - median), NEIGHBOUR_GAP + spread
        fails, passes = comparable & (gap > limit), comparable & (gap <= limit * 0.75)
        _judge_each(self.verdicts, quantity, checks.NEIGHBOURS, fails, passes)

    def _check_offset(self, dark: Mask) -> None:
        surface, evidence = self.values["surface_temp"], self.evidence
        departure, spread = self.peers.departure(surface, self.values["air_temp"])
        limit = OFFSET_GAP + self.resolution + spread
        judged = dark & ~np.isnan(departure)
        evidence["offset_hours"][judged] = ((evidence["offset_hours"] + 1) * (np.abs(departure) > limit))[judged]
        fails = judged & (evidence["offset_hours"] >= OFFSET_HOURS)
        _judge_each(self.verdicts, SURFACE, checks.OFFSET, fails, dark & (np.abs(departure) < limit / 2))


@cached_jit
def _judged(verdict: int, fault: int, fails: bool, passes: bool) -> int:
    if passes and verdict == fault:
        verdict = GOOD
    return fault if fails and verdict == GOOD else verdict


@cached_jit
def _judge_each(verdicts: Faults, quantity: int, fault: int, fails: Mask, passes: Mask) -> None:
    for slot in range(len(verdicts)):
        verdicts[slot, quantity] = _judged(verdicts[slot, quantity], fault, fails[slot], passes[slot])


@cached_jit
def _check_own_sensors(values: NDArray[np.void], verdicts: Faults, all_evidence: NDArray[np.void]) -> None:
    has_grip = False
    for now in values:
        has_grip |= not np.isnan(now["grip"])
    for slot in range(len(values)):
        now, verdict, evidence = values[slot], verdicts[slot], all_evidence[slot]
        if verdict[AIR]:
            now["air_temp"] = np.nan
        _check_below_air(now, verdict, evidence)
        if verdict[SURFACE]:
            now["surface_temp"] = np.nan
        falling = is_falling(now["precipitation_type"], now["precipitation"])
        warm = np.fmin(now["surface_temp"], now["air_temp"] + 3) > TOO_WARM_FOR_ICE
        # Mild air alone does not disprove ice: a thaw leaves the road far colder.
        thawed = warm and not (np.isnan(now["surface_temp"]) and now["air_temp"] <= EVER_BELOW_AIR)
        _check_state(now, verdict, evidence, falling, warm, thawed)
        if has_grip:
            _check_grip(now, verdict, evidence, thawed)
        _check_freezing_point(now, verdict, evidence, falling)
        if verdict[STATE]:
            now["surface_state"] = np.nan
        if verdict[GRIP]:
            now["grip"] = np.nan
        if verdict[FREEZING_POINT]:
            now["freezing_point"] = np.nan


@cached_jit
def _check_below_air(now: np.void, verdict: Faults, evidence: np.void) -> None:
    """A thaw can leave a road far colder than the air, but only a sensor that was seen to get there is believed."""
    surface, air = now["surface_temp"], now["air_temp"]
    fails = air - surface > (EVER_BELOW_AIR if evidence["followed"] > 0 else SUDDENLY_BELOW_AIR)
    if fails:
        evidence["cold_value"] = surface
    agrees = air - surface < SUDDENLY_BELOW_AIR / 2 or np.isnan(air)
    passes = agrees and abs(surface - evidence["cold_value"]) > 0.25
    verdict[SURFACE] = _judged(verdict[SURFACE], checks.CONTRADICTED, fails, passes)
    is_followed = not np.isnan(surface + air) and verdict[SURFACE] == GOOD
    evidence["followed"] = 6 * STEPS_PER_HOUR if is_followed else max(evidence["followed"] - 1, 0)


@cached_jit
def _check_state(now: np.void, verdict: Faults, evidence: np.void, falling: bool, warm: bool, thawed: bool) -> None:
    state, amount = now["surface_state"], now["precipitation"]
    known, dry, frozen = not np.isnan(state), state == DRY, state in FROZEN_CODES
    responds = known and not dry
    evidence["proof"] = PROOF_LASTS_HOURS * STEPS_PER_HOUR if responds else max(evidence["proof"] - 1, 0)
    # A warm road can dry as fast as a shower wets it.
    ignored = dry and falling and not warm
    filmed = dry and not warm and measures_water(now["freezing_point"], evidence["freezing_point"])
    weight = 1 if np.isnan(amount) else 2 * (amount > 0) + 2 * (amount >= HEAVY_FALL)
    evidence["dry_in_fall"] = 0 if responds else evidence["dry_in_fall"] + ignored
    evidence["dry_in_water"] = 0 if responds else evidence["dry_in_water"] + ignored * weight + 2 * filmed
    too_long = evidence["dry_in_water"] > PROVEN_DRY_HOURS * STEPS_PER_HOUR
    too_long |= evidence["proof"] == 0 and evidence["dry_in_fall"] >= UNPROVEN_DRY_HOURS * STEPS_PER_HOUR
    verdict[STATE] = _judged(verdict[STATE], checks.STUCK, (ignored or filmed) and too_long, responds)
    evidence["warm_ice"] = evidence["warm_ice"] + 1 if frozen and thawed else 0
    fails = evidence["warm_ice"] > WARM_HOURS * STEPS_PER_HOUR
    verdict[STATE] = _judged(verdict[STATE], checks.CONTRADICTED, fails, known and not frozen)


@cached_jit
def _check_grip(now: np.void, verdict: Faults, evidence: np.void, thawed: bool) -> None:
    # No road has no grip at all: it is what a sensor sends when it cannot measure.
    if now["grip"] == 0:
        now["grip"] = np.nan
    evidence["warm_low_grip"] = evidence["warm_low_grip"] + 1 if now["grip"] < LOW_GRIP and thawed else 0
    fails = evidence["warm_low_grip"] > WARM_HOURS * STEPS_PER_HOUR
    verdict[GRIP] = _judged(verdict[GRIP], checks.CONTRADICTED, fails, now["grip"] >= GOOD_GRIP)


@cached_jit
def _check_freezing_point(now: np.void, verdict: Faults, evidence: np.void, falling: bool) -> None:
    """Rain, snow and traffic remove salt, so a lowered freezing point cannot stay the same for long."""
    point = now["freezing_point"]
    changed = abs(point - evidence["freezing_point"]) > 0
    if changed:
        evidence["freezing_point"], evidence["same_salt"], evidence["same_salt_in_fall"] = point, 0, 0
    elif point < -1 and now["surface_state"] != DRY:
        evidence["same_salt"] += 1
        evidence["same_salt_in_fall"] += falling
    washed = evidence["same_salt_in_fall"] > SALT_WASHED_HOURS * STEPS_PER_HOUR
    fails = washed or evidence["same_salt"] > SALT_LASTS_HOURS * STEPS_PER_HOUR
    verdict[FREEZING_POINT] = _judged(verdict[FREEZING_POINT], checks.STUCK, fails, changed)
