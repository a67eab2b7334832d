"""Runs `serve` on a folder of its own, feeds it the simulation, and reports the alerts that come back over MQTT."""

import logging
import math
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from roadwatch.app.demo.traffic import FLEET, ROADS, SPEED, START, STATIONS, STEP_S, VEHICLES, Traffic
from roadwatch.app.serve import STOP_WAIT_S
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.broker.topics import ANY, topic
from roadwatch.edge.cab import RepeatFilter, describe, is_for_the_cab
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.uplink import Uplink
from roadwatch.settings import load_settings
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import Alert, moment

_SETTINGS = f"""\
[worker]
name = "demo"
groups = ["{FLEET}", "{ROADS}"]
clock = "data"
retrain = false

[groups.{FLEET}]
hazards_from = ["{ROADS}"]

[groups.{ROADS}.routes]
"West route" = ["station-02", "station-05"]
"East route" = ["station-03", "station-04", "station-06"]
"Town route" = ["station-01"]

[groups.{ROADS}.plan.routes]
"West route" = {{ length_km = 46, width_m = 7.3, treat_minutes = 100 }}
"East route" = {{ length_km = 31, treat_minutes = 70 }}
"Town route" = {{ length_km = 12, width_m = 9, treat_minutes = 40 }}
"""


def run_demo(
    seconds: float | None,
    data: Path | None,
    brokers: list[str],
    influx: str | None,
    http: str | None,
    stop: threading.Event,
    show: Callable[[str], None],
) -> None:
    """Run for `seconds`, or until `stop` is set. `show` gets the lines for the user, from several threads."""

    def show_in_cab(alert: Alert) -> None:
        if is_for_the_cab(alert):  # a vehicle's own alerts are shown once the worker publishes them
            show(f"{'':22}heard in the cab of {alert.device}: {alert.kind}")

    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    traffic = Traffic()
    if data and data.exists() and any(data.iterdir()):
        raise InputError(f"{data} is not empty: the demo needs a new folder, so that it mixes with nothing real")
    # Every agent would complain while the broker and the worker start. If they never do, `serve` says why, once.
    for waiting in (Session, Uplink):
        logging.getLogger(waiting.__module__).setLevel(logging.ERROR)
    with ExitStack() as stack:
        folder = (data or Path(stack.enter_context(TemporaryDirectory(prefix="roadwatch-demo-")))).absolute()
        _set_environment(folder, brokers, influx, http)
        config = _write_files(folder, traffic.network)
        settings = load_settings(config)
        show(
            f"All data is simulated: {VEHICLES} vans and {STATIONS} road weather stations from "
            f"{moment(START):%Y-%m-%d %H:%M} UTC, at {SPEED} times real time.\n"
            "The agents, MQTT, models and alerts are real. Ctrl-C stops it.\n"
            "The first alerts come once the models have loaded and read the stations' last three days.\n"
            "Scores follow after 20 km of driving, and the drivers' trees once trained on a simulated past."
        )
        server = stack.enter_context(_running("roadwatch", "serve", "--config", str(config)))
        stack.enter_context(traffic.agents(settings, stop, show_in_cab))
        for count, alert in enumerate(_drive(traffic, settings.broker, server, stop, deadline)):
            show(describe(alert))
            if not count:  # only now, so that the first alert does not wait for it
                # In a process group of its own, so that Ctrl-C does not make it print a traceback.
                stack.enter_context(_running("roadwatch.app.demo.trees", str(settings.models_folder), process_group=0))


def _set_environment(folder: Path, brokers: list[str], influx: str | None, http: str | None) -> None:
    """Drop a real installation's variables, so that no simulated data reaches its database or its recipients.

    Those of a broker or database that the caller names are kept, for their credentials.
    """
    kept = ("ROADWATCH_BROKER__",) * bool(brokers) + ("ROADWATCH_STORE__",) * bool(influx)
    for name in list(os.environ):
        if name.upper().startswith("ROADWATCH_") and not name.upper().startswith(kept):
            del os.environ[name]
    own = {
        "DATA": str(folder),
        "BROKER__URLS": msgspec.json.encode(brokers).decode(),
        "BROKER__EMBEDDED_PORT": str(_free_port(BrokerSettings().embedded_port)),
        "STORE__INFLUX": influx,
        "CONSOLE__HTTP": http or f"127.0.0.1:{_free_port(8080)}",
        "GROUPS": msgspec.json.encode({ROADS: {"stations": str(folder / "stations.csv")}}).decode(),
    }
    os.environ.update({f"ROADWATCH_{name}": value for name, value in own.items() if value})


def _free_port(usual: int) -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", usual))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _write_files(folder: Path, network: Network) -> Path:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    stations = zip(network.devices, network.names, network.lat, network.lon, strict=True)
    rows = [("device", "name", "lat", "lon"), *stations]
    (folder / "stations.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    (folder / "roadwatch.toml").write_text(_SETTINGS)
    return folder / "roadwatch.toml"


@contextmanager
def _running(module: str, *arguments: str, process_group: int | None = None) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([sys.executable, "-m", module, *arguments], process_group=process_group) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_WAIT_S)
            process.kill()


def _drive(
    traffic: Traffic, broker: BrokerSettings, server: subprocess.Popen[bytes], stop: threading.Event, deadline: float
) -> Iterator[Alert]:
    subscriptions = {topic(group, ANY, "alerts"): 1 for group in (FLEET, ROADS)}
    news, next_step = RepeatFilter({}), 0.0
    with closing(Session(broker, f"demo-{os.getpid()}", subscriptions)) as session:
        while not stop.is_set() and time.monotonic() < deadline:
            for message in session.poll(0.05):
                if news.is_news(alert := msgspec.json.decode(message.payload, type=Alert)):
                    yield alert
            if server.poll() is not None and not stop.wait(0.2):  # Ctrl-C reaches it too
                raise RoadwatchError("the demo's `roadwatch serve` has stopped")
            if session.connected and time.monotonic() >= next_step:
                next_step = max(next_step + STEP_S / SPEED, time.monotonic())
                traffic.step()
