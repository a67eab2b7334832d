"""Finds and opens the files behind a path: in folders, in zip archives, compressed or not."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from roadwatch.telemetry.errors import InputError

MAX_LINE = 1_000_000
BLOCK_CHARACTERS = 4_000_000
COMMENT_STARTS = ("#", "//", "```")

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError)


class NotTextError(InputError):
    """A file that is not text in the expected encoding."""


class File(NamedTuple):
    path: Path
    member: str | None  # within a zip archive
    size: int
    named: bool  # by the user, not just found in a folder or archive

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> PurePosixPath:
        """Without the suffix of its compression."""
        name = PurePosixPath(self.member or self.path.name)
        return name.with_suffix("") if name.suffix.lower() in _DECOMPRESSORS else name

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    @contextmanager
    def open(self, on_read: Callable[[float], None] = lambda _: None) -> Iterator[IO[bytes]]:
        """`on_read` is told how many more of `size` bytes have been read."""
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(io.BufferedReader(_ProgressFile(self.path, on_read)))
            try:
                if self.member:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    try:
                        stream = stack.enter_context(archive.open(self.member))
                    except RuntimeError as error:  # a password, or a method that Python lacks
                        raise InputError(f"{self}: {error}") from None
                if decompress := _DECOMPRESSORS.get(PurePosixPath(self.member or self.path.name).suffix.lower()):
                    stream = stack.enter_context(decompress(stream))
                yield stream
            except _DAMAGE_ERRORS as error:
                raise InputError(f"{self}: the file is damaged or cut short: {error}") from None


class _ProgressFile(io.FileIO):
    def __init__(self, path: Path, on_read: Callable[[float], None]) -> None:
        super().__init__(path)
        self._on_read = on_read

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._on_read(count)
        return count


def find_files(path: Path, named: bool = True) -> list[File]:
    """`archive.zip/member.csv` names one file in an archive."""
    if path.is_dir():
        inside = sorted(found for found in path.rglob("*") if not _is_hidden(found.relative_to(path)))
        return [file for found in inside if found.is_file() for file in find_files(found, named=False)]
    if path.exists():
        is_archive = path.suffix.lower() == ".zip"
        return _members(path, named) if is_archive else [File(path, None, path.stat().st_size, named)]
    archives = [parent for parent in path.parents if parent.suffix.lower() == ".zip" and parent.is_file()]
    for file in _members(archives[0], named) if archives else []:
        if Path(str(file)) == path:
            return [file._replace(named=named)]
    raise InputError(f"{path}: no such file or folder")


def _members(path: Path, named: bool) -> list[File]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and not _is_hidden(PurePosixPath(m.filename))]
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: the file is damaged or cut short: {error}") from None
    return [File(path, m.filename, m.compress_size, named and len(members) == 1) for m in members]


def _is_hidden(path: Path | PurePosixPath) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


def text_blocks(source: str, stream: IO[bytes], encoding: str) -> Iterator[str]:
    """The text in large pieces, with every kind of line end as a newline."""
    try:
        with io.TextIOWrapper(stream, encoding) as text:
            while block := text.read(BLOCK_CHARACTERS):
                yield block
    except UnicodeError as error:
        place = str(error)
        if isinstance(error, UnicodeDecodeError):
            place = repr(error.object[max(error.start - 20, 0) : error.end + 10])
        raise NotTextError(
            f"{source}: not {encoding.removesuffix('-sig').upper()} text, at {place}. "
            'Save it as UTF-8, or give its encoding in a map, such as encoding = "cp1252" or "utf-16"'
        ) from None
