"""The sources that a command line names."""

import re
from collections.abc import Sequence
from pathlib import Path

from roadwatch.edge.settings import AgentSettings
from roadwatch.edge.sources.follow import Follow
from roadwatch.edge.sources.gpsd import Gpsd
from roadwatch.edge.sources.poll import Poll
from roadwatch.edge.sources.recording import Recording
from roadwatch.edge.sources.source import Format, GpsClock, Source
from roadwatch.edge.sources.streams import STANDARD_INPUT, Pipe, SerialPort
from roadwatch.telemetry.errors import InputError


def open_sources(names: Sequence[str], format: Format, settings: AgentSettings, speed: float | None) -> list[Source]:
    clock = GpsClock()
    live = [source for name in names if (source := _live_source(name, format, settings, clock))]
    if not live:
        return [Recording([Path(name) for name in names], format, speed)]
    if len(live) < len(names):
        raise InputError("a recording and a live source cannot run together; to read a growing file, write follow:FILE")
    if len({source.name for source in live}) < len(live):
        raise InputError("a source is named twice")
    if speed:
        raise InputError("--speed paces recordings only")
    return live


def _live_source(name: str, format: Format, settings: AgentSettings, clock: GpsClock) -> Source | None:
    scheme, _, rest = name.partition(":")
    if name in ("-", "/dev/stdin"):
        return Pipe(STANDARD_INPUT, format)
    if re.match(r"https?://", name):
        return Poll(name, format, settings)
    if scheme == "follow" and rest:
        return Follow(Path(rest), format)
    if scheme == "gpsd":
        return Gpsd(name, _vehicle(name, format), clock)
    if scheme == "can":
        from roadwatch.edge.sources.obd import Obd

        return Obd(name, _vehicle(name, format), settings, clock)
    if (scheme == "serial" and rest) or Path(name).is_char_device():
        _vehicle(name, format)
        return SerialPort(name.removeprefix("serial:"), format, settings.serial_baud, clock)
    return Pipe(name, format) if Path(name).is_fifo() else None


def _vehicle(source: str, format: Format) -> str:
    if format.device is None:
        raise InputError(f"{source} is the sensor of one device: name it with --device")
    return format.device
