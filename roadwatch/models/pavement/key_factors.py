"""The weather quantities that govern the road surface's temperature, found from association rules.

A factor is key when it appears in the rules of several surface grades and its own grade changes with them.
Pearson's r is the cross-check: it overrules the rules where the two plainly disagree.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from roadwatch.models.pavement.grades import Edges, Grading
from roadwatch.models.rules.apriori import association_rules
from roadwatch.models.rules.results import RuleSet

SURFACE = "surface_temp"
CANDIDATES = ("air_temp", "dew_point", "humidity", "pressure", "wind_speed", "precipitation", "visibility")

MIN_SUPPORT, MIN_CONFIDENCE, MAX_BODY = 0.003, 0.8, 4
MIN_HOURS = 20  # that a rule or a factor must cover: in a short history, 0.003 of the rows is one row
MIN_COVERAGE = 0.1
MIN_SHIFT = 1.0  # grades
NEGLIGIBLE_R, STRONG_R = 0.1, 0.5


@dataclass(frozen=True)
class Factor:
    name: str
    coverage: float  # the share of rows that have it
    pearson_r: float
    mean_grades: dict[int, float]  # by surface grade: its mean grade in those rules, weighted by their support

    @property
    def shift(self) -> float:
        """How far its grade moves from the coldest surface grade whose rules have it to the warmest."""
        grades = self.mean_grades
        return grades[max(grades)] - grades[min(grades)] if len(grades) > 1 else np.nan

    @property
    def is_key(self) -> bool:
        return abs(self.pearson_r) >= (NEGLIGIBLE_R if abs(self.shift) >= MIN_SHIFT else STRONG_R)


@dataclass(frozen=True)
class Selection:
    factors: list[Factor]  # the candidates that the network measures
    gradings: dict[str, Grading]
    rules: RuleSet  # their items are (field, grade)
    min_support: float

    @property
    def key(self) -> list[str]:
        """Where no factor qualifies, the best correlated one."""
        key = [factor.name for factor in self.factors if factor.is_key]
        return key if key or not self.factors else [max(self.factors, key=lambda f: abs(f.pearson_r)).name]


def select_factors(hourly: pd.DataFrame, edges: Edges) -> Selection:
    """`hourly` has `surface_temp` and any of `CANDIDATES`. A row takes part with whatever sensors it has."""
    rows = hourly.dropna(subset=SURFACE)
    measured = [name for name in CANDIDATES if name in rows and _is_usable(rows[name], rows[SURFACE])]
    gradings = {name: Grading.of(name, rows[name].to_numpy(float), edges) for name in [*measured, SURFACE]}
    graded = pd.DataFrame({name: grading.grade(rows[name].to_numpy(float)) for name, grading in gradings.items()})
    min_support = max(MIN_SUPPORT, MIN_HOURS / max(len(rows), MIN_HOURS))
    rules = association_rules(graded, SURFACE, min_support, MIN_CONFIDENCE, max_body=MAX_BODY)
    factors = [
        Factor(name, float(rows[name].notna().mean()), rows[name].corr(rows[SURFACE]), _mean_grades(name, rules))
        for name in measured
    ]
    return Selection(factors, gradings, rules, min_support)


def _is_usable(values: "pd.Series[float]", surface: "pd.Series[float]") -> bool:
    present = values.notna()
    if present.sum() < max(MIN_HOURS, MIN_COVERAGE * len(values)):
        return False
    return bool(values.min() < values.max() and surface[present].min() < surface[present].max())


def _mean_grades(name: str, rules: RuleSet) -> dict[int, float]:
    grade_of_item = np.array([*(grade if field == name else np.nan for field, grade in rules.items), np.nan])
    grades = np.fmax.reduce(grade_of_item[rules.bodies], axis=1)
    means = {}
    for head, (_, surface_grade) in enumerate(rules.heads):
        chosen = (rules.head == head) & ~np.isnan(grades)
        if chosen.any():
            means[int(surface_grade)] = float(np.average(grades[chosen], weights=rules.count[chosen]))
    return means
