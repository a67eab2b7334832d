"""What a restore must not undo: erasures, and changes to who may use the console.

A backup cannot know of them, and the data folder may be lost, so they are kept in a file beside the backups.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
from filelock import FileLock

from roadwatch.store.database import transaction
from roadwatch.store.files import Versioned, read_versioned, write_durably
from roadwatch.store.privacy import Erasure, Privacy

FORMAT = 1
CHANGES_FORMAT = 2  # from 2 on, an erasure says when its driver drove
DESTINATIONS_FILE = "backup-folders.json"
CONSOLE_FILE = "console.sqlite"


class Access(msgspec.Struct):
    """Rows of the console's tables. Like them, it holds only digests of secrets."""

    accounts: list[tuple[str, str, str, str, str | None]]
    tokens: list[tuple[bytes, str, str, float]]


class LaterChanges(Versioned):
    erasures: list[Erasure]
    access: Access | None = None  # as it is now; None from an earlier release, or from a machine with no console


class _Destinations(Versioned):
    folders: list[str]


def destinations(data: Path) -> list[Path]:
    """The folders that hold this data's backups."""
    file = data / DESTINATIONS_FILE
    return list(map(Path, read_versioned(file, _Destinations, FORMAT).folders)) if file.exists() else []


def add_destination(data: Path, folder: Path) -> None:
    folders = sorted({str(known) for known in (*destinations(data), folder.resolve())})
    write_durably(data / DESTINATIONS_FILE, msgspec.json.encode(_Destinations(FORMAT, folders)))


def changes_file(folder: Path, privacy: Privacy) -> Path:
    """Named for the data folder's secret, since several machines may share a folder of backups."""
    return folder / f"erasures-{privacy.key('', '')}.json"


def read_changes(file: Path) -> LaterChanges:
    return read_versioned(file, LaterChanges, CHANGES_FORMAT)


def write_changes(data: Path, folder: Path) -> None:
    with FileLock(data / "later-changes.lock"):  # or a backup could overwrite a removal with what it read before
        privacy = Privacy(data)
        changes = LaterChanges(CHANGES_FORMAT, privacy.erasures, _read_access(data))
        write_durably(changes_file(folder, privacy), msgspec.json.encode(changes), mode=0o600)


def tell_backups(data: Path) -> list[Path]:
    """Brings the file up to date in every folder of backups. Returns the folders that could not be reached."""
    unreached = []
    for folder in destinations(data):
        try:
            changes_file(folder, Privacy(data)).stat()  # without it, this may be only where a disk is mounted
            write_changes(data, folder)
        except OSError:
            unreached.append(folder)
    return unreached


def _read_access(data: Path) -> Access | None:
    if not (data / CONSOLE_FILE).exists():
        return None
    with closing(sqlite3.connect(data / CONSOLE_FILE, timeout=30)) as db:
        db.execute("BEGIN")
        return Access(
            db.execute("SELECT name, kind, role, groups, password FROM accounts").fetchall(),
            db.execute("SELECT digest, account, kind, expires FROM credentials WHERE kind = 'token'").fetchall(),
        )


def restore_access(data: Path, changes: LaterChanges | None) -> None:
    """Ends every session in a restored folder, and gives it the present users and tokens.

    Without `changes`, any of them may have been removed, so no password or token is left that works.
    """
    if not (data / CONSOLE_FILE).exists():
        return
    with closing(sqlite3.connect(data / CONSOLE_FILE, isolation_level=None)) as db, transaction(db):
        db.execute("DELETE FROM credentials WHERE kind != 'token'")
        if changes is None:
            db.execute("DELETE FROM credentials")
            db.execute("DELETE FROM accounts WHERE kind = 'token'")
            db.execute("UPDATE accounts SET password = NULL")
        elif access := changes.access:
            db.execute("DELETE FROM credentials")
            db.execute("DELETE FROM accounts")
            db.executemany("INSERT INTO accounts VALUES (?, ?, ?, ?, ?)", access.accounts)
            db.executemany("INSERT INTO credentials VALUES (?, ?, ?, ?)", access.tokens)
