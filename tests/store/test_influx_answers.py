"""Each way that a version of InfluxDB answers a write, from a mock, since only version 1 runs here."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from roadwatch.store.series import influx
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.store.series.influx import InfluxSeries
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.readings import Readings

READINGS = Readings.of(range(1_700_000_000, 1_700_000_020), "v", speed=range(20))


@pytest.fixture
def mock():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            lines = self.rfile.read(int(self.headers["Content-Length"])).splitlines()
            status, text = server.answer(lines)
            server.calls.append(self.headers["Authorization"])
            server.stored += lines if status == 204 else []
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.stored = [], []
        server.series = lambda **login: InfluxSeries(
            StoreSettings(influx=f"http://127.0.0.1:{server.server_port}", **login)
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("answer", [(400, b'{"error":"partial write: field type conflict dropped=1"}'), (422, b"{}")])
def test_a_partial_write_is_reported_and_never_repeated(mock, answer):
    mock.answer = lambda lines: answer
    assert len(mock.series().write("g", READINGS)) == len(mock.calls) == 1


def test_a_batch_refused_whole_is_halved_down_to_the_bad_point(mock):
    mock.answer = lambda lines: (400, b"parsing failed") if any(b"speed=7 " in line for line in lines) else (204, b"")
    assert len(mock.series().write("g", READINGS)) == 1
    assert len(set(mock.stored)) == len(mock.stored) == 19


def test_a_batch_that_is_too_large_is_split(mock):
    mock.answer = lambda lines: (413, b"") if len(lines) > 3 else (204, b"")
    assert mock.series().write("g", READINGS) == []
    assert len(set(mock.stored)) == len(mock.stored) == 20


@pytest.mark.parametrize("status", [401, 402, 403, 404, 429, 500, 503])
def test_other_answers_hold_the_data_for_another_try(mock, status):
    mock.answer = lambda lines: (status, b"no")
    with pytest.raises(StoreUnavailableError, match=str(status)) as raised:
        mock.series(token="secret").write("g", READINGS)
    assert "secret" not in str(raised.value)


def test_both_kinds_of_login_are_sent_as_headers(mock):
    mock.answer = lambda lines: (204, b"")
    mock.series(token="t").write("g", READINGS)
    mock.series(username="u", password="p").write("g", READINGS)
    assert mock.calls == ["Token t", "Basic dTpw"]


@pytest.mark.parametrize(
    "answer",
    [
        (400, b"Client sent an HTTP request to an HTTPS server.\n"),
        (400, b"<html><title>400 The plain HTTP request was sent to HTTPS port</title></html>"),
        (200, b"<html>Sign in</html>"),
    ],
)
def test_an_answer_that_is_not_about_the_points_holds_them(mock, answer):
    mock.answer = lambda lines: answer
    with pytest.raises(StoreUnavailableError):
        mock.series().write("g", READINGS)


def test_a_server_that_hangs_is_told_in_the_same_words_each_time(monkeypatch):
    monkeypatch.setattr(influx, "TIMEOUT_MS", 50)
    told = set()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        series = InfluxSeries(StoreSettings(influx=f"http://127.0.0.1:{silent.getsockname()[1]}"))
        for _ in range(3):
            with pytest.raises(StoreUnavailableError, match="timed out") as error:
                series.write("g", READINGS)
            told.add(str(error.value))
    assert len(told) == 1
