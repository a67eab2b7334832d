import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from roadwatch.models import C45Classifier
from roadwatch.models.c45 import growing
from roadwatch.telemetry.errors import InputError
from tests.c45.tables import mixed_table

ROAD = pd.DataFrame({"surface": ["dry"] * 6 + ["wet"] * 4})
STATE = ["safe"] * 6 + ["icy"] * 4
seeds = st.integers(0, 1000)


@pytest.mark.filterwarnings("ignore")
def test_passes_scikit_learns_checks():
    results = check_estimator(C45Classifier())
    assert sum(result["status"] == "passed" for result in results) > 50
    check_dataframe_column_names_consistency("C45Classifier", C45Classifier())


@given(seeds)
def test_json_keeps_predictions_and_parameters(seed):
    features, target = mixed_table(200, 0.1, seed)
    model = C45Classifier(min_cases=3).fit(features, target)
    loaded = C45Classifier.from_json(model.to_json())
    assert loaded.get_params() == model.get_params()
    assert loaded.to_text() == model.to_text()
    assert (loaded.predict_proba(features) == model.predict_proba(features)).all()
    assert (loaded.predict(features) == model.predict(features)).all()


def test_the_winner_of_a_grid_search_saves():
    features, target = mixed_table(200)
    best = GridSearchCV(C45Classifier(), {"min_cases": np.arange(2, 4)}, cv=2).fit(features, target).best_estimator_
    assert C45Classifier.from_json(best.to_json()).n_nodes_ == best.n_nodes_


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 2},
        {"feature": [0, 0, -1]},
        {"feature": [-1, 0, -1]},
        {"feature": [7, -1, -1]},
        {"counts": [[1]] * 3},
    ],
)
def test_a_damaged_or_newer_file_is_refused(damage):
    saved = json.loads(C45Classifier().fit(ROAD, STATE).to_json())
    saved["tree"] |= damage
    with pytest.raises(InputError, match="saved"):
        C45Classifier.from_json(json.dumps(saved))


@given(seeds)
def test_each_row_meets_one_rule_which_is_its_explanation(seed):
    features, target = mixed_table(120, seed=seed)
    model = C45Classifier().fit(features, target)
    rules = model.rules()
    assert sum(rule.cases for rule in rules) == len(features)
    for row, label, why in zip(
        features.to_dict("records"), model.predict(features), model.explain(features), strict=True
    ):
        (rule,) = (rule for rule in rules if all(c.holds(row[c.feature]) for c in rule.conditions))
        assert (rule.label, why.label, why.paths) == (label, label, [(1.0, rule)])


def test_tests_of_one_number_merge_into_an_interval():
    model = C45Classifier().fit(pd.DataFrame({"t": range(30)}), ["out"] * 9 + ["in"] * 12 + ["out"] * 9)
    assert str(model.rules()[0]) == "IF 8 < t <= 20 THEN in (100% of 12 cases)"


@pytest.mark.parametrize("value", [None, np.nan, "gravel"])
def test_a_missing_or_unseen_value_takes_every_branch_in_proportion(value):
    model, row = C45Classifier().fit(ROAD, STATE), pd.DataFrame({"surface": [value]})
    assert model.predict_proba(row).tolist() == [[0.4, 0.6]]
    assert str(model.explain(row)[0]).splitlines()[1:] == [
        "  60% by IF surface = dry THEN safe (100% of 6 cases)",
        "  40% by IF surface = wet THEN icy (100% of 4 cases)",
    ]


def test_probabilities_follow_sorted_classes_whatever_a_categorys_order():
    target = pd.Series(STATE, dtype=pd.CategoricalDtype(["unused", "safe", "icy"]))
    model = C45Classifier().fit(ROAD, target)
    assert model.classes_.tolist() == ["icy", "safe"]
    assert model.predict_proba(ROAD[:1]).tolist() == [[0, 1]]
    assert model.predict(ROAD).tolist() == STATE


def test_whole_numbers_stay_the_same_categories_as_floats():
    model = C45Classifier().fit(pd.DataFrame({"lanes": pd.Categorical([1] * 6 + [2] * 4)}), STATE)
    assert model.predict(pd.DataFrame({"lanes": [2.0, np.nan]})).tolist() == ["icy", "safe"]


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean", "string", object, "int64[pyarrow]"])
def test_takes_nullable_columns(dtype):
    frame = pd.DataFrame({"x": pd.Series([0] * 6 + [1] * 4 + [None], dtype="Int64").astype(dtype), "blank": None})
    assert C45Classifier().fit(frame, [*STATE, "safe"]).predict(frame).tolist() == [*STATE, "safe"]


@pytest.mark.parametrize("scale", [1e-12, 1, 1e300])
def test_the_unit_of_a_column_does_not_hide_it(scale):
    frame = pd.DataFrame({"x": np.arange(10) * scale})
    assert C45Classifier().fit(frame, STATE).predict(frame).tolist() == STATE


