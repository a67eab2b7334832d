"""How each site's surface differs from its estimate: learned while its sensor is trusted, and used once it has failed.

The estimate is that of a typical site. A real one is shaded or exposed, so it differs by an amount that follows the
time of day and how far the roads are from the air temperature. A month of samples is kept, and fitted only when needed,
because it is not known until later which of them came from a sensor that was already going wrong.
"""

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.pavement import checks
from roadwatch.models.pavement.arrays import Slots, kept, padded
from roadwatch.models.pavement.estimator import AIR, Columns, Estimates, column_of
from roadwatch.models.pavement.estimator_features import SAME_PLACE_KM
from roadwatch.models.pavement.network import Network
from roadwatch.models.pavement.rhythm import FRESH_S, STEP_S, STEPS_PER_HOUR
from roadwatch.models.state import State
from roadwatch.telemetry.readings import Floats, Mask
from roadwatch.telemetry.units import HOUR_S

_DAY_STEPS = 24 * STEPS_PER_HOUR
_EVERY_STEPS = 5 * STEPS_PER_HOUR  # this comes round to each hour of the day, and more samples add nothing
_SAMPLES, _LEAST_SAMPLES = 144, 15  # 30 days, and 3
SAMPLED_S = _SAMPLES * _EVERY_STEPS * STEP_S
_UNPROVEN_STEPS = 2 * _DAY_STEPS  # a sample counts once the sensor has been trusted for this much longer
_STUCK_STEPS = 3 * _DAY_STEPS  # the longest that a stuck sensor may take to be caught
_FRESH_DAYS, _STALE_DAYS = 15, 60  # what was learned fades between these ages, as the season moves on
_WRONG_LEVEL, _STUCK = (checks.OFFSET, checks.NEIGHBOURS, checks.CONTRADICTED), (checks.STUCK, checks.COPIES_AIR)
_DRIFT_C, _DRIFT_SAMPLES = 1.0, 10
_LATE_CHANGE_C = 0.5  # a late reading is no sample if the surface may have changed by more since
_FAR_NEIGHBOUR_KM = 80.0
_DAMPING, _OUTLIER_C = 3.0, 0.5  # of the fit: a pull towards no offset, in samples; a larger error gets less weight
# A fit does better on its own samples than on the days that follow, the more so if they are few or long past.
_WIDENING, _WIDENING_SAMPLES, _WIDENING_PER_DAY, _LEAST_WIDTH_C = 1.1, 12.0, 0.01, 0.3

_SAMPLE = np.dtype(
    [
        ("step", "i4"),  # 0 where there is no sample
        ("sources", "i4"),  # what the estimate had to go by; an offset holds only for estimates of the same kind
        ("above_air", "f4"),  # the estimate, less the air temperature
        ("width", "f4"),  # of the estimate
        ("offset", "f4"),  # the reading, less the estimate
    ]
)
Samples = NDArray[np.void]


class SiteOffsetsState(State):
    samples: Samples = field(default_factory=lambda: np.zeros((0, _SAMPLES), _SAMPLE))  # [slot, sample], oldest first


