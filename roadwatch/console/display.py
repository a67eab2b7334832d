"""Times, units and words as one group wants them, for pages and messages alike."""

from copy import copy
from datetime import datetime, timedelta
from typing import Any

from msgspec import structs

from roadwatch.console.core import Group
from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS
from roadwatch.telemetry.events import NIGHT_HOURS, Alert, Score, SensorStatus, StationStatus, moment
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.text import span
from roadwatch.telemetry.units import DAY_S, HOUR_S, KM_PER_MILE

DASH = "–"
_SALTED_BELOW = -0.5
_LB_PER_LANE_MILE = 12.977  # for each g/m², on a lane of 12 feet
_LATE_AFTER_S = 30 * 60
OUTLOOK_TITLES = {
    "icing": "Ice now",
    "icing_expected": "Ice expected",
    "unknown": "Unknown",
    "cold_dry": "Cold but dry",
    "clear": "Clear",
}
_TITLES = {
    "adas_alert": "Collision warning",
    "towing": "Towed or carried",
    "duration_s": "Duration",
    "peak_after_s": "Peak after",
    "p_icing": "Chance of ice",
    "present": "Ice present",
    "frost_point_c": "Frost point",
    "doubted_surface_c": "Surface, by the sensor in doubt",
    "minimum": "Lowest forecast",
    "warn_hours": "Warning time",
}
_SURFACE_STATES = {"salted": "wet and salted", "ice_watch": "ice watch (none seen)"}
_EVIDENCE_UNITS = {
    **{name: field.unit for name, field in FIELDS.items()},
    "minimum": "C",
    "frost_point_c": "C",
    "doubted_surface_c": "C",
    "distance_km": "km",
    "duration_s": "s",
    "peak_after_s": "s",
    "warn_hours": "h",
}


def title(name: str) -> str:
    return _TITLES.get(name) or name.removesuffix("_km").replace("_", " ").capitalize()


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def surface_state(state: str | None) -> str:
    return DASH if state is None else _SURFACE_STATES.get(state, state)


def grip(value: float | None) -> str:
    return DASH if value is None else f"{value:.2f}"


def is_disputed(status: StationStatus) -> bool:
    """Whether it is warned of on the word of a rejected sensor, which its temperature and forecast leave out."""
    return status.reason == MECHANISM_TEXTS["doubted_freeze"].label


def percent(share: float | None) -> str:
    """A forecast is never certain, so this never shows 0% or 100%."""
    if share is None:
        return DASH
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def said_at(alert: Alert) -> datetime:
    """When the alert's figures were true: a station's alert is revised as its road changes."""
    return _as_time(alert.evidence.get("as_of")) or alert.start


