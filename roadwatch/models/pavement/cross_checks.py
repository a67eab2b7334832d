"""Checks of each sensor against the station's others and its neighbours, made at each step.

A verdict stands until the sensor does what a broken one would not. Time alone never lifts it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement import checks
from roadwatch.models.pavement.arrays import Values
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
from roadwatch.models.pavement.conditions import (
    FROZEN_STATES,
    GOOD_GRIP,
    LOW_GRIP,
    measures_water,
    rain_and_snow,
    state_is,
)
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

    values: Mapping[str, Values]
    verdicts: Faults
    evidence: NDArray[np.void]
    peers: Peers
    resolution: Floats  # of the surface temperature

    def run(self, dark: Mask | None) -> None:
        """`dark` is given once an hour. By day, sun and shade make healthy surfaces differ by more than any limit."""
        values = self.values
        if dark is not None:
            self._compare_neighbours(AIR, True)
        self._blank(AIR)
        if dark is not None:
            self._compare_neighbours(SURFACE, dark)
            self._check_offset(dark)
        self._check_below_air()
        self._blank(SURFACE)
        falling = np.logical_or(
            *rain_and_snow(values["precipitation_type"], values["precipitation"], values["air_temp"])
        )
        warm = np.fmin(values["surface_temp"], values["air_temp"] + 3) > TOO_WARM_FOR_ICE
        # Mild air alone does not disprove ice: a thaw leaves the road far colder.
        thawed = warm & ~(np.isnan(values["surface_temp"]) & (values["air_temp"] <= EVER_BELOW_AIR))
        self._check_state(falling, warm, thawed)
        if not np.isnan(values["grip"]).all():
            self._check_grip(thawed)
        if not np.isnan(values["freezing_point"]).all():
            self._check_freezing_point(falling)
        for quantity in (STATE, GRIP, FREEZING_POINT):
            self._blank(quantity)

    def _blank(self, quantity: int) -> None:
        self.values[checks.CHECKED[quantity]][self.verdicts[:, quantity] != GOOD] = np.nan

    def _judge(self, quantity: int, fault: int, fails: Mask, passes: Mask) -> None:
        verdict = self.verdicts[:, quantity]
        verdict[passes & (verdict == fault)] = GOOD
        verdict[fails & (verdict == GOOD)] = fault

    def _compare_neighbours(self, quantity: int, comparable: Mask | bool) -> None:
        """The gap allowed grows where the neighbours differ among themselves, as they do in hills."""
        values = self.values[checks.CHECKED[quantity]]
        median, spread = self.peers.middle(values)
        gap, limit = np.abs(values - median), NEIGHBOUR_GAP + spread
        self._judge(quantity, checks.NEIGHBOURS, comparable & (gap > limit), comparable & (gap <= limit * 0.75))

    def _check_offset(self, dark: Mask) -> None:
        surface, evidence = self.values["surface_temp"], self.evidence
        departure, spread = self.peers.departure(surface, self.values["air_temp"])
        limit = OFFSET_GAP + self.resolution + spread
        judged = dark & ~np.isnan(departure)
        evidence["offset_hours"][judged] = ((evidence["offset_hours"] + 1) * (np.abs(departure) > limit))[judged]
        fails = judged & (evidence["offset_hours"] >= OFFSET_HOURS)
        self._judge(SURFACE, checks.OFFSET, fails, dark & (np.abs(departure) < limit / 2))

    def _check_below_air(self) -> None:
        """A thaw can leave a road far colder than the air, but only a sensor that was seen to get there is believed."""
        surface, air, evidence = self.values["surface_temp"], self.values["air_temp"], self.evidence
        fails = air - surface > np.where(evidence["followed"] > 0, EVER_BELOW_AIR, SUDDENLY_BELOW_AIR)
        evidence["cold_value"][fails] = surface[fails]
        agrees = (air - surface < SUDDENLY_BELOW_AIR / 2) | (np.isnan(air) & ~np.isnan(surface))
        self._judge(SURFACE, checks.CONTRADICTED, fails, agrees & (np.abs(surface - evidence["cold_value"]) > 0.25))
        is_followed = ~np.isnan(surface + air) & (self.verdicts[:, SURFACE] == GOOD)
        evidence["followed"] = np.where(is_followed, 6 * STEPS_PER_HOUR, np.maximum(evidence["followed"] - 1, 0))

    def _check_state(self, falling: Mask, warm: Mask, thawed: Mask) -> None:
        state, evidence = self.values["surface_state"], self.evidence
        known, dry, frozen = ~np.isnan(state), state_is(state, "dry"), state_is(state, *FROZEN_STATES)
        responds = known & ~dry
        evidence["proof"] = np.where(responds, PROOF_LASTS_HOURS * STEPS_PER_HOUR, np.maximum(evidence["proof"] - 1, 0))
        # A warm road can dry as fast as a shower wets it.
        ignored, amount = dry & falling & ~warm, self.values["precipitation"]
        filmed = dry & ~warm & measures_water(self.values["freezing_point"], evidence["freezing_point"])
        weight = np.where(np.isnan(amount), 1, 2 * (amount > 0) + 2 * (amount >= HEAVY_FALL))
        evidence["dry_in_fall"] = (evidence["dry_in_fall"] + ignored) * ~responds
        evidence["dry_in_water"] = (evidence["dry_in_water"] + ignored * weight + 2 * filmed) * ~responds
        too_long = evidence["dry_in_water"] > PROVEN_DRY_HOURS * STEPS_PER_HOUR
        too_long |= (evidence["proof"] == 0) & (evidence["dry_in_fall"] >= UNPROVEN_DRY_HOURS * STEPS_PER_HOUR)
        self._judge(STATE, checks.STUCK, (ignored | filmed) & too_long, responds)
        evidence["warm_ice"] = (evidence["warm_ice"] + 1) * (frozen & thawed)
        self._judge(STATE, checks.CONTRADICTED, evidence["warm_ice"] > WARM_HOURS * STEPS_PER_HOUR, known & ~frozen)

    def _check_grip(self, thawed: Mask) -> None:
        grip, evidence = self.values["grip"], self.evidence
        # No road has no grip at all: it is what a sensor sends when it cannot measure.
        grip[grip == 0] = np.nan
        evidence["warm_low_grip"] = (evidence["warm_low_grip"] + 1) * ((grip < LOW_GRIP) & thawed)
        fails = evidence["warm_low_grip"] > WARM_HOURS * STEPS_PER_HOUR
        self._judge(GRIP, checks.CONTRADICTED, fails, grip >= GOOD_GRIP)

    def _check_freezing_point(self, falling: Mask) -> None:
        """Rain, snow and traffic remove salt, so a lowered freezing point cannot stay the same for long."""
        point, evidence = self.values["freezing_point"], self.evidence
        changed = np.abs(point - evidence["freezing_point"]) > 0
        evidence["freezing_point"][changed] = point[changed]
        salted = (point < -1) & ~state_is(self.values["surface_state"], "dry")
        evidence["same_salt"] = (evidence["same_salt"] + salted) * ~changed
        evidence["same_salt_in_fall"] = (evidence["same_salt_in_fall"] + (salted & falling)) * ~changed
        washed = evidence["same_salt_in_fall"] > SALT_WASHED_HOURS * STEPS_PER_HOUR
        fails = washed | (evidence["same_salt"] > SALT_LASTS_HOURS * STEPS_PER_HOUR)
        self._judge(FREEZING_POINT, checks.STUCK, fails, changed)
