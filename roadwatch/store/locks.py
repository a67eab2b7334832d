"""Locks that keep two processes, or two threads, from using one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from roadwatch.telemetry.errors import RoadwatchError


@contextmanager
def exclusive(path: Path, holder: str) -> Iterator[None]:
    """Lock `path`. The system releases it however the process ends. `holder` names its likely holder, for the error."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        held = FileLock(path, thread_local=False).acquire(timeout=0.5)
    except Timeout:
        raise RoadwatchError(f"{holder} is using {path.parent}: stop it, or choose another --data") from None
    with held:
        yield
