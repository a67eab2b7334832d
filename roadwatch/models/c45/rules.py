"""A tree read as IF-THEN rules, one for each leaf, and the rules behind a prediction."""

import math

from msgspec import Struct

from roadwatch.models.c45.tree import LEAF, Label, Tree, likeliest
from roadwatch.telemetry.readings import Floats


def number(value: float) -> str:
    """The shortest text that reads back as the same value."""
    return repr(float(value)).removesuffix(".0")


class Condition(Struct, frozen=True, omit_defaults=True):
    """The feature equals `category`; or, where that is None, `above < feature <= at_most`."""

    feature: str
    category: str | None = None
    above: float = -math.inf
    at_most: float = math.inf

    def holds(self, value: str | float | None) -> bool:
        """Never for a missing value."""
        if self.category is not None or value is None or isinstance(value, str):
            return value is not None and value == self.category
        return self.above < value <= self.at_most

    @property
    def outcome(self) -> str:
        """Of a single test: "= sunny", "<= 75" or "> 75"."""
        if self.category is not None:
            return f"= {self.category}"
        return f"> {number(self.above)}" if self.at_most == math.inf else f"<= {number(self.at_most)}"

    def __str__(self) -> str:
        is_interval = math.isfinite(self.above) and math.isfinite(self.at_most)
        return f"{number(self.above) + ' < ' if is_interval else ''}{self.feature} {self.outcome}"


class Rule(Struct, frozen=True):
    conditions: tuple[Condition, ...]
    label: Label
    cases: float  # the training cases that it covers; fractional where values were missing
    confidence: float  # the share of those that have the label
    leaf: int

    def __str__(self) -> str:
        body = f"IF {' AND '.join(map(str, self.conditions))} THEN" if self.conditions else "ALWAYS"
        basis = f"{self.confidence:.0%} of {number(round(self.cases, 1))} cases"
        return f"{body} {self.label} ({basis if self.cases else 'no cases; as the node above'})"


class Explanation(Struct, frozen=True):
    """Each rule that a row follows, with its share of the row. There are several only if a tested value is missing."""

    label: Label
    probability: float
    paths: list[tuple[float, Rule]]

    def __str__(self) -> str:
        if len(self.paths) == 1:
            return str(self.paths[0][1])
        lines = (f"  {share:.0%} by {rule}" for share, rule in self.paths)
        return "\n".join([f"{self.label} ({self.probability:.0%}); a value is missing, so the row is shared:", *lines])


def branch_condition(tree: Tree, node: int) -> Condition:
    """What leads to a node from its parent."""
    parent = tree.parent[node]
    feature, branch = tree.features[tree.feature[parent]], node - tree.first_child[parent]
    if feature.categories is not None:
        return Condition(feature.name, feature.categories[branch])
    threshold = float(tree.threshold[parent])
    return Condition(feature.name, above=threshold) if branch else Condition(feature.name, at_most=threshold)


def rule_at(tree: Tree, leaf: int) -> Rule:
    """Tests of the same number merge into one interval."""
    path = []
    node = leaf
    while node:
        path.append(branch_condition(tree, node))
        node = tree.parent[node]
    merged: dict[str, Condition] = {}
    for new in reversed(path):
        old = merged.get(new.feature, new)
        merged[new.feature] = Condition(
            new.feature, new.category, max(old.above, new.above), min(old.at_most, new.at_most)
        )
    label = tree.majority[leaf]
    confidence = float(tree.probabilities[leaf, label])
    return Rule(tuple(merged.values()), tree.classes[label], float(tree.cases[leaf]), confidence, leaf)


def rules_of(tree: Tree) -> list[Rule]:
    """Those that cover any training case, the widest first."""
    leaves = ((tree.feature == LEAF) & (tree.cases > 0)).nonzero()[0].tolist()
    return sorted((rule_at(tree, leaf) for leaf in leaves), key=lambda rule: -rule.cases)


def explain(tree: Tree, values: Floats) -> list[Explanation]:
    rows, leaves, shares = (array.tolist() for array in tree.descend(values))
    rules = {leaf: rule_at(tree, leaf) for leaf in set(leaves)}
    probabilities = tree.predict_proba(values)
    explanations = [
        Explanation(tree.classes[label], float(probabilities[row, label]), [])
        for row, label in enumerate(likeliest(probabilities))
    ]
    for share, row, leaf in sorted(zip(shares, rows, leaves, strict=True), reverse=True):
        explanations[row].paths.append((share, rules[leaf]))
    return explanations
