"""Readings and settings as the numbers that the detectors take."""

from math import inf, nextafter

import numpy as np

from roadwatch.models.driving.manoeuvre_state import Vector
from roadwatch.models.driving.records import blanks
from roadwatch.models.driving.settings import GAUGES, Axis, DrivingSettings, DurationRule, parse_condition
from roadwatch.models.driving.state import COLLISION, NOBODY, Profile, Row, Tuning
from roadwatch.telemetry.fields import TRACKER_ALARMS
from roadwatch.telemetry.lists import Roster
from roadwatch.telemetry.readings import Column, Readings

MAX_NAMES = 500_000
MAX_VEHICLES = 100_000
ALARM_BITS = {alarm: 1 << place for place, alarm in enumerate(TRACKER_ALARMS)} | {"adas_alert": COLLISION}
_NUMBERS = {
    *("lat", "lon", "accuracy", "speed", "wheel_speed", "heading", "speed_limit"),
    *("accel_x", "accel_y", "accel_z", "yaw_rate"),
}


class Names(dict[str | None, int]):
    """Gives each text a number when it is first looked up. None, and any new text past the limit, is `NOBODY`."""

    def __init__(self, limit: int = MAX_NAMES) -> None:
        super().__init__({None: NOBODY})
        self.texts: list[str] = []
        self._limit = limit

    def __missing__(self, text: str) -> int:
        if len(self.texts) >= self._limit:
            return NOBODY
        self[text] = len(self.texts)
        self.texts.append(text)
        return self[text]

    def numbers(self, texts: Column | list[str]) -> Column:
        return np.fromiter(map(self.__getitem__, texts), np.int64, len(texts))

    def text(self, number: int) -> str | None:
        return None if number == NOBODY else self.texts[number]


def as_rows(readings: Readings, names: Names) -> Column:
    rows = blanks(Row, len(readings))
    rows["time"] = readings.time
    for name, column in readings.columns.items():
        if name in _NUMBERS:
            rows[name] = column
        elif name in GAUGES:
            rows["gauges"][:, GAUGES.index(name)] = column
            rows["has_gauges"] |= ~np.isnan(column)
        elif name in ("driver", "area", "adas_alert"):
            rows[name] = names.numbers(column)
        elif name == "alarm":
            present = np.flatnonzero(column)
            rows[name][present] = [ALARM_BITS.get(alarm, 0) for alarm in column[present]]
    return rows


def active_rules(settings: DrivingSettings) -> list[tuple[str, DurationRule]]:
    return [(kind, rule) for kind, rule in settings.rules.items() if rule.enabled]


def profile_of(device: str, settings: DrivingSettings, roster: Roster) -> Profile:
    chosen = settings.classes[settings.vehicles.get(device, settings.vehicle_class)]
    shifts = roster.ranges.get(device, (0, 0))
    return Profile(
        chosen.braking, chosen.acceleration, chosen.cornering, chosen.top_speed, *shifts, chosen.motorway_share
    )


def tuning_of(settings: DrivingSettings) -> Tuning:
    rules = active_rules(settings)
    tuning = Tuning(
        fleet_limit=settings.speed_limit or inf,
        speeding_margin=settings.speeding_margin,
        speeding_critical=settings.speeding_critical,
        speeding_for_s=settings.speeding_for_s,
        trip_gap_s=settings.trip_gap_s,
        late_after_s=settings.late_after_s,
        ice_warning_m=1000 * settings.ice_warning_km,
        ice_speed=settings.ice_speed,
        device_alarms=sum({ALARM_BITS[alarm] for alarm in settings.device_alarms}),
        forward=_unit_vector(settings.forward_axis),
        up=_unit_vector(settings.stated_up_axis),
        rule_count=len(rules),
    )
    for number, (_, rule) in enumerate(rules):
        tuning.seconds[number] = rule.for_s, rule.clear_s, rule.within_s
        for clause, conditions in enumerate((rule.when, rule.then)):
            tuning.condition_count[number, clause] = len(conditions)
            for place, (gauge, comparison, value) in enumerate(map(parse_condition, conditions)):
                tuning.gauge[number, clause, place] = GAUGES.index(gauge)
                tuning.bounds[number, clause, place] = _bounds(comparison, value)
    return tuning


def _unit_vector(axis: Axis | None) -> Vector:
    return Vector(**{axis[-1]: -1.0 if axis.startswith("-") else 1.0}) if axis else Vector()


def _bounds(comparison: str, value: float) -> tuple[float, float]:
    return {
        "<": (-inf, nextafter(value, -inf)),
        "<=": (-inf, value),
        "==": (value, value),
        ">=": (value, inf),
        ">": (nextafter(value, inf), inf),
    }[comparison]
