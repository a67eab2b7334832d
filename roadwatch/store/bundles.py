"""Model bundles on disk: `<root>/<kind>/<id>/`, and a pointer file to the live one."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import get_args

import msgspec

from roadwatch.models.bundle import Bundle, BundleKind
from roadwatch.store.database import DamagedFileError
from roadwatch.store.files import Versioned, read_versioned, write_durably
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Score, Training

FORMAT = 1
MANIFEST = "manifest.json"
HISTORY_KEPT = 10


class _Manifest(Versioned):
    kind: BundleKind
    trained_from: datetime
    trained_until: datetime
    scores: list[Score]
    sha256: dict[str, str]


class _Pointer(Versioned):
    history: list[str]  # the live bundle is the last


class _Note(Versioned):
    training: Training


def save_bundle(bundle: Bundle, folder: Path) -> None:
    for name, content in bundle.files.items():
        write_durably(folder / name, content)
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in bundle.files.items()}
    manifest = _Manifest(FORMAT, bundle.kind, bundle.trained_from, bundle.trained_until, bundle.scores, digests)
    write_durably(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))


def load_bundle(folder: Path) -> Bundle:
    manifest = read_versioned(folder / MANIFEST, _Manifest, FORMAT)
    files = {}
    for name, digest in manifest.sha256.items():
        path = folder / Path(name).name
        files[name] = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(files[name]).hexdigest() != digest:
            raise DamagedFileError(f"{path} is damaged or missing: train again, or run `roadwatch models rollback`")
    return Bundle(manifest.kind, manifest.trained_from, manifest.trained_until, manifest.scores, files)


def _version_of(path: Path) -> tuple[int, int] | None:
    """Each write makes a new file. File times are too coarse to tell two quick writes apart."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


class Bundles:
    """A group uses its own live bundle if it has one, and else the one promoted for all groups (group None)."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, kind: BundleKind, bundle_id: str) -> Path:
        return self.root / kind / bundle_id

    def history(self, kind: BundleKind, group: str | None) -> list[str]:
        pointer = self._pointer(kind, group)
        return read_versioned(pointer, _Pointer, FORMAT).history if pointer.exists() else []

    def groups(self, kind: BundleKind) -> list[str]:
        """The groups that have a pointer of their own."""
        return sorted(pointer.name.split(".")[1] for pointer in (self.root / kind).glob("live.*.json"))

    def pointers(self) -> list[tuple[BundleKind, str | None]]:
        """Every kind and group that may have a live bundle."""
        return [(kind, group) for kind in get_args(BundleKind) for group in (None, *self.groups(kind))]

    def live_id(self, kind: BundleKind, group: str | None) -> str | None:
        history = self.history(kind, group) or self.history(kind, None)
        return history[-1] if history else None

    def live(self, kind: BundleKind, group: str | None) -> Bundle | None:
        bundle_id = self.live_id(kind, group)
        return load_bundle(self.folder(kind, bundle_id)) if bundle_id else None

    def promote(self, bundle: Bundle, group: str | None = None) -> Path:
        folder = self.folder(bundle.kind, bundle.id)
        save_bundle(bundle, folder)
        history = [*(earlier for earlier in self.history(bundle.kind, group) if earlier != bundle.id), bundle.id]
        self._point(bundle.kind, group, history[-HISTORY_KEPT:])
        in_use = {kept for owner in (None, *self.groups(bundle.kind)) for kept in self.history(bundle.kind, owner)}
        for retired in set(history) - in_use:
            shutil.rmtree(self.folder(bundle.kind, retired), ignore_errors=True)
        return folder

    def roll_back(self, kind: BundleKind, group: str | None) -> str | None:
        """Returns the id of the bundle that is live now, or None for the built-in default."""
        history = self.history(kind, group)
        if not history:
            raise InputError(
                f"no {kind} bundle is live for {f'group {group}' if group else 'all groups'} in {self.root}"
            )
        self._point(kind, group, history[:-1])
        return self.live_id(kind, group)

    def mark_due(self, kind: BundleKind, group: str) -> None:
        """Asks the trainer, which may be another process, to retrain."""
        write_durably(self.root / kind / f"due.{group}", b"")

    def due(self, kind: BundleKind) -> list[str]:
        return sorted(marker.suffix[1:] for marker in (self.root / kind).glob("due.*"))

    @contextmanager
    def answering(self, kind: BundleKind, group: str) -> Iterator[None]:
        """Clears a request once it is answered. One that is made meanwhile stands, since it is about newer data."""
        marker = self.root / kind / f"due.{group}"
        asked = _version_of(marker)
        yield
        if _version_of(marker) == asked:
            marker.unlink(missing_ok=True)

    def note_training(self, training: Training) -> None:
        write_durably(self._note(training.kind, training.group), msgspec.json.encode(_Note(FORMAT, training)))

    def last_training(self, kind: BundleKind, group: str) -> Training | None:
        note = self._note(kind, group)
        return read_versioned(note, _Note, FORMAT).training if note.exists() else None

    def _note(self, kind: BundleKind, group: str) -> Path:
        return self.root / kind / f"training.{group}.json"

    def _pointer(self, kind: BundleKind, group: str | None) -> Path:
        return self.root / kind / (f"live.{group}.json" if group else "live.json")

    def _point(self, kind: BundleKind, group: str | None, history: list[str]) -> None:
        write_durably(self._pointer(kind, group), msgspec.json.encode(_Pointer(FORMAT, history)))
