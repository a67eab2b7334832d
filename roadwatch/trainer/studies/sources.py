"""Crash files as one table of text: files with the same columns are stacked, and the others joined on a key."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd

from roadwatch.progress import progress
from roadwatch.readers.cells.parsing import AmbiguousError, code_key, decimal_mark, name_key, read_number
from roadwatch.readers.cells.table import Table
from roadwatch.readers.column_maps import Map, load_map
from roadwatch.readers.files import find_files
from roadwatch.readers.tables import read_table
from roadwatch.telemetry.errors import InputError, UnreadableError
from roadwatch.trainer.studies.columns import FEW_NUMBERS
from roadwatch.trainer.studies.dates import with_plain_dates
from roadwatch.trainer.studies.filters import find_column, listing
from roadwatch.trainer.studies.options import TableOptions

_BLANKS = {".", "na", "n/a", "#n/a", "nan", "null"}  # not "None", which is an injury
# No letters, since 136E0123 is a crash's id, and no more digits than a float holds exactly.
_NUMERAL = re.compile(r"(?!\d{16})[-+−]?[\d.,' ]*\d")
_WITH_UNIT = re.compile(r"([$€£¥₹]?) ?(-?[\d.,]*\d) ?([A-Za-z/%°€]{0,6})")
_MAX_AMBIGUOUS = 0.05  # the share of rows whose key may match several different rows


def read_sources(options: TableOptions, notes: list[str]) -> pd.DataFrame:
    """One row for each row of the table that has the target."""
    map = load_map(options.map)
    files = list({str(file): file for path in options.files for file in find_files(path)}.values())
    if not files:
        raise InputError(f"{options.files[0]} holds no files")
    spellings: dict[str, str] = {}
    tables: dict[frozenset[str], tuple[str, list[pd.DataFrame]]] = {}
    with progress("Reading", len(files)) as advance:
        for file in files:
            table = read_table(str(file), map)
            if not len(table):
                raise InputError(f"{file} has no rows")
            names = _common_names(table, spellings)
            decimal = map.decimal or table.evident_decimal(table.names)
            frame = pd.DataFrame({name: _texts(table, own, map, decimal) for name, own in names.items()})
            tables.setdefault(frozenset(names), (file.name.name, []))[1].append(frame)
            notes.append(f"Read {len(table):,} rows from {file.name.name}.")
            if table.skipped:
                line, cause = table.skipped[0]
                notes.append(f"Unusable lines are left out: {len(table.skipped):,}. The first is line {line}: {cause}.")
            advance(1)
    with progress("Reading dates", None):
        stacked = [
            (name, with_plain_dates(pd.concat(frames, ignore_index=True), notes)) for name, frames in tables.values()
        ]
    target = find_column(options.target, spellings.values(), "--target")
    keys = [find_column(key, spellings.values(), "--join") for key in options.join]
    (first_name, joined), *others = sorted(stacked, key=lambda named: target not in named[1])
    for name, other in others:
        shared = [column for column in joined.columns if column in other]
        if not set(keys) & set(shared):
            hint = f"name their key with --join; they share {listing(shared, limit=8)}" if shared else "they share none"
            raise InputError(f"{first_name} and {name} have different columns: {hint}")
        joined = _join(joined, other, name, [key for key in keys if key in shared], notes)
    return joined


def _common_names(table: Table, spellings: dict[str, str]) -> dict[str, str]:
    """Map the first file's spelling of each column name to this table's. Look-alikes in one table stay apart."""
    own = [name for name in dict.fromkeys(table.names) if name]
    alike = Counter(map(name_key, own))
    return {
        spellings.setdefault(name_key(name) if alike[name_key(name)] == 1 else f"\n{name}", name): name for name in own
    }


def _texts(table: Table, name: str, map: Map, decimal: str | None) -> "pd.Series[str]":
    """The column with one spelling for each value: 3 for 3.0, 1.5 for 1,5, and Wet for WET."""
    cells = table.texts(name)
    counts = Counter(cells)
    missing = {code_key(value) for value in map.missing}
    texts = [
        t
        for t, _ in counts.most_common()
        if t and t.casefold() not in _BLANKS and not (missing and code_key(t) in missing)
    ]
    commonest: dict[str, str] = {}
    spelling = {text: commonest.setdefault(normalize("NFKC", text).casefold().rstrip("."), text) for text in texts}
    bare = _without_unit(texts)
    numerals = [text for text in texts if _NUMERAL.fullmatch(normalize("NFKC", bare[text]))]
    if len(numerals) > len(texts) / 2:
        decimal = map.decimal or decimal_mark([bare[text] for text in numerals]) or decimal
        for text in numerals:
            try:
                spelling[text] = f"{read_number(bare[text], decimal):.15g}"
            except AmbiguousError as fault:
                row = int(np.flatnonzero(cells == text)[0])
                raise InputError(f"{table.where(row)}: {name} {text!r} {fault}, and give it with --map") from None
            except UnreadableError:
                continue  # such as a date, or a list of wards: it stays a label
    return pd.Series([spelling.get(cell) for cell in cells], dtype="str")


def _without_unit(texts: list[str]) -> dict[str, str]:
    """45 for "45 mph" or "$45", if that is the whole column's unit. A few such values are better left as labels."""
    found = {text: parts for text in texts if (parts := _WITH_UNIT.fullmatch(text))}
    units = {(parts[1], parts[3].casefold()) for parts in found.values()} - {("", "")}
    if len(units) != 1 or len(found) <= max(FEW_NUMBERS, 0.8 * len(texts)):
        found = {}
    return {text: found[text][2] if text in found else text for text in texts}


def _join(left: pd.DataFrame, right: pd.DataFrame, name: str, keys: Sequence[str], notes: list[str]) -> pd.DataFrame:
    """A left join that never adds a row, since a duplicated person would count as evidence twice."""
    keys, key_names = list(keys), " and ".join(keys)
    right = right.dropna(subset=keys).drop_duplicates()
    repeated = right.duplicated(keys, keep=False)
    if repeated.mean() > _MAX_AMBIGUOUS:
        raise InputError(
            f"{name} has several rows for one {key_names}, such as {listing(right.loc[repeated, keys].iloc[0])}: "
            "add another --join column that tells them apart, or leave the file out"
        )
    if repeated.any():
        by_key = right[repeated].groupby(keys)
        agreed = by_key.first().where(by_key.nunique(dropna=False) == 1).reset_index()
        right = pd.concat([right[~repeated], agreed])
        notes.append(f"Keys with several rows in {name}: {len(agreed):,}. Cells on which they disagree count as blank.")
    places = pd.MultiIndex.from_frame(right[keys]).get_indexer(pd.MultiIndex.from_frame(left[keys]))
    matched = places >= 0
    if not matched.any():
        raise InputError(f"--join: no {key_names} in {name} matches one in the table with the target")
    unmatched = f"; {(~matched).sum():,} rows have no match, and are blank in its columns" if not matched.all() else ""
    notes.append(f"Joined {name} on {key_names}{unmatched}.")
    added = right.drop(columns=keys).reset_index(drop=True).reindex(places).set_axis(left.index)
    copies = [column for column in added if column in left and added[column][matched].equals(left[column][matched])]
    added = added.drop(columns=copies).rename(columns=lambda column: f"{column} ({name})" if column in left else column)
    return pd.concat([left, added], axis=1)
