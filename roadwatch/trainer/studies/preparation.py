"""From the analyst's files to crash records, with a log of every row and column that was left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import pandas as pd

from roadwatch.progress import progress
from roadwatch.telemetry.errors import InputError
from roadwatch.trainer.studies.columns import MAX_CATEGORIES, Column, NoFactorError, in_natural_order
from roadwatch.trainer.studies.crashes import Crashes
from roadwatch.trainer.studies.filters import find_column, listing, matching_rows, merge_classes
from roadwatch.trainer.studies.leaks import suspect
from roadwatch.trainer.studies.options import TableOptions
from roadwatch.trainer.studies.sources import read_sources
from roadwatch.trainer.studies.splits import Indices, count_copies, group_numbers, guess_crash_column

MAX_CLASSES = 10
MIN_CLASS_ROWS = 15
MAX_FACTORS = 300
FACTOR, LEAK, LEFT_OUT = "factor", "gives the severity away", "left out"


@dataclass
class PreparationLog:
    """What preparation did to the rows and columns, for the report."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)  # each one's use, and the detail or the reason

    @property
    def leaks(self) -> list[str]:
        return [name for name, (use, _) in self.columns.items() if use == LEAK]


def prepare(options: TableOptions) -> tuple[Crashes, PreparationLog]:
    log = PreparationLog()
    table = read_sources(options, log.notes)
    target = find_column(options.target, table.columns, "--target")
    table, severity = _choose_rows(table, target, options, log)
    if copies := count_copies(table):
        log.warnings.append(
            f"{copies:,} rows repeat another row in every cell. If they were exported twice, remove them: "
            "they count twice, which makes chance rules look confirmed."
        )
    keys = [find_column(name, table.columns, "--group") for name in _split(options.group, table.columns)]
    if target in keys:
        raise InputError(f"--group: {target!r} is the target; name the column with the crash's id")
    keys = keys or [find_column(name, table.columns, "--join") for name in options.join[:1]]
    severities = [severity, table[target]] if options.merge else [severity]
    factors = _factors(table, severities, keys, options, log)
    present = in_natural_order(severity)
    as_merged = [name for merge in options.merge if (name := merge.partition("=")[0].strip()) in present]
    classes = severity.astype(pd.CategoricalDtype(list(dict.fromkeys([*as_merged, *present]))))
    return Crashes(factors, classes, _groups(table.drop(columns=target), factors, keys, copies, log)), log


def _choose_rows(
    table: pd.DataFrame, target: str, options: TableOptions, log: PreparationLog
) -> tuple[pd.DataFrame, "pd.Series[str]"]:
    chosen = pd.Series(True, table.index)
    for condition in options.where:
        matched, not_numbers = matching_rows(table, condition)
        chosen &= matched
        if not chosen.any():
            raise InputError(f"no rows are left after --where {condition!r}")
        aside = f" It drops values that it cannot compare: {listing(not_numbers, limit=5)}." if not_numbers else ""
        log.notes.append(f"The filter {condition} leaves {chosen.sum():,} rows.{aside}")
    if blank := (chosen & table[target].isna()).sum():
        log.notes.append(f"Rows with no {target} are left out: {blank:,}.")
    severity = merge_classes(table[target], options.merge)[chosen & table[target].notna()]
    if options.merge:
        log.notes.append(f"Merged classes: {'; '.join(options.merge)}.")

    counts = severity.value_counts()
    if counts.empty:
        raise InputError(f"--target: {target!r} is blank in every row")
    if len(counts) == 1:
        raise InputError(f"--target: {target!r} is {counts.index[0]!r} in every row; a study needs two classes or more")
    small = counts[counts < MIN_CLASS_ROWS]
    if len(counts) - len(small) > MAX_CLASSES or (len(counts) > MAX_CLASSES and small.sum() > len(severity) / 10):
        raise InputError(
            f"--target: {target!r} has {len(counts):,} different values, and a study takes at most {MAX_CLASSES} "
            "classes: name the severity column, or --merge its values"
        )
    sizes = ", ".join(f"{name!r} has {count}" for name, count in small.head(MAX_CLASSES).items())
    if len(counts) - len(small) < 2:
        raise InputError(f"--target: a study needs two classes of {MIN_CLASS_ROWS} rows or more, but {sizes}")
    if len(small):
        log.warnings.append(f"Classes of under {MIN_CLASS_ROWS} rows are left out: {sizes}. --merge can keep them.")
    severity = severity[~severity.isin(small.index)]
    return table.loc[severity.index].reset_index(drop=True), severity.reset_index(drop=True)


