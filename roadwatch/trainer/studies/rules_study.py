"""The XGB-Apriori study: which circumstances go with which severity."""

import numpy as np
import pandas as pd

from roadwatch.progress import progress
from roadwatch.telemetry.text import counted
from roadwatch.trainer.report import Report
from roadwatch.trainer.studies import figures
from roadwatch.trainer.studies.columns import MISSING
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.findings import Findings, describe_data, describe_scores, open_report
from roadwatch.trainer.studies.importance import FOLDS, Selection, predict, select_factors
from roadwatch.trainer.studies.options import RuleOptions
from roadwatch.trainer.studies.preparation import PreparationLog
from roadwatch.trainer.studies.proportions import lower_bound
from roadwatch.trainer.studies.risk_rules import (
    CONFIRMED,
    FALSE_DISCOVERY_RATE,
    SHORTER_WILL_DO,
    UNCONFIRMED,
    mine_rules,
)
from roadwatch.trainer.studies.scores import compare

_LISTED = 5  # rules for each severity in each list
_PLAIN = ["If", "Then", "Count", "Support", "Confidence", "Lift"]
_FORMATS = {"Support": ".1%", "Confidence": ".0%", "Lift": ".2f"}


def study_rules(crashes: Crashes, log: PreparationLog, options: RuleOptions) -> Findings:
    random = np.random.default_rng(options.seed)
    train, test = crashes.hold_out(5, random)
    importance = "weight" if options.importance == "splits" else "total_gain"
    selection = select_factors(train, importance, options.factors, random)
    kept = list(selection.weights.index)
    with progress("Mining and testing rules", None):
        comparison = compare({"XGBoost": predict(train, test, kept)}, train, test, random)
        rules, found = mine_rules(train, test, selection.weights, options)

    confirmed = rules[rules["Verdict"] == CONFIRMED]
    accuracy = comparison.scores["Accuracy"]
    results = [
        f"{len(kept)} of {counted(crashes.factors.shape[1], 'factor')} kept, on {len(crashes):,} rows: "
        f"{', '.join(kept)}.",
        f"{counted(found, 'rule')} found; {len(confirmed):,} confirmed on the {len(test):,} held-out rows.",
        *(_strongest(confirmed[confirmed["Then"] == name], name, test) for name in crashes.classes),
        f"Held-out accuracy: XGBoost {accuracy[0]:.1%}, logistic regression {accuracy[1]:.1%}, "
        f"majority class {accuracy[2]:.1%}.",
    ]
    report, summary = open_report(f"Risk rules for {crashes.target}", results, comparison, log)
    _describe_rules(report, rules, found, train, options)
    _describe_selection(report, selection, options)
    report.heading("Prediction on the held-out rows")
    describe_scores(report, comparison)
    columns = describe_data(report, log, {"All rows": crashes, "Mined": train, "Held out": test})
    tables = {
        "rules.csv": rules,
        "rules-weights.csv": selection.factors,
        "rules-sweep.csv": selection.sweep,
        "rules-scores.csv": comparison.scores,
        "rules-columns.csv": columns,
    }
    return Findings(summary, report, tables)


def _strongest(confirmed: pd.DataFrame, severity: str, test: Crashes) -> str:
    if confirmed.empty:
        return f"{severity}: no rule is confirmed."
    # Chosen on the mined rows, so that the held-out figure is not picked for being high.
    # Rules about missing values come last, since they say little about causes.
    floors = lower_bound(confirmed["Count"], confirmed["Rows matched"], z=3)
    rule = confirmed.iloc[int(np.argmax(floors - confirmed["If"].str.contains(MISSING, regex=False)))]
    return (
        f"{severity}, strongest rule: {rule['If']}. It holds for {rule['Held-out count']:,} of "
        f"{rule['Held-out rows matched']:,} such held-out rows ({rule['Held-out confidence']:.0%}), "
        f"against {(test.severity == severity).mean():.0%} of all."
    )


def _describe_rules(report: Report, rules: pd.DataFrame, found: int, train: Crashes, options: RuleOptions) -> None:
    length = f"at most {options.max_conditions}" if options.max_conditions else "any number of"
    report.heading("Rules").text(
        f"Mined from {len(train):,} rows, with support of at least {options.support:g}, confidence of at least "
        f"{options.confidence:g}, lift over 1 and {length} conditions."
    )
    if rules.empty:
        report.warning("No rule reaches these limits. Lower --support or --confidence.")
        return
    if found > len(rules):
        report.text(f"Only the {len(rules):,} most significant rules were tested and written to rules.csv.")
    report.bullets(
        [
            "Count is the mined rows that have both the conditions and the severity, and support is their share. "
            "Confidence is how often the severity follows; lift is that over its usual rate.",
            "Relative measures are these times the mean weight of the rule's factors, where equal weights are 1.",
            f"'{CONFIRMED.capitalize()}': the severity is commoner than usual on held-out rows too, at a false "
            f"discovery rate of {FALSE_DISCOVERY_RATE:.0%}, and every condition adds something.",
            f"'{SHORTER_WILL_DO.capitalize()}': one of the conditions adds no more than chance would.",
            f"'{UNCONFIRMED.capitalize()}': the held-out rows do not show it, or are too few to.",
            "Confirmed rules head every list. Quote the held-out confidence: the mined one is flattered by the search.",
            f"A condition of {MISSING} may say more about how the form was filled in than about the crash.",
        ]
    )
    for measure in ("Relative support", "Relative confidence"):
        _list_best(report.heading(f"Highest {measure.lower()}", 3), rules, measure)
    report.heading("High in both", 3).text(
        f"{counted(int(rules['Strong'].sum()), 'rule')} with relative support of at least {options.strong_support:g}, "
        f"relative confidence of at least {options.strong_confidence:g} and relative lift over 1, ranked by that lift."
    )
    if rules["Strong"].any():
        _list_best(report, rules[rules["Strong"]], "Relative lift")
    report.heading("Support against confidence", 3).figure(figures.rule_scatter(rules))
    report.heading("Conditions against severities", 3).text(
        "Rules are grouped by their weightiest condition. A larger dot is more support, and a darker one more lift."
    )
    report.figure(figures.rule_matrix(rules))


def _list_best(report: Report, rules: pd.DataFrame, measure: str) -> None:
    best = rules.sort_values(["Verdict", measure], ascending=[True, False]).groupby("Then").head(_LISTED)
    best = best.sort_values(["Verdict", "Then"], kind="stable")
    held_out = best[["Held-out confidence", "Held-out count", "Held-out rows matched"]].itertuples(index=False)
    shown = best[[*_PLAIN, measure]].assign(
        **{"Held out": [f"{share:.0%} ({hits:,}/{rows:,})" if rows else "no rows" for share, hits, rows in held_out]},
        Verdict=best["Verdict"],
        If=best["If"].str.replace(" & ", "\n& "),
    )
    report.table(shown, _FORMATS | {measure: ".2f"})


def _describe_selection(report: Report, selection: Selection, options: RuleOptions) -> None:
    score = "how often it splits a node" if options.importance == "splits" else "the gain of its splits"
    by_sweep = f"the fewest whose {FOLDS}-fold log loss is within a standard error of the least"
    chosen = "as --factors asks" if options.factors else by_sweep
    report.heading("Factor weights").text(
        f"A factor's score is {score} in XGBoost. The list is cut after {len(selection.weights)}, {chosen}. "
        "A weight is a factor's share of the kept scores."
    )
    report.figure(figures.weights(selection.weights)).figure(figures.sweep(selection.sweep, len(selection.weights)))
