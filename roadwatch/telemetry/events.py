"""The events that the worker publishes, and those that it receives from outside."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, Self, TypeVar

from msgspec import Struct

from roadwatch.telemetry.units import HOUR_S

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
Outlook = Literal["unknown", "clear", "cold_dry", "icing_expected", "icing"]
NIGHT_HOURS = 12  # the span of a status's chance of freezing, and of its time of freezing
MINIMUM_HOURS = 18  # from an afternoon's decision to the next morning


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def event_id(group: str, device: str, kind: str, start: datetime, detail: str = "") -> str:
    """The same event gets the same id wherever and however often it is found."""
    identity = "\n".join((group, device, kind, detail, f"{start.timestamp():.3f}"))
    return hashlib.blake2b(identity.encode(), digest_size=10).hexdigest()


class Record(Struct, kw_only=True, tag=str.lower, tag_field="type"):
    group: str


class Alert(Record, kw_only=True):
    """One episode. Updates keep the id and raise the revision; `end` is None while it lasts."""

    id: str
    kind: str
    severity: Severity
    device: str
    start: datetime
    end: datetime | None = None
    revision: int = 0
    message: str = ""
    evidence: dict[str, Any] = {}
    detail: str = ""  # tells apart alerts of one kind that can start together: an ADAS type, a sensor
    driver: str | None = None
    lat: float | None = None
    lon: float | None = None
    late: bool = False

    @classmethod
    def new(cls, group: str, device: str, kind: str, severity: Severity, start: datetime, detail: str = "") -> Self:
        """An open alert with no message yet, under the id that follows from these arguments."""
        id = event_id(group, device, kind, start, detail)
        return cls(group=group, id=id, kind=kind, severity=severity, device=device, start=start, detail=detail)


class Minimum(Struct, frozen=True):
    """The lowest surface temperature of the next `MINIMUM_HOURS`, with its 80% interval."""

    surface_temp: float
    low: float
    high: float


class Forecast(Record, kw_only=True):
    """One station's next 24 hours. Item `i` of each list is for `i + 1` hours after `issued`."""

    station: str
    issued: datetime
    surface_temp: list[float]
    low: list[float]
    high: list[float]
    p_freeze: list[float]
    minimum: float
    first_freeze: datetime | None = None
    estimated: bool = False  # the present surface temperature is modelled, not measured
    # Forecasts that were stored by the first release lack the rest.
    p_ice: list[float] = []  # the chance of a frozen road that is not dry, at any whole hour up to that one
    mechanism: list[str] = []  # the likeliest way for that ice to form; empty where ice is very unlikely
    night: Minimum | None = None
    # What the weather forecast has falling from now until each hour. Empty without a weather forecast.
    rain_mm: list[float] = []
    snow_mm: list[float] = []  # in depth of fresh snow

    @property
    def is_hourly(self) -> bool:
        """Whether it was issued on the hour. Only those are stored and scored; the others are refreshes."""
        return self.issued.timestamp() % HOUR_S == 0


class Trip(Record, kw_only=True):
    """One driver's continuous use of one vehicle. `end` is None while it lasts."""

    id: str
    device: str
    driver: str | None
    start: datetime
    end: datetime | None
    revision: int
    distance_km: float
    driving_s: float
    max_speed: float
    measured_km: dict[str, float]  # for each part of the score, the distance over which it could be measured
    route: list[tuple[float, float]]  # lat, lon; thinned
    start_road: str | None = None  # on the road map, the named roads nearest to the ends of its route
    end_road: str | None = None


Revised = TypeVar("Revised", Alert, Trip)


def last_revisions(records: Iterable[Revised]) -> list[Revised]:
    """Each alert or trip once."""
    return list({record.id: record for record in sorted(records, key=lambda record: record.revision)}.values())


class SensorStatus(Struct, kw_only=True):
    """One of a station's pavement sensors, such as a lane's or a bridge deck's."""

    sensor: str  # empty for one whose readings name no sensor
    outlook: Outlook
    reason: str = ""
    last_reading: datetime | None = None
    surface_temp: float | None = None
    surface_state: str | None = None
    grip: float | None = None
    freezing_point: float | None = None


