import gzip
import json
import logging
import time
from urllib.parse import urlsplit

import pytest
from pydantic import ValidationError

from roadwatch.models.pavement.settings import PavementSettings, WeatherSettings
from roadwatch.stream.weather import download, services
from roadwatch.stream.weather.from_server import FromServer
from tests.weather.stand_in import HOUR, NOW, open_meteo, stand_in, usual

KEY = "s3cret"
MET = {"service": "met-norway", "contact": "ops@example.org", "api_key": None}


@pytest.fixture
def server():
    with stand_in() as server:
        yield server


class Client:
    """Station `s7` is at latitude 7."""

    def __init__(self, server, stations=1, allowances=None, **settings):
        self.clock, self.stations = 0.0, {f"s{n}": (n, 24.123456) for n in range(stations)}
        settings = WeatherSettings(**{"url": f"{server.url}/v1/forecast", "api_key": KEY} | settings)
        self.source = FromServer("g", settings, {} if allowances is None else allowances, lambda: self.clock)

    def poll(self, after=0):
        self.clock += after
        return {forecast.station: forecast.air_temp[0] for forecast in self.source.poll(self.stations, NOW)}


def test_each_station_gets_its_own_forecast_once_an_interval(server):
    client = Client(server, 51)
    assert client.poll() == {f"s{n}": n for n in range(51)}
    assert [request.query["apikey"] for request in server.requests] == [KEY] * 2
    client.stations |= {"s0": (0.001, 24.123), "s1": (30, 24), "new": (40, 24), "unplaced": None}
    assert client.poll(HOUR - 1) == {"s1": 30, "new": 40}
    assert len(client.poll(300)) == 50


def test_a_forecast_stamped_before_the_groups_clock_caught_up_is_fetched_again(server):
    client = Client(server)
    assert len(list(client.source.poll(client.stations, NOW - 30 * HOUR))) == 1
    assert (client.poll(1), client.poll(1)) == ({"s0": 0}, {})


def test_met_norways_terms_are_kept(server, caplog):
    modified, client = "Fri, 15 Jan 2027 07:41:00 GMT", Client(server, **MET, poll_minutes=1)
    headers = {"Date": "Fri, 15 Jan 2027 08:00:00 GMT", "Expires": "Fri, 15 Jan 2027 08:30:00 GMT"}
    packed = {"Last-Modified": modified, "Content-Encoding": "gzip"}
    server.reply = lambda request: (203, headers | packed, gzip.compress(json.dumps(usual(request)).encode()))
    assert client.poll() == {"s0": 0} and "will soon be withdrawn" in caplog.text
    server.reply = lambda _: (304, headers, b"")
    assert not any(client.poll(seconds) for seconds in (1799, 100, 1799, 100))
    first, *later = server.requests
    assert first.query == {"lat": "0.000", "lon": "24.123"} and "gzip" in first.headers["Accept-Encoding"]
    assert first.headers["User-Agent"].startswith("roadwatch/") and MET["contact"] in first.headers["User-Agent"]
    assert [request.headers["If-Modified-Since"] for request in later] == [modified] * 2
    assert "goes on without" not in caplog.text


@pytest.mark.parametrize(
    "reply",
    [
        (400, {}, {"error": True, "reason": f"The API key {KEY} is invalid"}),
        (500, {"Expires": "soon", "a bad": "header"}, b""),
        (304, {}, b""),
        (302, {"Location": "/v1/forecast"}, b""),
        (302, {"Location": f"http://[/?apikey={KEY}"}, b""),
        (200, {"Content-Encoding": "gzip"}, b"plain"),
        (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 6_000_000)),
        (200, {"Content-Length": "999"}, b"{"),
        *((200, {}, body) for body in (b"<html>", b"", b"[]", b"[" * 99_999, b"\xff", {"hourly": {}})),
        *((200, {}, open_meteo(air)) for air in (KEY, None, 999)),
    ],
    ids=lambda reply: str(reply)[:40],
)
@pytest.mark.parametrize("settings", [{}, MET])
def test_a_bad_answer_only_warns_and_keeps_the_key_secret(server, caplog, reply, settings):
    caplog.set_level(logging.DEBUG)
    server.reply, client = lambda _: reply, Client(server, **settings)
    assert client.poll() == {} and "goes on without a new weather forecast for s0" in caplog.text
    assert KEY not in caplog.text or settings is MET  # which is given none
    server.reply = lambda _: None
    assert (client.poll(59), client.poll(1)) == ({}, {"s0": 0})


@pytest.mark.parametrize("trickles", [True, False])
def test_a_slow_server_is_given_up(server, caplog, monkeypatch, trickles):
    monkeypatch.setattr(download, "TIMEOUT_S", 0.2)
    server.trickles, server.reply = trickles, lambda _: time.sleep(0 if trickles else 1)
    assert Client(server).poll() == {}
    assert "took more than" in caplog.text or "ReadTimeout" in caplog.text


