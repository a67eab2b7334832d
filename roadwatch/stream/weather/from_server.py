"""Keeps one group's weather forecasts fresh from a server, within its terms."""

import logging
import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from roadwatch.backoff import Backoff
from roadwatch.models.pavement.settings import WeatherSettings
from roadwatch.readers.weather.hours import Hours
from roadwatch.stream.weather.allowance import Allowance
from roadwatch.stream.weather.download import Answer, ServerError, download
from roadwatch.stream.weather.services import INTERFACES, LIMITS, Location, url_of, user_agent
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import WeatherForecast
from roadwatch.telemetry.units import DAY_S, HOUR_S

log = logging.getLogger(__name__)

RETRY = Backoff(first_s=60, longest_s=HOUR_S)  # of one station
OUTAGE, FAILURES_FOR_OUTAGE = Backoff(first_s=60, longest_s=900), 3  # in a row
LONGEST_FRESH_S = 12 * HOUR_S  # whatever a server says, since the engine drops a forecast after a day
MOVED_DEGREES = 0.01  # a receiver's jitter is no reason to ask again
KEPT_BEFORE_S, KEPT_AFTER_S = 6 * HOUR_S, 54 * HOUR_S  # enough for a day's forecast, made a day from now


@dataclass
class _Station:
    location: Location
    due: float = -math.inf
    answered_at: float = math.inf  # by the group's clock; `due` is by the monotonic one
    failures: int = 0  # in a row
    last_modified: str | None = None


