"""What the rest of the night holds for one station. A night runs from noon to noon, and is named for its evening."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import accumulate
from math import ceil, floor

from msgspec import Struct

from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS
from roadwatch.models.pavement.icing import SNOW_LIES_BELOW
from roadwatch.models.pavement.plan_settings import RoadHazard
from roadwatch.models.pavement.routes import is_quiet_place
from roadwatch.models.pavement.weather_ahead import SNOW_DEPTH_PER_WATER
from roadwatch.telemetry.events import Forecast, StationStatus, moment
from roadwatch.telemetry.units import HOUR_S

NOON = time(12)
_MORNING = time(6)
HEAVY_SNOW_MM = 10
_SNOW_MM = 1  # a forecast of less is no reason to treat for snow
_WETTING_MM = 0.3
_FORECAST_STALE_S = 2 * HOUR_S
_WET_STATES = ("wet", "salted", "slush")
_ONLY_DAMP = ("", "hoar_frost", "turning_wet")  # mechanisms; forecast rain makes any of them wet
_HAZARDS: dict[str, RoadHazard] = {"snow": "light_snow", "rain_on_frozen_road": "freezing_rain"}
_MECHANISMS = {texts.label: name for name, texts in MECHANISM_TEXTS.items()}


def night_of(at: float, zone: tzinfo) -> date:
    local = datetime.fromtimestamp(at, zone)
    return local.date() - timedelta(days=local.time() < NOON)


def night_end(night: date, zone: tzinfo) -> float:
    return datetime.combine(night + timedelta(days=1), NOON, zone).timestamp()


def is_morning(at: float, zone: tzinfo) -> bool:
    """By then people mean the coming night by "tonight", while the plan is still that of the last."""
    return _MORNING <= datetime.fromtimestamp(at, zone).time() < NOON


class Present(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A road as it is now."""

    surface_temp: float | None = None
    surface_state: str | None = None
    ice: str = ""  # the mechanism of ice that is there already
    warning: str = ""  # why ice is expected within hours
    doubt: str = ""  # why nothing can be said of it

    @classmethod
    def of(cls, status: StationStatus) -> "Present":
        # A proposal has a rule of its own for estimates, or a route with a bridge would be watched all summer.
        is_unknown = status.outlook == "unknown" and not is_quiet_place(status)
        return cls(
            surface_temp=status.surface_temp,
            surface_state=status.surface_state,
            ice=_MECHANISMS.get(status.reason, "ice_reported") if status.outlook == "icing" else "",
            warning=status.reason or "ice is expected" if status.outlook == "icing_expected" else "",
            doubt=status.reason or "its state is not known" if is_unknown else "",
        )


class Prospect(Struct, kw_only=True):
    """Item `i` of each list is for `i + 1` hours after `issued`. The lists end with the night."""

    station: str
    present: Present
    doubt: str = ""  # why it cannot be called safe, whatever the figures are
    estimated: bool = False
    issued: datetime | None = None
    minimum: float | None = None
    low: float | None = None  # this and `high` bound the minimum's 80% interval
    high: float | None = None
    chance: float | None = None  # of ice on the untreated road, at some time in the rest of the night
    onset: datetime | None = None  # when that chance passes `watch_chance`
    mechanism: str = ""
    hazard: RoadHazard = "frost"
    wet: bool = False  # more than damp
    rain_until: datetime | None = None  # the end of forecast rain that falls on a road which is not yet at risk
    surface_temps: list[float] = []
    chances: list[float] = []
    water_mm: list[float] = []  # rain and melted snow, summed; empty without a weather forecast


