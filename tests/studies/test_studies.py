import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score

from roadwatch.telemetry.errors import InputError
from roadwatch.trainer.studies.factor_search import search
from roadwatch.trainer.studies.options import RuleOptions
from roadwatch.trainer.studies.risk_rules import mine_rules
from roadwatch.trainer.studies.rules_study import study_rules
from roadwatch.trainer.studies.scores import compare


@pytest.fixture
def parts(prepared, crashes):
    return prepared(crashes)[0].hold_out(3, np.random.default_rng(0))


def test_rules_study_finds_the_planted_rule_and_keeps_users_text_as_text(roadwatch, crashes, tmp_path):
    crashes.rename(columns={"light": "=<b>light"}).assign(died=crashes.injury == "Fatal").to_csv(tmp_path / "in.csv")
    done = roadwatch("study", "rules", "in.csv", "--target", "injury", "--out", "out")
    assert "died gives the severity away" in done.stdout
    rules = pd.read_csv(tmp_path / "out" / "rules.csv")
    confirmed = rules[(rules.Verdict == "confirmed") & (rules.Then == "Fatal")]
    assert {"=<b>light = dark", "vehicle = lorry"} in [set(body.lstrip("'").split(" & ")) for body in confirmed.If]
    assert not confirmed.If.str.contains("weekday|weather").any()
    assert not rules.If.str.startswith("=").any()
    report = (tmp_path / "out" / "rules.html").read_text(encoding="utf-8")
    assert "=&lt;b&gt;light" in report
    assert "<b>light" not in report


def test_factors_study_keeps_the_planted_factors(roadwatch, crashes, tmp_path):
    crashes.to_csv(tmp_path / "in.csv", index=False)
    done = roadwatch("study", "factors", "in.csv", "--target", "injury", "--out", "out", "--runs", 4)
    assert "better than always naming the commonest class" in done.stdout
    kept = pd.read_csv(tmp_path / "out" / "factors.csv", index_col="Factor")["All runs"]
    assert kept["vehicle"] > 0.5 > kept[["weekday", "weather"]].max()
    assert len(pd.read_csv(tmp_path / "out" / "factors-runs.csv")) == 12
    assert "Logistic regression" in (tmp_path / "out" / "factors.html").read_text(encoding="utf-8")


def test_noise_confirms_no_rule_and_the_study_says_so(prepared, crashes):
    crashes["injury"] = np.random.default_rng(1).permutation(crashes.injury.tolist())
    findings = study_rules(*prepared(crashes), RuleOptions(factors=5, importance="gain"))
    rules = findings.tables["rules.csv"]
    assert len(rules) > 100
    assert "confirmed" not in set(rules.Verdict)
    assert "no better than always naming the commonest class, and no better than logistic" in findings.summary[-1]


def test_a_study_with_no_rules_says_so_and_never_overwrites_its_input(prepared, crashes, tmp_path):
    findings = study_rules(*prepared(crashes), RuleOptions(support=0.9))
    assert "No rule reaches these limits" in findings.report.html()
    source = tmp_path / "rules.csv"
    source.write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        findings.write(tmp_path / "rules.html", [source])
    assert source.read_text() == "mine"


def test_every_rules_measures_can_be_counted_by_hand(parts):
    weights = pd.Series({"vehicle": 0.5, "light": 0.3, "age": 0.2})
    rules, found = mine_rules(*parts, weights, RuleOptions())
    assert found == len(rules) > 10
    assert rules.Verdict.is_monotonic_increasing
    for _, rule in rules.iterrows():
        body = dict(condition.split(" = ") for condition in rule.If.split(" & "))
        for part, columns in zip(
            parts, [["Rows matched", "Count"], ["Held-out rows matched", "Held-out count"]], strict=True
        ):
            matched = (part.factors[list(body)].astype(str) == pd.Series(body)).all(axis=1)
            assert rule[columns].tolist() == [matched.sum(), (matched & (part.severity == rule.Then)).sum()]
        assert rule["Relative confidence"] == pytest.approx(rule.Confidence * 3 * weights[list(body)].mean())


def test_scores_agree_with_scikit_learn_and_verdicts_need_more_than_luck(parts):
    train, test = parts
    guesses = np.random.default_rng(0).integers(2, size=len(test))
    comparison = compare({"Oracle": test.codes, "Coin": guesses}, train, test, np.random.default_rng(0))
    coin = comparison.scores.set_index("Model").loc["Coin"]
    assert coin["Macro-F1"] == pytest.approx(f1_score(test.codes, guesses, average="macro"))
    assert coin["Weighted F1"] == pytest.approx(f1_score(test.codes, guesses, average="weighted"))
    assert coin["Balanced accuracy"] == pytest.approx(balanced_accuracy_score(test.codes, guesses))
    assert [verdict.split(" than")[0] for verdict in comparison.verdicts] == ["Oracle is better"]
    assert [doubt.split(" than")[0] for doubt in comparison.doubts] == ["Coin is worse"]


def test_the_search_never_sees_the_test_rows_and_takes_categories_unseen_in_training(parts):
    train, test = parts
    train = train.take(np.flatnonzero(train.factors.vehicle != "van")[:300])
    whole, half = (search("GA-ELM", train, rows, 1, 0, lambda _: None) for rows in (test, test.take(np.arange(200))))
    assert whole.histories == half.histories
    assert whole.predictions.shape == (1, len(test))
    np.testing.assert_array_equal(whole.predictions[:, :200], half.predictions)