class FromServer:
    def __init__(
        self,
        group: str,
        settings: WeatherSettings,
        allowances: dict[str, Allowance],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`allowances` is shared between the groups, and gains one for each server."""
        self._group, self.settings, self._clock = group, settings, clock
        self._url, self._interface = url_of(settings), INTERFACES[settings.interface]
        url = urlsplit(self._url)
        self._host = url.hostname or ""
        self._allowance = allowances.setdefault(url.netloc, Allowance(LIMITS.get(self._host, {})))
        self._stations: dict[str, _Station] = {}
        self._failures, self._paused_until = 0, -math.inf
        self._unplaced_since: dict[str, float] = {}
        self._said: set[str] = set()

    def poll(self, stations: Mapping[str, Location | None], now: float) -> Iterator[WeatherForecast]:
        """The forecasts that are due and can be had. `now` is the group's clock."""
        locations = {id: location for id, location in stations.items() if location}
        self._note_unplaced(stations.keys() - locations.keys())
        problems: dict[str, str] = {}
        for batch in self._batches(locations, now):
            with self._allowance.lock:
                if self._clock() < self._paused_until or not self._allowance.take(len(batch), self._clock()):
                    break
                found = self._ask(batch, len(locations), now, problems)
            yield from (hours.as_forecast(self._group, id, now) for id, hours in found.items())
        for id, problem in list(problems.items())[:1]:
            others = f" and {len(problems) - 1} more" if len(problems) > 1 else ""
            if key := self.settings.api_key:  # a problem may quote the answer, and that the request
                problem = problem.replace(key.get_secret_value(), "[key]")
            text = "Group %s goes on without a new weather forecast for %s%s from the weather server %s: %s"
            log.warning(text, self._group, id, others, self._host, problem[:200])

    def _batches(self, locations: dict[str, Location], now: float) -> list[list[str]]:
        """A station that has failed is asked for alone and last, so that it cannot spoil the others' request."""
        known, clock, size = self._stations, self._clock(), self._interface.locations_per_request
        for id, location in locations.items():
            has_moved = id not in known or math.dist(known[id].location, location) > MOVED_DEGREES
            # After downtime the group's clock leaps, and a forecast that was stamped before that is dropped.
            if has_moved or now - known[id].answered_at > DAY_S:
                known[id] = _Station(location)
        for id in [id for id in known.keys() - locations.keys() if known[id].due <= clock]:
            del known[id]
        due = [id for id in locations if known[id].due <= clock]
        due.sort(key=lambda id: (known[id].failures, known[id].due))
        sound = [id for id in due if not known[id].failures]
        together = [sound[start : start + size] for start in range(0, len(sound), size)]
        return together + [[id] for id in due[len(sound) :]]

    def _ask(self, batch: list[str], all_locations: int, now: float, problems: dict[str, str]) -> dict[str, Hours]:
        try:
            answer = self._download([self._stations[id] for id in batch])
            parts: Sequence[bytes | None] = [None] if answer.body is None else self._interface.split(answer.body)
            if len(parts) != len(batch):
                raise InputError("it did not answer for every station")
        except RoadwatchError as error:
            problems |= dict.fromkeys(batch, str(error))
            self._note_failed_request(batch, error)
            return {}
        self._allowance.note_answer()
        due, found = self._clock() + self._interval(answer, all_locations), {}
        for id, part in zip(batch, parts, strict=True):
            station = self._stations[id]
            try:
                if part is not None:
                    found[id] = self._hours(part, now)
            except InputError as error:
                problems[id] = str(error)
                self._retry_later(station)
            else:
                station.due, station.failures, station.answered_at = due, 0, now
                station.last_modified = (answer.last_modified or station.last_modified) if len(batch) == 1 else None
        self._count_request(has_failed=all(id in problems for id in batch))
        return found

    def _download(self, stations: list[_Station]) -> Answer:
        query = self._interface.query([station.location for station in stations])
        headers = {"User-Agent": user_agent(self.settings)}
        if self.settings.api_key:
            query["apikey"] = self.settings.api_key.get_secret_value()
        if len(stations) == 1 and stations[0].last_modified:
            headers["If-Modified-Since"] = stations[0].last_modified
        answer = download(self._url, query, headers)
        if answer.body is None and "If-Modified-Since" not in headers:
            raise ServerError("it answered 304 Not Modified to a first request")
        if answer.is_deprecated:
            self._say_once(f"uses a version of the service at {self._host} that will soon be withdrawn")
        return answer

    def _hours(self, part: bytes, now: float) -> Hours:
        hours = self._interface.read(part)
        hours = hours.rows((hours.time >= now - KEPT_BEFORE_S) & (hours.time <= now + KEPT_AFTER_S))
        if not hours.has_air_after(now):
            raise InputError("it has no air temperature for the hours ahead")
        return hours

    def _interval(self, answer: Answer, all_locations: int) -> float:
        wanted, allowed = self.settings.poll_minutes * 60, self._allowance.shortest_interval(self, all_locations)
        if allowed > wanted:
            self._say_once(f"asks {self._host} less often than `poll_minutes`, to keep within its free daily limit")
        # MET Norway asks that requests do not all come at the same minute.
        return max(wanted, allowed, min(answer.fresh_s, LONGEST_FRESH_S)) * random.uniform(1, 1.05)

    def _note_failed_request(self, batch: list[str], error: RoadwatchError) -> None:
        if isinstance(error, ServerError) and error.wait_s is not None:
            self._allowance.pause(error.wait_s, self._clock())
            return
        self._count_request(has_failed=True)
        if len(batch) == 1:
            self._retry_later(self._stations[batch[0]])
        for id in batch if len(batch) > 1 else ():  # any one of them may be the cause, so each is soon tried alone
            self._stations[id].failures = 1

    def _retry_later(self, station: _Station) -> None:
        station.due, station.failures = self._clock() + RETRY.after(station.failures), station.failures + 1

    def _count_request(self, has_failed: bool) -> None:
        self._failures = self._failures + 1 if has_failed else 0
        if self._failures >= FAILURES_FOR_OUTAGE:
            self._paused_until = self._clock() + OUTAGE.after(self._failures - FAILURES_FOR_OUTAGE)

    def _note_unplaced(self, stations: set[str]) -> None:
        """The coordinates in a station's readings count only from the network's next step."""
        now = self._clock()
        self._unplaced_since = {id: self._unplaced_since.get(id, now) for id in stations}
        if any(now - since >= HOUR_S for since in self._unplaced_since.values()):
            self._say_once("gets no weather forecast for its stations without coordinates: give a station list")

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            log.warning("Group %s %s.", self._group, text)