def test_pre_pruning_stops_at_a_small_gain_or_node():
    features, target = mixed_table(2000)
    full = C45Classifier(prune=False).fit(features, target)
    assert 1 < C45Classifier(prune=False, min_gain=0.05).fit(features, target).n_nodes_ < full.n_nodes_
    tree = C45Classifier(prune=False, min_share=0.1).fit(features, target).tree_
    assert tree.n_nodes > 1
    assert tree.cases[tree.n_children > 0].min() >= 200


def test_a_tree_deeper_than_pythons_stack_is_no_trouble():
    frame = pd.DataFrame({"x": np.arange(1100)})
    model = C45Classifier().fit(frame, frame["x"] % 2, sample_weight=np.full(1100, 1000.0) * 1.01 ** frame["x"])
    assert max(line.count("|") for line in model.to_text().splitlines()) > 1000
    assert C45Classifier.from_json(model.to_json()).score(frame, frame["x"] % 2) > 0.95


def test_the_drawing_shows_every_leaf_as_text():
    frame = ROAD.replace("wet", "<b>wet & cold")
    picture = ElementTree.fromstring(C45Classifier().fit(frame, STATE).to_svg())
    captions = [element.text for element in picture if element.tag.endswith("text")]
    assert captions == ["10 cases", "surface = <b>wet & cold: icy (4)", "surface = dry: safe (6)"]


def test_a_single_class_gives_a_single_leaf():
    model = C45Classifier().fit(ROAD, ["safe"] * 10)
    assert (model.to_text(), str(model.rules()[0])) == ("safe (10)", "ALWAYS safe (100% of 10 cases)")


def test_an_identifier_is_left_out_with_a_warning():
    features, target = mixed_table(400)
    with pytest.warns(UserWarning, match="'crash' is left out"):
        model = C45Classifier().fit(features.assign(crash=[f"c{i // 2}" for i in range(400)]), target)
    assert model.to_text() == C45Classifier().fit(features, target).to_text()


@pytest.mark.parametrize(
    ("features", "target", "message"),
    [
        (ROAD[:0], [], "table is empty"),
        (ROAD, [None, *STATE[1:]], "1 rows have no class"),
        (ROAD, np.linspace(0, 1, 10), "continuous"),
        (ROAD, STATE[1:], "inconsistent numbers"),
        (ROAD.assign(when=pd.Timestamp("2024-01-01")), STATE, "'when' holds datetime"),
        (ROAD.assign(gap=np.inf), STATE, "'gap' contains infinity"),
    ],
)
def test_bad_training_data_gets_a_clear_message(features, target, message):
    with pytest.raises(ValueError, match=message):
        C45Classifier().fit(features, target)


def test_text_where_a_number_was_gets_a_clear_message():
    model = C45Classifier().fit(pd.DataFrame({"t": range(10)}), STATE)
    with pytest.raises(InputError, match="'t' must hold numbers"):
        model.predict(pd.DataFrame({"t": ["cold"]}))
    with pytest.raises(NotFittedError):
        C45Classifier().rules()


def test_growth_stops_at_the_size_limit(monkeypatch):
    monkeypatch.setattr(growing, "MAX_COUNTS", 100)
    with pytest.raises(InputError, match="raise min_cases"):
        C45Classifier().fit(*mixed_table(500))


def test_weights_that_add_up_to_one_are_shares_so_boosting_works():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = X.sum(axis=1) > 0
    assert C45Classifier().fit(X, y, np.full(200, 1 / 200)).n_nodes_ == C45Classifier().fit(X, y).n_nodes_ > 1
    assert AdaBoostClassifier(C45Classifier(min_cases=20), n_estimators=10).fit(X, y).score(X, y) > 0.9


def test_importances_are_shares_of_the_information_gained():
    X = pd.DataFrame({"two_bits": list("aabbccdd") * 5, "idle": 0.0, "one_bit": [0, 1] * 20})
    y = X["two_bits"] + X["one_bit"].astype(str)
    assert C45Classifier().fit(X, y).feature_importances_ == pytest.approx([2 / 3, 0, 1 / 3])
    assert C45Classifier().fit(X, ["same"] * 40).feature_importances_.tolist() == [0, 0, 0]


def test_a_boolean_column_may_come_back_as_numbers():
    model = C45Classifier().fit(pd.DataFrame({"wet": [True, False] * 5}), ["skid", "grip"] * 5)
    assert model.predict(pd.DataFrame({"wet": [1.0, 0.0]})).tolist() == ["skid", "grip"]


def test_text_in_an_array_says_what_to_do():
    with pytest.raises(InputError, match="must come in a DataFrame"):
        C45Classifier().fit(np.array([["wet"], ["dry"]], dtype=object), [0, 1])
