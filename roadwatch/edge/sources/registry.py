"""Opens the sources that a command line names."""

import re
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from roadwatch.edge.sources.recording import Recording
from roadwatch.edge.sources.source import Source, SourceContext
from roadwatch.telemetry.errors import InputError

# How a name starts, and the class in this package that is built from the name and a `SourceContext`.
# A module is imported only when it is used, so an agent needs the libraries of its own sources only.
LIVE_SOURCES = {
    r"-$|/dev/stdin$": "pipe:Pipe",
    r"https?://": "poll:Poll",
    r"follow:.": "follow:Follow",
    r"serial:.": "serial_port:SerialPort",
    r"gpsd(:|$)": "gpsd:Gpsd",
    r"can(:|$)": "obd:Obd",
}


def open_sources(names: Sequence[str], context: SourceContext, speed: float | None) -> list[Source]:
    live = [resolve_name(f"{__package__}.{kind}")(name, context) for name in names if (kind := _kind_of(name))]
    if not live:
        return [Recording([Path(name) for name in names], context, speed)]
    if len(live) < len(names):
        raise InputError("a recording and a live source cannot run together; to read a growing file, write follow:FILE")
    if len({source.name for source in live}) < len(live):
        raise InputError("a source is named twice")
    if speed:
        raise InputError("--speed paces recordings only")
    return live


def _kind_of(name: str) -> str | None:
    """The entry in `LIVE_SOURCES`, or None for a recording. A device file or a named pipe needs no prefix."""
    for pattern, kind in LIVE_SOURCES.items():
        if re.match(pattern, name):
            return kind
    if Path(name).is_char_device():
        return "serial_port:SerialPort"
    return "pipe:Pipe" if Path(name).is_fifo() else None
