"""Fixes from gpsd, by its JSON protocol."""

import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from roadwatch.edge.sources.source import Chunk, Source, SourceContext
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Readings

_PORT = 2947
_WATCH = b'?WATCH={"enable":true,"json":true};\n'
_SILENCE_S = 60
_LONGEST_LINE = 1 << 16


class _Fix(msgspec.Struct, tag="TPV", tag_field="class"):
    mode: Literal[2, 3]  # in two or three dimensions; lower means no fix
    time: datetime
    lat: float
    lon: float
    speed: float = float("nan")  # m/s
    track: float = float("nan")
    eph: float = float("nan")  # m


class Gpsd(Source):
    def __init__(self, name: str, context: SourceContext) -> None:
        self.name, self._device, self._clock = name, context.require_device(name), context.clock
        try:
            parts = urlsplit(name)
            self._address = parts.hostname or "127.0.0.1", parts.port or _PORT
        except ValueError:
            raise InputError(f"{name}: write it as gpsd://HOST:PORT") from None

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        last = None
        with socket.create_connection(self._address, _SILENCE_S) as link, link.makefile("rb") as lines:
            link.sendall(_WATCH)
            while not stop.is_set():
                if not (line := lines.readline(_LONGEST_LINE)):
                    raise ConnectionError("gpsd closed the connection")
                # gpsd may report a fix again as more of the receiver's sentences arrive.
                if (fix := _fix(line)) and (last is None or fix.time != last.time or _adds_speed(fix, last)):
                    last = fix
                    values = {"speed": round(fix.speed * 3.6, 3), "heading": fix.track, "accuracy": fix.eph}
                    readings = Readings.of(fix.time.timestamp(), self._device, lat=fix.lat, lon=fix.lon, **values)
                    self._clock.observe(readings)
                    yield Chunk(readings)


def _fix(line: bytes) -> _Fix | None:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(line, type=_Fix)
    return None


def _adds_speed(fix: _Fix, last: _Fix) -> bool:
    return fix.speed >= 0 and not last.speed >= 0
