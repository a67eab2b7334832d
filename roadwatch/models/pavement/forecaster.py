"""The forecaster: the change of the surface temperature at each of the next 24 hours, and its likely error.

A linear model gives the sun's daily cycle, and extrapolates to seasons that it has not seen. Gradient-boosted trees add
non-linear effects, such as the plateau at 0 °C. They are fitted at a few leads, the anchors, and interpolated between.
"""

from dataclasses import asdict, dataclass
from typing import Any

import msgspec
import numpy as np
import xgboost

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.features import LEADS, Features
from roadwatch.models.pavement.inputs import Imputer, Inputs
from roadwatch.telemetry.errors import InputError

VERSION = 1
ANCHORS = [1, 2, 3, 6, 9, 12, 18, 24]
SCORED_LEADS = (1, 3, 6, 12, 24)
AT_ANCHORS = np.array(ANCHORS) - 1
BETWEEN_ANCHORS = np.stack([np.interp(LEADS, ANCHORS, row) for row in np.eye(len(ANCHORS))], axis=1).astype(np.float32)
# The trees and the full linear model err on different days, so a mix beats either. At long leads, trees overfit.
TREE_SHARE = np.interp(LEADS, [12, 24], [0.5, 0.25]).astype(np.float32)[:, None]
_DESCRIPTION = "forecaster.json"
_BOOSTERS = [*(f"change_{lead}h.ubj" for lead in ANCHORS), "spread.ubj"]


def linear_change(inputs: Inputs, weights: Values) -> Values:
    """`weights` has a row for each lead, under any leading axes, and a column for each of the inputs' terms."""
    change, start = np.zeros((*weights.shape[:-1], len(inputs)), np.float32), 0
    for by_lead, rows, *_ in inputs.terms():
        change += by_lead * (weights[..., start : start + len(rows)] @ rows)
        start += len(rows)
    return change


@dataclass(frozen=True)
class Forecaster:
    imputer: Imputer
    linear: Values  # the weights of the full linear model, and of the core one that the trees add to
    trees: list[xgboost.Booster]  # for each anchor
    spread: xgboost.Booster  # half the width of the 80% interval, at any anchor

    def predict(self, features: Features) -> tuple[Values, Values]:
        """The change and the interval's half width, with a row for each lead."""
        inputs = Inputs(features, self.imputer)
        full, core = linear_change(inputs, self.linear)
        matrices = inputs.for_trees(ANCHORS, full, core)
        residuals = np.stack(
            [trees.inplace_predict(matrix) for trees, matrix in zip(self.trees, matrices, strict=True)]
        )
        spread = self.spread.inplace_predict(matrices.reshape(-1, matrices.shape[2])).reshape(residuals.shape)
        return full + TREE_SHARE * (core + BETWEEN_ANCHORS @ residuals - full), BETWEEN_ANCHORS @ spread

    def to_files(self) -> dict[str, bytes]:
        description = {"version": VERSION, "filler": asdict(self.imputer), "linear": self.linear}
        files = {_DESCRIPTION: msgspec.json.encode(description, enc_hook=np.ndarray.tolist)}
        boosters = zip(_BOOSTERS, (*self.trees, self.spread), strict=True)
        return files | {name: bytes(booster.save_raw("ubj")) for name, booster in boosters}

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> "Forecaster":
        description: dict[str, Any] = msgspec.json.decode(files.get(_DESCRIPTION, b"{}"))
        if (version := description.get("version")) != VERSION:
            raise InputError(f"the pavement bundle has version {version}, not {VERSION}: train again")
        saved = description["filler"]
        # One thread: these batches are small, and idle threads would spin beside the worker.
        *trees, spread = (xgboost.Booster({"nthread": 1}, model_file=bytearray(files[name])) for name in _BOOSTERS)
        imputer = Imputer(saved["names"], *(np.array(saved[name]) for name in ("mean", "scale", "precision")))
        return cls(imputer, np.array(description["linear"], np.float32), trees, spread)
