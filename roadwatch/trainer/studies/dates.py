"""Rewrites a table's dates and times in one spelling, so that how it was exported changes nothing in a study."""

from typing import Literal

import pandas as pd

from roadwatch.readers.times.text import TimeParts, read_date, split_time

ISO_DATE = r"\d{4}-\d\d-\d\d"
_SERIAL_DAYS = 25_569, 73_051  # a spreadsheet's day numbers, from 1970 to 2100
_NEARLY_ALL = 0.9
_FEW_HOURS = 6  # midnights that an export shifted by a time zone fall in this many different hours at most


def with_plain_dates(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Dates become 2024-01-31 and times 15:30. A date's time of day becomes a column of its own."""
    columns = {}
    for name, text in table.items():
        columns[name] = text
        values = text.dropna().drop_duplicates()
        serials = _spreadsheet_dates(values) if "date" in str(name).casefold() else None
        if serials is not None:
            notes.append(f"The numbers in {name} are read as a spreadsheet's dates.")
        if parts := _dates_and_times(values if serials is None else serials):
            dates, times = (text.map(part.set_axis(values)).astype("str") for part in parts)
            columns[name] = (dates if dates.count() else times).fillna(text)
            if dates.count() and times.str[:2].nunique() > _FEW_HOURS:
                columns[f"{name} (time)"] = times
    return pd.DataFrame(columns)


def _spreadsheet_dates(values: "pd.Series[str]") -> "pd.Series[str] | None":
    days = pd.to_numeric(values, errors="coerce")
    plausible = days.between(*_SERIAL_DAYS)
    if not plausible.mean() >= _NEARLY_ALL:
        return None
    moments = pd.to_datetime(days.where(plausible), unit="D", origin="1899-12-30").dt.round("s")
    return moments.dt.strftime("%Y-%m-%d %H:%M").fillna("")


def _dates_and_times(values: "pd.Series[str]") -> tuple["pd.Series[str]", "pd.Series[str]"] | None:
    """Each value's date and time of day, or None unless nearly all values have one that is beyond doubt."""
    if values.empty or sum(bool(split_time(value)) for value in values[:100]) < len(values[:100]) / 2:
        return None
    parts = [split_time(value) or TimeParts("", "") for value in values.tolist()]
    days = pd.Series([part.date or None for part in parts], dtype="str")
    times = pd.Series([part.clock[:5] or None for part in parts], dtype="str")
    if not days.count():
        return (days, times) if times.notna().mean() >= _NEARLY_ALL else None
    other, best = sorted([_iso_dates(days, "day"), _iso_dates(days, "month")], key=pd.Series.count)
    # With no day over 12, nothing shows whether the day or the month comes first.
    in_doubt = other.count() == best.count() and not other.equals(best)
    return None if in_doubt or best.count() < _NEARLY_ALL * len(values) else (best, times)


def _iso_dates(days: "pd.Series[str]", first: Literal["day", "month"]) -> "pd.Series[str]":
    dates = {text: read_date(text, first) for text in days.dropna().unique()}
    return days.map({text: str(day) for text, day in dates.items() if day and 1900 <= day.year <= 2100}).astype("str")
