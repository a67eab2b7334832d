"""A study's results: a report, CSV files and a few lines for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.text import as_text
from roadwatch.trainer.report import Report
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.preparation import FACTOR, PreparationLog
from roadwatch.trainer.studies.scores import Comparison

CAUTION = "These are associations among recorded crashes. They do not show causes, nor how likely a crash is to happen."


@dataclass(frozen=True)
class Findings:
    summary: list[str]
    report: Report
    tables: dict[str, pd.DataFrame]  # by file name

    def write(self, report_path: Path, inputs: Sequence[Path]) -> None:
        """The CSV files go beside the report."""
        paths = {report_path.with_name(name): table for name, table in self.tables.items()}
        for path in paths:
            if path.exists() and any(path.samefile(source) for source in inputs):
                raise InputError(f"{path} is one of the inputs, and would be overwritten: choose another --out")
        report_path.write_text(self.report.html(), encoding="utf-8")
        for path, table in paths.items():
            texts = table.select_dtypes(exclude=["number", "bool"])
            safe = table.assign(**{str(name): values.astype(object).map(as_text) for name, values in texts.items()})
            # Excel needs the byte order mark to read UTF-8.
            safe.to_csv(path, index=False, float_format="%.6g", encoding="utf-8-sig")


def open_report(
    title: str, results: list[str], comparison: Comparison, log: PreparationLog
) -> tuple[Report, list[str]]:
    """A report that starts with the findings and the warnings, and the same text as lines for the terminal."""
    report = Report(title).bullets([*results, *comparison.verdicts])
    warnings = [*comparison.doubts, *log.warnings]
    for warning in warnings:
        report.warning(warning)
    return report.text(CAUTION), [*log.notes, *log.warnings, *results, *comparison.verdicts, *comparison.doubts]


def describe_scores(report: Report, comparison: Comparison) -> None:
    report.table(comparison.scores, comparison.formats).text(
        "Balanced accuracy is the mean share of each class that is found, so blind guessing cannot raise it. "
        "The interval is the accuracy's, from resampling the test crashes. A model counts as better than a baseline "
        "only when the 95% interval of the difference is above zero. Logistic regression uses all the factors."
    )


def describe_data(report: Report, log: PreparationLog, parts: dict[str, Crashes]) -> pd.DataFrame:
    """Adds what became of the rows and columns. Returns the table of the columns."""
    sizes = pd.DataFrame({name: part.severity.value_counts(sort=False) for name, part in parts.items()})
    report.heading("The data").bullets(log.notes).table(sizes.rename_axis("Severity").reset_index())
    columns = pd.DataFrame([(name, *use) for name, use in log.columns.items()], columns=["Column", "Use", "Detail"])
    used = columns["Use"] == FACTOR
    if not used.all():
        reasons = columns[~used].groupby("Detail", sort=False)["Column"].agg(", ".join)
        report.heading("Columns left out", 3).text("--keep COLUMN brings one back.")
        report.table(pd.DataFrame({"Columns": reasons.to_numpy(), "Why": reasons.index}))
    categories = columns.loc[used, "Detail"].str.replace(r"(?s)^(.{200}).+", r"\1…", regex=True)
    report.heading("Factors", 3).table(pd.DataFrame({"Factor": columns.loc[used, "Column"], "Categories": categories}))
    return columns
