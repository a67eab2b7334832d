"""The model bundles that a worker's groups use, each read once."""

import logging
from dataclasses import replace
from functools import lru_cache

from roadwatch.models.bundle import Bundle, BundleKind
from roadwatch.store.bundles import Bundles, load_bundle
from roadwatch.stream.canary import Canary
from roadwatch.telemetry.errors import RoadwatchError

log = logging.getLogger(__name__)


class BundleCache:
    def __init__(self, bundles: Bundles) -> None:
        self._bundles = bundles
        self._read = lru_cache(maxsize=8)(self._read_checked)
        self._failed: set[tuple[BundleKind, str]] = set()
        self._log_once = lru_cache(maxsize=100)(log.error)
        self.canary = Canary(self.load)

    def load(self, kind: BundleKind, bundle_id: str) -> Bundle | None:
        """None for a bundle that cannot be used. It is read again after `retry_failed`."""
        if (kind, bundle_id) not in self._failed:
            try:
                return self._read(kind, bundle_id)
            except Exception as error:  # the models' libraries have no common type of error
                self._log_once("The %s bundle %s is not used: %s", kind, bundle_id, str(error))
                self._failed.add((kind, bundle_id))
        return None

    def retry_failed(self) -> None:
        self._failed.clear()

    def choose(self, kind: BundleKind, group: str, present: str | None) -> str | None:
        """The id of the group's live bundle if that is usable, and otherwise `present`. None is the built-in model."""
        try:
            live = self._bundles.live_id(kind, group)
        except RoadwatchError as error:
            self._log_once("%s. The present models stay in use.", str(error))
            return present
        return live if live in (None, present) or self.load(kind, live or "") else present

    def _read_checked(self, kind: BundleKind, bundle_id: str) -> Bundle:
        """Sound checksums do not show that this release can read the models, so they are parsed too."""
        bundle = load_bundle(self._bundles.folder(kind, bundle_id))
        if kind == "pavement":
            from roadwatch.models.pavement.model import PavementModel

            PavementModel.of(bundle)
        else:
            from roadwatch.models.driving.risk_trees.trees import FleetTrees

            FleetTrees.from_bundle(bundle)
        return replace(bundle, stored_as=bundle_id)
