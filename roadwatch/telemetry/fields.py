"""The fields that a reading may have, with their units and possible values."""

from typing import Literal, NamedTuple

# `salted` is wet with de-icer. `ice_watch` is a sensor's opinion that ice may form, and not ice that it has seen.
SURFACE_STATES = ("dry", "moist", "wet", "snow", "ice", "slush", "frost", "salted", "ice_watch")
PRECIPITATION_TYPES = ("none", "drizzle", "rain", "freezing_rain", "sleet", "snow", "hail", "fog", "unspecified")
TRACKER_ALARMS = ("harsh_braking", "harsh_acceleration", "harsh_cornering", "speeding")
# Flags of a vehicle's reading. An inferred driver is the roster's, or the last one that the device named.
DRIVER_INFERRED, DRIVER_NAMED = "driver:inferred", "driver:named"


class Field(NamedTuple):
    """A number outside `low`..`high`, or a text outside a non-empty `choices`, is impossible and is blanked."""

    source: Literal["any", "station", "vehicle"]
    unit: str = ""
    low: float = 0.0
    high: float = 0.0
    text: bool = False
    choices: tuple[str, ...] = ()


FIELDS: dict[str, Field] = {
    "lat": Field("any", "deg", -90, 90),
    "lon": Field("any", "deg", -180, 180),
    "surface_temp": Field("station", "C", -70, 90),
    "air_temp": Field("station", "C", -70, 60),
    "dew_point": Field("station", "C", -80, 40),
    "subsurface_temp": Field("station", "C", -60, 70),
    "freezing_point": Field("station", "C", -60, 1),
    "humidity": Field("station", "%", 0, 105),
    "pressure": Field("station", "hPa", 500, 1100),
    "wind_speed": Field("station", "m/s", 0, 115),
    "wind_direction": Field("station", "deg", 0, 360),
    "precipitation": Field("station", "mm/h", 0, 500),
    "precipitation_type": Field("station", text=True, choices=PRECIPITATION_TYPES),
    "visibility": Field("station", "m", 0, 200_000),
    "surface_state": Field("station", text=True, choices=SURFACE_STATES),
    "grip": Field("station", "", 0, 1.2),
    "driver": Field("vehicle", text=True),
    "area": Field("vehicle", text=True),
    "speed": Field("vehicle", "km/h", 0, 400),
    "speed_limit": Field("vehicle", "km/h", 1, 300),
    "heading": Field("vehicle", "deg", 0, 360),
    "accuracy": Field("vehicle", "m", 0, 100_000),
    "accel_x": Field("vehicle", "m/s2", -980, 980),
    "accel_y": Field("vehicle", "m/s2", -980, 980),
    "accel_z": Field("vehicle", "m/s2", -980, 980),
    "yaw_rate": Field("vehicle", "deg/s", -2000, 2000),
    "rpm": Field("vehicle", "rpm", 0, 20_000),
    "throttle": Field("vehicle", "%", 0, 100),
    "brake": Field("vehicle", "%", 0, 100),
    "clutch": Field("vehicle", "%", 0, 100),
    "fuel_level": Field("vehicle", "%", 0, 100),
    "coolant_temp": Field("vehicle", "C", -60, 220),
    "ignition": Field("vehicle", "", 0, 1),
    "adas_alert": Field("vehicle", text=True),
    "alarm": Field("vehicle", text=True, choices=TRACKER_ALARMS),
    # Set by the worker's checks and never taken from input, e.g. "surface_temp:stuck air_temp:step".
    "flags": Field("any", text=True),
    # Which of a station's pavement sensors a row is from. With the device and the time, it identifies the reading.
    # New fields go last, so that the columns of an export keep their places.
    "sensor": Field("any", text=True),
    # The vehicle's own speed, from OBD-II or CAN. `speed` is the receiver's, or of unstated origin.
    "wheel_speed": Field("vehicle", "km/h", 0, 400),
}
