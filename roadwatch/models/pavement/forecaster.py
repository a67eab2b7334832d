"""The forecaster: the change of the surface temperature at each of the next 24 hours, and its likely error.

A linear model gives the sun's daily cycle, and extrapolates to seasons that it has not seen. Gradient-boosted trees add
non-linear effects, such as the plateau at 0 °C. A perceptron errs on other days than these do, so it is mixed in.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from roadwatch.models.pavement.arrays import Values
from roadwatch.models.pavement.features import Features
from roadwatch.models.pavement.forest import Forest
from roadwatch.models.pavement.imputer import Imputer
from roadwatch.models.pavement.inputs import Inputs
from roadwatch.models.pavement.leads import ANCHORS, BETWEEN_ANCHORS, LEADS
from roadwatch.models.pavement.perceptron import Perceptron
from roadwatch.telemetry.errors import InputError

VERSION = 2  # 1 had no perceptron
# Both overfit at long leads, where a season holds few independent days.
_TREE_SHARE = np.interp(LEADS, [12, 24], [0.5, 0.25]).astype(np.float32)[:, None]
_NETWORK_SHARE = np.interp(LEADS, [12, 24], [0.55, 0.3]).astype(np.float32)[:, None]
# A perceptron that began as the starter's has seen far more weather than a small network's own models.
_BORROWED_SHARE = np.interp(LEADS, [6, 24], [0.65, 0.95]).astype(np.float32)[:, None]
_DESCRIPTION = "forecaster.json"
_FORESTS = [*(f"change_{lead}h.ubj" for lead in ANCHORS), "spread.ubj"]


def linear_change(inputs: Inputs, weights: Values) -> Values:
    """`weights` has a row for each lead, under any leading axes, and a column for each of the inputs' terms."""
    change, start = np.zeros((*weights.shape[:-1], len(inputs)), np.float32), 0
    for by_lead, rows, *_ in inputs.terms():
        change += by_lead * (weights[..., start : start + len(rows)] @ rows)
        start += len(rows)
    return change


@dataclass(frozen=True)
class ChangeModel:
    imputer: Imputer
    linear: Values  # the weights of the full linear model, and of the core one that the trees add to
    trees: list[Forest]  # for each anchor
    network: Perceptron | None
    borrowed: Imputer | None = None  # the starter's, if the perceptron began as the starter's

    def predict(self, features: Features) -> tuple[Values, Values]:
        """The change with a row for each lead, and the trees' inputs with a matrix for each anchor."""
        inputs = Inputs(features, self.imputer)
        full, core = linear_change(inputs, self.linear)
        matrices = inputs.for_trees(ANCHORS, full, core)
        residuals = np.array([trees.predict(matrix) for trees, matrix in zip(self.trees, matrices, strict=True)])
        change = full + _TREE_SHARE * (core + BETWEEN_ANCHORS @ residuals - full)
        if self.network:
            inputs, share = (
                (Inputs(features, self.borrowed), _BORROWED_SHARE) if self.borrowed else (inputs, _NETWORK_SHARE)
            )
            change += share * (self.network.predict(*inputs.for_network()) - change)
        return change, matrices

    def rough(self, features: Features) -> Values:
        """The perceptron's answer alone, which is nearly as good and far quicker for many cases."""
        assert self.network, "only a model of the first version lacks one"
        return self.network.predict(*Inputs(features, self.borrowed or self.imputer).for_network())


@dataclass(frozen=True)
class Forecaster:
    change: ChangeModel
    spread: Forest  # half the width of the 80% interval, at any anchor

    def predict(self, features: Features) -> tuple[Values, Values]:
        """The change and the interval's half width, with a row for each lead."""
        change, matrices = self.change.predict(features)
        spread = self.spread.predict(matrices.reshape(-1, matrices.shape[2])).reshape(len(ANCHORS), -1)
        return change, BETWEEN_ANCHORS @ spread

    def to_files(self) -> dict[str, bytes]:
        change = self.change
        parts = {"filler": change.imputer.to_dict(), "linear": change.linear, "network": change.network}
        parts["borrowed"] = change.borrowed.to_dict() if change.borrowed else None
        files = {_DESCRIPTION: msgspec.json.encode({"version": VERSION, **parts}, enc_hook=np.ndarray.tolist)}
        forests = zip(_FORESTS, (*self.change.trees, self.spread), strict=True)
        return files | {name: forest.to_bytes() for name, forest in forests}

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> "Forecaster":
        description: dict[str, Any] = msgspec.json.decode(files.get(_DESCRIPTION, b"{}"))
        if (version := description.get("version")) not in (1, VERSION):
            raise InputError(f"the pavement bundle has version {version}, not {VERSION}: train again")
        *trees, spread = (Forest.from_bytes(files[name]) for name in _FORESTS)
        network = Perceptron.from_lists(description["network"]) if description.get("network") else None
        borrowed = Imputer.from_dict(description["borrowed"]) if description.get("borrowed") else None
        imputer, linear = Imputer.from_dict(description["filler"]), np.array(description["linear"], np.float32)
        return cls(ChangeModel(imputer, linear, trees, network, borrowed), spread)
