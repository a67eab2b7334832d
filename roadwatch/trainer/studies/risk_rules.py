"""Rules from factors to a severity: mined on some rows, weighted by XGBoost's scores, and tested on the others."""

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, hypergeom

from roadwatch.models.rules.apriori import association_rules
from roadwatch.models.rules.bitsets import count_covers
from roadwatch.models.rules.results import RuleSet
from roadwatch.models.rules.search import SearchTooLargeError
from roadwatch.models.rules.transactions import Transactions
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.options import RuleOptions
from roadwatch.trainer.studies.proportions import lower_bound, z_score

CONFIRMED = "confirmed"
SHORTER_WILL_DO = "shorter will do"
UNCONFIRMED = "may be chance"
VERDICTS = [CONFIRMED, UNCONFIRMED, SHORTER_WILL_DO]
FALSE_DISCOVERY_RATE = 0.05
MAX_RULES = 100_000  # limits the time that testing takes, and the size of rules.csv
_MIN_GAIN = 2.33  # standard errors that each condition must add: 1%, one-sided


def mine_rules(
    train: Crashes, test: Crashes, weights: "pd.Series[float]", options: RuleOptions
) -> tuple[pd.DataFrame, int]:
    """The rules, confirmed ones first, and how many were found; past MAX_RULES the least significant are left off."""
    mined, held_out = (part.factors[weights.index].assign(**{part.target: part.severity}) for part in (train, test))
    limits = options.support, options.confidence
    try:
        rules = association_rules(mined, train.target, *limits, min_lift=1, max_body=options.max_conditions or None)
    except SearchTooLargeError:
        raise InputError("there are too many rules: raise --support, or lower --max-conditions or --factors") from None
    rules = rules[rules.lift > 1]
    found = len(rules)
    strength = z_score(rules.count, rules.body_count, rules.head_counts[rules.head], rules.rows)
    rules = rules[np.argsort(-strength, kind="stable")[:MAX_RULES]]

    least_gain = _least_gain(rules, mined)
    order = np.argsort(-least_gain, kind="stable")
    rules, least_gain = rules[order], least_gain[order]
    checked = rules.counted_on(held_out)
    q = _q_values(checked)
    conditions = (rules.bodies >= 0).sum(axis=1)
    too_long = (conditions > 1) & (least_gain < _MIN_GAIN)
    verdict = np.select([too_long, q <= FALSE_DISCOVERY_RATE], [SHORTER_WILL_DO, CONFIRMED], UNCONFIRMED)

    item_weights = np.array([weights.get(factor, 0.0) for factor, _ in rules.items] + [0.0]) * len(weights)
    weight = item_weights[rules.bodies].sum(axis=1) / conditions
    place = {factor: place for place, factor in enumerate(weights.index)}
    bodies = [
        [f"{factor} = {value}" for factor, value in sorted(rule.body, key=lambda item: place[item[0]])]
        for rule in rules
    ]
    table = pd.DataFrame(
        {
            "If": pd.Series([" & ".join(body) for body in bodies], dtype=str),
            "Then": pd.Categorical([rules.heads[head][1] for head in rules.head], train.classes),
            "Verdict": pd.Categorical(verdict, VERDICTS, ordered=True),
            "Conditions": conditions,
            "Leading condition": [body[0] for body in bodies],
            "Count": rules.count,
            "Rows matched": rules.body_count,
            "Support": rules.support,
            "Confidence": rules.confidence,
            "Lift": rules.lift,
            "Relative support": rules.support * weight,
            "Relative confidence": rules.confidence * weight,
            "Relative lift": rules.lift * weight,
            "Held-out count": checked.count,
            "Held-out rows matched": checked.body_count,
            "Held-out confidence": checked.confidence,
            "Held-out confidence at least": lower_bound(checked.count, checked.body_count),
            "Held-out lift": checked.lift,
            "q": q,
        }
    )
    table["Strong"] = (
        (table["Relative support"] >= options.strong_support)
        & (table["Relative confidence"] >= options.strong_confidence)
        & (table["Relative lift"] > 1)
    )
    return table.sort_values(["Verdict", "Relative lift"], ascending=[True, False], ignore_index=True), found


def _least_gain(rules: RuleSet, mined: pd.DataFrame) -> Floats:
    """What each rule's weakest condition adds to the rule without it, in standard errors (Webb's productive rules)."""
    bits = Transactions.of(mined).bits([*rules.items, *rules.heads])
    heads = rules.head + np.int32(len(rules.items))
    bits = np.vstack([bits, np.bitwise_or.reduce(bits[len(rules.items) :])])  # every row has one of the severities
    least = np.full(len(rules), np.inf)
    for place in range(rules.bodies.shape[1]):
        long_enough = rules.bodies[:, place] >= 0
        shorter = np.ascontiguousarray(rules.bodies[long_enough])
        shorter[:, place] = len(bits) - 1
        counts = np.zeros((2, len(shorter)), np.int64)
        count_covers(bits, shorter, heads[long_enough], np.empty(bits.shape[1], np.uint64), counts)
        gain = z_score(rules.count[long_enough], rules.body_count[long_enough], counts[1], counts[0])
        least[long_enough] = np.minimum(least[long_enough], gain)
    return least


def _q_values(checked: RuleSet) -> Floats:
    """Fisher's exact test that the severity is commoner under each rule, with Benjamini and Hochberg's correction.

    The rules come most promising first, as judged on the mined rows alone, and the nth gets a share of the allowed
    error in proportion to 1/n. Equal shares would let thousands of weak rules hide the few that are real.
    """
    counts = np.column_stack([checked.count, checked.head_counts[checked.head], checked.body_count])
    distinct, inverse = np.unique(counts, axis=0, return_inverse=True)
    p = hypergeom.sf(distinct[:, 0] - 1, checked.rows, distinct[:, 1], distinct[:, 2])[inverse.ravel()]
    ranks = np.arange(1, len(p) + 1)
    weighted = np.minimum(p * ranks * (1 / ranks).sum() / len(p), 1)
    return np.asarray(np.maximum(false_discovery_control(weighted), p))
