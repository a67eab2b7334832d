"""Saves live traffic as a recording. It decodes as the worker does, but acknowledges nothing."""

import gzip
import logging
import math
import secrets
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from roadwatch.broker.session import Session
from roadwatch.broker.topics import ANY, topic
from roadwatch.readers.column_maps import load_map
from roadwatch.settings import Settings
from roadwatch.stream.cycle.admit import checked
from roadwatch.stream.cycle.decode import Decoder
from roadwatch.stream.known_devices import WORKER_FACTOR
from roadwatch.stream.monitor import Arrivals
from roadwatch.stream.publishers import TOO_MANY_GROUPS, Publishers

log = logging.getLogger(__name__)


class Recorded(NamedTuple):
    readings: int
    left_out: int


def record(settings: Settings, out: Path, group: str | None, duration: float | None, stop: threading.Event) -> Recorded:
    groups: dict[str, Publishers] = {}

    def has_room() -> bool:
        return (
            sum(len(publishers.devices) for publishers in groups.values()) < WORKER_FACTOR * settings.worker.max_devices
        )

    def publishers_of(name: str) -> Publishers:
        if name not in groups:
            if len(groups) >= settings.worker.max_groups:
                raise ValueError(TOO_MANY_GROUPS)
            groups[name] = Publishers(name, load_map(settings.group(name).map), has_room, None)
            groups[name].devices.limit = settings.worker.max_devices
        return groups[name]

    end = time.monotonic() + (math.inf if duration is None else duration)
    subscriptions = {topic(group or ANY, ANY, "batch"): 0, topic(group or ANY, ANY, "telemetry"): 1}
    session = Session(settings.broker, f"roadwatch-record-{secrets.token_hex(4)}", subscriptions)
    decoder, encoder = Decoder(publishers_of), msgspec.json.Encoder()
    recorded = connections = 0
    with closing(session), gzip.open(out, "ab") if out.suffix == ".gz" else out.open("ab") as file:
        while not stop.is_set() and time.monotonic() < end:
            decoded = decoder.decode(session.poll(0.2), now := time.time())
            if session.connections > connections:
                connections = session.connections
                log.info("Recording from %s. Ctrl-C ends it.", session.url)
            for name, messages in decoded.of_group.items():
                for arrivals in (item for item in messages.items if isinstance(item, Arrivals)):
                    readings = checked(arrivals, messages.publishers, decoder.quarantine, now).readings
                    file.write(encoder.encode_lines([row | {"group": name} for row in readings.rows()]))
                    recorded += len(readings)
                file.flush()
            decoder.quarantine.take()
    return Recorded(recorded, decoder.quarantine.total)
