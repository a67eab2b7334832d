"""A URL that serves JSON readings, asked at an interval."""

import hashlib
import http.client
import threading
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import msgspec

from roadwatch.edge.sources.source import Chunk, Decoder, Source, SourceContext
from roadwatch.readers.cells.table import ObjectTable
from roadwatch.readers.column_maps import map_from
from roadwatch.readers.formats.json_documents import json_documents
from roadwatch.telemetry.errors import InputError

MAX_ANSWER_BYTES = 20 << 20
_TIMEOUT_S = 30


class Poll(Source):
    """The position is a digest of each row in the last answer, so that only new rows are passed on."""

    can_read_again = True

    def __init__(self, url: str, context: SourceContext) -> None:
        try:
            parts = urlsplit(url)
            is_usable = parts.hostname and parts.port != 0 and not parts.username
        except ValueError:
            is_usable = False
        if not is_usable:
            raise InputError("write a URL as https://HOST/PATH, with any credentials in agent.poll_headers")
        # A query often holds an API key, so the log shows only a short digest that tells two queries apart.
        query = f"?{_digest(url.encode())[:2].hex()}" if parts.query else ""
        self.name = f"{parts.scheme}://{parts.netloc}{parts.path}{query}"
        self._url, self._map, self._settings = url, context.map, context.settings
        line_map = map_from(context.map.tables | {"records": None, "encoding": "utf-8"})
        self._decoder = Decoder(self.name, replace(context, map=line_map))
        self._asked_at = -float("inf")

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        seen = set(position or ())
        while not stop.wait(max(self._asked_at + self._settings.poll_interval_s - time.monotonic(), 0)):
            self._asked_at = time.monotonic()
            rows = {_digest(line): line for line in map(msgspec.json.encode, self._fetch().rows)}
            readings = self._decoder.feed(b"".join(line + b"\n" for key, line in rows.items() if key not in seen))
            seen = set(rows) or seen
            yield Chunk(readings.in_time_order(), list(seen))

    def _fetch(self) -> ObjectTable:
        request = urllib.request.Request(self._url, headers={"Accept": "application/json", "User-Agent": "roadwatch"})
        for name, value in self._settings.poll_headers.items():
            request.add_unredirected_header(name, value.get_secret_value())
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as answer:
                body = answer.read(MAX_ANSWER_BYTES + 1)
        except (http.client.HTTPException, ValueError) as error:  # whose text can hold the URL or a header
            raise OSError(f"the request failed ({type(error).__name__})") from None
        if len(body) > MAX_ANSWER_BYTES:
            raise OSError(f"the answer is over {MAX_ANSWER_BYTES >> 20} MiB")
        try:
            return json_documents("the answer", [body.decode(self._map.encoding, "replace")], self._map.records)
        except InputError as error:  # a proxy's error page passes, like an outage
            raise OSError(str(error)) from None


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()
