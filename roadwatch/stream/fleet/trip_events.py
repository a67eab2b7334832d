"""The totals that the compiled loop keeps, as a `Trip` and a `Stint`."""

from collections import defaultdict
from math import ceil, isfinite, isnan

from roadwatch.models.driving.inputs import Names
from roadwatch.models.driving.score import PARTS
from roadwatch.models.driving.stint import Stint
from roadwatch.models.roads.network import KINDS
from roadwatch.stream.fleet.track import StintTotals, TripTotals
from roadwatch.telemetry.events import Trip, event_id, moment
from roadwatch.telemetry.units import HOUR_S


def trip_of(totals: TripTotals, group: str, device: str, names: Names, ended: bool) -> Trip:
    start, latest = moment(totals.start), totals.stint
    route = list(map(tuple, totals.route[: totals.route_count].astype(float).round(5).tolist()))
    if not isnan(latest.lat) and totals.metres > totals.route_metres:
        route.append((round(latest.lat, 5), round(latest.lon, 5)))
    measured = zip(PARTS, totals.measured.tolist(), strict=True)
    return Trip(
        group=group,
        id=event_id(group, device, "trip", start),
        device=device,
        driver=names.text(totals.driver),
        start=start,
        end=moment(totals.end) if ended else None,
        revision=totals.revision,
        distance_km=round(totals.metres) / 1000,
        driving_s=totals.end - totals.start,
        max_speed=totals.max_speed,
        measured_km={part: round(metres) / 1000 for part, metres in measured if metres},
        route=route,
    )


def _road_kind(totals: StintTotals) -> str | None:
    """None unless most of the distance was on the map. A slip road counts with the road that it serves."""
    if not totals.kind_metres.sum() > totals.metres / 2:
        return None
    metres: dict[str, float] = defaultdict(float)
    for kind, driven in zip(KINDS, totals.kind_metres.tolist(), strict=True):
        metres[kind.removesuffix("_link")] += driven
    return max(metres, key=metres.__getitem__)


def stint_of(totals: StintTotals, trip: Trip, names: Names, now: float, late: bool, alerts: tuple[str, ...]) -> Stint:
    counts = tuple(totals.speed_counts.tolist())
    readings, weight = sum(counts), 1 << totals.halvings
    lat, lon = (None, None) if isnan(totals.lat) else (totals.lat, totals.lon)
    return Stint(
        device=trip.device,
        driver=trip.driver,
        trip=trip.id,
        start=totals.start,
        end=totals.end,
        now=now,
        late=late,
        last=trip.end is not None,
        readings=readings,
        mean_speed=totals.speed_sum / readings if readings else None,
        max_speed=totals.max_speed if readings else None,
        speed_counts=counts,
        distance_km=totals.metres / 1000,
        driving_s=trip.driving_s - totals.driven_before_s,
        hours_driven=trip.driving_s / HOUR_S,
        area=names.text(totals.area) or names.text(totals.zone),
        road_state="icy" if totals.icy else "normal",
        speed_limit=totals.speed_limit if isfinite(totals.speed_limit) else None,
        road_kind=_road_kind(totals),
        lat=lat,
        lon=lon,
        positions=tuple(totals.positions[: ceil(totals.position_count / weight)].tolist()),
        position_weight=weight,
        alerts=alerts,
    )