def _as_time(value: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(str(value))
        return time if time.tzinfo and 1970 < time.year < 9999 else None
    except ValueError:
        return None


class Display:
    def __init__(self, group: Group) -> None:
        self.now, self.zone = group.now, group.settings.timezone
        self._fahrenheit = group.settings.temperature_unit == "F"
        self._km_per_unit = KM_PER_MILE if group.settings.speed_unit == "mph" else 1.0
        self.temperature_unit = f"°{group.settings.temperature_unit}"
        self.speed_unit = group.settings.speed_unit
        self.distance_unit = "mi" if self.speed_unit == "mph" else "km"

    def as_of(self, time: datetime) -> "Display":
        """Words times as they would have been worded then."""
        then = copy(self)
        then.now = time.timestamp()
        return then

    def local(self, time: datetime | float) -> datetime:
        return (time if isinstance(time, datetime) else moment(time)).astimezone(self.zone)

    def clock(self, time: datetime | float, pattern: str = "%H:%M") -> str:
        """The local time by a `strftime` pattern. In the hour that the clocks repeat, the zone is named too."""
        local = self.local(time)
        twin = local.replace(fold=1 - local.fold)
        if twin.utcoffset() == local.utcoffset():
            return local.strftime(pattern)
        return local.strftime(f"{pattern} %z" if twin.tzname() == local.tzname() else f"{pattern} %Z")

    def time(self, time: datetime | float | None, seconds: bool = False) -> str:
        """The shortest form that leaves no doubt about the day."""
        if time is None:
            return DASH
        local = self.local(time)
        ahead = local.timestamp() - self.now
        clock = self.clock(local, "%H:%M:%S" if seconds else "%H:%M")
        if -8 * HOUR_S < ahead < 15 * HOUR_S:
            return clock
        return f"{local:%a} {clock}" if abs(ahead) < 5 * DAY_S else f"{local.day} {local:%b %Y} {clock}"

    def raised(self, alert: Alert) -> str:
        """An alert's start, and when it was last revised: a warning at 15:00 may become ice at 16:30."""
        start, updated = self.time(alert.start), self.time(said_at(alert))
        return start if updated == start else f"{start}, updated {updated}"

    def about(self, time: datetime) -> str:
        """To ten minutes, since a forecast is no finer."""
        return self.time(round(time.timestamp() / 600) * 600)

    def ago(self, time: datetime | None) -> str:
        return "never" if time is None else f"{span(self.now - time.timestamp())} ago"

    def lateness(self, last_reading: datetime | None) -> str:
        """The age of a reading that is too old to pass for the present, or nothing."""
        is_late = last_reading and self.now - last_reading.timestamp() > _LATE_AFTER_S
        return f"last reading {self.ago(last_reading)}" if is_late else ""

    def degrees(self, celsius: float) -> float:
        return celsius * 1.8 + 32 if self._fahrenheit else celsius

    def temperature(self, celsius: float | None) -> str:
        if celsius is None:
            return DASH
        return f"{self.degrees(celsius):z.1f}\N{NO-BREAK SPACE}{self.temperature_unit}".replace("-", "−")

    def temperature_range(self, low: float, high: float) -> str:
        return f"{self.degrees(low):z.1f} to {self.degrees(high):z.1f}".replace("-", "−")

    def error_size(self, celsius: float) -> float:
        return self.degrees(celsius) - self.degrees(0)

    def in_speed_unit(self, km: float) -> float:
        return km / self._km_per_unit

    def speed(self, kmh: float | None) -> str:
        return DASH if kmh is None else f"{self.in_speed_unit(kmh):.0f}\N{NO-BREAK SPACE}{self.speed_unit}"

    def distance(self, km: float) -> str:
        length = self.in_speed_unit(km)
        return f"{length:,.{1 if length < 100 else 0}f}\N{NO-BREAK SPACE}{self.distance_unit}"

    def rate(self, g_m2: float) -> str:
        """A group that counts in miles also gets the rate as its spreaders are set."""
        metric = f"{g_m2:g}\N{NO-BREAK SPACE}g/m²"
        pounds = f"{g_m2 * _LB_PER_LANE_MILE:,.0f}\N{NO-BREAK SPACE}lb/lane-mile"
        return f"{metric} ({pounds})" if self.distance_unit == "mi" else metric

    def score(self, score: Score) -> Score:
        """A model's figure in the group's unit. One named in °C is the size of an error, not a temperature."""
        if not score.name.endswith("(°C)"):
            return score
        name = score.name.replace("(°C)", f"({self.temperature_unit})")
        value, baseline = self.error_size(score.value), self.error_size(score.baseline)
        return structs.replace(score, name=name, value=value, baseline=baseline)

    def outlook(self, status: StationStatus) -> str:
        """Such as "Freezes about 03:40, 85%, wet road"."""
        words = [*self._prospect(status), self.reason(status), self.lateness(status.last_reading)]
        return ", ".join(filter(None, words))

    @staticmethod
    def reason(status: StationStatus | SensorStatus) -> str:
        """A road that was wet lately, or on which rain has just begun, is warned of while its sensor reads dry."""
        is_dry = status.outlook == "icing_expected" and status.surface_state == "dry"
        return "dry at present" if is_dry and "wet road" in status.reason else status.reason

    def _prospect(self, status: StationStatus) -> list[str]:
        name, freeze = OUTLOOK_TITLES[status.outlook], status.first_freeze
        # On a road already below zero, the chance of freezing would pass for the chance of ice.
        if status.outlook in ("icing", "unknown") or (status.surface_temp is not None and status.surface_temp <= 0):
            return [name]
        is_ahead = freeze is not None and freeze.timestamp() > self.now
        if status.outlook != "icing_expected":
            return [name, f"below freezing from about {self.about(freeze)}"] if freeze and is_ahead else [name]
        # The time and the chance are those of reaching 0 °C, at which a salted road does not freeze.
        if status.p_freeze is None or (status.freezing_point or 0) < _SALTED_BELOW or is_disputed(status):
            return [name]
        if freeze is None or freeze - status.time > timedelta(hours=NIGHT_HOURS):
            return ["May freeze", percent(status.p_freeze)]
        return [f"Freezes about {self.about(freeze)}" if is_ahead else "May be freezing now", percent(status.p_freeze)]

    def evidence(self, evidence: dict[str, Any]) -> list[tuple[str, str]]:
        """An alert's single facts, as labels and values. A device may have sent values of any type."""
        units = {**_EVIDENCE_UNITS, **dict.fromkeys(("peak", "threshold"), str(evidence.get("unit", "")))}
        labels = {"threshold": "Limit", "speed": "Speed when raised"} if "limit_from" in evidence else {}
        return [
            (labels.get(name) or title(name), self._fact(name, value, units.get(name, "")))
            for name, value in evidence.items()
            if name not in ("unit", "as_of", "ended") and isinstance(value, str | int | float | datetime)
        ]

    def _fact(self, name: str, value: str | float | datetime, unit: str) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, datetime):
            return self.time(value)
        if isinstance(value, str):
            return self.time(time) if (time := _as_time(value)) else value.replace("_", " ")
        if name.endswith("_id"):
            return str(value)
        if name.startswith("p_"):
            return percent(value)
        writer = {"C": self.temperature, "km/h": self.speed, "km": self.distance, "s": span}.get(unit)
        return writer(value) if writer else f"{round(value, 2):,g} {unit}".strip()
