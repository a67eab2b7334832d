"""Chooses the constants that the labelled runs can decide, and scores that choice by leaving whole runs out.

python -m benchmarks.manoeuvre_search [DATA_FOLDER]
"""

import sys
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.labelled_runs import CHANGES, SETS, LabelledRuns
from roadwatch.models.driving import manoeuvres, pushes

GRID = {
    (manoeuvres, "SUDDEN_SHARE"): (1.0, 0.8, 0.7, 0.6),
    (pushes, "LONE_SHORTEST_S"): (0.25, 0.35, 0.45),
    (pushes, "SETTLED_S"): (2.0, 3.0, 5.0, 8.0),
}
# A choice is judged on all of these, so that it does not rest on one sensor's rate or mounting.
VERSIONS = {"as recorded": lambda readings, random: readings} | {
    name: CHANGES[name] for name in ("at 10 Hz with jitter", "turned, with gravity")
}


def counts_with(runs, values):
    with ExitStack() as patches:
        for (module, name), value in zip(GRID, values, strict=True):
            patches.enter_context(patch.object(module, name, value))
        return [runs.counts(change) for change in VERSIONS.values()]


def best(runs, counts, kept):
    """The place of the choice with the highest mean F1 over the kept runs."""
    return int(np.argmax([np.mean([runs.f1(version, kept) for version in choice]) for choice in counts]))


def main():
    runs = LabelledRuns(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2] / "shared" / "data")
    choices, numbers = list(product(*GRID.values())), np.arange(len(runs.runs))
    counts = np.array([counts_with(runs, values) for values in choices])  # by choice, version and run
    print(*(name for _, name in GRID), f"-> F1 of {' and '.join(SETS)}:", " | ".join(VERSIONS))
    for values, choice in zip(choices, counts, strict=True):
        print(" ", *values, "->", *(runs.f1(version).round(2) for version in choice))
    shipped = tuple(getattr(module, name) for module, name in GRID)
    print(f"Chosen on all runs: {choices[best(runs, counts, numbers)]}; shipped: {shipped}")
    held_out = np.stack([counts[best(runs, counts, numbers != run), :, run] for run in numbers], axis=1)
    print("Each run scored with the constants chosen on the others (target: 0.80 on each set, as recorded)")
    for name, version in zip(VERSIONS, held_out, strict=True):
        print(f"  {name}:", runs.f1(version).round(2))


if __name__ == "__main__":
    main()
