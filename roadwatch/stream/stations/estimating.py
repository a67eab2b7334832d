"""The present surface temperature of the stations that do not measure it."""

from collections.abc import Callable

import numpy as np

from roadwatch.models.pavement.estimator import Estimates
from roadwatch.models.pavement.estimator_features import REACH_KM, estimator_features
from roadwatch.models.pavement.model import Models
from roadwatch.models.pavement.network import STEPS_PER_HOUR, Network
from roadwatch.models.pavement.site_offsets import SiteOffsets
from roadwatch.telemetry.readings import Mask


class Estimating:
    """The sites' offsets are from the starter's estimate, so that they still hold after each retraining."""

    def __init__(self, network: Network, starter: Callable[[], Models]) -> None:
        self.network, self.sites, self._starter = network, SiteOffsets(network), starter

    def learn(self) -> None:
        if self.network.step % STEPS_PER_HOUR:
            return
        self.sites.drop_suspect_samples()
        if len(slots := self.sites.due()):
            features = estimator_features(self.network.window(), slots)
            self.sites.learn(slots, features, self._starter().estimator.predict(features))

    def surfaces(self, models: Models, wanted: Mask) -> Estimates:
        """For each station of the network; NaN where none is wanted, or there is nothing to go by."""
        network = self.network
        estimates = Estimates(np.full(network.size, np.nan), np.full(network.size, np.nan))
        # A station that gets no estimate is asked for again at every step, so the hopeless ones are ruled out cheaply.
        possible = ~np.isnan(network.now("air_temp")) | (network.neighbours.km[:, 1:2] <= REACH_KM).any(axis=1)
        if len(slots := np.flatnonzero(wanted & possible)):
            features = estimator_features(network.window(), slots)
            found = models.estimator.predict(features)
            if self.sites.has_samples(slots):
                typical = found if models.is_starter else self._starter().estimator.predict(features)
                found = self.sites.correct(slots, features, typical, found)
            estimates.surface[slots], estimates.width[slots] = found
        return estimates
