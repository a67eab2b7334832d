"""Algorithms, features and detectors, with no I/O.

Names are exported lazily, so that the agent can use the detectors without loading scikit-learn or numba.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "C45Classifier": "c45.classifier",
    "frequent_itemsets": "rules.apriori",
    "association_rules": "rules.apriori",
    "IncrementalMiner": "rules.incremental",
    "ELMClassifier": "elm.elm",
    "KELMClassifier": "elm.kernel_elm",
    "DELMClassifier": "elm.discriminative_elm",
    "GeneticSelector": "elm.genetic_selector",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
