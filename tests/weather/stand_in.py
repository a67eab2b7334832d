"""A weather server on loopback, which speaks as Open-Meteo or as MET Norway unless a test gives it a `reply`."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from roadwatch.telemetry.events import moment

NOW, HOUR = 1_800_000_000, 3600


class Request(NamedTuple):
    path: str
    query: dict
    headers: dict


def open_meteo(air_temp, **hourly):
    hours = len(next(iter(hourly.values()), [0] * 3))
    return {"hourly": {"time": [NOW + HOUR * n for n in range(hours)], "temperature_2m": [air_temp] * hours} | hourly}


def met_norway(air_temp):
    data = {"instant": {"details": {"air_temperature": air_temp}}}
    return {"properties": {"timeseries": [{"time": moment(NOW + HOUR * n).isoformat(), "data": data} for n in (0, 1)]}}


def usual(request):
    """Each location's latitude is its temperature."""
    if "lat" in request.query:
        return met_norway(float(request.query["lat"]))
    found = [open_meteo(float(lat)) for lat in request.query["latitude"].split(",")]
    return found if len(found) > 1 else found[0]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.requests.append(request := Request(url.path, dict(parse_qsl(url.query)), dict(self.headers)))
        status, headers, body = self.server.reply(request) or (200, {}, usual(request))
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            for piece in [body[n : n + 1] for n in range(len(body))] if self.server.trickles else [body]:
                self.wfile.write(piece)
                time.sleep(0.02 * self.server.trickles)


@contextmanager
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply, server.trickles = [], lambda _: None, False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
