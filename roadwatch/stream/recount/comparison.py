"""Decides which stored trips and alerts give way to those that a recount has found.

Not all that is stored can be found again: an agent saw faster samples than it sent, and the limits may have changed.
So a record is replaced only where the new data speaks for its time, or makes a difference to what the detectors find.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple

from roadwatch.models.driving.kinds import ABOUT_THE_VEHICLE, MANOEUVRES
from roadwatch.stream.recount.stored import reach_of
from roadwatch.telemetry.events import Alert, Revised, Trip
from roadwatch.telemetry.readings import Readings, is_present
from roadwatch.telemetry.spans import Span, joined

SLACK_S = 1.0  # on either side of an alert; two sensors date the same manoeuvre a little differently
_ACCELEROMETER_PARTS = ("braking", "acceleration", "cornering")
_ROUNDING = 0.01  # of a trip's distance


class Cluster(NamedTuple, Generic[Revised]):
    """Records of one kind that overlap in time, and so tell of the same driving."""

    span: Span
    stored: list[Revised]
    found: list[Revised]


def clusters(stored: Sequence[Revised], found: Sequence[Revised], trip_gap_s: float) -> Iterator[Cluster[Revised]]:
    for family in dict.fromkeys(map(_family, (*stored, *found))):
        old: list[Revised] = [record for record in stored if _family(record) == family]
        new: list[Revised] = [record for record in found if _family(record) == family]
        spans = joined(_extent(record, trip_gap_s) for record in (*old, *new))
        result: list[Cluster[Revised]] = [Cluster(span, [], []) for span in spans]
        firsts = [span.first for span in spans]
        for record in old:
            result[bisect_right(firsts, record.start.timestamp()) - 1].stored.append(record)
        for record in new:
            result[bisect_right(firsts, record.start.timestamp()) - 1].found.append(record)
        yield from result


def outdated(
    candidates: Iterable[Cluster[Revised]],
    covered: Sequence[Span],
    found: Sequence[Revised],
    found_before: Callable[[], Sequence[Revised]],
) -> Iterator[Cluster[Revised]]:
    """Those that lie in the `covered` spans, or in which the detectors would have found otherwise before the change."""
    differences: dict[object, list[Span]] | None = None
    for cluster in candidates:
        if not _touches(cluster.span, covered):
            if differences is None:
                differences = _differences(found_before(), found)
            if not _touches(cluster.span, differences.get(_family((cluster.stored or cluster.found)[0]), [])):
                continue
        yield cluster


def sparing_devices_own(cluster: Cluster[Alert], readings: Readings) -> Cluster[Alert]:
    """What to replace, and by what. A stored alert that these readings cannot overrule stands for the whole event."""
    spared = [alert for alert in cluster.stored if not _could_be_found(alert, cluster, readings)]
    if not spared:
        return cluster
    ours = {alert.id for alert in cluster.found} - {alert.id for alert in spared}
    doubles = [alert for alert in cluster.stored if alert.id in ours]
    return Cluster(cluster.span, doubles, spared if doubles else [])


def _could_be_found(alert: Alert, cluster: Cluster[Alert], readings: Readings) -> bool:
    """Whether these readings can overrule a stored alert. An agent sends one reading a second of its accelerometer."""
    source, start = alert.evidence.get("source"), alert.start.timestamp()
    if source == "accelerometer":
        near = readings[slice(*readings.time.searchsorted([start - 2, start + 2]))]
        found_alike = any(other.evidence.get("source") == source for other in cluster.found)
        return found_alike or int(is_present(near.column("accel_x")).sum()) > 6
    return bool(cluster.found) or alert.kind in ABOUT_THE_VEHICLE or source not in (None, "station")


def keep_what_an_agent_measured(cluster: Cluster[Trip], found_before: Callable[[], Sequence[Trip]]) -> None:
    """Credits the found trips with the share of their distance that only an agent's fast samples could measure."""
    for part in _ACCELEROMETER_PARTS:
        if (share := _measured_share(cluster.stored, part)) <= _measured_share(cluster.found, part) + _ROUNDING:
            continue
        earlier = [trip for trip in found_before() if reach_of(trip, 0).overlaps(cluster.span)]
        if (extra := share - _measured_share(earlier, part)) > _ROUNDING:
            for trip in cluster.found:
                km = min(trip.measured_km.get(part, 0.0) + extra * trip.distance_km, trip.distance_km)
                trip.measured_km[part] = round(km, 3)


def _measured_share(trips: Sequence[Trip], part: str) -> float:
    distance = sum(trip.distance_km for trip in trips)
    return sum(trip.measured_km.get(part, 0.0) for trip in trips) / distance if distance else 0.0


def heirs(cluster: Cluster[Alert]) -> Iterator[tuple[str, list[str]]]:
    """Each alert with a new id, with the stored ones whose place it takes in whole or in part."""
    old_ids, new_ids = {alert.id for alert in cluster.stored}, {alert.id for alert in cluster.found}
    for alert in (alert for alert in cluster.found if alert.id not in old_ids):
        span = reach_of(alert, 0)
        earlier = [
            old.id
            for old in cluster.stored
            if reach_of(old, 0).widened(2 * SLACK_S * (old.id not in new_ids)).overlaps(span)
        ]
        if earlier:
            yield alert.id, earlier


def _touches(span: Span, others: Sequence[Span]) -> bool:
    """`others` are in order and apart."""
    place = bisect_right(others, span.last, key=lambda other: other.first)
    return place > 0 and others[place - 1].overlaps(span)


def _differences(before: Sequence[Revised], after: Sequence[Revised]) -> dict[object, list[Span]]:
    old, new = ({_essence(record): record for record in records} for records in (before, after))
    spans = defaultdict(list)
    for essence in old.keys() ^ new.keys():
        record = old.get(essence) or new[essence]
        spans[_family(record)].append(reach_of(record, 0))
    return {family: joined(own) for family, own in spans.items()}


def _essence(record: Alert | Trip) -> object:
    """An alert that only changes its driver need not be found again."""
    if isinstance(record, Alert):
        return record.id, record.end, record.severity, record.message
    return record.id, record.end, record.driver or record.device, record.distance_km, *record.measured_km.items()


def _family(record: Alert | Trip) -> object:
    """A manoeuvre's kind can depend on how much the detector has seen before."""
    if isinstance(record, Trip):
        return Trip
    return MANOEUVRES if record.kind in MANOEUVRES else (record.kind, record.detail)


def _extent(record: Alert | Trip, trip_gap_s: float) -> Span:
    return reach_of(record, trip_gap_s).widened(SLACK_S if isinstance(record, Alert) else 0)
