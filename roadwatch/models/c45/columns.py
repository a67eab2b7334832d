"""A DataFrame's columns as the numbers and categories that a tree tests."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from roadwatch.models.c45.tree import Feature
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_TIMES = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}
_TRUTHS = {"0": "False", "1": "True"}  # a boolean column that comes back as numbers, as from SQL
# A text column with more distinct values than both of these is taken for an identifier.
_IDENTIFIER_VALUES, _IDENTIFIER_SHARE = 100, 0.3


def _category(value: Any) -> str:
    """3 and 3.0 are one category: pandas turns whole numbers into floats wherever one is missing."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def describe(name: str, column: "pd.Series[Any]") -> Feature:
    """A feature with no categories is never tested."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in _TIMES or kind == "complex":
        raise InputError(f"column {name!r} holds {kind} values: turn it into numbers or categories, or drop it")
    if kind in _NUMBERS:
        return Feature(name)
    seen = column.dropna().unique()
    if len(seen) > max(_IDENTIFIER_VALUES, _IDENTIFIER_SHARE * len(column)):
        warnings.warn(
            f"column {name!r} is left out: with {len(seen):,} different values in {len(column):,} rows "
            "it looks like an identifier or free text",
            stacklevel=4,
        )
        return Feature(name, [])
    names = map(_category, column.cat.categories) if kind == "categorical" else sorted(map(_category, seen))
    return Feature(name, list(dict.fromkeys(names)))


def encode(features: list[Feature], frame: pd.DataFrame) -> Floats:
    """The values as [feature, row]."""
    values = np.empty((len(features), len(frame)))
    for line, feature, (_, column) in zip(values, features, frame.items(), strict=True):
        if feature.categories is not None:
            codes, distinct = pd.factorize(column)
            names = list(map(_category, distinct))
            if set(feature.categories) <= set(_TRUTHS.values()):
                names = [_TRUTHS.get(name, name) for name in names]
            line[:] = feature.encode([*names, None])[codes]  # a missing value's code is -1
            continue
        try:
            line[:] = column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"column {feature.name!r} must hold numbers, as it did in training: {error}") from None
        if np.isinf(line).any():
            raise InputError(f"column {feature.name!r} contains infinity; use NaN for a missing value")
    return values
