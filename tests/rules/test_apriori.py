import csv
import gzip
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadwatch.models import association_rules, frequent_itemsets
from roadwatch.models.rules.search import SearchTooLargeError
from roadwatch.telemetry.errors import InputError

baskets = st.lists(st.lists(st.integers(0, 7), max_size=9), max_size=150)
supports = st.sampled_from([0.01, 0.07, 0.2, 0.5, 1])
lengths = st.sampled_from([None, 1, 2, 3])


def subsets(items, longest=None):
    return [frozenset(c) for size in range(1, (longest or len(items)) + 1) for c in combinations(items, size)]


def count(rows, itemset):
    return sum(itemset <= set(row) for row in rows)


def is_frequent(found, rows, support):
    return found > 0 and found >= Fraction(str(support)) * len(rows)


@settings(max_examples=60)
@given(baskets, supports, lengths)
def test_itemsets_are_those_of_an_exhaustive_count(rows, support, max_len):
    counts = {itemset: count(rows, itemset) for itemset in subsets(range(8), max_len)}
    found = frequent_itemsets(rows, support, max_len)
    expected = {itemset: n for itemset, n in counts.items() if is_frequent(n, rows, support)}
    assert {frozenset(items): n for items, n in found} == expected
    assert len(found) == len(expected)


@settings(max_examples=150)
@given(baskets, supports, st.sampled_from([0, 0.5, 1]), st.sampled_from([0, 1.25]), lengths, st.booleans())
def test_rules_are_those_of_an_exhaustive_count(rows, support, min_confidence, min_lift, max_body, prune):
    frequent = {
        (body, head): Fraction(count(rows, body | {head}), count(rows, body))
        for body in subsets(range(2, 8), max_body)
        for head in (0, 1)
        if is_frequent(count(rows, body | {head}), rows, support)
    }
    expected = {
        (body, head): float(confidence)
        for (body, head), confidence in frequent.items()
        if confidence >= min_confidence
        and confidence * len(rows) / count(rows, {head}) >= min_lift
        and not (prune and any(frequent[part, head] >= confidence for part in subsets(body) if part != body))
    }
    rules = association_rules(rows, [0, 1], support, min_confidence, min_lift, max_body, prune)
    assert {(frozenset(rule.body), rule.head): rule.confidence for rule in rules} == expected
    assert len(rules) == len(expected)


def test_sparse_rows_with_repeated_items_are_counted_exactly():
    rows = np.random.default_rng(0).zipf(1.3, (4000, 4)).clip(max=300).tolist()
    rules = association_rules(rows, [1, 2], 0.0005, 0, prune_redundant=False)
    again = rules.counted_on(rows)
    assert (rules.bodies[:, 1] >= 0).sum() > 100
    assert (rules.count == again.count).all()
    assert (rules.body_count == again.body_count).all()


def test_counts_on_the_fimi_benchmarks_are_exact(shared_data):
    for case in csv.DictReader((shared_data / "fimi" / "exact_counts.csv").read_text().splitlines()):
        with gzip.open(shared_data / "fimi" / f"{case['dataset']}.dat.gz", "rt") as lines:
            rows = [line.split() for line in lines]
        support, heads = float(case["min_support"]), case["consequents"].split("|")
        assert len(frequent_itemsets(rows, support)) == int(case["itemsets"])
        rules = association_rules(rows, heads, support, float(case["min_confidence"]), prune_redundant=False)
        assert len(rules) == int(case["rules"])


CRASHES = pd.DataFrame(
    {
        "light": ["dark", "dark", "day", "day", None],
        "lanes": [2, 4, 2, 2, 4],
        "injury": ["fatal", "fatal", "minor", "minor", "minor"],
    }
)


def test_a_frame_gives_items_of_column_and_value_and_none_for_a_missing_cell():
    assert association_rules(CRASHES, "injury", 0.4, 0.9).to_frame().to_dict("list") == {
        "body": [(("light", "dark"),), (("light", "day"),)],
        "head": [("injury", "fatal"), ("injury", "minor")],
        "count": [2, 2],
        "body_count": [2, 2],
        "support": [0.4, 0.4],
        "confidence": [1, 1],
        "lift": [5 / 2, 5 / 3],
    }
    singles = frequent_itemsets(CRASHES[["light"]], 0.1).to_frame()
    assert singles.to_dict("list") == {
        "itemset": [(("light", "dark"),), (("light", "day"),)],
        "count": [2, 2],
        "support": [0.4, 0.4],
    }


