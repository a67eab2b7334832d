"""`roadwatch study`: what makes crashes severe."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from roadwatch.trainer.studies.options import FactorOptions, RuleOptions, TableOptions

app = Typer(name="study", help="Study what makes crashes severe, on any crash table.", no_args_is_help=True)

Texts = list[str] | None
Tables = Annotated[list[Path], Argument(metavar="FILE...", help="Crash tables: CSV, xlsx or Parquet, or a folder.")]
Target = Annotated[str, Option(metavar="COLUMN", help="The severity column.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the report and the CSV files.")]
Where = Annotated[
    Texts, Option(metavar="TEST", help="Keep rows such as 'AGE>=65', 'ROLE=A|B' or 'ROLE!=C'. Repeatable.")
]
Merge = Annotated[Texts, Option(metavar="NAME=A|B", help="Merge severity classes. Repeatable.")]
Join = Annotated[Texts, Option(metavar="COLUMN", help="A key that joins tables with different columns. Repeatable.")]
Group = Annotated[
    Texts,
    Option(metavar="COLUMN", help="The crash's id, whose rows stay in one fold.", show_default="--join, or a guess"),
]
Ignore = Annotated[Texts, Option(metavar="COLUMNS", help="Columns to leave out, between commas; * is any text.")]
Keep = Annotated[Texts, Option(metavar="COLUMNS", help="Columns to use though they look like leaks or identifiers.")]
Categorical = Annotated[Texts, Option(metavar="COLUMNS", help="Columns whose numbers are codes, not to be binned.")]
Bins = Annotated[int, Option(min=2, max=20, help="Ranges for each numeric column.")]
Map = Annotated[Path | None, Option("--map", help="A TOML map with the files' `encoding`, `decimal` or `missing`.")]
Seed = Annotated[int, Option(min=0, help="Another seed gives other splits.")]


@app.command()
def rules(
    files: Tables,
    target: Target,
    out: Out,
    where: Where = None,
    merge: Merge = None,
    join: Join = None,
    group: Group = None,
    ignore: Ignore = None,
    keep: Keep = None,
    categorical: Categorical = None,
    bins: Bins = TableOptions.bins,
    map: Map = None,
    importance: Annotated[Literal["splits", "gain"], Option(help="How factors are scored.")] = RuleOptions.importance,
    factors: Annotated[int | None, Option(min=1, help="How many to keep.", show_default="by cross-validation")] = None,
    support: Annotated[float, Option(min=0.0001, max=1, help="A rule's least share of rows.")] = RuleOptions.support,
    confidence: Annotated[float, Option(min=0, max=1, help="A rule's least confidence.")] = RuleOptions.confidence,
    max_conditions: Annotated[int, Option(min=0, help="In one rule; 0 for any number.")] = RuleOptions.max_conditions,
    strong_support: Annotated[
        float, Option(min=0, help="Least relative support in the list 'High in both'.")
    ] = RuleOptions.strong_support,
    strong_confidence: Annotated[
        float, Option(min=0, help="Least relative confidence in that list.")
    ] = RuleOptions.strong_confidence,
    seed: Seed = RuleOptions.seed,
) -> None:
    """Rules from circumstances to severity, weighted by XGBoost and tested on held-out rows (XGB-Apriori)."""
    lists = (texts or () for texts in (where, merge, join, group, ignore, keep, categorical))
    table = TableOptions(files, target, bins, map, *lists)
    options = RuleOptions(
        importance, factors, support, confidence, max_conditions, strong_support, strong_confidence, seed
    )
    _run(table, options, out / "rules.html")


@app.command()
def factors(
    files: Tables,
    target: Target,
    out: Out,
    where: Where = None,
    merge: Merge = None,
    join: Join = None,
    group: Group = None,
    ignore: Ignore = None,
    keep: Keep = None,
    categorical: Categorical = None,
    bins: Bins = TableOptions.bins,
    map: Map = None,
    per_class: Annotated[int, Option(min=15, max=2000, help="Rows drawn from each class.")] = FactorOptions.per_class,
    runs: Annotated[int, Option(min=1, max=1000, help="Runs of each genetic search.")] = FactorOptions.runs,
    seed: Seed = FactorOptions.seed,
) -> None:
    """The few factors that tell the severities apart, by three genetic searches (GA-D-ELM)."""
    lists = (texts or () for texts in (where, merge, join, group, ignore, keep, categorical))
    table = TableOptions(files, target, bins, map, *lists)
    _run(table, FactorOptions(per_class, runs, seed), out / "factors.html")


def _run(table: TableOptions, options: RuleOptions | FactorOptions, report: Path) -> None:
    from roadwatch.app.studies import run_study

    print(*run_study(table, options, report), f"Report: {report}", sep="\n")
