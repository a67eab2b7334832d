"""A console under test, and simulated events to feed it."""

import math
import threading
import time
from zoneinfo import ZoneInfo

import httpx
import msgspec

from roadwatch.broker import topics
from roadwatch.broker.delivery import Envelope
from roadwatch.broker.events import EventBatch
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.console.accounts import Account, Accounts
from roadwatch.console.core import Console
from roadwatch.console.database import Database
from roadwatch.console.event_index import store_events
from roadwatch.console.service import run_console
from roadwatch.console.settings import ConsoleSettings
from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.store.series import open_series
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.events import (
    Alert,
    DeviceStatus,
    Forecast,
    SensorStatus,
    StationStatus,
    Trip,
    event_id,
    moment,
)
from roadwatch.telemetry.readings import Readings
from tests.servers import free_port, is_listening, wait_for

NOW = 1_768_334_400.0  # Tuesday 2026-01-13, 22:00 in Vilnius
HOUR, DAY = 3600, 86400
PASSWORD = "a long password"
VILNIUS = ZoneInfo("Europe/Vilnius")
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def status(station, outlook="clear", at=NOW, **rest):
    freezes = {"reason": "wet road", "first_freeze": moment(at + 5 * HOUR + 2400), "p_freeze": 0.85}
    values = {"lat": 55.0, "lon": 24.0, "surface_temp": 2.0, "last_reading": moment(at), "name": station.title()}
    values |= (freezes if outlook == "icing_expected" else {}) | rest
    return StationStatus(group="roads", station=station, time=moment(at), outlook=outlook, **values)


def bridge(outlook, at=NOW, deck="deck"):
    """A station with two pavement sensors, of which the deck's has the outlook."""
    figures = {"surface_temp": -1.5, "surface_state": "ice_watch", "grip": 0.25}
    salted = {"surface_temp": 2.0, "surface_state": "salted", "freezing_point": -4.0}
    sensors = [
        SensorStatus(sensor=deck, outlook=outlook, last_reading=moment(at), **figures),
        SensorStatus(sensor="lane", outlook="clear", last_reading=moment(at - HOUR), **salted),
    ]
    return status("bridge", outlook, at, sensors=sensors, **figures)


def road_temperature(at):
    return round(2 - 4 * math.sin((at - NOW) / DAY * 2 * math.pi), 2)


def forecast(station, issued=NOW):
    """Always half a degree too warm."""
    expected = [road_temperature(issued + lead * HOUR) + 0.5 for lead in range(1, 25)]
    return Forecast(
        group="roads",
        station=station,
        issued=moment(issued),
        surface_temp=expected,
        low=[value - 1 for value in expected],
        high=[value + 1 for value in expected],
        p_freeze=[float(min(expected[: lead + 1]) <= 0) for lead in range(24)],
        minimum=min(expected),
    )


def history(station, days, step=600):
    """Readings and hourly forecasts up to `NOW`, for `Series.write`."""
    times = range(int(NOW - days * DAY), int(NOW) + 1, step)
    road = [road_temperature(at) for at in times]
    readings = Readings.of(times, station, surface_temp=road, air_temp=1.0, dew_point=-1.0)
    return readings, [forecast(station, at) for at in times if at % HOUR == 0]


def icing(station, severity="warning", at=NOW, **rest):
    rest = {"message": "The wet road may freeze.", "evidence": {"mechanism": "wet_road", "surface_temp": 2.0}} | rest
    alert_id = event_id("roads", station, "icing", moment(at))
    return Alert(group="roads", id=alert_id, kind="icing", severity=severity, device=station, start=moment(at), **rest)


def fault(group, kind="settings_error", at=NOW, **rest):
    severity = "critical" if kind == "worker_fault" else "warning"
    rest = {"message": "roster.csv, line 7: this shift overlaps the one before it"} | rest
    alert_id = event_id(group, "", kind, moment(at))
    return Alert(group=group, id=alert_id, kind=kind, severity=severity, device="", start=moment(at), **rest)


def driving(driver, at, kind="harsh_braking", severity="warning", device="van-1", **rest):
    seconds = list(range(-10, 11))
    trace = {"t": seconds, "speed": [80 - 3 * max(t, 0) for t in seconds], "forward": [-0.4 * (t > 0) for t in seconds]}
    values = {"end": moment(at + 2), "message": "0.40 g", "lat": 55.01, "lon": 24.01, "driver": driver}
    values |= {"evidence": {"speed": 80.0, "peak": 0.4, "unit": "g", "trace": trace}} | rest
    alert_id = event_id("vans", device, kind, moment(at))
    return Alert(group="vans", id=alert_id, kind=kind, severity=severity, device=device, start=moment(at), **values)


