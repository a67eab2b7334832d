"""Backups of a data folder, each a ZIP file."""

import logging
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from roadwatch.progress import progress
from roadwatch.store.database import DamagedFileError
from roadwatch.store.files import Versioned, make_folder, move_durably, read_versioned
from roadwatch.store.journal import JOURNAL_FILE
from roadwatch.store.later_changes import DESTINATIONS_FILE, add_destination, destinations, tell_backups, write_changes
from roadwatch.store.locks import exclusive
from roadwatch.store.privacy import ERASURES_FILE, KEY_FILE, Privacy
from roadwatch.telemetry.errors import InputError, RoadwatchError

log = logging.getLogger(__name__)

FORMAT = 1
MANIFEST = "backup.json"
_RESTORE_PREFIX = ".restore-"
DATA, MODELS = "data", "models"


class Manifest(Versioned):
    taken: datetime
    influx: str | None  # where the series were, if not in the backup


def upkeep_lock(data: Path) -> AbstractContextManager[None]:
    """Keeps backups and erasures apart, so that no backup holds half of an erasure."""
    return exclusive(data / "upkeep.lock", "a backup or an erasure")


def leftovers(data: Path) -> list[Path]:
    """The folders of copies that a killed backup or restore has left. The caller holds `upkeep_lock`."""
    own = _scratch_prefix(Privacy(data))
    found = list(data.glob(f"{_RESTORE_PREFIX}*"))
    for folder in destinations(data):  # another machine may be at work there; earlier releases put no key in the name
        found += [*folder.glob(f"{own}*"), *folder.glob(f".backup-{'?' * 8}")]
    return found


def remove_leftovers(data: Path) -> None:
    for leftover in leftovers(data):
        shutil.rmtree(leftover, ignore_errors=True)
        if leftover.exists():
            log.warning("%s holds personal data, and cannot be deleted: delete it yourself.", leftover)


def _scratch_prefix(privacy: Privacy) -> str:
    return f".backup-{privacy.key('', '')}-"


def back_up(data: Path, models: Path, influx: str | None, folder: Path) -> Path:
    # The journal goes first: whatever it marks as delivered is then in the later copies of the other databases.
    databases = sorted(data.glob("*.sqlite"), key=lambda path: path.name != JOURNAL_FILE)
    if not databases:
        raise InputError(f"{data} holds nothing to back up: give the --data that `roadwatch serve` uses")
    make_folder(folder)
    with upkeep_lock(data), ExitStack() as stack:
        add_destination(data, folder)
        remove_leftovers(data)
        try:
            write_changes(data, folder)
            tell_backups(data)  # a disk that was away for a change may be back
        except sqlite3.Error as error:
            raise RoadwatchError(f"the console's users in {data} cannot be read: {error}") from None
        scratch = stack.enter_context(TemporaryDirectory(prefix=_scratch_prefix(Privacy(data)), dir=folder))
        taken, draft = datetime.now(UTC), Path(scratch, "draft")
        draft.touch(0o600)
        with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive, progress("Backing up", None):
            archive.writestr(MANIFEST, msgspec.json.encode(Manifest(FORMAT, taken, influx)))
            for path in databases:
                _copy_database(path, copy := Path(scratch, path.name))
                archive.write(copy, f"{DATA}/{path.name}")
                copy.unlink()
            for name in (KEY_FILE, ERASURES_FILE, DESTINATIONS_FILE):
                if (data / name).exists():
                    archive.write(data / name, f"{DATA}/{name}")
            _add_models(archive, models)
        return move_durably(draft, folder / f"roadwatch-{taken:%Y%m%dT%H%M%S.%f}Z.zip")


def _copy_database(path: Path, copy: Path) -> None:
    """Make a consistent copy, even while it is being written, without the pages of deleted rows."""
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            database.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.Error as error:
        raise RoadwatchError(f"{path} cannot be copied to {copy.parent.parent}: {error}") from None


def _add_models(archive: ZipFile, models: Path) -> None:
    # Pointers go first: a bundle is whole before any points to it. Only a retired one can vanish meanwhile.
    for pattern in ("*/[!.]*", "*/*/[!.]*"):
        for path in filter(Path.is_file, sorted(models.glob(pattern))):
            with suppress(FileNotFoundError):
                archive.write(path, f"{MODELS}/{path.relative_to(models)}")


@contextmanager
def unpacked(backup: Path, beside: Path) -> Iterator[tuple[Manifest, Path]]:
    """Yields a private, temporary folder in `beside` that holds `DATA` and `MODELS`, their checksums verified."""
    with TemporaryDirectory(prefix=_RESTORE_PREFIX, dir=beside) as scratch:
        try:
            with ZipFile(backup) as archive, progress("Unpacking", None):
                manifest = read_versioned(Path(archive.extract(MANIFEST, scratch)), Manifest, FORMAT)
                if sum(member.file_size for member in archive.infolist()) > shutil.disk_usage(scratch).free:
                    raise RoadwatchError(f"{beside} has too little room for the contents of {backup}")
                archive.getinfo(f"{DATA}/{KEY_FILE}")
                archive.extractall(scratch)
        except (BadZipFile, KeyError, EOFError, zlib.error, DamagedFileError) as error:
            raise InputError(f"{backup} is damaged, or is not a backup of roadwatch: {error}") from None
        for path in Path(scratch).rglob("*"):
            path.chmod(0o700 if path.is_dir() else 0o600)
        yield manifest, Path(scratch)
