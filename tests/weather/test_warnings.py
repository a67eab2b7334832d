"""From a weather server's answer, or a file, to a warning. The readings and forecasts are simulated."""

import pytest

from roadwatch.models.pavement.settings import WeatherSettings
from roadwatch.readers.weather.table import WeatherTable
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.weather.from_server import FromServer
from roadwatch.telemetry.events import moment
from tests.pavement.roads import alerts, monitor_for, road, watch
from tests.weather.stand_in import HOUR, NOW, open_meteo, stand_in

SNOW = [0.0] * 4 + [1.5] * 4  # mm in the hour from each time


def met_norway_step(hour, mm):
    span = {"summary": {"symbol_code": "snow" if mm else "cloudy"}, "details": {"precipitation_amount": mm}}
    data = {"instant": {"details": {"air_temperature": -5}}, "next_1_hours": span}
    return {"time": moment(NOW + hour * HOUR).isoformat(), "data": data}


ANSWERS = {
    "open-meteo": open_meteo(-5, precipitation=[0, *SNOW], snowfall=[0, *(0.7 * mm for mm in SNOW)]),
    "met-norway": {"properties": {"timeseries": [met_norway_step(*step) for step in enumerate(SNOW)]}},
}


def assert_warns_of_snow(forecasts):
    monitor, (forecast,) = monitor_for(), forecasts
    monitor.inform(forecast, NOW, Outputs())
    warning = alerts(watch(road(3, (-6.0, -5.5), start=NOW, surface_state="dry"), monitor), "icing")[0]
    assert (warning.severity, warning.evidence["mechanism"]) == ("warning", "snow")
    assert 1 <= (warning.start.timestamp() - NOW) / HOUR <= 2


@pytest.mark.parametrize(
    "settings", [{"service": "open-meteo", "api_key": "secret"}, {"service": "met-norway", "contact": "example.org"}]
)
def test_a_services_snow_warns_on_the_first_day(settings):
    with stand_in() as server:
        server.reply = lambda _: (200, {}, ANSWERS[settings["service"]])
        source = FromServer("roads", WeatherSettings(url=server.url, **settings), {})
        assert_warns_of_snow(source.poll({"a": (55.0, 24.0)}, NOW))
        assert server.requests[0].query.get("apikey") == settings.get("api_key")


def test_snow_in_a_spreadsheets_file_warns_on_the_first_day(tmp_path):
    rows = [
        f"a;{moment(NOW)};{moment(NOW + hour * HOUR)};-5,0;{str(mm).replace('.', ',')};{'Snow' if mm else ''}"
        for hour, mm in enumerate(SNOW)
    ]
    lines = ["Our forecast", "", "Station;Issued;Time;Air temp;Precipitation;Precipitation type", *rows, ";;;;;"]
    (path := tmp_path / "weather.csv").write_text("\r\n".join(lines), "utf-8-sig")
    assert_warns_of_snow(WeatherTable(path).forecasts())
