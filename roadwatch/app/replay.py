"""The two ways of `roadwatch replay`."""

import secrets
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from roadwatch.app.export import FORECAST_COLUMNS, csv_writer, forecast_rows
from roadwatch.app.recordings import Recording, replayed, retrainer
from roadwatch.broker.delivery import Sender
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.broker.topics import topic
from roadwatch.models.bundle import Bundle
from roadwatch.progress import Advance, progress
from roadwatch.stream.replay import Replay
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.text import counted
from roadwatch.telemetry.wire import FEED_PREFIX, encode_body

ROWS_A_BATCH = 1000
GIVE_UP_S = 60.0


def analyse(
    recording: Recording,
    group: str,
    bundles: list[Bundle],
    since: float,
    weather: Path | None,
    alerts_file: Path | None,
    forecasts_file: Path | None,
) -> None:
    replay = Replay(group, recording.resolved, bundles, since, retrainer(recording.resolved.settings))
    kinds: dict[str, str] = {}
    trips: set[str] = set()
    forecasts = 0
    with ExitStack() as files:
        alerts = files.enter_context(alerts_file.open("wb")) if alerts_file else None
        table = None
        if forecasts_file:
            table = csv_writer(files.enter_context(forecasts_file.open("w", encoding="utf-8")), FORECAST_COLUMNS)
        for out in replayed(replay, recording, weather):
            for event in out.events:
                if isinstance(event, Alert):
                    kinds[event.id] = event.kind
                    if alerts:
                        alerts.write(msgspec.json.encode(event) + b"\n")
                elif isinstance(event, Trip):
                    trips.add(event.id)
                elif isinstance(event, Forecast) and event.is_hourly:
                    forecasts += 1
                    if table:
                        table.writerows(forecast_rows(event))
    counts = {"reading": len(recording.readings), "forecast": forecasts, "trip": len(trips), "alert": len(kinds)}
    print(", ".join(counted(count, noun) for noun, count in counts.items()))
    for kind, count in Counter(kinds.values()).most_common():
        print(f"{count:>9,}  {kind}")


class _Paced:
    """A recording as a sender's backlog, which grows as the replay's clock reaches each reading."""

    def __init__(self, readings: Readings, speed: float | None, advance: Advance) -> None:
        self.epoch = secrets.token_hex(8)
        self._readings, self._speed, self._advance = readings, speed, advance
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
            due = int(readings.time.searchsorted(clock, "right"))
        if self._acked == len(self._ends) - 1:
            self.waiting_since = time.monotonic()
        while len(self._ends) <= after + limit and self._ends[-1] < due:
            self._ends.append(min(self._ends[-1] + ROWS_A_BATCH, due))
        spans = ((seq, *self._ends[seq - 1 : seq + 1]) for seq in range(after + 1, len(self._ends))[:limit])
        return [(seq, encode_body(readings[a:b], feed=True, final=b == len(readings))) for seq, a, b in spans]

    def acknowledge(self, lane: int, seq: int) -> None:
        self._advance(self._ends[seq] - self._ends[self._acked])
        self._acked, self.waiting_since = seq, time.monotonic()


def send(readings: Readings, broker: BrokerSettings, group: str, speed: float | None) -> None:
    # A feed's login is named `<group>.<feed>`, and may publish only under that id.
    login = (broker.username or "").rpartition(".")[2]
    feed = login if login.startswith(FEED_PREFIX) else f"{FEED_PREFIX}replay"
    session = Session(broker, f"roadwatch-replay-{secrets.token_hex(4)}", {topic(group, feed, "ack"): 0})
    with closing(session), progress("Sending", len(readings)) as advance:
        paced = _Paced(readings, speed, advance)
        sender = Sender(session, paced, topic(group, feed, "batch"))
        while not paced.finished:
            if time.monotonic() > paced.waiting_since + GIVE_UP_S:
                raise RoadwatchError(
                    session.problem or f"no worker answers for group {group}: is `roadwatch serve` running?"
                )
            for message in session.poll(0.05):
                sender.on_ack(message.payload)
            sender.pump()
    print(f"The worker has acknowledged {counted(len(readings), 'reading')}.")
