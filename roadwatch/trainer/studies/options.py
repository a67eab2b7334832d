"""The studies' options. The commands take their defaults from here, so this module imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class TableOptions:
    files: Sequence[Path]
    target: str
    bins: int = 4
    map: Path | None = None
    where: Sequence[str] = ()
    merge: Sequence[str] = ()
    join: Sequence[str] = ()
    group: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()


@dataclass(frozen=True)
class RuleOptions:
    importance: Literal["splits", "gain"] = "splits"
    factors: int | None = None  # None: as many as cross-validation favours
    support: float = 0.01
    confidence: float = 0.1
    max_conditions: int = 4  # 0: any number
    strong_support: float = 0.1
    strong_confidence: float = 0.75
    seed: int = 0


@dataclass(frozen=True)
class FactorOptions:
    per_class: int = 600
    runs: int = 20
    seed: int = 0
