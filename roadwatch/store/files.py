"""Small files that are replaced whole."""

import os
import secrets
from pathlib import Path
from typing import TypeVar

import msgspec

from roadwatch.store.database import DamagedFileError
from roadwatch.telemetry.errors import RoadwatchError


class Versioned(msgspec.Struct):
    format: int


_Shape = TypeVar("_Shape", bound=Versioned)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Creates a private folder, and any parents, whose names survive a power cut."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    for each in missing:
        _sync(each.parent)


def move_durably(source: Path, target: Path) -> Path:
    """Renames a file into place. Without the two syncs, a power cut could leave it empty, or undo the move."""
    _sync(source)
    source.replace(target)
    _sync(target.parent)
    return target


def write_durably(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Readers see the old content or the new, whenever the writer dies."""
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    draft.touch(mode)
    try:
        draft.write_bytes(content)
        move_durably(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def read_versioned(path: Path, shape: type[_Shape], newest_format: int) -> _Shape:
    try:
        content = path.read_bytes()
        if (found := msgspec.json.decode(content, type=Versioned).format) > newest_format:
            raise RoadwatchError(f"{path} has format {found}, from a newer roadwatch: upgrade to open it")
        return msgspec.json.decode(content, type=shape)
    except (OSError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged: {error}") from None