def trip(driver, at, km=100.0, device="van-1", ended=True, revision=0, parts=("braking",), points=3):
    return Trip(
        group="vans",
        id=event_id("vans", device, "trip", moment(at)),
        device=device,
        driver=driver,
        start=moment(at),
        end=moment(at + HOUR) if ended else None,
        revision=revision,
        distance_km=km,
        driving_s=HOUR,
        max_speed=90.0,
        measured_km=dict.fromkeys(parts, km),
        route=[(55 + point / 100, 24 + point / 100) for point in range(points)],
    )


def vehicle(device, driver, **rest):
    values = {"lat": 55.0, "lon": 24.0, "speed": 50.0, "last_contact": moment(NOW)} | rest
    return DeviceStatus(group="vans", device=device, source="vehicle", driver=driver, **values)


def event_batch(events, now=NOW, live=False, quiet=False):
    clocks = dict.fromkeys({event.group for event in events} or ("roads", "vans"), moment(now))
    return EventBatch("worker", clocks, live, quiet, list(events), {"readings_total": 7})


class Scene:
    """`feed` stores events directly. Within `with`, the whole service runs, and `publish` sends them as a worker."""

    def __init__(self, data, store=None, broker_url=None, routes=None, units=None, **settings):
        self.data, self.broker = data, BrokerSettings(urls=[broker_url] if broker_url else [])
        routes = routes or {"North": ["bridge", "ridge"], "South": ["valley"]}
        plain = GroupSettings(timezone=VILNIUS, **(units or {}))
        self.groups = {"roads": plain.model_copy(update={"routes": routes}), "vans": plain}
        self.road_maps = {}
        self.console = Console(
            ConsoleSettings(**{"http": f"127.0.0.1:{free_port()}"} | settings),
            Database(data),
            open_series(store or StoreSettings(), data),
            lambda name: ResolvedSettings(settings=self.groups.get(name, plain), road_map=self.road_maps.get(name)),
        )
        self.url, self.accounts, self._sent = self.console.settings.url, Accounts(self.console.database), 0
        self._stop = threading.Event()

    def feed(self, *events, **options):
        store_events(self.console, [event_batch(events, **options)])

    def edit(self, group, **settings):
        self.groups[group] = self.groups[group].model_copy(update=settings)

    def report_fault(self, alert):
        """As the worker does for a group that has no readings, and so no clock."""
        store_events(self.console, [EventBatch("worker", {}, True, False, [alert])])

    def group(self, name):
        return next(group for group in self.console.groups() if group.name == name)

    def user(self, name, role="operator", groups=("*",), password=None):
        self.accounts.add(Account(name, "user", role, list(groups)), password)
        return self.accounts.sign_in_link(name, self.url)

    def client(self, name="script", role="operator", groups=("*",)):
        self.accounts.add(Account(name, "token", role, list(groups)))
        return httpx.Client(
            base_url=self.url, headers={"authorization": f"Bearer {self.accounts.issue(name, 'token')}"}, timeout=60
        )

    def run(self):
        console = self.console
        run_console(console.settings, self.broker, console.series, console.resolved_settings, self.data, self._stop)

    def publish(self, *events, again=False):
        """Returns once the console has acknowledged them, with the time at which they were first sent."""
        self._sent += not again
        topic = topics.topic(topics.WORKERS, "worker", "events")
        body = msgspec.Raw(msgspec.json.encode(event_batch(events)))
        payload = msgspec.json.encode(Envelope(1, "epoch", 0, self._sent, self._sent, body))
        session = Session(self.broker, "worker", {f"{topic}-ack": 0})
        wait_for(lambda: session.poll(0.01) or session.connected, "the broker")
        sent_at = time.monotonic()
        wait_for(lambda: session.publish(topic, payload) and session.poll(0.5), "an acknowledgement")
        session.close()
        return sent_at

    def __enter__(self):
        self._stop.clear()
        self._thread = threading.Thread(target=self.run)
        self._thread.start()
        wait_for(lambda: is_listening(self.console.settings.address[1]) or not self._thread.is_alive(), "the console")
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