def _factors(
    table: pd.DataFrame, severities: list["pd.Series[str]"], keys: list[str], options: TableOptions, log: PreparationLog
) -> pd.DataFrame:
    ignored = _named(options.ignore, table.columns, "--ignore")
    kept = _named(options.keep, table.columns, "--keep")
    codes = _named(options.categorical, table.columns, "--categorical")
    factors: dict[str, pd.Series[str]] = {}
    partitions: dict[bytes, str] = {}
    names = table.columns.drop([severities[0].name])
    with progress("Checking columns", len(names)) as advance:
        for name in names:
            advance(1)
            column = Column(table[name], is_code=name in codes)
            try:
                if name in ignored - kept:
                    raise NoFactorError("--ignore names it")
                if name in set(keys) - kept and len(column.counts) > MAX_CATEGORIES:
                    raise NoFactorError("it names the crash")
                if _is_leak(name, column, severities, name in kept, log):
                    continue
                factor = column.factor(options.bins, insist=name in kept)
                if (twin := partitions.setdefault(factor.factorize()[0].tobytes(), name)) != name:
                    raise NoFactorError(f"it says the same as {twin}")
            except NoFactorError as reason:
                log.columns[name] = LEFT_OUT, str(reason)
            else:
                factors[name] = factor
                log.columns[name] = FACTOR, " | ".join(factor.cat.categories)
    if not factors:
        reasons = "".join(f"\n  {name}: {reason}" for name, (_, reason) in list(log.columns.items())[:30])
        raise InputError(f"no column is left to use as a factor{reasons}")
    if len(factors) > MAX_FACTORS:
        raise InputError(f"there are {len(factors)} factors, and a study takes at most {MAX_FACTORS}: --ignore some")
    return pd.DataFrame(factors)


def _is_leak(name: str, column: Column, severities: list["pd.Series[str]"], kept: bool, log: PreparationLog) -> bool:
    suspicion = suspect(column, severities)
    if suspicion is None:
        return False
    reason, is_leak = suspicion.reason, suspicion.is_leak
    if not is_leak:
        log.warnings.append(f"{name} is very strong: {reason}. If it follows from the injury, --ignore it.")
    elif kept:
        log.warnings.append(f"{name} is kept as asked, but seems to give the severity away: {reason}.")
    else:
        log.warnings.append(f"{name} gives the severity away and is left out: {reason}.")
        log.columns[name] = LEAK, reason
    return is_leak and not kept


def _split(patterns: Sequence[str], columns: "pd.Index[str]") -> list[str]:
    return [name for pattern in patterns for name in ([pattern] if pattern in columns else pattern.split(","))]


def _named(patterns: Sequence[str], columns: "pd.Index[str]", option: str) -> set[str]:
    """Each pattern is a column, or several between commas, with `*` for any text."""
    found: set[str] = set()
    for name in _split(patterns, columns):
        matches = [c for c in columns if "*" in name and fnmatchcase(c.casefold(), name.strip().casefold())]
        found.update(matches or [find_column(name, columns, option)])
    return found


def _groups(table: pd.DataFrame, factors: pd.DataFrame, keys: list[str], copies: int, log: PreparationLog) -> Indices:
    if keys:
        groups = group_numbers(table[keys])
        log.notes.append(f"Rows with the same {' and '.join(keys)} stay in one fold: {groups.max() + 1:,} groups.")
        return groups
    if guess := guess_crash_column(table.drop(columns=log.leaks), factors):
        log.notes.append(f"Rows with the same {guess} are alike, so they stay in one fold; --group overrides.")
        return group_numbers(table[[guess]])
    if copies:
        log.notes.append("Rows that are the same in every column stay in one fold; --group overrides.")
        return group_numbers(table.fillna(""))
    log.notes.append("Each row counts as a crash of its own. If rows can share a crash, name its id with --group.")
    return table.index.to_numpy()
