"""A tree read as IF-THEN rules, one for each leaf, and the rules behind a prediction."""

from msgspec import Struct

from roadwatch.models.c45.tree import LEAF, Label, Tree, likeliest
from roadwatch.telemetry.readings import Floats


def number(value: float) -> str:
    """The shortest text that reads back as the same value."""
    return repr(float(value)).removesuffix(".0")


class Condition(Struct, frozen=True, omit_defaults=True):
    """The feature equals `category`; or, where that is None, `above < feature <= at_most`, of which one may be None."""

    feature: str
    category: str | None = None
    above: float | None = None
    at_most: float | None = None

    def holds(self, value: str | float | None) -> bool:
        """Never for a missing value."""
        if self.category is not None or value is None or isinstance(value, str):
            return value is not None and value == self.category
        return (self.above is None or value > self.above) and (self.at_most is None or value <= self.at_most)

    def __str__(self) -> str:
        if self.at_most is not None:
            return f"{'' if self.above is None else number(self.above) + ' < '}{self.feature} <= {number(self.at_most)}"
        return f"{self.feature} = {self.category}" if self.above is None else f"{self.feature} > {number(self.above)}"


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
        above = max((bound for bound in (old.above, new.above) if bound is not None), default=None)
        at_most = min((bound for bound in (old.at_most, new.at_most) if bound is not None), default=None)
        merged[new.feature] = Condition(new.feature, new.category, above, at_most)
    label = tree.majority[leaf]
    confidence = float(tree.probabilities[leaf, label])
    return Rule(tuple(merged.values()), tree.classes[label], float(tree.cases[leaf]), confidence, leaf)


def rules_of(tree: Tree) -> list[Rule]:
    """The rules that cover any training case, those that cover most first."""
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
