"""Chooses the constants that the labelled runs can decide, and scores that choice by leaving whole runs out.

python -m benchmarks.manoeuvre_search [DATA_FOLDER]
"""

import sys
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.ndimage import uniform_filter

from benchmarks.labelled_runs import CHANGES, SETS, LabelledRuns
from benchmarks.manoeuvres import curitiba_trips, harsh
from roadwatch.models.driving import manoeuvres, pushes
from tests.driving.phones import phone

SHARES = 1.0, 0.8, 0.75, 0.7  # for `manoeuvres.SUDDEN_SHARE`
GRID = {(pushes, "LONE_SHORTEST_S"): (0.25, 0.35, 0.45), (pushes, "SETTLED_S"): (2.0, 3.0, 4.0, 5.0, 6.0)}
# A choice is judged on all of these, so that it does not rest on one sensor's rate or mounting.
VERSIONS = {"as recorded": lambda readings, random: readings} | {
    name: CHANGES[name] for name in ("at 10 Hz with jitter", "turned, with gravity")
}


def affordable_shares(data, runs):
    """The labelled runs hold little ordinary driving, so a share that doubles the alerts in Curitiba is left out.

    It is judged with the shortest push in the grid, which raises the most.
    """
    vibration, alerts = runs.vibration("ferreira"), {}
    trips = [phone(truth, vibration=vibration, gravity=False) for _, truth in curitiba_trips(data)]
    for share in SHARES:
        with patch.object(manoeuvres, "SUDDEN_SHARE", share), patch.object(pushes, "LONE_SHORTEST_S", 0.25):
            alerts[share] = sum(len(harsh(trip)) for trip in trips)
    print("Alerts from a simulated accelerometer alone in Curitiba, by share:", alerts)
    return [share for share in SHARES if alerts[share] < 2 * alerts[1.0]]


def counts_with(runs, constants):
    with ExitStack() as patches:
        for (module, name), value in constants:
            patches.enter_context(patch.object(module, name, value))
        return [runs.counts(change) for change in VERSIONS.values()]


def best(runs, counts, kept, shape):
    """The place of the choice whose neighbourhood in the grid has the highest mean F1 over the kept runs."""
    scores = [np.mean([runs.f1(version, kept) for version in choice]) for choice in counts]
    return int(np.argmax(uniform_filter(np.reshape(scores, shape), 3, mode="nearest")))


def main():
    data = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared" / "data"
    runs = LabelledRuns(data)
    grid = {(manoeuvres, "SUDDEN_SHARE"): affordable_shares(data, runs)} | GRID
    choices, shape, numbers = list(product(*grid.values())), list(map(len, grid.values())), np.arange(len(runs.runs))
    # By choice, version and run:
    counts = np.array([counts_with(runs, zip(grid, values, strict=True)) for values in choices])
    print(*(name for _, name in grid), f"-> F1 of {' and '.join(SETS)}:", " | ".join(VERSIONS))
    for values, choice in zip(choices, counts, strict=True):
        print(" ", *values, "->", *(runs.f1(version).round(2) for version in choice))
    shipped = tuple(getattr(module, name) for module, name in grid)
    print(f"Chosen on all runs: {choices[best(runs, counts, numbers, shape)]}; shipped: {shipped}")
    held_out = np.stack([counts[best(runs, counts, numbers != run, shape), :, run] for run in numbers], axis=1)
    print("Each run scored with the constants chosen on the others (target: 0.80 on each set, as recorded)")
    for name, version in zip(VERSIONS, held_out, strict=True):
        print(f"  {name}:", runs.f1(version).round(2))


if __name__ == "__main__":
    main()
