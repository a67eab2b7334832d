"""The series store in InfluxDB, through the `/write` and `/query` endpoints that versions 1, 2 and 3 share."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import unquote

import msgspec
from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.rest import ApiException
from urllib3.exceptions import HTTPError
from urllib3.util import make_headers

from roadwatch.store.series import line_protocol
from roadwatch.store.series.base import CHUNK_ROWS, EARLIEST, LATEST, R, Series, Stored, StoreUnavailableError
from roadwatch.store.series.line_protocol import ADAS, ALERTS, FORECASTS, READINGS, TRIPS, tag
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.events import Alert, Forecast, Trip, last_revisions
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import HOUR_S

log = logging.getLogger(__name__)

_MEASUREMENTS = {Forecast: FORECASTS, Alert: ALERTS, Trip: TRIPS}

POINTS_PER_WRITE = 5000
TIMEOUT_MS = 60_000
# A proxy, or a TLS port spoken to in plain HTTP, also answers 400. Points are set aside only if they are the cause.
_blames_points = re.compile("pars(e|ing)|partial write|type conflict").search
# An object's address and the time waited differ at each try, and each new wording would revise an alert.
_VARYING = re.compile(r" at 0x[0-9a-f]+|\.? \(\w+ timeout=[\d.]+\)")


class _RefusedError(StoreUnavailableError):
    def __init__(self, url: str, status: int, reason: str) -> None:
        advice = {401: " Check the credentials.", 403: " Check the credentials.", 404: " Check store.database."}
        super().__init__(f"InfluxDB at {url} answered {status}: {reason[:300]}.{advice.get(status, '')}")
        self.status, self.reason = status, reason


class InfluxSeries(Series):
    def __init__(self, settings: StoreSettings) -> None:
        self._url, self._database = settings.influx or "", settings.database
        self._client = InfluxDBClient(self._url, timeout=TIMEOUT_MS, ssl_ca_cert=settings.ca_file, retries=False)
        self._headers = {"Content-Type": "text/plain; charset=utf-8"}
        if settings.token:
            self._headers["Authorization"] = f"Token {settings.token.get_secret_value()}"
        elif settings.username:
            login = f"{settings.username}:{settings.password.get_secret_value() if settings.password else ''}"
            self._headers["Authorization"] = make_headers(basic_auth=login)["authorization"]

    def write(self, group: str, readings: Readings, records: Sequence[Stored] = ()) -> list[str]:
        refusals = []
        for start in range(0, len(readings), POINTS_PER_WRITE):
            refusals += self._write(line_protocol.reading_lines(group, readings[start : start + POINTS_PER_WRITE]))
        lines = [line for record in records for line in line_protocol.record_lines(record)]
        for start in range(0, len(lines), POINTS_PER_WRITE):
            refusals += self._write("".join(lines[start : start + POINTS_PER_WRITE]).encode())
        return refusals

    def readings(
        self, group: str, device: str | None = None, since: float = EARLIEST, until: float = LATEST
    ) -> Iterator[Readings]:
        for measurement in (READINGS, ADAS):
            for series in self._query(f"SELECT * FROM {measurement} WHERE {_where(group, device, since, until)}"):
                values = dict(zip(series["columns"], zip(*series["values"], strict=True), strict=True))
                for name in values.keys() & {"adas_alert", "driver", "sensor"}:
                    values[name] = tuple(text and unquote(text) for text in values[name])
                present = {name: v for name, v in values.items() if name in FIELDS and v.count(None) < len(v)}
                yield Readings.of([time / 1e6 for time in values["time"]], values["device"], **present)

    def records(self, kind: type[R], group: str, device: str | None, since: float, until: float) -> Iterator[R]:
        where = _where(group, device, since, until)
        if kind is Forecast:  # the whole record is in the point for one hour ahead
            where = f"lead_h = '1' AND {_where(group, device, since + HOUR_S, until + HOUR_S)}"
        found = self._query(f"SELECT record FROM {_MEASUREMENTS[kind]} WHERE {where}")
        for _, rows in groupby((row for series in found for row in series["values"]), key=lambda row: row[0]):
            records: list[Any] = [msgspec.json.decode(text, type=kind) for _, text in rows]
            # A revision that names the driver for the first time is a second point at the same time, under other tags.
            yield from records if kind is Forecast else last_revisions(records)

    def groups(self) -> list[str]:
        return sorted(
            {name for series in self._query('SHOW TAG VALUES WITH KEY = "group"') for _, name in series["values"]}
        )

    def newest(self, group: str, until: float = LATEST) -> float | None:
        where = _where(group, None, EARLIEST, until)
        found = self._query(f"SELECT * FROM {READINGS}, {ADAS} WHERE {where} ORDER BY time DESC LIMIT 1")
        return max((series["values"][0][0] / 1e6 for series in found), default=None)

    def erase(self, group: str, driver_key: str, until: float) -> None:
        where = f"driver = '{tag(driver_key)}' AND {_where(group, None, EARLIEST, until)}"
        self._delete((READINGS, ADAS, ALERTS, TRIPS), where)

    def of_driver(self, group: str, driver_key: str) -> Iterator[Readings]:
        where = f"driver = '{tag(driver_key)}' AND {_where(group, None, EARLIEST, LATEST)}"
        for series in self._query(f"SELECT * FROM {READINGS}, {ADAS} WHERE {where} GROUP BY device"):
            yield Readings.of([row[0] / 1e6 for row in series["values"]], series["tags"]["device"])

    def delete_readings(self, group: str, device: str | None, since: float, until: float) -> None:
        self._delete_if_able((READINGS, ADAS), _where(group, device, since, until), "corrected readings stay as well")

    def delete_alerts_and_trips(self, group: str, device: str, since: float, until: float) -> None:
        self._delete_if_able((ALERTS, TRIPS), _where(group, device, since, until), "corrected trips stay as well")

    def prune(self, group: str, before: float) -> None:
        where = _where(group, None, EARLIEST, before)
        self._delete_if_able((READINGS, ADAS, ALERTS, TRIPS, FORECASTS), where, "store.retention_days has no effect")

    def upkeep(self) -> None:
        """There has been one format only."""

    def check(self) -> None:
        """InfluxDB looks after its own files."""

    def close(self) -> None:
        self._client.close()

    def _delete(self, measurements: Sequence[str], where: str) -> None:
        list(self._query("; ".join(f"DELETE FROM {measurement} WHERE {where}" for measurement in measurements)))

    def _delete_if_able(self, measurements: Sequence[str], where: str, otherwise: str) -> None:
        try:
            self._delete(measurements, where)
        except StoreUnavailableError as error:
            if "not implemented" not in str(error):  # version 3 has no DELETE, but stores all the same
                raise
            log.warning("This InfluxDB cannot delete, so %s: %s", otherwise, error)

    def _write(self, lines: bytes, may_create: bool = True) -> list[str]:
        try:
            response = self._post("/write", {}, lines)
            response.read()
            if response.status != 204:
                raise _RefusedError(self._url, response.status, "that is not how it confirms a write")
        except _RefusedError as refusal:
            if refusal.status == 404 and "database not found" in refusal.reason and may_create:
                list(self._query(f'CREATE DATABASE "{self._database}"'))
                return self._write(lines, may_create=False)
            if refusal.status not in (413, 422) and not (refusal.status == 400 and _blames_points(refusal.reason)):
                raise
            # Versions 1 and 2 store the good points of a bad write. Version 3 stores none, with a similar message.
            rest_is_stored = refusal.status == 422 or "partial write:" in refusal.reason
            middle = lines.rfind(b"\n", 0, len(lines) // 2) + 1 or lines.find(b"\n") + 1
            if rest_is_stored or middle == len(lines):
                return [str(refusal)]
            return self._write(lines[:middle]) + self._write(lines[middle:])
        return []

    def _query(self, query: str) -> Iterator[dict[str, Any]]:
        response = self._post("/query", {"q": query, "epoch": "u", "chunked": "true", "chunk_size": CHUNK_ROWS}, b"")
        try:
            for line in response:
                for result in msgspec.json.decode(line)["results"]:
                    if "database not found" not in (error := result.get("error", "database not found")):
                        raise StoreUnavailableError(f"InfluxDB at {self._url}: {error}")
                    yield from result.get("series", ())
        except (HTTPError, OSError, msgspec.DecodeError) as error:
            raise StoreUnavailableError(f"InfluxDB at {self._url} broke off: {error}") from None
        finally:
            response.close()

    def _post(self, path: str, parameters: dict[str, Any], body: bytes) -> Any:
        try:
            return self._client.api_client.call_api(
                path,
                "POST",
                query_params=[("db", self._database), *parameters.items()],
                header_params=dict(self._headers),
                body=body or b" ",
                _return_http_data_only=True,
                _preload_content=False,
            )
        except ApiException as error:
            reason = error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body
            raise _RefusedError(self._url, error.status, str(reason or error.reason).strip()) from None
        except (HTTPError, OSError) as error:
            cause = _VARYING.sub("", str(error))
            raise StoreUnavailableError(f"No answer from InfluxDB at {self._url}: {cause}") from None


def _where(group: str, device: str | None, since: float, until: float) -> str:
    start, end = (round(min(max(time, EARLIEST), LATEST) * 1e6) for time in (since, until))
    of_device = f" AND device = '{tag(device)}'" if device else ""
    return f"\"group\" = '{tag(group)}'{of_device} AND time >= {start}u AND time < {end}u"