def test_rules_are_counted_on_rows_with_unseen_and_absent_categories():
    later = pd.DataFrame({"injury": ["fatal", "minor", "minor", "none"], "light": ["dark", "dark", "dusk", "dusk"]})
    rules = association_rules(CRASHES, "injury", 0.4, 0.9).counted_on(later)
    np.testing.assert_equal([rules.confidence, rules.lift], [[0.5, np.nan], [2, np.nan]])
    assert [rule.head for rule in rules[rules.body_count > 0]] == [("injury", "fatal")]


def test_rows_may_be_generators_or_dicts():
    assert list(frequent_itemsets((iter(row) for row in ["ab", "a"]), 1)) == [(("a",), 2)]
    assert list(frequent_itemsets([{"light": "dark"}, {"light": "day"}], 1)) == []


@pytest.mark.parametrize("rows", [[], [[]], CRASHES[:0]])
def test_nothing_gives_an_empty_result(rows):
    assert frequent_itemsets(rows, 0.5).to_frame().empty
    assert association_rules(rows, ["x"], 0.5, 0.5).counted_on(rows).to_frame().empty


def test_a_search_past_its_limit_stops_and_names_a_length_that_fits():
    rows = [range(60)] * 3
    with pytest.raises(SearchTooLargeError, match=r"min_support \(now 0.5\), set max_len to 3 or less"):
        frequent_itemsets(rows, 0.5, max_megabytes=5)
    assert len(frequent_itemsets(rows, 0.5, max_len=3, max_megabytes=5)) == 60 + 1770 + 34220


def test_redundant_rules_are_never_searched():
    rows = [[*range(60), "crash"], range(60)]
    assert len(association_rules(rows, ["crash"], 0.5, 0, max_megabytes=1)) == 60
    with pytest.raises(SearchTooLargeError, match="max_body"):
        association_rules(rows, ["crash"], 0.5, 0, prune_redundant=False, max_megabytes=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: frequent_itemsets([[1]], 5), "min_support is a share"),
        (lambda: frequent_itemsets([[1]], 0), "min_support is a share"),
        (lambda: frequent_itemsets([[1]], 1, max_len=0), "max_len"),
        (lambda: frequent_itemsets(["1 2 3"], 1), "split text"),
        (lambda: frequent_itemsets([[[1]]], 1), "hashable"),
        (lambda: frequent_itemsets(CRASHES[["light", "light"]], 1), "'light' appears more than once"),
        (lambda: association_rules(CRASHES, "severity", 0.1, 0.5), "no column 'severity'"),
        (lambda: association_rules(CRASHES, "injury", 0.1, 80), "min_confidence"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


ROADS = pd.DataFrame({"road": ["wet", "wet", "dry", "dry"], "injury": ["fatal", "fatal", "minor", "fatal"]})


@pytest.mark.parametrize("heads", [["injury"], ["fatal"], ("injury", "fatal"), [("Injury", "fatal")], None])
def test_heads_that_no_row_of_a_frame_could_hold_are_refused(heads):
    with pytest.raises(InputError, match="column"):
        association_rules(ROADS, heads, 0.25, 0.5)


@pytest.mark.parametrize("column", ["road", "injury"])
def test_rules_are_not_counted_on_a_frame_that_lacks_their_column(column):
    with pytest.raises(InputError, match=column):
        association_rules(ROADS, "injury", 0.25, 0.5).counted_on(ROADS.drop(columns=column))


def test_a_position_gives_one_rule():
    rules = association_rules(ROADS, "injury", 0.25, 0.5)
    assert [rules[0], rules[np.int64(1)], rules[-1]] == list(rules)
    with pytest.raises(IndexError):
        rules[len(rules)]


def test_a_missing_value_of_a_dict_is_no_item():
    rows = [{"road": "wet", "light": missing} for missing in (None, float("nan"), pd.NA, pd.NaT)]
    assert list(frequent_itemsets(rows, 0.1)) == [((("road", "wet"),), 4)]
