"""One request to a weather server, which may be slow, wrong or hostile. No error or log has the key."""

import logging
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qsl, urljoin, urlsplit

import msgspec
import requests
import urllib3

from roadwatch.readers.cells.parsing import shown
from roadwatch.telemetry.errors import RoadwatchError

MAX_ANSWER_BYTES = 5_000_000
TIMEOUT_S = 30.0
MAX_REDIRECTS = 3
OPEN_METEO_DOMAIN = ".open-meteo.com"
_SERVICE_DOMAINS = (OPEN_METEO_DOMAIN, ".met.no")

# They log the URLs that they call, and Open-Meteo takes its key in the URL.
for _logger in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_logger).addFilter(lambda record: "apikey" not in record.getMessage())


class Answer(NamedTuple):
    body: bytes | None  # None if it has not changed
    last_modified: str | None
    fresh_s: float  # how long until it expires
    is_deprecated: bool


class ServerError(RoadwatchError):
    """`wait_s` is set if the server wants no request for a while: 0 if it does not say for how long."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = wait_s


def download(url: str, query: dict[str, str], headers: dict[str, str]) -> Answer:
    deadline = time.monotonic() + TIMEOUT_S
    try:
        for _ in range(MAX_REDIRECTS + 1):
            parts = urlsplit(url)
            whole_query = [pair for pair in parse_qsl(parts.query) if pair[0] not in query] + list(query.items())
            with (
                _Session() as session,
                session.get(
                    parts._replace(query="").geturl(),
                    params=whole_query,
                    headers=headers,
                    timeout=TIMEOUT_S,
                    stream=True,
                ) as response,
            ):
                if not response.is_redirect:
                    return _answer(response, deadline, dict(whole_query).get("apikey"))
                url = urljoin(url, response.headers["Location"])
            if not is_same_service(parts, urlsplit(url)):
                raise ServerError("it redirects to another server; if you trust that one, give its `url`")
    except (OSError, urllib3.exceptions.HTTPError, ValueError) as error:
        # The error's own text has the URL, and with it the key.
        raise ServerError(f"the request failed ({type(error).__name__})") from None
    raise ServerError("it redirects in a circle")


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Follows none. Told only not to, requests still reads a redirect's body, however large."""


def is_same_service(origin: SplitResult, target: SplitResult) -> bool:
    """Whether a redirect may be followed, which sends it the key and the coordinates."""
    if "\\" in target.netloc:  # libraries disagree about which host that names
        return False
    old, new = origin.hostname or "", target.hostname or ""
    if (origin.scheme, old, origin.port) == (target.scheme, new, target.port):
        return True
    is_same_owner = old == new or any(old.endswith(domain) and new.endswith(domain) for domain in _SERVICE_DOMAINS)
    return is_same_owner and target.scheme == "https" and target.port in (None, 443)


def _answer(response: requests.Response, deadline: float, key: str | None) -> Answer:
    status, body = response.status_code, bytearray()
    if status == 429 or (status >= 400 and "Retry-After" in response.headers):
        raise ServerError(_refusal(status), _seconds_until(response, "Retry-After"))
    # It returns whatever has come, so a server that trickles cannot outlast the deadline.
    while piece := response.raw.read1(65536, decode_content=True):
        body += piece
        if len(body) > MAX_ANSWER_BYTES:
            raise ServerError(f"it sent more than {MAX_ANSWER_BYTES:,} bytes")
        if time.monotonic() > deadline:
            raise ServerError(f"it took more than {TIMEOUT_S:g} s")
    if status not in (200, 203, 304):
        raise ServerError(_refusal(status) + _reason(bytes(body), key))
    modified, fresh_s = response.headers.get("Last-Modified"), _seconds_until(response, "Expires")
    return Answer(None if status == 304 else bytes(body), modified, fresh_s, is_deprecated=status == 203)


def _refusal(status: int) -> str:
    return f"it answered {status} {responses.get(status, '')}".strip()


def _reason(body: bytes, key: str | None) -> str:
    """Open-Meteo says what it objects to. A text that names the key is not repeated, since it may hold it."""
    with suppress(ValueError, KeyError, RecursionError):
        reason = msgspec.json.decode(body, type=dict[str, str | bool])["reason"]
        if key and "key" in str(reason).lower():
            return ", and objects to the `api_key`"
        return "" if key else f": {shown(reason)}"
    return ""


def _seconds_until(response: requests.Response, header: str) -> float:
    """By the server's own clock, where it gives that. 0 if the header is absent or unreadable."""
    text = response.headers.get(header, "")
    with suppress(ValueError, OverflowError):
        if text.isdecimal():
            return float(text) if header == "Retry-After" else 0.0
        now = parsedate_to_datetime(response.headers["Date"]).timestamp() if "Date" in response.headers else time.time()
        return max(parsedate_to_datetime(text).timestamp() - now, 0.0)
    return 0.0
