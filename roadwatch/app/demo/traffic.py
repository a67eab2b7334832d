"""The demo's simulated vehicles and stations, each behind a real agent."""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from roadwatch.edge.agent import Agent, Outcome
from roadwatch.edge.settings import AgentSettings
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.edge.sources.source import Chunk, Source
from roadwatch.settings import Settings
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.readings import Readings

FLEET, ROADS = "demo-fleet", "demo-roads"
VEHICLES, STATIONS = 8, 6
START = DUSK + 3720  # the roads are wet, and the first is under an hour from freezing
SPEED = 30
_SEED = 12  # one on which somebody drives badly in the first minute
STEP_S = 10  # of simulated time
_MOST_BEHIND = 60  # readings in an outbox; the simulation waits for a worker that is starting, or short of CPU


def simulated_fleet(network: Network, start: float) -> Fleet:
    return Fleet(VEHICLES, start=start, seed=_SEED, places=network.places)


class _Sensor(Source):
    name = "the simulator"

    def __init__(self) -> None:
        self.readings: queue.SimpleQueue[Readings] = queue.SimpleQueue()
        self.backlog = 0

    def read(self, position: Any, stop: threading.Event) -> Iterator[Chunk]:
        while not stop.is_set():
            with suppress(queue.Empty):
                yield Chunk(self.readings.get(timeout=0.5), current=False, can_wait=True)

    def note_backlog(self, count: int) -> None:
        self.backlog = count


class Traffic:
    def __init__(self) -> None:
        self.network = Network(STATIONS)
        self._fleet = simulated_fleet(self.network, START)
        self._vehicles = {device: _Sensor() for device in self._fleet.devices}
        self._stations = _Sensor()
        self._agents: list[Future[Outcome]] = []

    @contextmanager
    def agents(self, settings: Settings, stop: threading.Event, tell: Callable[[Alert], None]) -> Iterator[None]:
        senders = [(ROADS, "feed-stations", self._stations), *((FLEET, *pair) for pair in self._vehicles.items())]
        eager = AgentSettings(send_interval_s=0)
        with ThreadPoolExecutor(len(senders)) as threads:
            for group, device, sensor in senders:
                agent = Agent(
                    group, device, settings.data / "agents" / device, settings.broker, eager, settings.group(group)
                )
                self._agents.append(threads.submit(agent.run, [sensor], stop, tell, sensor.note_backlog))
            try:
                yield
            finally:
                stop.set()

    def step(self) -> None:
        """The first step also gives the stations' last three days, for the forecasts to start from."""
        for agent in self._agents:
            if agent.done():
                agent.result()
        if any(sensor.backlog > _MOST_BEHIND for sensor in (self._stations, *self._vehicles.values())):
            return
        drive = self._fleet.drive(STEP_S)
        self._stations.readings.put(self.network.observe(self._fleet.time))
        for device, sensor in self._vehicles.items():
            sensor.readings.put(drive[drive.device == device])
