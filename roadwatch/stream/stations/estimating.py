"""The present surface temperature of the stations that do not measure it."""

import numpy as np

from roadwatch.models.pavement.estimator import Estimates, SurfaceEstimator
from roadwatch.models.pavement.estimator_features import REACH_KM, estimator_features
from roadwatch.models.pavement.model import PavementModel
from roadwatch.models.pavement.network import Network
from roadwatch.telemetry.readings import Mask


def estimate_surfaces(model: PavementModel, network: Network, wanted: Mask) -> Estimates:
    """For each station of the network; NaN where none is wanted, or there is nothing to go by."""
    estimates = Estimates(np.full(network.size, np.nan), np.full(network.size, np.nan))
    # A station that gets no estimate is asked for again at every step, so the hopeless ones are ruled out cheaply.
    possible = ~np.isnan(network.now("air_temp")) | (network.neighbours.km[:, 1:2] <= REACH_KM).any(axis=1)
    if len(stations := np.flatnonzero(wanted & possible)):
        estimator, features = model.estimator or SurfaceEstimator(), estimator_features(network.window(), stations)
        estimates.surface[stations], estimates.width[stations] = estimator.predict(features)
    return estimates
