"""Trips and alerts as each driver's score and rank. Every score that roadwatch gives comes from `standing_of`.

`ranked_standings` starts from the events. The console keeps daily sums of the same amounts, booked by the same rule.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import inf
from statistics import median
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from roadwatch.models.driving.booking import TripSpans, span_of
from roadwatch.models.driving.score import SCORED_KINDS, SPEEDING_SPELL_S, DriverScore, score
from roadwatch.telemetry.events import SEVERITIES, Alert, Severity, Trip, last_revisions

CRASH = "suspected_crash"  # it costs no points, but is a driver's worst event
ALL_DISTANCE = "km"  # the item for a trip's whole distance, beside those of the score's parts
LONG_SPEEDING = "long speeding"  # the item for the seconds by which an episode that has ended outlasted its first spell

# An item and how much of it: one of those two, `kind/severity` and a count of alerts, or a part's name and a distance.
Amount = tuple[str, float]


class Standing(Struct):
    """`driver` is a vehicle's id where nobody is named. `rank` is null without a score, and equal scores share one.

    Drivers who are only partly measured rank after all who are scored.
    """

    driver: str
    score: DriverScore
    distance_km: float
    alerts: int
    rank: int | None = None


def ranked_standings(trips: Iterable[Trip], alerts: Iterable[Alert], since: float = -inf) -> list[Standing]:
    """Best first, from what is booked at `since` or later. Of several revisions, the last counts."""
    amounts: defaultdict[str, list[Amount]] = defaultdict(list)
    spans = defaultdict(list)
    for trip in last_revisions(trips):
        spans[charged_to(trip), trip.device].append(span := span_of(trip))
        if span[1] >= since:
            amounts[charged_to(trip)] += distances_of(trip).items()
    booking = {key: TripSpans(own) for key, own in spans.items()}
    for alert in last_revisions(alerts):
        own, start = booking.get((charged_to(alert), alert.device)), alert.start.timestamp()
        if alert.kind in SCORED_KINDS and (own.booked_at(start) if own else start) >= since:
            amounts[charged_to(alert)] += _amounts_of(alert)
    return ranked(standing_of(driver, own_amounts) for driver, own_amounts in amounts.items())


def charged_to(record: Trip | Alert) -> str:
    return record.driver or record.device


def distances_of(trip: Trip) -> dict[str, float]:
    return {ALL_DISTANCE: trip.distance_km, **trip.measured_km}


def _amounts_of(alert: Alert) -> list[Amount]:
    lasted_s = (alert.end - alert.start).total_seconds() if alert.end and alert.kind == "speeding" else 0.0
    return [(f"{alert.kind}/{alert.severity}", 1), (LONG_SPEEDING, max(lasted_s - SPEEDING_SPELL_S, 0))]


def standing_of(driver: str, amounts: Iterable[Amount]) -> Standing:
    counts: Counter[tuple[str, str]] = Counter()
    sums: defaultdict[str, float] = defaultdict(float)
    for item, amount in amounts:
        kind, is_count, severity = item.rpartition("/")
        if not is_count:
            sums[item] += amount
        elif kind in SCORED_KINDS:
            counts[kind, severity] += round(amount)
    distance, long_speeding_s = sums.pop(ALL_DISTANCE, 0.0), sums.pop(LONG_SPEEDING, 0.0)
    return Standing(driver, score(counts, sums, distance, long_speeding_s), distance, counts.total())


def ranked(standings: Iterable[Standing]) -> list[Standing]:
    def merit(standing: Standing) -> tuple[bool, bool, int]:
        return standing.score.value is None, standing.score.status != "scored", -(standing.score.value or 0)

    ranks: dict[tuple[bool, bool, int], int] = {}
    in_order = sorted(standings, key=lambda standing: (merit(standing), -standing.distance_km, standing.driver))
    return [
        each if each.score.value is None else replace(each, rank=ranks.setdefault(merit(each), place))
        for place, each in enumerate(in_order, start=1)
    ]


def lowest_first(standings: Iterable[Standing]) -> list[Standing]:
    """By the score alone: a 100 that is only partly measured ranks low, but is not the first to coach."""
    return sorted(standings, key=lambda standing: inf if standing.score.value is None else standing.score.value)


def median_score(standings: Iterable[Standing]) -> float | None:
    """Of the drivers who are scored, or of those who are partly measured if there are no others."""
    values = defaultdict(list)
    for standing in standings:
        if standing.score.value is not None:
            values[standing.score.status].append(standing.score.value)
    return median(values["scored"] or values["partly measured"]) if values else None


def gravity(kind: str, severity: Severity, peak: Any, threshold: Any) -> tuple[bool, int, float]:
    """Sorts the worst event last: by severity, then by how far it passed its threshold."""
    has_figures = isinstance(peak, int | float) and isinstance(threshold, int | float) and threshold > 0
    return kind == CRASH, SEVERITIES.index(severity), abs(peak) / threshold if has_figures else 1.0
