"""Runs a study on crash tables, and writes its report."""

from pathlib import Path

from threadpoolctl import threadpool_limits

from roadwatch.trainer.studies.factors_study import study_factors
from roadwatch.trainer.studies.options import FactorOptions, RuleOptions, TableOptions
from roadwatch.trainer.studies.preparation import prepare
from roadwatch.trainer.studies.rules_study import study_rules


def run_study(table: TableOptions, options: RuleOptions | FactorOptions, report: Path) -> list[str]:
    """Run the study that `options` belong to. Write its CSV files beside `report`, and return its summary."""
    prepared = prepare(table)
    report.parent.mkdir(parents=True, exist_ok=True)  # fails now, not after minutes of work
    with threadpool_limits(1):  # on matrices this small, threads only wait for each other
        if isinstance(options, RuleOptions):
            findings = study_rules(*prepared, options)
        else:
            findings = study_factors(*prepared, options)
    findings.write(report, table.files)
    return findings.summary