class SiteOffsets:
    """`typical` must always come from the same estimator, or the offsets would be from something else."""

    def __init__(self, network: Network) -> None:
        self.network, self.state = network, SiteOffsetsState()

    def snapshot(self) -> SiteOffsetsState:
        return self.state

    def restore(self, state: SiteOffsetsState) -> None:
        self.state = state

    def keep(self, wanted: Mask) -> None:
        self.state.samples = kept(self.state.samples, wanted)

    def drop_suspect_samples(self) -> None:
        network, steps = self.network, self._samples()["step"]
        faults = np.stack([network.state.faults, network.state.verdicts[: network.size]], axis=1)[..., checks.SURFACE]
        # Nothing tells since when a sensor has read too warm or too cold, so all that it taught goes.
        steps[np.isin(faults, _WRONG_LEVEL).any(axis=1)] = 0
        stuck = np.isin(faults, _STUCK).any(axis=1)
        steps[stuck] *= steps[stuck] < network.step - _STUCK_STEPS
        steps[steps > network.step] = 0  # the clock was wrong

    def due(self) -> Slots:
        """The slots to take a sample of at this step."""
        network = self.network
        if network.step % _EVERY_STEPS:
            return np.zeros(0, np.intp)
        surfaces = network.past("surface_temp", 2 * STEPS_PER_HOUR, 2 * STEPS_PER_HOUR)
        missed_change = np.abs(surfaces[0] - surfaces[1]) / 2 * (network.now("age") - FRESH_S / HOUR_S)
        is_own = surfaces[0] == network.last("surface_temp").astype(np.float32)  # not lent by another sensor
        return np.flatnonzero(is_own & (network.fresh() | (missed_change <= _LATE_CHANGE_C)))

    def learn(self, slots: Slots, features: Columns, typical: Estimates) -> None:
        samples, new = self._samples(), self._described(features, typical)
        new["offset"] = self.network.now("surface_temp")[slots] - typical.surface
        known = ~np.isnan(new["offset"])
        samples[slots[known]] = np.column_stack([samples[slots[known], 1:], new[known]])

    def has_samples(self, slots: Slots) -> bool:
        return bool(self._samples()["step"][slots].any())

    def correct(self, slots: Slots, features: Columns, typical: Estimates, otherwise: Estimates) -> Estimates:
        """The estimates for these very sites. Where too little is known of one, or it is long past, `otherwise`."""
        samples, now = self._samples()[slots], self._described(features, typical)
        steps = samples["step"]
        usable = (steps > max(0, self.network.step - _STALE_DAYS * _DAY_STEPS)) & (steps <= self.network.step)
        usable &= steps <= steps.max(axis=1, keepdims=True) - _UNPROVEN_STEPS
        usable &= samples["sources"] == now["sources"][:, None]
        rows = np.flatnonzero((usable.sum(axis=1) >= _LEAST_SAMPLES) & ~np.isnan(typical.surface))
        if not len(rows):
            return otherwise
        samples, usable = samples[rows], usable[rows]
        offset, errors = _fitted(samples, usable, now[rows])
        days = (self.network.step - (samples["step"] * usable).max(axis=1)) / _DAY_STEPS
        widening = _WIDENING + _WIDENING_SAMPLES / usable.sum(axis=1) + _WIDENING_PER_DAY * days
        narrowing = _quantile(np.abs(errors) / np.where(usable, samples["width"], 1), usable, 0.8)
        site = typical.surface[rows] + offset, np.maximum(typical.width[rows] * narrowing * widening, _LEAST_WIDTH_C)
        trust = np.interp(days, (_FRESH_DAYS, _STALE_DAYS), (1, 0)) * ~_has_drifted(errors, usable)
        estimates = Estimates(otherwise.surface.copy(), otherwise.width.copy())
        for values, of_site in zip(estimates, site, strict=True):
            values[rows] += trust * (of_site - values[rows])
        return estimates

    def _samples(self) -> Samples:
        self.state.samples = padded(self.state.samples, self.network.size, 0)
        return self.state.samples

    def _described(self, features: Columns, typical: Estimates) -> Samples:
        samples, air = np.zeros(len(typical.surface), _SAMPLE), column_of(features, AIR)
        nearest = np.digitize(column_of(features, "near.nearest_km"), (SAME_PLACE_KM, _FAR_NEIGHBOUR_KM, np.inf))
        above_air = np.where(np.isnan(air), column_of(features, "air_temp.near_gap"), typical.surface - air)
        samples["step"], samples["sources"] = self.network.step, 2 * nearest + np.isnan(air)
        samples["above_air"], samples["width"] = np.nan_to_num(above_air), typical.width
        return samples


def _fitted(samples: Samples, usable: Mask, now: Samples) -> tuple[Floats, Floats]:
    """Each site's offset now, and the errors of its fit: a damped regression with Huber's weights."""
    terms, offsets = _terms(samples["step"], samples["above_air"]), samples["offset"].astype(float)
    weights, damping = usable.astype(float), _DAMPING * np.eye(terms.shape[-1])
    for _ in range(4):
        weighted = (terms * weights[..., None]).transpose(0, 2, 1)
        slopes = np.linalg.solve(weighted @ terms + damping, weighted @ offsets[..., None])
        errors = offsets - (terms @ slopes)[..., 0]
        weights = usable / np.maximum(np.abs(errors) / _OUTLIER_C, 1)
    # The fit is not followed into weather that it has not seen.
    above_air = now["above_air"].clip(*(_quantile(samples["above_air"], usable, end) for end in (0, 1)))
    return (_terms(now["step"], above_air) * slopes[..., 0]).sum(axis=1), errors


def _terms(steps: NDArray[np.int32], above_air: Floats) -> Floats:
    angle = 2 * np.pi * (steps % _DAY_STEPS) / _DAY_STEPS
    daily = np.stack([np.ones_like(angle), np.cos(angle), np.sin(angle)], axis=-1)
    return np.concatenate([daily, daily * above_air[..., None] / 3], axis=-1)


def _has_drifted(errors: Floats, usable: Mask) -> Mask:
    """Whether the last samples lie apart from the first, by more than the weather alone would move them."""
    rank, count = usable.cumsum(axis=1), usable.sum(axis=1, keepdims=True)
    first, last = usable & (rank <= count / 3), usable & (rank > count - np.minimum(_DRIFT_SAMPLES, count / 3))
    moved = _quantile(errors, last, 0.5) - _quantile(errors, first, 0.5)
    return np.asarray(np.abs(moved) > _DRIFT_C + _quantile(np.abs(np.diff(errors)), usable[:, 1:], 0.5) / 2)


def _quantile(values: Floats, chosen: Mask, share: float) -> Floats:
    """Of each row's chosen values. `np.nanquantile` would loop over the rows in Python."""
    position = (share * (chosen.sum(axis=1) - 1)).round().astype(np.intp)
    return np.asarray(np.sort(np.where(chosen, values, np.inf), axis=1)[np.arange(len(values)), position])
