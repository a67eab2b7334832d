"""Versioned SQLite files."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from roadwatch.telemetry.errors import RoadwatchError


class DamagedFileError(RoadwatchError):
    """A stored file is corrupt. It is left as it was found."""


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect(path: Path, schema_steps: Sequence[str]) -> sqlite3.Connection:
    """Opens or creates a database, in autocommit mode, whose commits survive a power cut.

    Each step is a script that takes the format one version on. Released steps never change: add one.
    """
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not path.exists():
        path.touch(mode=0o600)  # positions and names are personal data
    connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > len(schema_steps):
            raise RoadwatchError(f"{path} has format {version}, from a newer roadwatch: upgrade to open it")
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864")
        for number, step in enumerate(schema_steps[version:], start=version + 1):
            _migrate(connection, step, number)
    except sqlite3.Error as error:
        connection.close()
        if is_damage(error):
            raise DamagedFileError(f"{path} is damaged ({error}): restore a backup, or move it away") from None
        raise RoadwatchError(f"{path}: {error}") from None
    return connection


def _migrate(connection: sqlite3.Connection, step: str, number: int) -> None:
    # Another connection may have taken the step while this one waited for the lock. Taking it again would set the
    # version back, so the transaction begins with a check that fails then.
    check = f"""CREATE TEMP TABLE expected (version CHECK (version = {number - 1}));
        INSERT INTO expected SELECT user_version FROM pragma_user_version; DROP TABLE temp.expected"""
    try:
        connection.executescript(f"BEGIN IMMEDIATE; {check}; {step}; PRAGMA user_version={number}; COMMIT")
    except (sqlite3.OperationalError, sqlite3.IntegrityError):
        connection.rollback()
        another_process_did_it = connection.execute("PRAGMA user_version").fetchone()[0] >= number
        if not another_process_did_it:
            raise


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield connection
