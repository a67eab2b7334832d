"""Replays a recording, either through an engine in this process or to a running worker."""

import math
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from roadwatch.app.arguments import Inputs, seconds
from roadwatch.app.export import FORECAST_COLUMNS, csv_writer, forecast_lines
from roadwatch.app.recordings import Recording, live_bundles, load_recording, replayed, retrainer
from roadwatch.broker.delivery import Sender
from roadwatch.broker.session import Session
from roadwatch.broker.topics import checked_id, topic
from roadwatch.models.pavement.night_records import SeasonRecorder
from roadwatch.models.pavement.verification import Verification, verify
from roadwatch.progress import Advance, progress
from roadwatch.settings import Settings
from roadwatch.stream.replay import Replay
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import FEED_PREFIX, encode_body

BATCH_ROWS = 1000
GIVE_UP_S = 60.0


class ReplaySummary(NamedTuple):
    readings: int
    forecasts: int
    trips: int
    alerts: Counter[str]  # by kind
    season: Verification


def load_inputs(settings: Settings, inputs: Inputs) -> tuple[Recording, float]:
    """Return the recording up to `until`, and `since` in epoch seconds. Earlier readings stay, to warm an engine up."""
    since, until = seconds(inputs.since, -math.inf), seconds(inputs.until, math.inf)
    group = settings.group(checked_id(inputs.group, "group"))
    recording = load_recording(
        inputs.files, group, inputs.map, inputs.stations, inputs.device, until, inputs.arrival_order
    )
    if recording.readings.time.max() < since:
        raise InputError(f"the recording has no readings since {inputs.since}")
    return recording, since


def analyse(
    settings: Settings, inputs: Inputs, alerts_file: Path | None, forecasts_file: Path | None, needs_bundle: bool
) -> ReplaySummary:
    """Run a recording through an engine in this process. `needs_bundle` refuses a models folder with none live."""
    bundles = live_bundles(settings.models_folder, checked_id(inputs.group, "group"), named=needs_bundle)
    recording, since = load_inputs(settings, inputs)
    recording = recording.on_road_map(settings.data, inputs.osm)
    replay = Replay(inputs.group, recording.resolved, bundles, since, retrainer(recording.resolved.settings))
    kinds: dict[str, str] = {}
    trips: set[str] = set()
    forecasts, nights = 0, SeasonRecorder(recording.resolved.settings, since)
    with ExitStack() as files:
        alerts = files.enter_context(alerts_file.open("wb")) if alerts_file else None
        table = None
        if forecasts_file:
            csv_writer(table := files.enter_context(forecasts_file.open("w", encoding="utf-8")), FORECAST_COLUMNS)
        for out in replayed(replay, recording, inputs.weather):
            for readings in out.readings:
                nights.add_readings(readings)
            for event in out.events:
                if isinstance(event, Alert):
                    kinds[event.id] = event.kind
                    if alerts:
                        alerts.write(msgspec.json.encode(event) + b"\n")
                elif isinstance(event, Trip):
                    trips.add(event.id)
                elif isinstance(event, Forecast) and event.is_hourly:
                    forecasts += 1
                    nights.add_forecast(event)
                    if table:
                        table.write(forecast_lines(event))
    season = verify(nights.finish(), recording.resolved.settings)
    return ReplaySummary(len(recording.readings), forecasts, len(trips), Counter(kinds.values()), season)


class _PacedBacklog:
    """A recording as a sender's backlog, which grows as the replay's clock reaches each reading."""

    def __init__(self, readings: Readings, speed: float | None, advance: Advance) -> None:
        self.epoch = secrets.token_hex(8)
        self._readings, self._speed, self._advance = readings, speed, advance
        self._arrivals = np.maximum.accumulate(readings.time)
        self._started = self.waiting_since = time.monotonic()
        self._ends = [0]  # batch n is the rows from _ends[n - 1] to _ends[n]
        self._acked = 0

    @property
    def finished(self) -> bool:
        return self._ends[self._acked] == len(self._readings)

    def batches(self, lane: int, after: int, limit: int) -> Sequence[tuple[int, bytes]]:
        readings, due = self._readings, len(self._readings)
        if self._speed:
            clock = readings.time[0] + (time.monotonic() - self._started) * self._speed
            due = int(self._arrivals.searchsorted(clock, "right"))
        if self._acked == len(self._ends) - 1:
            self.waiting_since = time.monotonic()
        while len(self._ends) <= after + limit and self._ends[-1] < due:
            self._ends.append(min(self._ends[-1] + BATCH_ROWS, due))
        spans = ((seq, *self._ends[seq - 1 : seq + 1]) for seq in range(after + 1, len(self._ends))[:limit])
        return [(seq, encode_body(readings[a:b], feed=True, final=b == len(readings))) for seq, a, b in spans]

    def acknowledge(self, lane: int, seq: int) -> None:
        self._advance(self._ends[seq] - self._ends[self._acked])
        self._acked, self.waiting_since = seq, time.monotonic()


def send(settings: Settings, inputs: Inputs, speed: float | None = None) -> int:
    """Send a recording to the broker as a feed. Return the number of readings, once the worker has them all."""
    recording, since = load_inputs(settings, inputs)
    readings, broker, group = recording.readings[recording.readings.time >= since], settings.broker, inputs.group
    # A feed's login is named `<group>.<feed>`, and may publish only under that id.
    login = (broker.username or "").rpartition(".")[2]
    feed = login if login.startswith(FEED_PREFIX) else f"{FEED_PREFIX}replay"
    session = Session(broker, f"roadwatch-replay-{secrets.token_hex(4)}", {topic(group, feed, "ack"): 0})
    with closing(session), progress("Sending", len(readings)) as advance:
        paced = _PacedBacklog(readings, speed, advance)
        sender = Sender(session, paced, topic(group, feed, "batch"))
        while not paced.finished:
            if time.monotonic() > paced.waiting_since + GIVE_UP_S:
                raise RoadwatchError(
                    session.problem or f"no worker answers for group {group}: is `roadwatch serve` running?"
                )
            for message in session.poll(0.05):
                sender.on_ack(message.payload)
            sender.pump()
    return len(readings)
