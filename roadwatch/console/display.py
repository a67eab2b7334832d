"""Times, units and words as one group wants them, for pages and messages alike."""

from datetime import datetime
from typing import Any

from msgspec import structs

from roadwatch.console.core import Group
from roadwatch.telemetry.events import Alert, Score, StationStatus, moment
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.units import DAY_S, HOUR_S, KM_PER_MILE

DASH = "–"
OUTLOOK_TITLES = {
    "icing": "Ice now",
    "icing_expected": "Ice expected",
    "unknown": "Unknown",
    "cold_dry": "Cold but dry",
    "clear": "Clear",
}
_TITLES = {
    "adas_alert": "Collision warning",
    "duration_s": "Duration",
    "p_icing": "Chance of ice",
    "present": "Ice now",
    "frost_point_c": "Frost point",
    "minimum": "Lowest forecast",
}
_EVIDENCE_UNITS = {
    **{name: field.unit for name, field in FIELDS.items()},
    "minimum": "C",
    "frost_point_c": "C",
    "distance_km": "km",
    "duration_s": "s",
}


def title(name: str) -> str:
    return _TITLES.get(name) or name.removesuffix("_km").replace("_", " ").capitalize()


def percent(share: float | None) -> str:
    """A forecast is never certain, so this never shows 0% or 100%."""
    if share is None:
        return DASH
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def span(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / HOUR_S:.0f} h" if seconds < 2 * DAY_S else f"{seconds / DAY_S:,.0f} days"


class Display:
    def __init__(self, group: Group) -> None:
        self.now, self.zone = group.now, group.settings.timezone
        self._fahrenheit = group.settings.temperature_unit == "F"
        self._km_per_unit = KM_PER_MILE if group.settings.speed_unit == "mph" else 1.0
        self.temperature_unit = f"°{group.settings.temperature_unit}"
        self.speed_unit = group.settings.speed_unit
        self.distance_unit = "mi" if self.speed_unit == "mph" else "km"

    def local(self, time: datetime | float) -> datetime:
        return (time if isinstance(time, datetime) else moment(time)).astimezone(self.zone)

    def time(self, time: datetime | float | None, seconds: bool = False) -> str:
        """The shortest form that leaves no doubt about the day."""
        if time is None:
            return DASH
        local = self.local(time)
        ahead = local.timestamp() - self.now
        clock = f"{local:%H:%M:%S}" if seconds else f"{local:%H:%M}"
        if -8 * HOUR_S < ahead < 15 * HOUR_S:
            return clock
        return f"{local:%a} {clock}" if abs(ahead) < 5 * DAY_S else f"{local.day} {local:%b %Y} {clock}"

    def raised(self, alert: Alert) -> str:
        """An alert's start, and when its message was last updated: a warning at 15:00 may become ice at 16:30."""
        start, as_of = self.time(alert.start), alert.evidence.get("as_of")
        updated = self._fact("as_of", as_of, "") if isinstance(as_of, str) else start
        return start if updated == start else f"{start}, updated {updated}"

    def about(self, time: datetime) -> str:
        """To ten minutes, since a forecast is no finer."""
        return self.time(round(time.timestamp() / 600) * 600)

    def ago(self, time: datetime | None) -> str:
        return "never" if time is None else f"{span(self.now - time.timestamp())} ago"

    def degrees(self, celsius: float) -> float:
        return celsius * 1.8 + 32 if self._fahrenheit else celsius

    def temperature(self, celsius: float | None) -> str:
        if celsius is None:
            return DASH
        return f"{self.degrees(celsius):z.1f}\N{NO-BREAK SPACE}{self.temperature_unit}".replace("-", "−")

    def error_size(self, celsius: float) -> float:
        return self.degrees(celsius) - self.degrees(0)

    def in_speed_unit(self, km: float) -> float:
        return km / self._km_per_unit

    def speed(self, kmh: float | None) -> str:
        return DASH if kmh is None else f"{self.in_speed_unit(kmh):.0f}\N{NO-BREAK SPACE}{self.speed_unit}"

    def distance(self, km: float) -> str:
        length = self.in_speed_unit(km)
        return f"{length:,.{1 if length < 100 else 0}f}\N{NO-BREAK SPACE}{self.distance_unit}"

    def score(self, score: Score) -> Score:
        """A model's figure in the group's unit. One named in °C is the size of an error, not a temperature."""
        if not score.name.endswith("(°C)"):
            return score
        name = score.name.replace("(°C)", f"({self.temperature_unit})")
        value, baseline = self.error_size(score.value), self.error_size(score.baseline)
        return structs.replace(score, name=name, value=value, baseline=baseline)

    def outlook(self, status: StationStatus) -> str:
        """Such as "Freezes about 03:40, 85%, wet road"."""
        words = [OUTLOOK_TITLES[status.outlook]]
        freeze = status.first_freeze if status.first_freeze and status.first_freeze.timestamp() > self.now else None
        # On a road already below zero, the chance of freezing would pass for the chance of ice.
        above_zero = status.surface_temp is None or status.surface_temp > 0
        if above_zero and status.outlook == "icing_expected" and status.p_freeze is not None:
            words = [f"Freezes about {self.about(freeze)}" if freeze else "May freeze", percent(status.p_freeze)]
        elif above_zero and freeze and status.outlook in ("clear", "cold_dry"):
            words.append(f"below freezing from about {self.about(freeze)}")
        if status.reason:
            words.append(status.reason)
        return ", ".join(words)

    def evidence(self, evidence: dict[str, Any]) -> list[tuple[str, str]]:
        """An alert's single facts, as labels and values. A device may have sent values of any type."""
        units = {**_EVIDENCE_UNITS, **dict.fromkeys(("peak", "threshold"), str(evidence.get("unit", "")))}
        return [
            (title(name), self._fact(name, value, units.get(name, "")))
            for name, value in evidence.items()
            if name != "unit" and isinstance(value, str | int | float | datetime)
        ]

    def _fact(self, name: str, value: str | float | datetime, unit: str) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, datetime):
            return self.time(value)
        if isinstance(value, str):
            try:
                return self.time(datetime.strptime(value, "%Y-%m-%dT%H:%M:%S%z"))
            except (ValueError, OverflowError):
                return value.replace("_", " ")
        if name.startswith("p_"):
            return percent(value)
        writer = {"C": self.temperature, "km/h": self.speed, "km": self.distance, "s": span}.get(unit)
        return writer(value) if writer else f"{round(value, 2):,g} {unit}".strip()
