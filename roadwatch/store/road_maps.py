"""Road networks, built once from their extracts and then shared between processes by memory map.

A network's id comes from its extract's content, so an id always means the same roads. Its folder holds one `.npy` file
for each array, and a manifest.
"""

import hashlib
import logging
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock

from roadwatch.models.roads.network import RoadArrays, RoadNetwork
from roadwatch.store.database import DamagedFileError
from roadwatch.store.files import Versioned, make_folder, move_durably, read_versioned, write_durably
from roadwatch.telemetry.errors import InputError, RoadwatchError

log = logging.getLogger(__name__)

FORMAT = 1  # part of each id, so a release that builds networks differently builds new ones beside the old
_ARRAYS = (*RoadArrays._fields, "name_bytes", "name_starts")


class _Manifest(Versioned):
    limit_tags: list[dict[str, str]]


class _Seen(Versioned):
    """Saves reading an extract through again while it stays as it was."""

    stamp: str
    network_id: str


class RoadMaps:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, extract: Path) -> str:
        """The id of the extract's network, which is built if it is new or damaged. That can take minutes."""
        stamp = _stamp(extract)
        note = self._folder / "seen" / hashlib.sha256(bytes(extract.absolute())).hexdigest()[:32]
        with suppress(RoadwatchError):
            seen = read_versioned(note, _Seen, FORMAT)
            if (seen.format, seen.stamp) == (FORMAT, stamp) and self._is_whole(seen.network_id):
                return seen.network_id
        with extract.open("rb") as file:
            network_id = f"{FORMAT}-{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}"
        with self._lock():
            if not self._is_whole(network_id):
                self._build(extract, stamp, network_id)
        write_durably(note, msgspec.json.encode(_Seen(FORMAT, stamp, network_id)))
        return network_id

    def open(self, network_id: str) -> RoadNetwork:
        folder = self._folder / network_id
        if not folder.is_dir():
            raise RoadwatchError(f"the road map {folder} is missing: it is built again from the same extract")
        manifest = read_versioned(folder / "manifest.json", _Manifest, FORMAT)
        try:
            *arrays, name_bytes, name_starts = (np.asarray(np.load(folder / f"{name}.npy", "r")) for name in _ARRAYS)
        except (OSError, ValueError, EOFError) as error:
            raise DamagedFileError(f"the road map {folder} is damaged: {error}") from None
        return RoadNetwork(network_id, RoadArrays(*arrays), name_bytes, name_starts, manifest.limit_tags)

    def keep_only(self, network_ids: Collection[str]) -> None:
        """Delete the other networks. A process that has one open can go on using it."""
        with self._lock():
            for folder in self._folder.glob("[0-9]*-*"):
                if folder.name not in network_ids:
                    shutil.rmtree(folder)

    def _lock(self) -> FileLock:
        """One process builds, and the others wait for its result."""
        make_folder(self._folder)
        return FileLock(self._folder / "lock")

    def _is_whole(self, network_id: str) -> bool:
        try:
            self.open(network_id)
        except RoadwatchError:
            return False
        return True

    def _build(self, extract: Path, stamp: str, network_id: str) -> None:
        from roadwatch.store.osm_extracts import read_extract  # which loads osmium and numba

        log.info("Building the road map from %s", extract)
        draft = self._folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)  # a build that was killed leaves one
        draft.mkdir()
        try:
            network = read_extract(extract, network_id, draft)
            if _stamp(extract) != stamp:
                raise InputError(f"{extract} changed while it was read: try again once it is complete")
            for name, array in zip(_ARRAYS, (*network.arrays, network.name_bytes, network.name_starts), strict=True):
                np.save(draft / "array.npy", array)
                move_durably(draft / "array.npy", draft / f"{name}.npy")
            write_durably(draft / "manifest.json", msgspec.json.encode(_Manifest(FORMAT, network.limit_tags)))
            shutil.rmtree(self._folder / network_id, ignore_errors=True)
            move_durably(draft, self._folder / network_id)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _stamp(extract: Path) -> str:
    """Changes whenever the file does."""
    if not extract.is_file():
        raise InputError(
            f"there is no file {extract}: the road map is an OpenStreetMap extract, such as region.osm.pbf"
        )
    status = extract.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
