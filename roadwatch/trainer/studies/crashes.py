"""Crash records as the studies use them: categorical factors, a severity and a group for each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadwatch.telemetry.errors import InputError
from roadwatch.trainer.studies.columns import Factor
from roadwatch.trainer.studies.splits import Indices, folds

_MIN_GROUPS = 5  # of each class in the training rows, so that every inner fold can learn it


@dataclass(frozen=True)
class Crashes:
    factors: pd.DataFrame
    severity: Factor  # named for its column
    groups: Indices  # rows with one number never fall on both sides of a split

    def __len__(self) -> int:
        return len(self.groups)

    @property
    def target(self) -> str:
        return str(self.severity.name)

    @property
    def classes(self) -> list[str]:
        return list(self.severity.cat.categories)

    @cached_property
    def codes(self) -> Indices:
        return np.asarray(self.severity.cat.codes, np.intp)

    def take(self, rows: Indices) -> "Crashes":
        return Crashes(self.factors.iloc[rows], self.severity.iloc[rows], self.groups[rows])

    def hold_out(self, one_in: int, random: np.random.Generator) -> tuple["Crashes", "Crashes"]:
        """The training and the test rows."""
        train, test = map(self.take, folds(self.codes, self.groups, one_in, random)[0])
        for code, name in enumerate(self.classes):
            if len(set(train.groups[train.codes == code])) < _MIN_GROUPS or code not in test.codes:
                raise InputError(
                    f"the rows of {name!r} fall in too few groups to train on some and test on others: "
                    "give --group a column that names the crash, or --merge the class with another"
                )
        return train, test

    def dummies(self) -> NDArray[np.float32]:
        """k - 1 columns for each factor. Every part of the table has the same, whichever categories it holds."""
        columns = (values.cat for _, values in self.factors.items())
        return np.hstack([np.eye(len(column.categories), dtype=np.float32)[column.codes, 1:] for column in columns])

    def factor_of_dummies(self) -> Indices:
        sizes = [len(values.cat.categories) - 1 for _, values in self.factors.items()]
        return np.repeat(np.arange(len(sizes)), sizes)
