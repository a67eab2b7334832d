"""The present surface temperature of the stations that do not measure it."""

from typing import NamedTuple

import numpy as np

from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.model import PavementModel
from roadwatch.models.pavement.network import Network
from roadwatch.telemetry.readings import Floats, Mask

_ESTIMATE_MAE = 2.0  # °C, assumed for an estimator that has no score
_WIDTH_PER_MAE = 1.6  # four errors in five are under this many times the mean


class Estimates(NamedTuple):
    """For each station of a network; NaN where there is none."""

    surface: Floats
    width: Floats  # half that of the 80% interval


def estimate_surfaces(model: PavementModel, network: Network, wanted: Mask) -> Estimates:
    estimates = Estimates(np.full(network.size, np.nan), np.full(network.size, np.nan))
    wanted = wanted & ~np.isnan(network.now("air_temp"))
    if model.estimator and wanted.any():
        estimates.surface[wanted] = model.estimator.predict({name: network.now(name)[wanted] for name in CANDIDATES})
        estimates.width[wanted] = _WIDTH_PER_MAE * np.nan_to_num(model.estimator.mae, nan=_ESTIMATE_MAE)
    return estimates
