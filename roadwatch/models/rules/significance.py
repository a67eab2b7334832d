"""Which rules are more than chance, when rows come in clusters and rules overlap.

Every item of a body must contribute: the head has to be commoner with the whole body than in the rows that lack
only that item (Webb's productive rules). Counts are first divided by their design effect (Rao and Scott), so that a
burst of alerts in one cluster weighs about as much as one alert. Rules are tried strongest first, and each is tested
on the rows that stronger ones for its head have not explained, so that one cause gives one rule.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, xlogy

from roadwatch.models.rules.bitsets import NO_ITEM, Bits, Integers, as_mask, count_rows, every_row
from roadwatch.models.rules.results import Rule, RuleSet
from roadwatch.models.rules.transactions import Item, Transactions

Key = tuple[frozenset[Item], Item]  # body and head

MIN_CLUSTERS = 4  # with the body and the head; fewer cannot show how much clusters differ
_ACTIVE_LEVEL = 0.01
_ACTIVE_ADVANTAGE = 1.5  # keeps two nearly equal explanations from alternating
_TRIALS_PER_RULE = 5


class Threshold(NamedTuple):
    """What a rule must reach to be significant."""

    level: float  # the largest p-value
    ratio: float  # the least ratio of the head's rate with the body to its rate without

    def is_met(self, hits: Any, rows: Any, wider_hits: Any, wider_rows: Any, design_effect: float = 1) -> Any:
        """Compares some rows with the rest of a wider set, by a one-sided test of how the hits divide between them."""
        other_hits, other_rows = wider_hits - hits, wider_rows - rows
        chance = betainc(hits / design_effect, other_hits / design_effect + 1, rows / wider_rows)
        return (chance <= self.level) & (hits * 1.0 * other_rows >= self.ratio * other_hits * rows)


class Finding(NamedTuple):
    rule: Rule
    rate_otherwise: float  # of the head, in the rows without the body
    clusters: int  # how many had both


def key_of(rule: Rule) -> Key:
    return frozenset(rule.body), rule.head


def significant_rules(
    rules: RuleSet, data: Transactions, cluster: Integers, threshold: Threshold, active: Collection[Key], limit: int
) -> Iterator[Finding]:
    """Up to `limit` of `rules`, which were mined from `data` with no pruning. `cluster` numbers each row's cluster.

    Those still `active` from an earlier search have a lower threshold, so that a borderline rule does not flap.
    """
    lower = Threshold(max(_ACTIVE_LEVEL, threshold.level), threshold.ratio**0.5)
    candidates = _candidates(rules, threshold, lower, active)[: _TRIALS_PER_RULE * limit]
    if not candidates:
        return
    needed = list(dict.fromkeys(item for rule in candidates for item in (*rule.body, rule.head)))
    bits = dict(zip(needed, data.bits(needed), strict=True))
    clusters = _Clusters(cluster)
    unexplained = {head: every_row(len(data)) for head in rules.heads}
    for rule in candidates:
        head, left = bits[rule.head], unexplained[rule.head]
        conditions = [bits[item] for item in rule.body]
        cover = np.bitwise_and.reduce([left, *conditions])
        wider = np.array(
            [np.bitwise_and.reduce([left, *conditions[:j], *conditions[j + 1 :]]) for j in range(len(conditions))]
        )
        counts = count_rows(cover & head), count_rows(cover), count_rows(wider & head), count_rows(wider)
        required = lower if key_of(rule) in active else threshold
        if not counts[0] or not required.is_met(*counts).all():
            continue
        with_hits, design_effect = clusters.measure(cover, rule.head, head)
        if with_hits >= MIN_CLUSTERS and required.is_met(*counts, design_effect).all():
            yield Finding(rule, float(count_rows(head) - rule.hits) / (len(data) - rule.body_count), with_hits)
            left &= ~cover
            if (limit := limit - 1) == 0:
                return


def _candidates(rules: RuleSet, threshold: Threshold, lower: Threshold, active: Collection[Key]) -> list[Rule]:
    """The rules that would be significant if rows were independent, strongest first."""
    hits, rows, all_hits = rules.count, rules.body_count, rules.head_counts[rules.head]
    plausible = np.flatnonzero((lower if active else threshold).is_met(hits, rows, all_hits, rules.rows))
    if not len(plausible):
        return []
    hits, rows, all_hits = hits[plausible], rows[plausible], all_hits[plausible]
    share, other_hits = rows / rules.rows, all_hits - hits
    log_likelihood = xlogy(hits, hits / all_hits / share) + xlogy(other_hits, other_hits / all_hits / (1 - share))
    is_significant = threshold.is_met(hits, rows, all_hits, rules.rows)

    counts_of = {key_of(rule): (rule.hits, rule.body_count) for rule in rules[rules.bodies[:, -1] == NO_ITEM]}
    ranked = []
    for rule, strength, significant in zip(
        rules[plausible], log_likelihood.tolist(), is_significant.tolist(), strict=True
    ):
        body, head = key_of(rule)
        wider = (counts_of[body - {item}, head] for item in body if len(body) > 1)
        if (body, head) in active:
            ranked.append((strength * _ACTIVE_ADVANTAGE, rule))
        elif significant and all(threshold.is_met(rule.hits, rule.body_count, *counts) for counts in wider):
            ranked.append((strength, rule))
    return [rule for _, rule in sorted(ranked, key=lambda pair: -pair[0])]


class _Clusters:
    def __init__(self, cluster: Integers) -> None:
        self._cluster = cluster
        self._rows = np.bincount(cluster)
        self._hits: dict[Item, Integers] = {}

    def measure(self, cover: Bits, head: Item, head_rows: Bits) -> tuple[int, float]:
        """How many clusters have the head in these rows, and how many of its occurrences count as one."""
        if head not in self._hits:
            self._hits[head] = self._count(head_rows)
        hits, rows = self._count(cover & head_rows), self._count(cover)
        # The few clusters of a narrow rule can agree by luck, so they get at least the other clusters' correlation.
        other_hits, other_rows = self._hits[head] - hits, self._rows - rows
        pairs = other_rows @ (other_rows - 1)
        correlation = (_dispersion(other_hits, other_rows) - 1) * other_rows.sum() / max(pairs, 1)
        expected = 1 + correlation * (rows @ (rows - 1)) / rows.sum()
        return int(np.count_nonzero(hits)), max(1.0, expected, _dispersion(hits, rows))

    def _count(self, rows: Bits) -> Integers:
        return np.bincount(self._cluster[as_mask(rows, len(self._cluster))], minlength=len(self._rows))


def _dispersion(hits: Integers, rows: Integers) -> float:
    """The variance of the clusters' hits over what independent rows would give."""
    rate = hits.sum() / rows.sum()
    residuals = hits - rate * rows
    return float(residuals @ residuals / (hits.sum() * (1 - rate))) if 0 < rate < 1 else 1.0
