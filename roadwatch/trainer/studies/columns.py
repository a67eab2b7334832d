"""Turns a column of any kind into a factor with a few categories, or says why it cannot be one."""

import calendar
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

MISSING = "(blank)"
RARE = "(rare values)"
MAX_CATEGORIES = 25
FEW_NUMBERS = 12  # a column with no more different numbers than this holds codes or counts, and is not binned
_CLOCK = r"^([01]?\d|2[0-3]):[0-5]\d$"
_ISO_DATE = r"^\d{4}-(0[1-9]|1[0-2])-[0-3]\d(?:[T ].*)?$"
_OTHER_DATE = r"^(?:\d\d?[-/. ]+\w+|[A-Za-z]+ \d\d?)[-/., ]+((?:19|20)\d\d)(?: .*)?$"
_MONTHS = {place: f"in {name}" for place, name in enumerate(calendar.month_name) if name}
_UNKNOWN_CODES = [-999, -99, -9, -1, 98, 99, 998, 999, 9998, 9999]


Factor: TypeAlias = "pd.Series[Any]"  # categorical


class NoFactorError(Exception):
    """A column that cannot be a factor. The message tells the analyst why."""


@dataclass(frozen=True)
class Column:
    text: "pd.Series[str]"  # NaN where blank
    is_code: bool = False  # its numbers are labels, not measurements

    @cached_property
    def counts(self) -> "pd.Series[int]":
        return self.text.value_counts()

    @cached_property
    def numbers(self) -> "pd.Series[float]":
        values = pd.to_numeric(self.counts.index.to_series(), errors="coerce").astype(float)
        return self.text.map(values[np.isfinite(values)]).astype(float)

    @cached_property
    def is_quantity(self) -> bool:
        different = self.numbers.nunique()
        return not self.is_code and different > FEW_NUMBERS and different >= 0.8 * len(self.counts)

    def factor(self, bins: int, insist: bool = False) -> Factor:
        """Categories, ordered if they are ranges. `insist` accepts what looks like an identifier or free text."""
        if len(self.counts) + self.text.hasnans < 2:
            raise NoFactorError("it is the same in every row")
        if self.is_quantity:
            if not insist and self._is_identifier():
                raise NoFactorError("it looks like an identifier")
            factor = _ranges(self.numbers, self.text, bins)
        elif (hours := self._part(_CLOCK)) is not None:
            factor = _ranges(hours, self.text, bins, "{:02.0f}:00 to {:02.0f}:59")
        elif (months := self._part(_ISO_DATE)) is not None:
            factor = _categories(months.map(_MONTHS))
            labels = factor.cat.categories
            factor = factor.cat.reorder_categories([m for m in (*_MONTHS.values(), MISSING, RARE) if m in labels])
        elif not insist and self._part(_OTHER_DATE) is not None:
            raise NoFactorError("the month of its dates is in doubt: write them as 2024-01-31")
        else:
            factor = _categories(self.text)
            if not insist and len(self.counts) > MAX_CATEGORIES and (factor == RARE).sum() > self.counts.sum() / 2:
                raise NoFactorError(f"it has {len(self.counts):,} different values, like an identifier or free text")
        if len(factor) - factor.value_counts().max() < _enough_rows(factor):
            raise NoFactorError("it is the same in nearly every row")
        return factor

    def _is_identifier(self) -> bool:
        numbers = self.numbers.dropna()
        different = numbers.nunique()
        if (numbers % 1).any() or different < len(numbers) / 10:
            return False
        if numbers.quantile(0.05) >= 100_000:
            return True
        counts_up = abs((np.diff(numbers) >= 0).mean() - 0.5) > 0.45
        fills_its_range = numbers.max() - numbers.min() < 1.1 * different
        return bool(different >= max(30, len(numbers) / 5) and (counts_up or (fills_its_range and different > 150)))

    def _part(self, pattern: str) -> "pd.Series[float] | None":
        """The number that the pattern captures, if nearly every value has one."""
        parts = self.counts.index.to_series().str.extract(pattern, expand=False).astype(float)
        return self.text.map(parts).astype(float) if parts.notna().mean() >= 0.9 else None


def in_natural_order(labels: "pd.Series[str]") -> list[str]:
    """The different labels, with "5 to 9" before "10 to 14"."""
    return sorted(labels.dropna().unique(), key=lambda label: re.sub(r"\d+", lambda run: run[0].zfill(20), label))


def _enough_rows(values: "pd.Series[str]") -> int:
    return max(5, len(values) // 500)


def _categories(text: "pd.Series[str]") -> Factor:
    counts = text.value_counts().head(MAX_CATEGORIES)
    common = counts.index[counts >= _enough_rows(text)]
    labels = text.astype(str).where(text.isin(common), RARE).where(text.notna(), MISSING)
    return labels.astype(pd.CategoricalDtype(in_natural_order(labels)))


def _ranges(numbers: "pd.Series[float]", text: "pd.Series[str]", bins: int, form: str = "") -> Factor:
    """Ranges with about as many rows each. Words, and codes for "unknown" such as 999, are categories beside them."""
    ordinary = numbers[~numbers.isin(_UNKNOWN_CODES)]
    repeated = numbers.map(numbers.value_counts()) >= len(numbers) / 100
    outside = (numbers < ordinary.min()) | (numbers > ordinary.max())
    far = numbers.abs() > 3 * ordinary.abs().max()
    measured = numbers[numbers.notna() & ~(outside & (repeated | far))]
    edges = np.unique(np.quantile(measured, np.arange(1, bins) / bins, method="lower"))
    if edges[0] == measured.max():  # most rows have the highest value
        edges = np.array([measured[measured < edges[0]].max()])
    bin_of = pd.Series(np.searchsorted(edges, measured), measured.index)
    ends = measured.groupby(bin_of).agg(["min", "max"])
    names = {place: (form or _range_form(low, high)).format(low, high) for place, low, high in ends.itertuples()}
    others = _categories(text.drop(measured.index))
    labels: pd.Series[str] = pd.concat([bin_of.map(names), others.astype(str)]).reindex(text.index)
    return labels.astype(pd.CategoricalDtype(list(dict.fromkeys([*names.values(), *others.cat.categories])), True))


def _range_form(low: float, high: float) -> str:
    return "{:.7g}" if low == high else "{:.7g} to {:.7g}"
