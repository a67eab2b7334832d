"""A fleet's data folder, worked on by the real commands and a worker that the test cycles. The driving is simulated."""

import itertools
import threading
from contextlib import closing

import msgspec
import numpy as np
import pytest

from roadwatch.app.erase import erase_driver
from roadwatch.app.import_history import import_history
from roadwatch.app.live_settings import LiveSettings
from roadwatch.broker.events import EventBatch
from roadwatch.broker.session import Message
from roadwatch.broker.settings import BrokerSettings
from roadwatch.console.core import Console
from roadwatch.console.database import Database
from roadwatch.console.event_index import store_events
from roadwatch.console.handling import set_state
from roadwatch.console.settings import ConsoleSettings
from roadwatch.models.settings import ResolvedSettings
from roadwatch.settings import load_settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.files import write_durably
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.privacy import KEY_FILE, Privacy
from roadwatch.store.series import open_series
from roadwatch.stream.series_writer import SeriesWriter
from roadwatch.stream.worker import Worker
from roadwatch.telemetry.events import Alert, Trip, moment
from roadwatch.telemetry.readings import Readings
from tests.rig import write_recording

MONDAY = 1_704_096_000.0  # 2024-01-01 08:00 UTC
HOUR, DAY = 3600, 86_400
SETTINGS = """worker.clock = "data"
[groups.g]
timezone = "UTC"
driving = {{ speed_limit = 80, roster = "{}" }}
"""


def drive(start, seconds=900, device="van", **fields):
    """North at 60 km/h. In every 300 s it speeds from about 110 s to 190 s, brakes hard at 250 s, and stops."""
    offsets = np.arange(seconds)
    speed = np.interp(
        offsets % 300, [0, 20, 90, 120, 180, 210, 250, 253, 280, 298], [0, 60, 60, 100, 100, 60, 60, 12, 12, 0]
    )
    metres = np.cumsum((speed + np.append(speed[0], speed[:-1])) / 7.2)
    lat = (50 + (start - MONDAY) / DAY * 0.001 + metres / 111_195).round(6)
    return Readings.of(start + offsets, device, speed=speed.round(1), lat=lat, lon=10.0, heading=0.0, **fields)


def together(*drives):
    return Readings.concat(drives).in_time_order()


def roster_text(*shifts):
    """Each is a driver, a start, and perhaps an end and a vehicle. Times are seconds from `MONDAY`."""

    def row(driver, start, end=None, device="van"):
        times = ["" if time is None else moment(MONDAY + time).isoformat() for time in (start, end)]
        return ",".join([device, driver, *times])

    return "\n".join(["device,driver,start,end", *(row(*shift) for shift in shifts), ""])


class Office:
    _databases = itertools.count()

    def __init__(self, folder, influx=None, *shifts):
        self.folder, self.data, self.config = folder, folder / "data", folder / "roadwatch.toml"
        write_durably(self.data / KEY_FILE, bytes(32))  # so that two offices' keys can be compared
        store = f'store = {{ influx = "{influx.url}", database = "d{next(self._databases)}" }}\n' if influx else ""
        self.config.write_text(f'data = "{self.data}"\n{store}{SETTINGS.format(folder / "roster.csv")}')
        self.roster(*shifts)
        self.published = []
        self.settings = load_settings(self.config)
        self.open()

    def open(self):
        notify = {"duty": {"groups": ["g"], "apprise": "json://127.0.0.1"}}  # nothing delivers its queue
        resolved = ResolvedSettings(settings=self.settings.group("g"))
        self.console = Console(ConsoleSettings(notify=notify), Database(self.data), None, lambda _: resolved)
        return self

    def close(self):
        self.console.database.sql.close()

    def message(self, readings, group="g"):
        return Message(f"roadwatch/v1/{group}/feed-1/telemetry", msgspec.json.encode(list(readings.rows())))

    def publish(self, readings):
        """To the worker that is running."""
        self._worker.cycle([self.message(readings)], threading.Event())

    def roster(self, *shifts):
        (self.folder / "roster.csv").write_text(roster_text(*shifts))
        return self

    def load(self, *recordings):
        """Imports each in its turn."""
        for readings in recordings:
            file = write_recording(self.folder / "recording.jsonl", readings)
            self.imported = import_history(load_settings(self.config), "g", [file], None, None, None)
        with closing(Journal(self.data / "journal.sqlite")) as journal:
            self._tell_console(journal)
        return self

    def serve(self, *parts):
        """Starts a worker and stops it. A part is readings to publish, a message, or a function to call meanwhile."""
        with closing(Journal(self.data / "journal.sqlite")) as journal, self.series() as series:
            privacy, live = Privacy(self.data), LiveSettings(self.config, {}, journal)
            writer = SeriesWriter(journal, series, privacy, 400)
            worker = self._worker = Worker(
                lambda: live.current, BrokerSettings(), journal, Bundles(self.data / "models"), privacy, writer
            )
            for part in (None, *parts):
                messages = [part] if isinstance(part, Message) else []
                if isinstance(part, Readings):
                    messages = [self.message(part)]
                elif callable(part):
                    part()
                    live.check()
                    live.check()
                worker.cycle(messages, threading.Event())
                writer.write_all()
                while writer.correct_some():
                    pass
                writer.write_all()
                self._tell_console(journal)
        return self

    def erase(self, driver, **options):
        return erase_driver(self.settings, "g", driver, **options)

    def series(self):
        return closing(open_series(self.settings.store, self.data))

    def handle(self, alert, state, note=""):
        set_state(self.console, "g", alert.id, state, "manager", note)

    def sql(self, query, *values):
        return self.console.database.sql.execute(query, values).fetchall()

    def shown(self, kind):
        """The console's trips, or its undismissed alerts."""
        table = "trips" if kind is Trip else "alerts WHERE state != 'dismissed'"
        rows = self.sql(f"SELECT body FROM {table} ORDER BY start, id")
        return [msgspec.msgpack.decode(body, type=kind) for (body,) in rows]

    def drivers(self, kind):
        return [record.driver for record in self.shown(kind)]

    def records(self):
        """All that is counted, in the console and in the series store."""
        with self.series() as series:
            stored = [sorted(found, key=lambda r: r.id) for found in (series.trips("g"), series.alerts("g"))]
            rows = sorted(sorted(row.items()) for chunk in series.readings("g") for row in chunk.rows())
        return {
            "trips": self.shown(Trip),
            "alerts": self.shown(Alert),
            "totals": self.sql("SELECT driver, item, day, round(amount, 6) FROM totals ORDER BY 1, 2, 3"),
            "stored trips": stored[0],
            "stored alerts": stored[1],
            "readings": rows,
        }

    def holders(self, text):
        return {path.name for path in self.data.rglob("*") if path.is_file() and text.encode() in path.read_bytes()}

    def _tell_console(self, journal):
        store_events(
            self.console, [msgspec.json.decode(body, type=EventBatch) for body in journal.all_waiting("console")]
        )
        self.published += [message for body in journal.all_waiting("mqtt") for message in msgspec.msgpack.decode(body)]
        for queue in ("console", "mqtt"):
            for number, _ in journal.waiting(queue, limit=10_000):
                journal.mark_done(queue, number)
        journal.commit(Changes())


def assert_same(office, expected):
    found, wanted = office.records(), expected.records()
    assert wanted["trips"] and wanted["alerts"]
    for name in wanted:
        assert found[name] == wanted[name], name


on_both_stores = pytest.mark.parametrize("office", ["embedded", "influx"], indirect=True)
