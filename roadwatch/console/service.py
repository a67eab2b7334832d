"""Runs the console: the workers' events, the web server, notifications and housekeeping."""

import logging
import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from roadwatch.broker.events import EventReceiver
from roadwatch.broker.settings import BrokerSettings
from roadwatch.console.accounts import FIRST_USER, Accounts
from roadwatch.console.core import Console
from roadwatch.console.database import Database
from roadwatch.console.event_index import follow_time_zones, store_events
from roadwatch.console.notifications.channels import Channel, DeliveryError, call, open_channel
from roadwatch.console.notifications.delivery import deliver_next
from roadwatch.console.notifications.schedule import queue_due
from roadwatch.console.plan.review import review_plans
from roadwatch.console.plan.season import NightKeeper
from roadwatch.console.retention import expire
from roadwatch.console.settings import ConsoleSettings
from roadwatch.console.web.app import build_app
from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.database import is_damage
from roadwatch.store.locks import exclusive
from roadwatch.store.series import Series
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.units import DAY_S

log = logging.getLogger(__name__)

_Job = Callable[[], bool | None]  # returns True if it has more to do at once
_EXPIRE_EVERY_S = 600
_RETRY_JOB_S = 10
_LINK_ADVICE = f"That link signs you in for the next hour. To set a password: roadwatch user password {FIRST_USER}"


def run_console(
    settings: ConsoleSettings,
    broker: BrokerSettings,
    series: Series,
    resolved_settings: Callable[[str], ResolvedSettings],
    data: Path,
    stop: threading.Event,
) -> None:
    """Run until `stop` is set. Any thread may call it."""
    console = Console(settings, Database(data), series, resolved_settings)
    channels = {name: open_channel(name, recipient) for name, recipient in settings.notify.items()}
    with exclusive(data / "console.lock", "Another console"), closing(_listen(settings)) as listener:
        follow_time_zones(console)  # before any page or message gives a score
        link = Accounts(console.database).first_link(settings.url)
        server = _web_server(console)
        web = threading.Thread(target=server.run, args=([listener],), name="console-web", daemon=True)
        web.start()
        # The link is a secret, so it goes to the terminal and never to the log.
        print(f"Console: {link or settings.url}", flush=True)  # noqa: T201
        if link:
            log.info(_LINK_ADVICE)
        leaving = threading.Event()
        for seconds, job in _jobs(console, channels):
            repeat = partial(_repeat, job, seconds, leaving, console.failing_jobs)
            threading.Thread(target=repeat, name="console-job", daemon=True).start()
        try:
            _receive_events(console, broker, lambda: stop.is_set() or not web.is_alive())
        finally:
            leaving.set()
            server.should_exit = True
            web.join(5)
        if not stop.is_set():
            raise RoadwatchError("the console's web server has stopped")


def _listen(settings: ConsoleSettings) -> socket.socket:
    host = settings.address[0]
    try:
        is_exposed = not ip_address(host if ":" in host else socket.gethostbyname(host)).is_loopback
        if is_exposed and not settings.tls_certificate:
            raise InputError(
                f"on {settings.http}, passwords and positions would cross the network unencrypted: set "
                "console.tls_certificate and tls_key (`roadwatch init` makes them), or put a proxy before 127.0.0.1"
            )
        listener = socket.create_server(settings.address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError) as error:
        raise RoadwatchError(f"the console cannot listen on {settings.http}: {error}. Try another --http") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _web_server(console: Console) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(console),
        log_config=None,
        access_log=False,  # a sign-in link is a secret, and a driver's name is personal
        server_header=False,
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=2,
        ssl_certfile=console.settings.tls_certificate,
        ssl_keyfile=console.settings.tls_key,
    )
    try:
        config.load()
    except OSError as error:
        raise InputError(f"console.tls_certificate and tls_key: {error}") from None
    return uvicorn.Server(config)


def _jobs(console: Console, channels: dict[str, Channel]) -> Iterator[tuple[float, _Job]]:
    """Intervals and their jobs. Each gets a thread, so that a recipient who does not answer delays nobody else."""
    settings, plan_log_s = console.settings, console.settings.plan_log_days * DAY_S
    yield _EXPIRE_EVERY_S, lambda: expire(console.database, settings.retention_days * DAY_S, plan_log_s)
    for name, channel in channels.items():
        yield 0.5, partial(_deliver_next, console, name, channel)
    yield 1, lambda: queue_due(console, console.queue_clock.now())  # with no recipient too: it ends lapsed treatments
    yield 2, lambda: review_plans(console)
    yield 30, NightKeeper(console).record_next
    if settings.heartbeat_url:
        yield settings.heartbeat_seconds, lambda: send_heartbeat(console)


def _deliver_next(console: Console, name: str, channel: Channel) -> bool:
    return deliver_next(console, name, channel, console.queue_clock.now())


def _repeat(job: _Job, seconds: float, leaving: threading.Event, failing: set[object]) -> None:
    while not leaving.is_set():
        try:
            has_more = job()
            failing.discard(job)
            leaving.wait(0 if has_more else seconds)
        except Exception:
            failing.add(job)
            log.exception("A job of the console failed, and will be tried again.")
            leaving.wait(_RETRY_JOB_S)


def send_heartbeat(console: Console) -> None:
    """Sent only while all is well, so that a missing heartbeat also reveals a dead worker or broker."""
    if console.settings.heartbeat_url and not console.problems():
        try:
            call("GET", console.settings.heartbeat_url)
        except DeliveryError as error:
            log.warning("The heartbeat did not get through: %s.", error)


def _receive_events(console: Console, broker: BrokerSettings, done: Callable[[], bool]) -> None:
    while not done():
        cursors = console.database.sql.execute("SELECT * FROM cursors").fetchall()
        with closing(EventReceiver(broker.for_service("console"), cursors)) as receiver:
            try:
                while not done():
                    follow_time_zones(console)
                    receiver.receive(partial(store_events, console))
                    (console.connected.set if receiver.session.connected else console.connected.clear)()
            except sqlite3.Error as error:
                console.connected.clear()
                if is_damage(error):
                    raise RoadwatchError(f"the console's database is damaged ({error}): restore a backup") from None
                log.warning("The console cannot store events (%s). The workers keep them meanwhile.", error)
                time.sleep(2)
