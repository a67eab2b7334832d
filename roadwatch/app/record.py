"""Listens as the worker does, but acknowledges nothing."""

import gzip
import logging
import math
import secrets
import threading
import time
from contextlib import closing
from pathlib import Path

import msgspec

from roadwatch.broker.session import Session
from roadwatch.broker.topics import ANY, topic
from roadwatch.settings import Settings
from roadwatch.stream.intake import Intake
from roadwatch.stream.monitor import Arrivals
from roadwatch.telemetry.text import counted

log = logging.getLogger(__name__)


def record(settings: Settings, out: Path, group: str | None, duration: float | None, stop: threading.Event) -> None:
    end = time.monotonic() + (math.inf if duration is None else duration)
    subscriptions = {topic(group or ANY, ANY, "batch"): 0, topic(group or ANY, ANY, "telemetry"): 1}
    session = Session(settings.broker, f"roadwatch-record-{secrets.token_hex(4)}", subscriptions)
    intake, encoder = Intake(settings.worker, settings.group, [], listening_only=True), msgspec.json.Encoder()
    recorded = connections = 0
    with closing(session), gzip.open(out, "ab") if out.suffix == ".gz" else out.open("ab") as file:
        while not stop.is_set() and time.monotonic() < end:
            messages = session.poll(0.2)
            if session.connections > connections:
                connections = session.connections
                log.info("Recording from %s. Ctrl-C ends it.", session.url)
            for name, item in intake.take(messages, time.time()).items:
                if isinstance(item, Arrivals):
                    file.write(encoder.encode_lines([row | {"group": name} for row in item.readings.rows()]))
                    file.flush()
                    recorded += len(item)
            intake.quarantine.take()
    print(f"Recorded {counted(recorded, 'reading')} in {out}, and left out {intake.quarantine.total:,} bad ones.")
