import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from pydantic import ValidationError

from roadwatch.models.pavement.settings import PavementSettings, WeatherSettings
from roadwatch.stream.stations.weather import fetch_weather, read_weather
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.lists import Station
from tests.pavement.roads import EVENING, HOUR

FILE = """station,issued,time,air_temp,cloud_cover
a,2026-01-13T18:00Z,2026-01-13T19:00Z,-2,
a,2026-01-13T12:00Z,2026-01-13T16:00Z,1.5,80
a,2026-01-13T12:00Z,2026-01-13T17:00Z,,20
"""


@pytest.fixture
def open_meteo():
    """A local stand-in, which answers with each place's latitude as its temperature unless given a `reply`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = parse_qs(urlsplit(self.path).query)
            server.queries.append(query)
            places = [
                {"hourly": {"time": [EVENING], "temperature_2m": [float(lat)], "cloud_cover": [None]}}
                for lat in query["latitude"][0].split(",")
            ]
            status, body = server.reply or (200, json.dumps(places if len(places) > 1 else places[0]).encode())
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.queries, server.reply = [], None
        server.settings = WeatherSettings(url=f"http://127.0.0.1:{server.server_port}/v1/forecast", api_key="s3cret")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_each_station_gets_its_own_places_forecast(open_meteo):
    notices = fetch_weather(open_meteo.settings, {f"s{n}": Station("", n, 24) for n in range(51)}, EVENING)
    assert [(notice.station, notice.air_temp) for notice in notices] == [(f"s{n}", [n]) for n in range(51)]
    assert [(q["timeformat"], q["apikey"]) for q in open_meteo.queries] == [(["unixtime"], ["s3cret"])] * 2


@pytest.mark.parametrize("reply", [(429, b"{}"), (200, b"<html>"), (200, b"[]"), (200, b'{"hourly": {}}')])
def test_a_bad_answer_is_an_error_that_keeps_the_key_secret(open_meteo, reply):
    open_meteo.reply = reply
    with pytest.raises(RoadwatchError, match="weather server") as raised:
        fetch_weather(open_meteo.settings, {"a": Station("", 55, 24)}, EVENING)
    assert "s3cret" not in str(raised.value)


def test_a_file_gives_the_latest_forecast_issued_by_now(tmp_path):
    (tmp_path / "weather.csv").write_text(FILE)
    early, late = read_weather(tmp_path / "weather.csv")
    assert (early.time, early.air_temp, early.cloud_cover) == ([EVENING, EVENING + HOUR], [1.5, None], [80, 20])
    settings = WeatherSettings(file=tmp_path / "weather.csv")
    assert fetch_weather(settings, {}, EVENING) == [early]
    assert fetch_weather(settings, {}, EVENING + 3 * HOUR) == [late]


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [("1.5", "274.6", "line 3.*air_temp"), ("T19:00Z", "T19:00", "line 2"), ("issued", "made", "'issued'")],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, good, bad, complaint):
    (tmp_path / "weather.csv").write_text(FILE.replace(good, bad))
    with pytest.raises(InputError, match=complaint):
        read_weather(tmp_path / "weather.csv")


@pytest.mark.parametrize("values", [{"weather": {}}, {"grades": {"air_temp": [5, 0]}}, {"grace_seconds": 900}])
def test_bad_settings_are_refused(values):
    with pytest.raises(ValidationError):
        PavementSettings.model_validate(values)
