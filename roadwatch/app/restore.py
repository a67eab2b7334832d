"""Puts a backup in an empty data folder, less the drivers who have been erased since."""

import shutil
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from roadwatch.app.erase import at_rest, erase_series, scrub
from roadwatch.settings import Settings
from roadwatch.store.backups import DATA, MODELS, Manifest, add_destination, erasures_beside, unpacked
from roadwatch.store.journal import JOURNAL_FILE, Changes, Journal
from roadwatch.store.privacy import Privacy, read_erasures
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.errors import InputError


class Restored(NamedTuple):
    manifest: Manifest
    later_erasures: int


def restore(settings: Settings, backup: Path, none_erased_since: bool) -> Restored:
    data, models = settings.data, settings.models_folder
    with at_rest(data):
        for folder in (data, models):
            if any(path.is_file() and path.suffix != ".lock" for path in folder.rglob("*")):
                raise InputError(f"{folder} is not empty, and nothing was changed: move its contents away first")
        with unpacked(backup, data) as (manifest, scratch):
            # All is made ready aside, so that a failure leaves no erased driver in a folder that `serve` would use.
            places = {"data": scratch / DATA, "models": scratch / MODELS, "store": StoreSettings()}
            erased = _erase_again(settings.model_copy(update=places), backup.parent, none_erased_since)
            if (scratch / MODELS).exists():
                shutil.copytree(scratch / MODELS, models, dirs_exist_ok=True)
            for path in (scratch / DATA).iterdir():
                path.rename(data / path.name)
    return Restored(manifest, erased)


def _erase_again(staged: Settings, backups: Path, none_erased_since: bool) -> int:
    privacy, later = Privacy(staged.data), []
    if (listed := erasures_beside(backups, privacy)).exists():
        later = [erasure for erasure in read_erasures(listed) if erasure not in privacy.erasures]
        add_destination(staged.data, backups)
    elif not none_erased_since:
        raise InputError(
            f"{listed} is missing, so this backup could bring back erased drivers. Copy the newest such file "
            "from the folder that the backup was written to, or give --none-erased-since"
        )
    if later:
        privacy.record(later)
        scrub(staged, privacy, later)
        erase_series(staged, later)
    if (staged.data / JOURNAL_FILE).exists():
        # InfluxDB may have been restored too, from an earlier time: the worker is to erase all from it again.
        with closing(Journal(staged.data / JOURNAL_FILE)) as journal:
            journal.commit(Changes(notes={"erasures_done": 0}))
    return len(later)
