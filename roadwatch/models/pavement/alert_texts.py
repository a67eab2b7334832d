"""The words of a station's alerts, made from their evidence so that they follow the group's present units and zone.

A message states in the present tense only what the alert is revised for. Its figures carry their time.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from roadwatch.models.settings import GroupSettings
from roadwatch.telemetry.events import Alert

Evidence = dict[str, Any]


class MechanismTexts(NamedTuple):
    label: str
    present: str
    expected: str = ""  # empty for a mechanism that is never forecast


# Words in braces take the present tense while an alert lasts, and the past once it has ended.
_NOW = {"is": "is", "reports": "reports", "may": "may"}
_EARLIER = {"is": "was", "reports": "reported", "may": "might"}

MECHANISM_TEXTS = {
    "ice_reported": MechanismTexts("ice reported by the sensor", "the sensor {reports} ice"),
    "rain_on_frozen_road": MechanismTexts(
        "rain on a frozen road", "rain {is} falling on a frozen road", "rain {may} fall on a frozen road"
    ),
    "snow": MechanismTexts("snow", "there {is} snow on the road", "snow {may} settle or freeze"),
    "low_grip": MechanismTexts("low grip", "the road {is} slippery"),
    "wet_road": MechanismTexts("wet road", "the road {is} wet and at or below freezing", "the wet road {may} freeze"),
    "hoar_frost": MechanismTexts("hoar frost", "the road {is} cold enough for hoar frost", "hoar frost {may} form"),
    "turning_wet": MechanismTexts("a dry road that may turn wet", "", "the dry road {may} turn wet and freeze"),
    "ice_watch": MechanismTexts("the sensor's ice watch", "", "the sensor {reports} that ice may form"),
    "freezing_rain": MechanismTexts("freezing rain", "", "freezing rain {is} falling on a road near freezing"),
    "doubted_freeze": MechanismTexts(
        "a sensor in doubt reads frozen",
        "",
        "a surface sensor in doubt {reports} a frozen road, and the road {is} not dry",
    ),
}
_QUANTITY_NAMES = {
    "surface_temp": "surface temperature",
    "air_temp": "air temperature",
    "dew_point": "dew point",
    "surface_state": "surface state",
    "freezing_point": "freezing point",
    "grip": "grip",
}
_FAULT_TEXTS = {
    "range": "{is} out of range",
    "step": "{is} making jumps that weather cannot explain",
    "stuck": "{is} stuck",
    "above_air": "{is} above the air temperature",
    "copies_air": "{is} only a copy of the air temperature",
    "neighbours": "{is} far from that of the stations nearby",
    "missing": "{is} no longer reported",
    "offset": "{is} out of line with the other sensors",
    "contradicted": "{is} contradicted by the other sensors",
}


def message_of(alert: Alert, name: str, settings: GroupSettings) -> str:
    """The message of an `icing`, `sensor_fault` or `device_silent` alert of the station that is called `name`.

    Any other alert keeps its own message, as does one with evidence that roadwatch did not write.
    """
    try:
        words = _Words(alert, settings)
        text = _WRITERS[alert.kind](words, alert.evidence)
        if why := alert.evidence.get("ended"):
            text = f"{why[0].lower()}{why[1:]} Earlier: {text}"
    except (KeyError, TypeError, ValueError, OverflowError):
        return alert.message
    sensor = alert.evidence.get("pavement_sensor")
    return f"{name}, sensor {sensor}: {text}" if sensor else f"{name}: {text}"


def is_subsiding(alert: Alert) -> bool:
    """Whether an `icing` alert says that its ice is no longer seen, or no longer expected."""
    return bool(alert.evidence.keys() & {"last_ice", "eased", "receded"})


def fault_text(quantity: str, check: str) -> str:
    """Such as "the surface temperature is stuck"."""
    return f"the {_QUANTITY_NAMES[quantity]} {_FAULT_TEXTS[check].format_map(_NOW)}"


class _Words:
    def __init__(self, alert: Alert, settings: GroupSettings) -> None:
        self.settings, self.has_ended = settings, alert.end is not None
        self.as_of = alert.evidence.get("as_of", alert.start.isoformat())

    def tensed(self, text: str) -> str:
        return text.format_map(_EARLIER if self.has_ended else _NOW)

    def degrees(self, celsius: float) -> str:
        unit = self.settings.temperature_unit
        return f"{celsius * 1.8 + 32 if unit == 'F' else celsius:z.1f} °{unit}"

    def clock(self, time: str) -> str:
        return f"{self._local(time):%H:%M %Z}"

    def clock_and_day(self, time: str) -> str:
        local = self._local(time)
        return f"{self.clock(time)} on {local.day} {local:%b}"

    def _local(self, time: str) -> datetime:
        return datetime.fromisoformat(time).astimezone(self.settings.timezone)


def _icing(words: _Words, evidence: Evidence) -> str:
    texts = MECHANISM_TEXTS[evidence["mechanism"]]
    if evidence["present"]:
        state = words.tensed(texts.present)
    elif evidence.get("eased"):
        state = words.tensed("no sign of ice for an hour, but it {may} return")
    elif "last_ice" in evidence:
        state = f"{words.tensed('ice {may} remain')} ({texts.label} until {words.clock_and_day(evidence['last_ice'])})"
    elif evidence.get("receded"):
        state = f"{words.tensed('ice {is} no longer expected, but not ruled out')} ({texts.label})"
    else:
        state = words.tensed(texts.expected)
    return " ".join([f"{state}.", *_measurements(words, evidence), *_forecast(words, evidence)])


def _measurements(words: _Words, evidence: Evidence) -> list[str]:
    figures = []
    if "doubted_surface_c" in evidence:
        figures.append(f"that sensor read {words.degrees(evidence['doubted_surface_c'])}")
    elif "surface_temp" in evidence:
        estimated = "an estimated " if evidence.get("estimated") else ""
        figures.append(f"the surface was {estimated}{words.degrees(evidence['surface_temp'])}")
    if "freezing_point" in evidence:
        figures.append(f"the freezing point was {words.degrees(evidence['freezing_point'])}")
    if "grip" in evidence:
        figures.append(f"the grip was {evidence['grip']:.2f}")
    if not figures:
        return []
    return [f"At {words.clock_and_day(evidence.get('measured_at', words.as_of))} {' and '.join(figures)}."]


def _forecast(words: _Words, evidence: Evidence) -> list[str]:
    if "p_icing" not in evidence:
        return []
    # Earlier releases did not record the warning time.
    hours = evidence.get("warn_hours", words.settings.pavement.warn_hours)
    text = f"The forecast of {words.clock(words.as_of)} gave ice a {min(evidence['p_icing'], 0.99):.0%} chance"
    text += f" within {hours} h"
    if freeze := evidence.get("first_freeze"):
        ahead = datetime.fromisoformat(freeze) - datetime.fromisoformat(words.as_of)
        if 0 < ahead.total_seconds() <= hours * 3600:
            text += f", with freezing at about {words.clock(freeze)}"
    return [f"{text}."]


def _sensor_fault(words: _Words, evidence: Evidence) -> str:
    text = f"the {_QUANTITY_NAMES[evidence['sensor']]} {words.tensed(_FAULT_TEXTS[evidence['check']])}."
    return text if words.has_ended else f"{text} It is not used until it shows that it works."


def _silence(words: _Words, evidence: Evidence) -> str:
    since = words.clock_and_day(evidence["last_reading"])
    if words.has_ended:
        return f"no reading after {since}."
    return f"no reading since {since}. The state of the road is unknown."


_WRITERS: dict[str, Callable[[_Words, Evidence], str]] = {
    "icing": _icing,
    "sensor_fault": _sensor_fault,
    "device_silent": _silence,
}
