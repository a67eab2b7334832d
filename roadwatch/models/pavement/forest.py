"""Applies XGBoost's trees. Its own `inplace_predict` spends half a millisecond on each call, however few the rows."""

from typing import Any

import msgspec
import numpy as np
import xgboost
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement.arrays import Values

# A leaf has no `left` child, and its value is in `split`. A right child follows its left one.
_NODE = np.dtype([("left", "i4"), ("column", "i4"), ("split", "f4"), ("missing_goes_left", "i4")])


class Forest:
    def __init__(self, booster: xgboost.Booster) -> None:
        self._booster, learner = booster, msgspec.json.decode(booster.save_raw("json"))["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        sizes = [len(tree["left_children"]) for tree in trees]
        self._roots, self._nodes = np.cumsum([0, *sizes])[:-1], np.zeros(sum(sizes), _NODE)
        keys = ("left_children", "split_indices", "split_conditions", "default_left")
        for name, key in zip(_NODE.names or (), keys, strict=True):
            self._nodes[name] = [value for tree in trees for value in tree[key]]
        self._start = float(learner["learner_model_param"]["base_score"].strip("[]"))
        self._is_logarithmic = learner["objective"]["name"] == "reg:gamma"

    @classmethod
    def from_bytes(cls, data: bytes) -> "Forest":
        return cls(xgboost.Booster({"nthread": 1}, model_file=bytearray(data)))

    def to_bytes(self) -> bytes:
        return bytes(self._booster.save_raw("ubj"))

    def predict(self, rows: NDArray[Any]) -> Values:
        if rows.shape[1] != self._booster.num_features():
            raise ValueError("the trees were fitted on other features")
        total = _sum_of_leaves(self._nodes, self._roots, np.ascontiguousarray(rows, np.float32))
        return np.asarray(self._start * np.exp(total) if self._is_logarithmic else self._start + total, np.float32)


@cached_jit
def _sum_of_leaves(nodes: NDArray[Any], roots: NDArray[Any], rows: Values) -> Values:
    total = np.zeros(len(rows), np.float32)
    for root in roots:
        for row in range(len(rows)):
            node = nodes[root]
            while node["left"] >= 0:
                value = rows[row, node["column"]]
                goes_right = not node["missing_goes_left"] if np.isnan(value) else value >= node["split"]
                node = nodes[root + node["left"] + goes_right]
            total[row] += node["split"]
    return total
