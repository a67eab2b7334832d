"""Puts a backup in an empty data folder, less the drivers, users and tokens that have been removed since."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from roadwatch.app.erase import at_rest, erase_series, scrub
from roadwatch.settings import Settings
from roadwatch.store.backups import DATA, MODELS, Manifest, unpacked
from roadwatch.store.files import move_durably, write_durably
from roadwatch.store.journal import JOURNAL_FILE, Changes, Journal
from roadwatch.store.later_changes import LaterChanges, add_destination, changes_file, read_changes, restore_access
from roadwatch.store.privacy import Erasure, Privacy
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.errors import InputError


class Restored(NamedTuple):
    manifest: Manifest
    later_erasures: int
    changes: LaterChanges | None  # None if the backup was restored without them


def restore(settings: Settings, backup: Path, none_erased_since: bool) -> Restored:
    data, models = settings.data, settings.models_folder
    with at_rest(data):
        for folder in (data, models):
            if any(path.is_file() and path.suffix != ".lock" for path in folder.rglob("*")):
                raise InputError(f"{folder} is not empty, and nothing was changed: move its contents away first")
        with unpacked(backup, data) as (manifest, scratch):
            # All is made ready aside, so that a failure leaves no erased driver in a folder that `serve` would use.
            places = {"data": scratch / DATA, "models": scratch / MODELS, "store": StoreSettings()}
            staged = settings.model_copy(update=places)
            changes = _later_changes(staged.data, backup.parent, none_erased_since)
            erased = _erase_again(staged, changes.erasures if changes else [])
            restore_access(staged.data, changes)
            for path in filter(Path.is_file, (scratch / MODELS).rglob("*")):  # they may go to another disk
                write_durably(models / path.relative_to(scratch / MODELS), path.read_bytes(), mode=0o600)
            for path in sorted(staged.data.iterdir()):
                move_durably(path, data / path.name)
    return Restored(manifest, erased, changes)


def _later_changes(staged: Path, backups: Path, none_erased_since: bool) -> LaterChanges | None:
    if (file := changes_file(backups, Privacy(staged))).exists():
        add_destination(staged, backups)
        return read_changes(file)
    if not none_erased_since:
        raise InputError(
            f"{file} is missing, so this backup could bring back erased drivers. Copy the newest such file "
            "from the folder that the backup was written to, or give --none-erased-since"
        )
    return None


def _erase_again(staged: Settings, erasures: list[Erasure]) -> int:
    privacy = Privacy(staged.data)
    later = [erasure for erasure in erasures if erasure not in privacy.erasures]
    if later:
        privacy.record(later)
        scrub(staged, privacy, later)
        erase_series(staged, later, whatever_the_date=True)
    if (staged.data / JOURNAL_FILE).exists():
        # InfluxDB may have been restored too, from an earlier time: the worker is to erase all from it again.
        with closing(Journal(staged.data / JOURNAL_FILE)) as journal:
            journal.commit(Changes(notes={"erasures_done": 0}))
    return len(later)
