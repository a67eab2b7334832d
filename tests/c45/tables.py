"""Simulated tables for the tests and the benchmark."""

import numpy as np
import pandas as pd


def mixed_table(n_rows, missing=0.0, seed=0):
    """Ten numbers and ten categories of 2 to 11 values; three classes follow seven of them, with noise."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(10, n_rows)).round(3)
    codes = [random.integers(0, size, n_rows) for size in range(2, 12)]
    signal = numbers[0] + numbers[1] * numbers[2] + np.sin(2 * numbers[3]) + codes[0] - (codes[3] % 2) + codes[6] / 4
    classes = np.digitize(signal + random.normal(scale=0.7, size=n_rows), [0.1, 1.7])
    frame = pd.DataFrame(
        {f"number{i}": column for i, column in enumerate(numbers)}
        | {f"kind{i}": pd.Categorical.from_codes(c, list("abcdefghijk")[: i + 2]) for i, c in enumerate(codes)}
    )
    target = pd.Series(pd.Categorical.from_codes(classes, ["low", "middle", "high"]))
    return frame.mask(random.random(frame.shape) < missing), target
