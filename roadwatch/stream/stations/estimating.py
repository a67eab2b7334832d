"""The present surface temperature of the stations that do not measure it."""

import numpy as np

from roadwatch.models.pavement.estimator import Estimates, SurfaceEstimator
from roadwatch.models.pavement.estimator_features import estimator_features
from roadwatch.models.pavement.model import PavementModel
from roadwatch.models.pavement.network import MAX_AGE_S, Network
from roadwatch.telemetry.readings import Mask


def estimate_surfaces(model: PavementModel, network: Network, wanted: Mask) -> Estimates:
    """For each station of the network. A silent one gets none, although its neighbours could give it one."""
    estimates = Estimates(np.full(network.size, np.nan), np.full(network.size, np.nan))
    reporting = ~np.isnan(network.now("air_temp")) | (network.time - network.state.heard <= MAX_AGE_S)
    if len(stations := np.flatnonzero(wanted & reporting)):
        features = estimator_features(network.window(), stations)
        estimates.surface[stations], estimates.width[stations] = (model.estimator or SurfaceEstimator()).predict(
            features
        )
    return estimates
