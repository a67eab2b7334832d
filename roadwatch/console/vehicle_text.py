"""A vehicle's alerts and a driver's score in plain words, for pages and messages alike."""

from collections.abc import Sequence

from roadwatch.models.driving.score import DriverScore
from roadwatch.telemetry.events import Alert

_SENSORS = {
    "positions": "the GPS positions",
    "gps_speed": "the reported speed",
    "heading": "the heading",
    "wheel_speed": "the wheel speed",
    "accelerometer": "the accelerometer",
    "gyroscope": "the gyroscope",
    "engine": "the engine's state",
    "tracker": "the tracker's own alarm",
}
_GUIDANCE = {
    "suspected_crash": "Check that the driver is safe. A suspected crash costs no points.",
    "towing": "Check that this move was arranged. Nobody was driving, so no driver gets the distance or any alert.",
    "sensor_fault": "This is about the vehicle, and costs no points. What depends on this sensor may not be measured "
    "until it is mended.",
}


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def agreement(alert: Alert) -> str:
    """Which sensors bear the alert out, or nothing if it does not say. A device may have sent any evidence."""
    given = alert.evidence.get("agreed_by")
    sensors = [words for name, words in _SENSORS.items() if isinstance(given, list) and name in given]
    if sensors and alert.kind == "sensor_fault":  # it accuses nobody, and rests on the faulty sensor too
        return f"Shown by {_listed(sensors)}."
    if len(sensors) == 1:
        return f"Seen only in {sensors[0]}: no other sensor confirms it."
    return f"Confirmed by {_listed(sensors)}." if sensors else ""


def guidance(alert: Alert) -> str:
    """What to make of a vehicle's alert that is not about how it was driven."""
    return _GUIDANCE.get(alert.kind, "")


def place(alert: Alert) -> str:
    """As a map's search box takes it."""
    return "" if alert.lat is None or alert.lon is None else f"{alert.lat:.5f}, {alert.lon:.5f}"


def parts_scored(score: DriverScore) -> str:
    return _listed([part.title.lower() for part in score.parts if part.value is not None])


def parts_left_out(score: DriverScore) -> str:
    return _listed([part.title.lower() for part in score.parts if part.value is None])
