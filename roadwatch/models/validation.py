"""Checks of the scikit-learn estimators' parameters and sample weights.

An estimator is a dataclass whose fields are its parameters, and each field's type states the values that it allows.
"""

import sys
from dataclasses import fields
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Meta
from sklearn.utils.validation import check_array

from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
NonNegative = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Share = Annotated[float, Meta(ge=0, le=1)]
Seed: TypeAlias = Any  # an int, a RandomState or None, which scikit-learn's `check_random_state` checks


def check_parameters(estimator: Any) -> None:
    for field in fields(estimator):
        value = getattr(estimator, field.name)
        try:
            msgspec.convert(value.item() if isinstance(value, np.generic) else value, field.type)
        except msgspec.ValidationError as error:
            raise InputError(f"{type(estimator).__name__} cannot take {field.name}={value!r}. {error}") from None


def checked_weights(sample_weight: Any, rows: int) -> Floats:
    """A weight for each row. None is 1 for all, and a single number is the same for all."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(rows, 1 if sample_weight is None else sample_weight)
    weights: Floats = check_array(sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has the shape {weights.shape}, and there are {rows} rows")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must have no negative number, and at least one that is not zero")
    return weights
