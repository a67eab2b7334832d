"""The part of a drafted map that says where the time is."""

import re

from roadwatch.readers.cells.lists import selector_in
from roadwatch.readers.cells.parsing import shown
from roadwatch.readers.column_maps import UNKNOWN
from roadwatch.readers.drafting.fields import quoted
from roadwatch.readers.drafting.samples import Sample
from roadwatch.readers.times.text import read_time
from roadwatch.telemetry.errors import UnreadableError

_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S"}
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)")
_CLOCK = re.compile(r"([ T_]+)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[APap][Mm])?( ?(?:Z|[+-]\d\d:?\d\d))?")
_NAMED_AS_TIME = re.compile(r"\b(time|timestamp|date|epoch|ts|tst|utc|end)\b")
_NAMED_AS_HOUR = re.compile(r"(hour|hr)\b")
_YEAR_FIRST = re.compile(r"\d{4}([./-])\d\d?\1\d\d?")
_EPOCH_DIGITS = {10: "s", 13: "ms", 16: "us", 19: "ns"}


def time_lines(samples: list[Sample]) -> tuple[list[str], list[str], bool]:
    """The map's `[time]`, the columns that it takes, and whether the times are local."""
    by_word = {sample.words: sample for sample in samples if len(sample.numbers)}
    if {"year", "month", "day"} <= set(by_word):
        words = [word for word in _PARTS if word in by_word]
        names = [by_word[word].name for word in words]
        format = " ".join(_PARTS[word] for word in words)
        return [f"column = {quoted(names)}", f"format = {quoted(format)}"], names, True
    dated = [sample for sample in samples if _has_date(sample.texts[0])]
    # A row's own time is there whichever sensors it has.
    dated = _different([sample for sample in dated if not selector_in(sample.name)] or dated)
    if not dated:
        return _numeric_time_lines(samples)
    first = next((sample for sample in dated if ":" in sample.texts[0]), dated[0])
    clocks = _different([sample for sample in samples if _TIME_OF_DAY.fullmatch(sample.texts[0])])
    hour = next((sample for word, sample in by_word.items() if _NAMED_AS_HOUR.match(word)), None)
    if not clocks and len(dated) == 1 and hour and ":" not in first.texts[0]:
        minute = by_word.get("minute")
        names = [first.name, hour.name, *([minute.name] if minute else [])]
        line = _format_line(first.texts[0], first.texts, " %H %M" if minute else " %H")
        return [f"column = {quoted(names)}", line], names, True
    if ":" in first.texts[0]:
        chosen, candidates = [first], [[sample for sample in dated if ":" in sample.texts[0]]]
    else:
        chosen, candidates = [first, *clocks[:1]], [dated, clocks][: 1 + bool(clocks)]
    names = [group[0].name if len(group) == 1 else UNKNOWN for group in candidates]
    examples = "; then ".join(
        " or ".join(f"{shown(s.name)} ({shown(s.texts[0])})" for s in group) for group in candidates
    )
    lines = [f"column = {quoted(names if len(names) > 1 else names[0])}  # {examples}"]
    text = " ".join(sample.texts[0] for sample in chosen)
    try:
        return lines, names, read_time(text, []).tzinfo is None
    except UnreadableError:
        line = _format_line(text, first.texts)
        return [*lines, line], names, "%z" not in line


def _has_date(text: str) -> bool:
    return bool(
        _DAY_AND_MONTH.match(text)
        or re.search(r"^\d{4}[./-]\d\d?[./-]\d|\d\d?[ -][A-Z][a-z]{2}\w*[ -]\d{4}|[A-Z][a-z]{2} \d\d?\b.* \d{4}", text)
    )


def _different(samples: list[Sample]) -> list[Sample]:
    """Drop the columns that are copies of another."""
    return list({tuple(sample.texts): sample for sample in reversed(samples)}.values())[::-1]


def _format_line(text: str, dates: list[str], suffix: str = "") -> str:
    """The `format` line. The order of day and month is left to the user unless some day is above 12.

    `suffix` is the format of the columns that follow the one with `text`.
    """
    if year_first := _YEAR_FIRST.fullmatch(text):
        return f"format = {quoted(year_first[1].join(['%Y', '%m', '%d']) + suffix)}"
    found = _DAY_AND_MONTH.match(text)
    clock = found and _clock_format(found[5])
    if not found or clock is None:
        return f"format = {quoted(UNKNOWN)}  # strptime's codes for {shown(text)}"
    rest = f"{'%Y' if len(found[4]) == 4 else '%y'}{clock}{suffix}"
    matches = [match for date in set(dates) if (match := _DAY_AND_MONTH.match(date))]
    formats = [
        found[2].join([*order, rest])
        for order, month in ((("%d", "%m"), 3), (("%m", "%d"), 1))
        if all(int(match[month]) <= 12 for match in matches)
    ]
    if len(formats) == 1 and len(found[4]) == 4:
        return f"format = {quoted(formats[0])}"
    return f"format = {quoted(UNKNOWN)}  # {' or '.join(map(quoted, formats))}: the dates do not say"


def _clock_format(text: str) -> str | None:
    """The strptime format of what follows a date, if that is nothing or a usual time of day."""
    found = _CLOCK.fullmatch(text)
    if not found:
        return None if text else ""
    gap, seconds, fraction, noon, zone = found.groups("")
    clock = f"{gap}{'%I' if noon else '%H'}:%M{seconds and ':%S'}{fraction and '.%f'}"
    return clock + re.sub(r"\S+", "%p", noon) + re.sub(r"\S+", "%z", zone)


def _numeric_time_lines(samples: list[Sample]) -> tuple[list[str], list[str], bool]:
    """As `time_lines`, for a table with no written dates."""
    named = [sample for sample in samples if len(sample.numbers) and _NAMED_AS_TIME.search(sample.words)]
    for sample in named:
        low, high = (f"{number:.0f}" for number in (sample.numbers.min(), sample.numbers.max()))
        # From 2001 to 2033, epoch time starts with 1, and its length gives its unit.
        if low[0] == high[0] == "1" and len(low) == len(high) and len(low) in _EPOCH_DIGITS:
            return [f"column = {quoted(sample.name)}", f'unit = "{_EPOCH_DIGITS[len(low)]}"'], [sample.name], False
    examples = " or ".join(f"{shown(sample.name)} ({sample.described()})" for sample in named[:4])
    lines = [
        f"column = {quoted(UNKNOWN)}  # {examples or 'none looks like a time'}",
        f"unit = {quoted(UNKNOWN)}  # days, h, min, s, ms, us or ns; or give the seconds between rows, as every = 0.5",
        f"start = {quoted(UNKNOWN)}  # the time at 0, such as 2024-01-31T06:00:00Z",
    ]
    return lines, [], False
