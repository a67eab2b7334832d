"""How each weather service is asked, and how much may be asked of it."""

from collections.abc import Callable
from importlib.metadata import version
from typing import NamedTuple
from urllib.parse import urlsplit

from roadwatch.models.pavement.settings import SERVICE_URLS, Service, WeatherSettings
from roadwatch.readers.weather.hours import Hours
from roadwatch.readers.weather.met_norway import read_met_norway
from roadwatch.readers.weather.open_meteo import VARIABLES, locations_in, read_open_meteo
from roadwatch.stream.weather.download import OPEN_METEO_DOMAIN
from roadwatch.telemetry.units import DAY_S, HOUR_S

Location = tuple[float, float]

# By host: the most locations to ask for in so many seconds. Each is a little under the service's limit.
LIMITS: dict[str, dict[int, int]] = {
    "api.open-meteo.com": {60: 500, HOUR_S: 4500, DAY_S: 9500},
    "api.met.no": {1: 10},
}


class Interface(NamedTuple):
    locations_per_request: int
    query: Callable[[list[Location]], dict[str, str]]
    split: Callable[[bytes], list[bytes]]  # an answer, into each location's part
    read: Callable[[bytes], Hours]


def _degrees(locations: list[Location], axis: int) -> str:
    """To about 100 m. MET Norway refuses more than four decimals."""
    return ",".join(f"{location[axis]:.3f}" for location in locations)


def _open_meteo_query(locations: list[Location]) -> dict[str, str]:
    return {
        "latitude": _degrees(locations, 0),
        "longitude": _degrees(locations, 1),
        "hourly": ",".join(VARIABLES.values()),
        "timeformat": "unixtime",
        "forecast_days": "3",
    }


def _met_norway_query(locations: list[Location]) -> dict[str, str]:
    return {"lat": _degrees(locations, 0), "lon": _degrees(locations, 1)}


INTERFACES: dict[Service, Interface] = {
    "open-meteo": Interface(50, _open_meteo_query, locations_in, read_open_meteo),
    "met-norway": Interface(1, _met_norway_query, lambda answer: [answer], read_met_norway),
}


def url_of(settings: WeatherSettings) -> str:
    """With a key, Open-Meteo is asked at its customers' host, to which it would redirect, and never in the clear."""
    url = urlsplit(str(settings.url or SERVICE_URLS[settings.interface]))
    if settings.api_key and (host := url.hostname or "").endswith(OPEN_METEO_DOMAIN):
        url = url._replace(scheme="https", netloc=f"customer-{host.removeprefix('customer-')}")
    return url.geturl()


def user_agent(settings: WeatherSettings) -> str:
    return f"roadwatch/{version('roadwatch')} {settings.contact or ''}".strip()
