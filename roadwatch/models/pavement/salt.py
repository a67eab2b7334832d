"""An estimate of the salt that is left on a treated route, and of how long it will keep the road from freezing.

The losses in spreading and by the hour, and the strength of brine that a temperature needs, are those of FHWA's
Maintenance Decision Support System. The depth of the film and the loss to rain are our own assumptions.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from math import exp, inf, sqrt
from typing import NamedTuple

from msgspec import Struct

from roadwatch.models.pavement.plan_settings import DRY_SALT
from roadwatch.models.pavement.prospects import Prospect
from roadwatch.models.pavement.treatment import Dose
from roadwatch.telemetry.events import moment
from roadwatch.telemetry.units import HOUR_S

SPREADING_LOSS = {DRY_SALT: 0.2, "pre-wetted salt": 0.1, "brine": 0.05}
SALT_WORKS_DOWN_TO = -10.0
_KEPT_PER_HOUR = 0.85
_WASHING_MM = 1.0  # this much rain leaves 1/e of the salt
_WET_FILM_G, _DAMP_FILM_G = 100, 50  # of water on a square metre
_A, _B, _C = -0.02916, -1.7208, -0.116  # per cent of salt needed at T °C: A T² + B T + C
_LEAST_PROTECTION = -1.0  # while ice is a risk, a road that is forecast to be warmer still needs salt for this
_RISING = 0.015  # an hour that adds this to the chance of ice is at risk, even if it is forecast above freezing
_WORKING_S = HOUR_S  # what salt is given to clear ice
_INFERRED_ICE = ("wet_road", "hoar_frost")  # taken from cold and moisture, by a rule that knows nothing of the salt


class Spreading(NamedTuple):
    time: float
    dose: Dose | None
    marked_until: float


class SaltLeft(Struct, kw_only=True):
    treated: datetime  # the last time
    g_m2: float | None = None  # None if the material, its rate or the rain since is not known
    freezing_point: float | None = None
    measured: bool = False  # the freezing point is a sensor's, and not an estimate
    rain_mm: float | None = None  # since the last treatment, at the wettest station
    ice_seen: bool = False  # in spite of the salt
    lasts_until: datetime | None = None  # None if it outlasts the night's risk
    is_risk_known: bool = True  # every station can be relied on


def salt_needed(celsius: float, film_g: float) -> float:
    """The g/m² that keep a film of water liquid."""
    celsius = max(celsius, -21.0)  # no brine stays liquid below this
    share = max(_A * celsius**2 + _B * celsius + _C, 0) / 100
    return film_g * share / (1 - share)


def freezing_point(g_m2: float, film_g: float) -> float:
    """The inverse of `salt_needed`, but never colder than salt works in practice."""
    if g_m2 >= salt_needed(SALT_WORKS_DOWN_TO, film_g):
        return SALT_WORKS_DOWN_TO
    per_cent = 100 * g_m2 / (g_m2 + film_g)
    return (-_B - sqrt(_B**2 - 4 * _A * (_C - per_cent))) / (2 * _A)


def share_left(seconds: float, rain_mm: float) -> float:
    return float(_KEPT_PER_HOUR ** (max(seconds, 0) / HOUR_S) * exp(-rain_mm / _WASHING_MM))


def salt_left(
    spreadings: Sequence[Spreading],
    rain_since: Callable[[float], float | None],
    measured_freezing_point: float | None,
    prospects: Sequence[Prospect],
    now: float,
    watch_chance: float,
) -> SaltLeft:
    """`rain_since` gives the mm that have fallen since a time, or None if that is not known."""
    last = max(spreadings, key=lambda each: each.time)
    film_g = _WET_FILM_G if any(each.wet for each in prospects) else _DAMP_FILM_G
    salt = SaltLeft(treated=moment(last.time), rain_mm=rain_since(last.time))
    salt.is_risk_known = not any(each.doubt for each in prospects)
    if measured_freezing_point is not None:
        salt.measured, salt.freezing_point = True, measured_freezing_point
        salt.g_m2 = salt_needed(measured_freezing_point, film_g)
    elif _spread(last.dose) and salt.rain_mm is not None:
        rains = [(each, rain_since(each.time)) for each in spreadings]
        salt.g_m2 = sum(_spread(each.dose) * share_left(now - each.time, mm) for each, mm in rains if mm is not None)
        salt.freezing_point = round(freezing_point(salt.g_m2, film_g), 1)

    has_worked = now >= last.time + _WORKING_S
    salt.ice_seen = has_worked and any(each.present.ice not in ("", *_INFERRED_ICE) for each in prospects)
    if salt.ice_seen:
        until = now
    elif salt.g_m2 is None:
        # The mark is the officer's own word on how long it lasts.
        risks = (time for each in prospects for time, _, _ in _hours_at_risk(each, now, watch_chance))
        is_outlasted = not salt.is_risk_known or max(risks, default=now) >= last.marked_until
        until = last.marked_until if is_outlasted else inf
    else:
        failures = (_failure(each, salt.g_m2, film_g, now, watch_chance) for each in prospects)
        until = max(min(failures, default=inf), last.time + _WORKING_S)
        salt.g_m2 = round(salt.g_m2, 1)
    salt.lasts_until = moment(until) if until < inf else None
    return salt


def _spread(dose: Dose | None) -> float:
    """The salt that reaches the road. Nothing is known of other materials."""
    return dose.total * (1 - SPREADING_LOSS.get(dose.material.casefold(), 1)) if dose else 0


def _failure(prospect: Prospect, g_m2: float, film_g: float, now: float, watch_chance: float) -> float:
    """The start of the first hour by whose end the salt is too weak."""
    for time, celsius, water_mm in _hours_at_risk(prospect, now, watch_chance):
        if g_m2 * share_left(time - now, water_mm) < salt_needed(min(celsius, _LEAST_PROTECTION), film_g):
            return max(time - HOUR_S, now)
    return inf


def _hours_at_risk(prospect: Prospect, now: float, watch_chance: float) -> Iterator[tuple[float, float, float]]:
    """Each one's time, the road's temperature then, and the water that is to fall until then."""
    if prospect.present.ice:
        yield now, prospect.present.surface_temp or 0, 0
    before = 0.0
    for hour, chance in enumerate(prospect.chances):
        assert prospect.issued is not None
        time = prospect.issued.timestamp() + (hour + 1) * HOUR_S
        celsius = prospect.surface_temps[hour]
        if time > now and chance >= watch_chance and (chance - before >= _RISING or celsius <= 0):
            yield time, celsius, max(prospect.water_mm[: hour + 1], default=0)
        before = chance
