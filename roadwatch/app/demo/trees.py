"""Trains the demo's drivers' trees on the same drivers' simulated past, in a process of its own."""

import os
import sys
from pathlib import Path

from roadwatch.app.demo.traffic import FLEET, START, STATIONS, simulated_fleet
from roadwatch.app.recordings import Recording
from roadwatch.app.train import fit
from roadwatch.edge.simulator.network import Network
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.store.bundles import Bundles


def _train_trees(models: Path) -> None:

    settings = GroupSettings()
    seconds = settings.trees.min_hours * 3600  # the least that gives each driver a tree of their own
    readings = simulated_fleet(Network(STATIONS), START - seconds).drive(seconds)
    Bundles(models).promote(fit("drivers", Recording(readings, ResolvedSettings(settings)), FLEET), FLEET)


if __name__ == "__main__":
    os.nice(10)
    _train_trees(Path(sys.argv[1]))
