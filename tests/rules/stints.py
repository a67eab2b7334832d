"""Simulated stints, for the tests and the benchmark of online mining."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import GroupSettings
from roadwatch.stream.fleet.emerging_risk import DAY_S, EmergingRisk
from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.events import Alert

START = 1_767_225_600.0
KINDS = ("harsh_braking", "harsh_cornering", "speeding", "FCW")
PLANTED = "Harsh swerving in area-3 in the evening peak"
TRIPS_A_DAY, STINTS_A_TRIP = 6, 12


def simulated_stints(
    vehicles: int, days: int, seed: int = 0, bursts: bool = False, areas: int = 12, rate: float = 0.02
) -> Iterator[Stint]:
    """Trips whose alerts are unrelated to their context. With `bursts`, most come on a few bad trips and days."""
    random = np.random.default_rng(seed)
    shape = (vehicles, TRIPS_A_DAY, STINTS_A_TRIP)
    for day in range(days):
        slot = 60 + 34 * np.arange(TRIPS_A_DAY)[:, None] + random.integers(0, 22, (*shape[:2], 1)) + np.arange(shape[2])
        area = random.integers(0, areas, (*shape[:2], 2)).repeat(STINTS_A_TRIP // 2, axis=2)
        speed = random.uniform(15, 90, (*shape[:2], 1)) + random.normal(0, 4, shape)
        chance = np.full((*shape, len(KINDS)), rate)
        if bursts:
            chance *= random.gamma(0.15, 1 / 0.15, (*shape[:2], 1, len(KINDS)))
            chance *= random.gamma(1, 1, (vehicles, 1, 1, len(KINDS)))
        alerts = random.random(chance.shape) < chance
        for place in zip(*np.unravel_index(np.argsort(slot, axis=None, kind="stable"), shape), strict=True):
            start = START + day * DAY_S + 300.0 * int(slot[place])
            yield Stint(
                device=f"van-{place[0]}",
                driver=None,
                trip=f"{day}-{place[0]}-{place[1]}",
                start=start,
                end=start + 299,
                now=start + 300,
                late=False,
                last=bool(place[2] == STINTS_A_TRIP - 1),
                readings=300,
                mean_speed=float(speed[place]),
                max_speed=None,
                speed_counts=(),
                distance_km=float(speed[place]) / 12,
                driving_s=300,
                hours_driven=int(place[2] + 1) / 12,
                area=f"area-{area[place]}",
                road_state="normal",
                lat=None,
                lon=None,
                alerts=tuple(kind for kind, hit in zip(KINDS, alerts[place].tolist(), strict=True) if hit),
            )


def planted(stints: Iterable[Stint], applies, days: tuple[float, float], rate: float, seed: int = 0) -> Iterator[Stint]:
    """Adds harsh swerving to 2% of all stints, and on those days to the share `rate` of those that `applies` picks."""
    random, first = np.random.default_rng(seed), None
    for stint in stints:
        first = first or stint.start
        raised = days[0] <= (stint.start - first) / DAY_S < days[1] and applies(stint)
        swerves = random.random() < (rate if raised else 0.02)
        yield replace(stint, alerts=(*stint.alerts, "harsh_swerving")) if swerves else stint


def evening_in_area_3(stint: Stint) -> bool:
    return stint.area == "area-3" and 17 <= stint.start % DAY_S / 3600 < 19


def mine(stints: Iterable[Stint], settings: GroupSettings | None = None) -> list[Alert]:
    advisor, out = EmergingRisk("fleet", settings or GroupSettings()), Outputs()
    for stint in stints:
        advisor.observe(stint, out)
    return [event for event in out.events if isinstance(event, Alert)]
