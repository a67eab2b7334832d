"""Dates and times of day in one spelling, so that how a table was exported changes nothing in a study."""

import re

import pandas as pd

ISO_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::[0-5]\d(?:\.\d+)?)? ?(?P<half>[ap]m)?"
_DATE = r"(?P<date>\d{8}|\w{1,9}[-/., ]+\w{1,9}[-/., ]+\d{1,4})"
_MOMENT = rf"(?i)^(?:{_DATE}(?:[T, ]+|$))?(?:{_CLOCK}(?: ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?)?$"
_CLEAR_FORMATS = ["%Y %m %d", "%Y%m%d"] + [
    f"{start} {year}" for start in ("%d %b", "%b %d", "%d %B", "%B %d") for year in ("%Y", "%y")
]
_SERIALS = 25_569, 73_051  # a spreadsheet's days, from 1970 to 2100
_NEARLY_ALL = 0.9
_FEW_HOURS = 6  # an export that shifts midnight by a time zone has this many at most, and no real time of day


def with_plain_dates(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Dates become 2024-01-31 and times 15:30. A date's time of day becomes a column of its own."""
    columns = {}
    for name, text in table.items():
        columns[name] = text
        values = text.dropna().drop_duplicates()
        parts = _serial_parts(values) if "date" in str(name).casefold() else None
        if parts is not None:
            notes.append(f"The numbers in {name} are read as a spreadsheet's dates.")
        elif (parts := _written_parts(values)) is None:
            continue
        dates, times = (text.map(part.set_axis(values)).astype("str") for part in parts)
        columns[name] = (dates if dates.count() else times).fillna(text)
        if dates.count() and times.str[:2].nunique() > _FEW_HOURS:
            columns[f"{name} (time)"] = times
    return pd.DataFrame(columns)


def _serial_parts(values: "pd.Series[str]") -> tuple["pd.Series[str]", "pd.Series[str]"] | None:
    days = pd.to_numeric(values, errors="coerce")
    plausible = days.between(*_SERIALS)
    if not plausible.mean() >= _NEARLY_ALL:
        return None
    moments = pd.to_datetime(days.where(plausible), unit="D", origin="1899-12-30").dt.round("s")
    return moments.dt.strftime("%Y-%m-%d"), moments.dt.strftime("%H:%M")


def _written_parts(values: "pd.Series[str]") -> tuple["pd.Series[str]", "pd.Series[str]"] | None:
    if values.empty or sum(bool(re.match(_MOMENT, value)) for value in values[:100]) < len(values[:100]) / 2:
        return None
    parts = values.str.extract(_MOMENT)
    hours = parts["hour"].astype(float)
    hours = hours.where(parts["half"].isna(), hours % 12 + 12 * (parts["half"].str.lower() == "pm"))
    times = hours.map("{:02.0f}:".format).astype("str") + parts["minute"]
    if parts["date"].isna().all():
        return (parts["date"], times) if times.notna().mean() >= _NEARLY_ALL else None
    written = parts["date"].str.replace(r"[-/., ]+", " ", regex=True)
    clear = _dates(written, _CLEAR_FORMATS)
    readings = [clear.fillna(_dates(written, [f"{order} %Y", f"{order} %y"])) for order in ("%d %m", "%m %d")]
    rival, best = sorted(readings, key=pd.Series.count)
    # With no day over 12, nothing shows whether the day or the month comes first.
    if best.count() < _NEARLY_ALL * len(values) or (rival.count() == best.count() and not rival.equals(best)):
        return None
    return best, times


def _dates(written: "pd.Series[str]", formats: list[str]) -> "pd.Series[str]":
    """Each by the first format that fits it."""
    days = written.dropna().drop_duplicates()
    dates = pd.Series(None, days.index, dtype="str")
    for form in formats:
        read = pd.to_datetime(days, format=form, errors="coerce")
        dates = dates.fillna(read[read.dt.year.between(1900, 2100)].dt.strftime("%Y-%m-%d"))
    return written.map(dates.set_axis(days)).astype("str")
