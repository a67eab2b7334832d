"""Builds an agent from the settings and the names of its sources, and runs it."""

import hashlib
import logging
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from roadwatch.app.arguments import Inputs
from roadwatch.broker.topics import checked_id
from roadwatch.edge.agent import Agent, Outcome
from roadwatch.edge.pipeline import check_device
from roadwatch.edge.sources.recording import Recording
from roadwatch.edge.sources.registry import open_sources
from roadwatch.edge.sources.source import Source, SourceContext
from roadwatch.progress import progress
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.stations import read_stations
from roadwatch.settings import Settings
from roadwatch.telemetry.events import Alert
from roadwatch.telemetry.text import counted
from roadwatch.telemetry.wire import FEED_PREFIX, is_feed

log = logging.getLogger(__name__)


def prepare_agent(settings: Settings, inputs: Inputs, speed: float | None = None) -> tuple[Agent, list[Source]]:
    """Open the sources and build their agent. This reads a recording whole, which can take a while."""
    names, group, device = list(map(str, inputs.files)), checked_id(inputs.group, "group"), inputs.device
    own_device = None if device is None or is_feed(checked_id(device, "device")) else device
    column_map = load_map(inputs.map)
    context = SourceContext(column_map, own_device, read_stations(inputs.stations, column_map), settings.agent)
    sources = open_sources(names, context, speed)
    device = device or _default_id(sources[0], settings.data)
    if isinstance(sources[0], Recording) and not is_feed(device):
        check_device(", ".join(names), sources[0].readings, device)
    agent = Agent(group, device, settings.data, settings.broker, settings.agent, settings.group(group), context.clock)
    return agent, sources


def run_agent(agent: Agent, sources: list[Source], stop: threading.Event, on_alert: Callable[[Alert], None]) -> Outcome:
    """Run until everything is acknowledged or `stop` is set."""
    if not isinstance(recording := sources[0], Recording):
        log.info("Running as %s/%s.", agent.group, agent.device)
        return agent.run(sources, stop, on_alert)
    log.info("Sending %s as %s/%s.", counted(len(recording.readings), "reading"), agent.group, agent.device)
    shown = 0

    def show_progress(backlog: int) -> None:
        nonlocal shown
        step = max(recording.rows_read - backlog - shown, 0)
        shown += step
        advance(step)

    with progress("Sending", len(recording.readings)) as advance:
        return agent.run(sources, stop, on_alert, show_progress)


def _default_id(source: Source, data: Path) -> str:
    """A recording's only device, or else a feed id that is fixed for this machine and data folder."""
    if isinstance(source, Recording) and len(devices := set(source.readings.device.tolist())) == 1:
        return str(devices.pop())
    return FEED_PREFIX + hashlib.blake2b(f"{socket.gethostname()} {data.resolve()}".encode(), digest_size=4).hexdigest()