class StationStatus(Record, kw_only=True):
    """A station's present state. `unknown` is never to be shown as safe."""

    station: str
    time: datetime
    outlook: Outlook
    reason: str = ""  # the mechanism in words ("wet road"), or why the outlook is unknown
    name: str = ""
    lat: float | None = None
    lon: float | None = None
    last_reading: datetime | None = None
    surface_temp: float | None = None
    estimated: bool = False
    air_temp: float | None = None
    dew_point: float | None = None
    surface_state: str | None = None
    first_freeze: datetime | None = None
    p_freeze: float | None = None
    p_icing: float | None = None  # the chance of the expected mechanism, within the warning time
    grip: float | None = None
    freezing_point: float | None = None
    sensors: list[SensorStatus] = []  # where there are several, worst first; the figures above are the first one's


class DeviceStatus(Record, kw_only=True):
    device: str
    source: Literal["station", "vehicle", "feed"]
    last_contact: datetime
    online: bool | None = None  # None for a device that has no last will
    backlog: int = 0  # readings that wait in its outbox
    last_reading: datetime | None = None
    lat: float | None = None
    lon: float | None = None
    speed: float | None = None
    driver: str | None = None


class DeviceRemoved(Record, kw_only=True):
    """The worker has forgotten this device. Its stored readings and alerts remain."""

    device: str


class GroupRemoved(Record, kw_only=True):
    """The worker has forgotten this group, which had no device left. Its stored readings and alerts remain."""


class Score(Struct, frozen=True):
    """A model's figure beside the naive answer's, on the same cases."""

    name: str  # "MAE at +3 h (°C)"
    value: float
    baseline: float
    baseline_name: str  # "no change"
    cases: int


class ModelStatus(Record, kw_only=True):
    kind: Literal["pavement", "drivers"]
    bundle: str
    time: datetime
    trained_until: datetime | None
    scores: list[Score]  # running, on live data
    last_drift: datetime | None = None


class RuleText(Struct, frozen=True):
    text: str  # in plain words
    count: int
    confidence: float
    lift: float | None = None


class Rules(Record, kw_only=True):
    """A driver's tree in words (driver "" is the fleet's tree), or the mined rules now in force (driver None)."""

    time: datetime
    driver: str | None
    rules: list[RuleText]
    has_tree: bool = True  # False withdraws the tree; one that is live may have no reliable rule


class Quarantined(Record, kw_only=True):
    device: str
    time: datetime
    reason: str
    count: int = 1
    sample: str = ""


class RetrainDue(Record, kw_only=True):
    kind: Literal["pavement", "drivers"]
    time: datetime
    reason: Literal["schedule", "drift"]


class Training(Record, kw_only=True):
    """What came of the last attempt to retrain a model."""

    kind: Literal["pavement", "drivers"]
    time: datetime
    message: str


class Hazard(Record, kw_only=True):
    """Ice at a station, repeated while it lasts. Sending one that has already expired withdraws the warning."""

    alert_id: str
    station: str
    name: str
    lat: float
    lon: float
    severity: Severity
    mechanism: str
    issued: datetime
    expires: datetime


class WeatherForecast(Record, kw_only=True):
    """An outside forecast for one station, at the epoch seconds in `time`."""

    station: str
    issued: datetime
    time: list[float]
    air_temp: list[float | None]
    cloud_cover: list[float | None]  # %; this and the rest may be empty
    dew_point: list[float | None] = []
    wind_speed: list[float | None] = []  # m/s
    precipitation: list[float | None] = []  # mm/h of water, from each time until the next
    precipitation_type: list[str | None] = []  # one of `fields.PRECIPITATION_TYPES`, over the same span


Event = (
    Alert
    | Forecast
    | Trip
    | StationStatus
    | DeviceStatus
    | DeviceRemoved
    | GroupRemoved
    | ModelStatus
    | Rules
    | Quarantined
    | RetrainDue
    | Training
    | Hazard
)
OutsideEvent = Hazard | WeatherForecast