def prospect(
    station: str, present: Present, forecast: Forecast | None, now: float, until: float, watch_chance: float
) -> Prospect:
    """An old forecast is still used, since it can call for treatment, but it leaves a `doubt`."""
    found = Prospect(station=station, present=present, doubt=present.doubt, minimum=present.surface_temp)
    issued = forecast.issued.timestamp() if forecast else now
    first = max(floor((now - issued) / HOUR_S), 0)
    end = min(ceil((until - issued) / HOUR_S), len(forecast.surface_temp)) if forecast else 0
    snow_mm = 0.0
    if forecast is None or first >= end:
        found.doubt = found.doubt or "it has no forecast"
    else:
        if now - issued > _FORECAST_STALE_S:
            found.doubt = found.doubt or "its forecast is out of date"
        found.issued, found.estimated = forecast.issued, forecast.estimated
        found.surface_temps = forecast.surface_temp[:end]
        _add_minimum(found, forecast, first, end)
        _add_chance(found, forecast, first, end, watch_chance)
        snow_mm = _add_precipitation(found, forecast, end)
    if present.ice:
        found.chance, found.onset, found.mechanism = 1.0, moment(now), present.ice
    found.hazard = _HAZARDS.get(found.mechanism, "ice" if present.ice else "frost")
    if snow_mm >= HEAVY_SNOW_MM:
        found.hazard = "heavy_snow"
    elif snow_mm >= _SNOW_MM and found.hazard == "frost":
        found.hazard = "light_snow"
    # Water that is expected on a road which is not merely damp now can only come from rain or a thaw.
    expects_water = found.mechanism not in _ONLY_DAMP and present.surface_state != "moist"
    found.wet |= expects_water or present.surface_state in _WET_STATES
    return found


def hourly_chances(prospects: Iterable[Prospect], now: float) -> list[tuple[float, float]]:
    """The end of each hour that is to come, and the highest of the stations' chances of ice by then."""
    chances: dict[float, float] = {}
    for each in prospects:
        for hour, chance in enumerate(each.chances, start=1):
            assert each.issued is not None
            if (end := floor(each.issued.timestamp() / HOUR_S + hour) * HOUR_S) > now:
                chances[end] = max(chances.get(end, 0), 1 if each.present.ice else chance)
    ends = sorted(chances)
    return list(zip(ends, accumulate((chances[end] for end in ends), max), strict=True))


def _add_minimum(found: Prospect, forecast: Forecast, first: int, end: int) -> None:
    lowest = [min(curve[first:end]) for curve in (forecast.surface_temp, forecast.low, forecast.high)]
    now = found.present.surface_temp
    found.minimum, found.low, found.high = lowest if now is None else (min(value, now) for value in lowest)


def _chances_to_come(forecast: Forecast, first: int, end: int) -> list[float]:
    """A forecast's chances add up from its issue. That of the hours now past counts only once the road is frozen."""
    chances = forecast.p_ice[:end]
    if not first or not chances:
        return chances
    frozen = next((hour for hour in range(first, end) if forecast.surface_temp[hour] <= 0), end)
    return [round(max(chance - chances[first - 1], 0), 3) for chance in chances[:frozen]] + chances[frozen:]


def _add_chance(found: Prospect, forecast: Forecast, first: int, end: int, watch_chance: float) -> None:
    found.chances = chances = _chances_to_come(forecast, first, end)
    if not chances:
        found.doubt = found.doubt or "its forecast gives no chance of ice"
        return
    found.chance = chances[-1]
    found.mechanism = forecast.mechanism[end - 1] if forecast.mechanism else ""
    if found.chance >= watch_chance:
        hour = next(hour for hour, chance in enumerate(chances) if chance >= watch_chance)
        before = chances[hour - 1] if hour else 0
        hours = hour + (watch_chance - before) / (chances[hour] - before)
        found.onset = forecast.issued + timedelta(minutes=floor(hours * 60))


def _add_precipitation(found: Prospect, forecast: Forecast, end: int) -> float:
    """Returns the depth of snow that may lie."""
    if not forecast.rain_mm and not forecast.snow_mm:
        return 0.0
    rain, snow = (amounts[:end] or [0.0] * end for amounts in (forecast.rain_mm, forecast.snow_mm))
    found.water_mm = [round(wet + depth / SNOW_DEPTH_PER_WATER, 2) for wet, depth in zip(rain, snow, strict=False)]
    found.wet = rain[-1] >= _WETTING_MM
    before_onset = rain[: (found.onset - forecast.issued) // timedelta(hours=1)] if found.onset else []
    if before_onset and before_onset[-1] >= _WETTING_MM:
        found.rain_until = forecast.issued + timedelta(hours=before_onset.index(before_onset[-1]) + 1)
    return snow[-1] if found.low is not None and found.low <= SNOW_LIES_BELOW else 0.0
