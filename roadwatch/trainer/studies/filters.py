"""The options `--where` and `--merge`: choosing rows, and merging severity classes."""

import operator
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from math import inf, nextafter

import pandas as pd

from roadwatch.telemetry.errors import InputError
from roadwatch.trainer.studies.columns import Column, in_natural_order
from roadwatch.trainer.studies.dates import ISO_DATE

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(r"(.+?)(!=|>=|<=|==?|>|<)(.*)", re.DOTALL)
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_UNIT = r"(?:\s*(?:years?|yrs|mph|km/h|kph))?"


def find_column(name: str, columns: Iterable[str], option: str) -> str:
    by_folded = {column.casefold(): column for column in columns}
    if name in columns:
        return name
    if found := by_folded.get(name.strip().casefold()):
        return found
    close = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded)]
    hint = f"did you mean {listing(close, ' or ')}?" if close else f"the columns are {listing(by_folded.values())}"
    raise InputError(f"{option}: there is no column {name!r}; {hint}")


def listing(names: Iterable[str], separator: str = ", ", limit: int = 30) -> str:
    quoted = [repr(name[:60]) for name in names]
    return separator.join(quoted[:limit]) + (f" and {len(quoted) - limit:,} more" if len(quoted) > limit else "")


def matching_rows(table: pd.DataFrame, condition: str) -> tuple["pd.Series[bool]", list[str]]:
    """Which rows meet a condition such as `AGE>=65` or `INJURY=Major|Fatal`, and values that it could not compare."""
    option = f"--where {condition!r}"
    if not (parts := _CONDITION.fullmatch(condition)):
        raise InputError(f"{option}: write COLUMN=VALUE, COLUMN=ONE|OTHER, COLUMN!=VALUE or COLUMN>=NUMBER, in quotes")
    values, sign, wanted = table[find_column(parts[1], table.columns, option)], parts[2], parts[3].strip()
    if sign not in _COMPARISONS:
        matched = _is_one_of(values, wanted, option)
        return ~matched if sign == "!=" else matched, []
    if re.fullmatch(ISO_DATE, wanted):
        dated = values.str.fullmatch(ISO_DATE)
        if not dated.any():
            raise InputError(
                f"{option}: the column has no clear dates, only {listing(in_natural_order(values), limit=8)}"
            )
        return dated & _COMPARISONS[sign](values, wanted), in_natural_order(values[~dated])
    if not re.fullmatch(_NUMBER, wanted):
        raise InputError(f"{option}: {wanted!r} is not a number, nor a date such as 2024-01-31")
    spans = {value: _span(value) for value in in_natural_order(values)}
    ends = {value: {_COMPARISONS[sign](end, float(wanted)) for end in span} for value, span in spans.items() if span}
    if not ends:
        raise InputError(f"{option}: the column has no numbers, only {listing(spans, limit=8) or 'blanks'}")
    if split := [value for value, passed in ends.items() if len(passed) > 1]:
        raise InputError(f"{option} cuts through the band {listing(split)}: move the limit to the edge of a band")
    return values.isin([value for value in ends if True in ends[value]]), [v for v in spans if v not in ends]


def merge_classes(severity: "pd.Series[str]", merges: Sequence[str]) -> "pd.Series[str]":
    """Each merge is `NAME=ONE|OTHER`. Classes that none names stay as they are."""
    merged, taken = severity.copy(), pd.Series(False, severity.index)
    for merge in merges:
        option = f"--merge {merge!r}"
        name, _, members = (part.strip() for part in merge.partition("="))
        if not name or not members:
            raise InputError(f"{option}: write NAME=ONE|OTHER, in quotes")
        rows = _is_one_of(severity, members, option)
        if (rows & taken).any():
            raise InputError(f"{option}: {listing(severity[rows & taken].unique())} is already in another class")
        merged[rows], taken = name, taken | rows
    return merged


def _is_one_of(values: "pd.Series[str]", alternatives: str, option: str) -> "pd.Series[bool]":
    """Ignores case. `*` matches any text and an empty value matches a blank. A value in no row is an error."""
    matched, present = pd.Series(False, values.index), in_natural_order(values)
    numbers = Column(values).numbers
    for wanted in map(str.strip, alternatives.split("|")):
        pattern = re.compile(re.escape(wanted).replace(r"\*", ".*"), re.IGNORECASE | re.DOTALL)
        rows = values.isin([value for value in present if pattern.fullmatch(value)]) if wanted else values.isna()
        if re.fullmatch(_NUMBER, wanted):
            rows |= numbers == float(wanted)
        if wanted and not rows.any():
            raise InputError(f"{option}: no row has {wanted!r}; the values are {listing(present)}")
        matched |= rows
    return matched


def _span(value: str) -> tuple[float, float] | None:
    """The lowest and highest number in a value such as 72, "65 to 69", "70+" or "Under 5"."""
    value = value.casefold()
    if found := re.fullmatch(rf"{_NUMBER}(?:\s*(?:to|-|–)\s*{_NUMBER})?{_UNIT}", value):
        return float(found[1]), float(found[2] or found[1])
    if found := re.fullmatch(rf"{_NUMBER}{_UNIT}\s*(?:\+|(?:and|or) (?:over|older|above|more)){_UNIT}", value):
        return float(found[1]), inf
    if found := re.fullmatch(rf"(?:over|above|>)\s*{_NUMBER}{_UNIT}", value):
        return nextafter(float(found[1]), inf), inf
    if found := re.fullmatch(rf"(?:under|below|<)\s*{_NUMBER}{_UNIT}", value):
        return -inf, nextafter(float(found[1]), -inf)
    return None
