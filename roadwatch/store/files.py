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


def write_durably(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Readers see the old content or the new, whenever the writer dies."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    draft.touch(mode)
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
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
