"""The GA-D-ELM study: the few factors that tell the severities apart."""

import numpy as np
import pandas as pd

from roadwatch.progress import progress
from roadwatch.telemetry.text import counted
from roadwatch.trainer.report import Report
from roadwatch.trainer.studies import figures
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.factor_search import MACHINES, Search, search
from roadwatch.trainer.studies.findings import Findings, describe_data, describe_scores, open_report
from roadwatch.trainer.studies.options import FactorOptions
from roadwatch.trainer.studies.preparation import PreparationLog
from roadwatch.trainer.studies.scores import compare

_PROFILED = 6  # factors


def study_factors(crashes: Crashes, log: PreparationLog, options: FactorOptions) -> Findings:
    random = np.random.default_rng(options.seed)
    sample = _balanced(crashes, options.per_class, log, random)
    train, test = sample.hold_out(3, random)
    with progress("Genetic searches", len(MACHINES) * (options.runs + 1)) as advance:
        searches = {model: search(model, train, test, options.runs, options.seed, advance) for model in MACHINES}
    comparison = compare({model: found.predictions for model, found in searches.items()}, train, test, random)

    kept = pd.DataFrame({model: found.kept.mean() for model, found in searches.items()})
    kept = kept.assign(**{"All runs": kept.mean(axis=1)}).sort_values("All runs", ascending=False, kind="stable")
    steady = list(kept.index[kept["All runs"] >= 0.5])
    accuracies = ", ".join(f"{model} {score:.1%}" for model, score in comparison.scores[["Model", "Accuracy"]].values)
    results = [
        f"Kept in at least half of the runs, out of {counted(len(kept), 'factor')}: {', '.join(steady) or 'none'}.",
        f"Accuracy on {len(test):,} test rows, over {counted(options.runs, 'run')}: {accuracies}.",
    ]
    report, summary = open_report(f"Severity factors for {crashes.target}", results, comparison, log)
    report.heading("Factors kept").text(
        f"The share of runs that kept each factor. To be kept, a factor has to add {0.25 / len(kept):.1%} to the "
        "accuracy, so one that is dropped may still matter, or may say the same as another. One that few runs keep "
        "may be noise."
    )
    report.figure(figures.kept_factors(kept[kept["All runs"] > 0].head(25)[list(MACHINES)]))
    profiles = _describe_profiles(report, crashes, list(kept.index[kept["All runs"] >= 0.25]))
    report.heading("Prediction on the test rows")
    describe_scores(report, comparison)
    runs = _by_model({model: found.runs for model, found in searches.items()})
    report.figure(figures.run_accuracies(runs, comparison.scores.iloc[len(MACHINES) :]))
    _describe_searches(report, searches)
    columns = describe_data(report, log, {"All rows": crashes, "Training": train, "Test": test})
    tables = {
        "factors.csv": kept.rename_axis("Factor").reset_index(),
        "factors-profiles.csv": profiles,
        "factors-scores.csv": comparison.scores,
        "factors-runs.csv": runs,
        "factors-tuning.csv": _by_model({model: found.tuning for model, found in searches.items()}),
        "factors-columns.csv": columns,
    }
    return Findings(summary, report, tables)


def _balanced(crashes: Crashes, per_class: int, log: PreparationLog, random: np.random.Generator) -> Crashes:
    counts = crashes.severity.value_counts()
    size = min(per_class, counts.min())
    log.notes.append(f"The searches use {size:,} rows of each severity, drawn at random.")
    if size < per_class:
        log.warnings.append(
            f"{counts.idxmin()!r} has only {size} rows, so every class is cut to that, not to {per_class:,}."
            + (" --merge or --where can give a larger sample." if len(counts) > 2 else "")
        )
    rows = [random.choice(np.flatnonzero(crashes.codes == code), size, replace=False) for code in range(len(counts))]
    return crashes.take(np.sort(np.concatenate(rows)))


def _describe_profiles(report: Report, crashes: Crashes, factors: list[str]) -> pd.DataFrame:
    """Each category's shares of the severities, which show in which direction a factor acts."""
    profiles = {}
    for name, values in crashes.factors.items():
        counts = pd.crosstab(values, crashes.severity).rename_axis(index="Category", columns=None)
        shares = counts.div(counts.sum(axis=1), axis=0).rename(columns="Share {}".format)
        profiles[name] = shares.assign(Rows=counts.sum(axis=1))[["Rows", *shares.columns]]
    if factors:
        report.heading("Severity by factor").text(f"On all {len(crashes):,} rows, one factor at a time.")
    for name in factors[:_PROFILED]:
        report.heading(name, 3).figure(figures.profile(profiles[name], crashes.classes))
    return pd.concat(profiles, names=["Factor"]).reset_index()


def _describe_searches(report: Report, searches: dict[str, Search]) -> None:
    means = ["Generations", "Factors kept", "Validation accuracy", "Test accuracy"]
    rows = [{"Model": model, **found.tuning.iloc[0], **found.runs[means].mean()} for model, found in searches.items()]
    report.heading("The searches").text(
        "C and the hidden size were chosen by cross-validation on the training rows; the rest are means over the runs. "
        "Fitness is 0.8 × validation accuracy + 0.2 × the share of factors dropped. The search fits its validation "
        "rows, so quote the test accuracy."
    )
    formats = {"C": "g", "Hidden nodes": "g"} | dict(zip(means, [".1f", ".1f", ".1%", ".1%"], strict=True))
    report.table(pd.DataFrame(rows)[["Model", *formats]], formats)
    report.figure(figures.fitness({model: found.histories for model, found in searches.items()}))


def _by_model(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["Model"]).reset_index(level="Model").reset_index(drop=True)
