"""Stretches of time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from roadwatch.telemetry.readings import Floats, Mask


class Span(NamedTuple):
    """In epoch seconds. Both ends belong to it."""

    first: float
    last: float

    def overlaps(self, other: "Span") -> bool:
        return self.first <= other.last and other.first <= self.last

    def widened(self, seconds: float) -> "Span":
        return Span(self.first - seconds, self.last + seconds)


def hull(spans: Iterable[Span]) -> Span:
    firsts, lasts = zip(*spans, strict=True)
    return Span(min(firsts), max(lasts))


def joined(spans: Iterable[Span], gap_s: float = 0.0) -> list[Span]:
    """In order, with those that are at most `gap_s` apart made one.

    >>> joined([Span(5, 6), Span(0, 3), Span(1, 2)], gap_s=1)
    [Span(first=0, last=3), Span(first=5, last=6)]
    """
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.first - result[-1].last <= gap_s:
            span = hull([result.pop(), span])
        result.append(span)
    return result


def runs(times: Floats, gap_s: float) -> list[Span]:
    """The spans in which sorted times are at most `gap_s` apart."""
    breaks = np.flatnonzero(np.diff(times) > gap_s)
    return [Span(float(run[0]), float(run[-1])) for run in np.split(times, breaks + 1) if len(run)]


def within(times: Floats, spans: Sequence[Span]) -> Mask:
    """Which times lie in one of these spans, which are in order and apart."""
    firsts, lasts = np.array([Span(-np.inf, -np.inf), *spans]).T
    return np.asarray(times <= lasts[firsts.searchsorted(times, "right") - 1])
