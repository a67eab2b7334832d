"""Wires the agent to its sources, the terminal and signals."""

import hashlib
import logging
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from roadwatch.broker.topics import checked_id
from roadwatch.edge.agent import Agent
from roadwatch.edge.cab import Cab
from roadwatch.edge.pipeline import check_device
from roadwatch.edge.sources.recording import Recording
from roadwatch.edge.sources.registry import open_sources
from roadwatch.edge.sources.source import Format, Source
from roadwatch.progress import progress
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.stations import read_stations
from roadwatch.settings import Settings
from roadwatch.telemetry.text import counted
from roadwatch.telemetry.wire import FEED_PREFIX, is_feed

log = logging.getLogger(__name__)


def run_agent(
    names: Sequence[str],
    group: str,
    device: str | None,
    settings: Settings,
    map_file: Path | None,
    stations_file: Path | None,
    speed: float | None,
    stop: threading.Event,
) -> None:
    group_settings = settings.group(checked_id(group, "group"))
    own_device = None if device is None or is_feed(checked_id(device, "device")) else device
    cab = Cab(settings.agent.cab_command)
    map = load_map(map_file)
    sources = open_sources(names, Format(map, own_device, read_stations(stations_file, map)), settings.agent, speed)
    agent = Agent(
        group,
        device or _own_id(sources[0], settings.data),
        settings.data,
        settings.broker,
        settings.agent,
        group_settings,
    )
    if isinstance(recording := sources[0], Recording):
        if not is_feed(agent.device):
            check_device(", ".join(names), recording.readings, agent.device)
        log.info("Sending %s as %s/%s.", counted(len(recording.readings), "reading"), group, agent.device)
        with _sending(recording) as show:
            unsent = agent.run(sources, stop, cab.tell, show)
    else:
        log.info("Running as %s/%s.", group, agent.device)
        unsent = agent.run(sources, stop, cab.tell)
    if stop.is_set():
        log.info("Stopped, with %s in the outbox for the next start.", counted(unsent, "reading"))
    else:
        cab.wait()
        log.info("The worker has everything.")


@contextmanager
def _sending(recording: Recording) -> Iterator[Callable[[int], None]]:
    """A progress bar, moved by the count of readings in the outbox."""
    shown = 0

    def show(backlog: int) -> None:
        nonlocal shown
        step = max(recording.rows_read - backlog - shown, 0)
        shown += step
        advance(step)

    with progress("Sending", len(recording.readings)) as advance:
        yield show


def _own_id(source: Source, data: Path) -> str:
    """The recording's only device; or else a feed whose id is the same at each start, and unlike any other's."""
    if isinstance(source, Recording) and len(devices := set(source.readings.device.tolist())) == 1:
        return str(devices.pop())
    return FEED_PREFIX + hashlib.blake2b(f"{socket.gethostname()} {data.resolve()}".encode(), digest_size=4).hexdigest()
