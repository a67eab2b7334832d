"""A driver's score from 0 to 100: alerts by distance, part by part.

Each part halves with every `halving_rate` alerts in 100 km, and counts only the distance over which the vehicle's
sensors could have shown such an alert. The score is the weighted mean of the parts that were measured.
What was not measured is no good mark, so a score that leaves out too much is only "partly measured".

>>> result = score({("harsh_braking", "warning"): 5}, {"braking": 100.0, "speeding": 100.0})
>>> result.value, [(part.name, part.value) for part in result.parts if part.status == "scored"]
(77, [('braking', 50), ('speeding', 100)])
>>> result.status, result.coverage
('partly measured', 0.55)
"""

from collections import Counter
from collections.abc import Mapping
from math import sqrt
from typing import Literal, NamedTuple

from msgspec import Struct

Status = Literal["scored", "not measured", "not enough data"]
ENOUGH_KM = 20.0
# Speeding alone is under this, and so are the manoeuvres alone. Few vehicles have what the last two parts need.
ENOUGH_COVERAGE = 0.6
SPEEDING_SPELL_S = 300.0  # each further spell of one speeding episode counts as a warning, or an hour would be cheap
SEVERITY_WEIGHTS = {"info": 0.5, "warning": 1.0, "critical": 3.0}
_Z_80 = 1.2816


class Part(NamedTuple):
    title: str
    weight: float
    halving_rate: float
    kinds: Mapping[str, float]  # the share of an alert of each kind that falls to this part
    advice: str


_UNDIRECTED = {"harsh_manoeuvre": 1 / 3}
_CARE = ("idling", "over_revving", "revving_parked", "hot_shutdown", "long_braking", "riding_clutch", "stall")
PARTS = {
    "braking": Part("Braking", 25, 5, {"harsh_braking": 1, **_UNDIRECTED}, "Leave a longer gap and brake earlier."),
    "acceleration": Part("Acceleration", 10, 5, {"harsh_acceleration": 1, **_UNDIRECTED}, "Pull away more gently."),
    "cornering": Part(
        "Cornering",
        15,
        5,
        {"harsh_cornering": 1, "harsh_swerving": 1, **_UNDIRECTED},
        "Slow down before bends, and change lanes gradually.",
    ),
    "speeding": Part(
        "Speeding", 30, 15, {"speeding": 1, "too_fast_for_conditions": 1}, "Keep to the limit, and below it on ice."
    ),
    "collision": Part("Collision warnings", 15, 50, {"adas_alert": 1}, "Keep further from the traffic ahead."),
    "care": Part("Vehicle care", 5, 10, dict.fromkeys(_CARE, 1), "Switch off when parked, and spare the engine."),
}
_ALL_WEIGHT = sum(part.weight for part in PARTS.values())
SCORED_KINDS = frozenset(kind for part in PARTS.values() for kind in part.kinds)


class PartScore(Struct, frozen=True):
    name: str
    title: str
    status: Status
    value: int | None
    km: float
    alerts: dict[str, int]  # by kind; listed even where the part has no value
    per_100_km: float | None  # weighted by severity, and for speeding by length
    advice: str


class DriverScore(Struct, frozen=True):
    status: Status | Literal["partly measured"]
    value: int | None
    low: int | None  # with `high`, an 80% interval for the chance variation in the counts; it narrows with distance
    high: int | None
    parts: list[PartScore]
    coach: str | None  # the name of the part that costs the most points, or else has the most alerts
    coverage: float = 0.0  # 0 to 1: the scored parts' weights, each times the share of the distance that it measured


def score(
    alerts: Mapping[tuple[str, str], int],
    measured_km: Mapping[str, float],
    distance_km: float = 0.0,
    long_speeding_s: float = 0.0,
) -> DriverScore:
    """From counts by (kind, severity), and the sum of `Trip.measured_km`. Kinds outside `SCORED_KINDS` are ignored.

    `long_speeding_s` is how long the speeding episodes lasted beyond their first spell.
    """
    distance_km = max([distance_km, *measured_km.values()])
    parts, costs = [], {}
    weight = covered = mean = low_squared = high_squared = 0.0
    for name, part in PARTS.items():
        km = measured_km.get(name, 0.0)
        counts: Counter[str] = Counter()
        events = long_speeding_s / SPEEDING_SPELL_S if name == "speeding" else 0.0
        for (kind, severity), count in alerts.items():
            if kind in part.kinds and count:
                counts[kind] += count
                events += count * part.kinds[kind] * SEVERITY_WEIGHTS[severity]
        if km < ENOUGH_KM:
            status: Status = "not enough data" if km > 0 else "not measured"
            parts.append(PartScore(name, part.title, status, None, km, dict(counts), None, part.advice))
            if events:
                costs[name] = 0.0, events
            continue
        # The square root of a Poisson count has a standard deviation of 1/2, whatever its mean.
        fewest, most = max(sqrt(events) - _Z_80 / 2, 0) ** 2, (sqrt(events + 1) + _Z_80 / 2) ** 2
        best, value, worst = (100 * 0.5 ** (100 * n / km / part.halving_rate) for n in (fewest, events, most))
        parts.append(
            PartScore(name, part.title, "scored", round(value), km, dict(counts), 100 * events / km, part.advice)
        )
        weight += part.weight
        covered += part.weight * km / distance_km
        mean += part.weight * value
        low_squared += (part.weight * (value - worst)) ** 2
        high_squared += (part.weight * (best - value)) ** 2
        if events:
            costs[name] = part.weight * (100 - value), events
    coach = max(costs, key=costs.__getitem__, default=None)
    if not weight:
        too_little = distance_km < ENOUGH_KM or any(part.status == "not enough data" for part in parts)
        return DriverScore("not enough data" if too_little else "not measured", None, None, None, parts, coach)
    low, overall, high = (
        round(total / weight) for total in (mean - sqrt(low_squared), mean, mean + sqrt(high_squared))
    )
    coverage = round(covered / _ALL_WEIGHT, 2)
    is_enough = coverage >= ENOUGH_COVERAGE
    return DriverScore("scored" if is_enough else "partly measured", overall, low, high, parts, coach, coverage)