def test_the_key_follows_a_redirect_on_its_own_server_only(server, caplog):
    server.reply = lambda request: None if request.path == "/moved" else (307, {"Location": "/moved"}, b"")
    assert Client(server).poll() == {"s0": 0} and server.requests[-1].query["apikey"] == KEY
    with stand_in() as stranger:
        server.reply = lambda _: (302, {"Location": f"{stranger.url}/?apikey={KEY}"}, b"")
        assert Client(server).poll() == {} and stranger.requests == []
    assert "redirects to another server" in caplog.text and KEY not in caplog.text


@pytest.mark.parametrize(
    ("target", "is_followed"),
    [
        ("https://customer-api.open-meteo.com/v1/forecast", True),
        ("http://customer-api.open-meteo.com/", False),
        ("https://customer-api.open-meteo.com:8443/", False),
        ("https://api.open-meteo.com.example.org/", False),
        ("https://not-open-meteo.com/", False),
        ("https://api.open-meteo.com@example.org/", False),
        ("https://example.org\\@api.open-meteo.com/", False),
        ("https://api.met.no/", False),
    ],
)
def test_which_redirects_stay_with_the_service(target, is_followed):
    assert download.is_same_service(urlsplit("https://api.open-meteo.com/v1/forecast"), urlsplit(target)) == is_followed


@pytest.mark.parametrize("source", [{"service": "open-meteo"}, {"url": "http://api.open-meteo.com/v1/forecast"}])
def test_a_key_goes_straight_to_the_customers_host(source):
    assert services.url_of(WeatherSettings(**source, api_key=KEY)) == "https://customer-api.open-meteo.com/v1/forecast"
    assert "//api.open-meteo.com/" in services.url_of(WeatherSettings(**source))


@pytest.mark.parametrize("settings", [{}, MET])
def test_stations_that_are_refused_cost_the_others_nothing(server, settings):
    def reply(request):
        latitudes = map(float, request.query.get("lat", request.query.get("latitude")).split(","))
        return (400, {}, b"") if min(latitudes) < 3 else None

    server.reply, client = reply, Client(server, 6, **settings)
    for _ in range(2):
        got = [station for _ in range(30) for station in client.poll(120)]
        assert set(got) == {"s3", "s4", "s5"}


def test_one_bad_part_of_an_answer_spoils_no_other(server):
    server.reply = lambda _: (200, {}, [open_meteo(1), {"hourly": 5}, open_meteo(3)])
    assert Client(server, 3).poll() == {"s0": 1, "s2": 3}


def test_an_outage_costs_few_requests_and_ends_soon(server):
    server.reply, client = lambda _: (502, {}, b""), Client(server, 40)
    assert not any(client.poll(30) for _ in range(240)) and len(server.requests) < 20
    server.reply = lambda _: None
    assert len(client.poll(900)) >= 20 and len(server.requests) < 60


@pytest.mark.parametrize(("status", "headers", "wait"), [(429, {}, 600), (503, {"Retry-After": "5000"}, 5000)])
def test_every_group_waits_when_told_to(server, status, headers, wait):
    shared = {}
    one, other = Client(server, 2, shared), Client(server, 2, shared)
    server.reply = lambda _: (status, headers, b"")
    assert one.poll() == other.poll(wait - 1) == {} and len(server.requests) == 1
    server.reply = lambda _: None
    assert len(other.poll(1)) == 2


def test_the_free_limits_hold_and_every_station_has_its_turn(server, monkeypatch, caplog):
    monkeypatch.setitem(services.LIMITS, "127.0.0.1", {60: 50, 24 * HOUR: 240})
    client = Client(server, 60)
    assert [len(client.poll(after)) for after in (0, 59, 1)] == [50, 0, 10]
    got = [station for _ in range(23) for station in client.poll(HOUR)]
    assert set(got) == set(client.stations) and len(got) <= 180 and "free daily limit" in caplog.text


@pytest.mark.parametrize(
    ("weather", "credit"),
    [
        ({"url": "https://api.open-meteo.com/v1/forecast"}, "Open-Meteo.com"),
        ({"url": "https://api.met.no/weatherapi/locationforecast/2.0/compact", "contact": "a.org"}, "MET Norway"),
        ({"file": "weather.csv", "credit": "Our met office"}, "Our met office"),
    ],
)
def test_each_source_has_its_credit(weather, credit):
    assert credit in PavementSettings(weather=weather).weather_credit.text
    assert PavementSettings().weather_credit is None


@pytest.mark.parametrize(
    "values",
    [
        *({"weather": weather} for weather in ({}, {"service": "met-norway"}, MET | {"contact": "a.org\nX: y"})),
        {"weather": {"service": "open-meteo", "file": "a.csv"}},
        {"grades": {"air_temp": [5, 0]}},
        {"grace_seconds": 900},
    ],
)
def test_bad_settings_are_refused(values):
    with pytest.raises(ValidationError):
        PavementSettings.model_validate(values)
