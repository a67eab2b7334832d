"""A driver's local hour as a row of features with a label. The trainer and the worker both build it here."""

from collections.abc import Mapping
from itertools import accumulate
from math import ceil
from statistics import median_low
from typing import Self

from msgspec import Struct

from roadwatch.models.driving.risk_trees.periods import LocalHour
from roadwatch.models.driving.stint import SPEED_BINS, SPEED_STEP, Stint
from roadwatch.telemetry.units import HOUR_S

Value = str | float | None

NO_ALERT, NOT_DRIVING = "no alert", "not driving"
# The percentage of the hour's speeds that are under each of these, in km/h.
SHARES_UNDER = {f"under_{edge}": edge for edge in range(SPEED_STEP, SPEED_STEP * SPEED_BINS, SPEED_STEP)}
# The alert that the alert map expects most of in the hour. Bundles store the feature under this name.
EXPECTED_ALERT = "roads"
STUDY_FEATURES = ["day", "period", "mean_speed"]
SPEED_FEATURES = frozenset({"mean_speed", "top_speed", EXPECTED_ALERT, *SHARES_UNDER})


def commonest(counts: Mapping[str, float]) -> str | None:
    """In a tie, the first by name."""
    return min(counts, key=lambda name: (-counts[name], name), default=None)


class Hour(Struct):
    """What has been seen of an hour so far. No feature looks at the types of the hour's own alerts."""

    when: LocalHour
    previous: str  # the label of the hour before
    stint_count: int = 0
    readings: int = 0
    speed_sum: float = 0.0
    top_speed: float = 0.0
    speed_counts: tuple[int, ...] = (0,) * SPEED_BINS
    hours_driven: float = 0.0
    road_state: str = "normal"
    areas: dict[str, int] = {}
    alerts: dict[str, int] = {}
    expected: dict[str, float] = {}  # of each alert, by the alert map
    speed_limits: list[float] = []  # of the stints that had one
    road_kinds: dict[str, float] = {}  # km

    @classmethod
    def after(cls, last: "Hour | None", when: LocalHour) -> Self:
        return cls(when, last.label if last and when.start - last.when.start <= HOUR_S else NOT_DRIVING)

    def add(self, stint: Stint) -> None:
        self.stint_count += 1
        self.hours_driven = max(self.hours_driven, stint.hours_driven)
        if stint.mean_speed is not None and stint.max_speed is not None:
            self.readings += stint.readings
            self.speed_sum += stint.mean_speed * stint.readings
            self.top_speed = max(self.top_speed, stint.max_speed)
            self.speed_counts = tuple(map(int.__add__, self.speed_counts, stint.speed_counts))
        if stint.road_state != "normal":
            self.road_state = stint.road_state
        if stint.area:
            self.areas[stint.area] = self.areas.get(stint.area, 0) + max(stint.readings, 1)
        if stint.speed_limit:
            self.speed_limits.append(stint.speed_limit)
        if stint.road_kind:
            self.road_kinds[stint.road_kind] = self.road_kinds.get(stint.road_kind, 0.0) + stint.distance_km
        for alert in stint.alerts:
            self.alerts[alert] = self.alerts.get(alert, 0) + 1

    def expect(self, counts: Mapping[str, float]) -> None:
        for alert, count in counts.items():
            self.expected[alert] = self.expected.get(alert, 0.0) + count

    @property
    def label(self) -> str:
        return commonest(self.alerts) or NO_ALERT

    def features(self) -> dict[str, Value]:
        """Rounded, so that rules quote round numbers. Speeds are absent if none was reported."""
        row: dict[str, Value] = {"day": self.when.day, "period": self.when.period, "clock": self.when.clock}
        if self.readings:
            row["mean_speed"] = round(self.speed_sum / self.readings)
            row["top_speed"] = round(self.top_speed)
            for name, slower in zip(SHARES_UNDER, accumulate(self.speed_counts), strict=False):
                row[name] = round(100 * slower / self.readings)
        row["previous"] = self.previous
        row["hours_driven"] = max(ceil(self.hours_driven * 2), 1) / 2
        row[EXPECTED_ALERT] = commonest(self.expected)
        return row | self._road_features()

    def _road_features(self) -> dict[str, Value]:
        """What is known of the road. A new one needs a phrase in `rule_text`, and its name in `gate`, to be shown."""
        return {
            "road_state": self.road_state,
            "area": commonest(self.areas),
            "road_kind": commonest(self.road_kinds),
            "speed_limit": round(median_low(self.speed_limits)) if self.speed_limits else None,
        }


class PastHour(Hour):
    """With the positions, which only training needs."""

    positions: list[tuple[tuple[int, ...], int]] = []  # each stint's, and their weight
    alert_positions: list[tuple[str, int]] = []
