"""A few minutes of one vehicle's driving: what the drivers' trees and the mined rules learn from."""

from typing import Literal

from msgspec import Struct

STINT_S = 300.0
SPEED_STEP, SPEED_BINS = 10, 13  # km/h; the last bin has no upper edge


class Stint(Struct, frozen=True, kw_only=True):
    """The part of one trip that falls in one five-minute slot of the clock, so never in two local hours.

    It is reported when the vehicle's next reading falls in a later slot, or when the trip ends. Stints come in
    the same order however readings are batched; each vehicle and lane is in time order, but the fleet is not.
    A slot with no reading has no stint, so a unit that reports only its alerts has alerts in every stint.
    """

    device: str
    driver: str | None
    trip: str  # the Trip's id
    start: float  # epoch seconds of the first reading
    end: float  # and of the last
    now: float  # the group's clock when the stint was reported; it never goes back
    late: bool  # from a backlog: learn from it, but it is too late to advise on
    last: bool  # the trip ended here
    readings: int  # how many had a speed
    mean_speed: float | None  # km/h, over those readings
    max_speed: float | None
    speed_counts: tuple[int, ...]  # those readings in each bin of speed
    distance_km: float
    driving_s: float
    hours_driven: float  # from the start of the trip to `end`
    area: str | None  # the latest `area` field, or else the name of the zone that the vehicle is in
    road_state: Literal["icy", "normal"]  # icy if it came near a station with an icing alert
    speed_limit: float | None = None  # km/h; the one in force at its last reading
    road_kind: str | None = None  # on the road map, the kind that most of its distance was on
    lat: float | None
    lon: float | None
    positions: tuple[int, ...] = ()  # `position_code` of up to 16 of its readings, evenly spread
    position_weight: int = 1  # the number of readings that each stands for
    alerts: tuple[str, ...]  # `kinds.behaviour` of each alert that opened in it, such as "FCW" or "harsh_braking"
