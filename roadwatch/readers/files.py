"""Finds and opens the files behind a path: in folders, in zip archives, compressed or not."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from roadwatch.telemetry.errors import InputError

MAX_LINE = 1_000_000
MAX_BAD_ROWS = 1_000_000  # once so many are most of the rows so far, a file is refused without reading on
BLOCK_CHARACTERS = 4_000_000
# A compressed file may unpack to this size, or to this many times its own. Telemetry packs to about a tenth.
UNPACKED_BYTES, MAX_RATIO = 100_000_000, 200
COMMENT_STARTS = ("#", "//", "```")

_SCAN_BYTES = 1 << 20
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError)


class NotTextError(InputError):
    """A file that is not text in the expected encoding."""


class File(NamedTuple):
    path: Path
    member: str | None  # within a zip archive
    size: int
    named: bool  # by the user, not just found in a folder or archive
    siblings: int = 1  # the files in its archive, which share one allowance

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

    @property
    def max_unpacked(self) -> int:
        return max(UNPACKED_BYTES // self.siblings, MAX_RATIO * self.size)

    def check_unpacked(self, size: int) -> None:
        if size > self.max_unpacked:
            raise InputError(
                f"{self}: it unpacks to over {self.max_unpacked:,} bytes, and over {MAX_RATIO} times its size. "
                "If it is sound, unpack it or save it as plain CSV"
            )

    @contextmanager
    def open(self, on_read: Callable[[float], None] = lambda _: None) -> Iterator[IO[bytes]]:
        """`on_read` is told how many more of `size` bytes have been read."""
        packed = _ProgressFile(self.path, on_read)
        with self._unpacked(packed) as stream:
            is_packed = self.member or self.path.suffix.lower() in _DECOMPRESSORS
            yield io.BufferedReader(_LimitedStream(stream, packed, self.measure)) if is_packed else stream

    def measure(self) -> None:
        """Unpack the file without parsing or keeping it, which is quick, and refuse it if it is over the limit."""
        with self._unpacked(io.FileIO(self.path)) as stream:
            while stream.read(_SCAN_BYTES):
                self.check_unpacked(stream.tell())

    @contextmanager
    def _unpacked(self, packed: io.FileIO) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(io.BufferedReader(packed))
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
        self._on_read, self.bytes_read = on_read, 0

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._on_read(count)
        self.bytes_read += count
        return count


class _LimitedStream(io.RawIOBase):
    """Has the whole file measured once it unpacks to more than the ratio allows. An ordinary file never is."""

    def __init__(self, stream: IO[bytes], packed: _ProgressFile, measure: Callable[[], None]) -> None:
        self._stream, self._packed, self._measure = stream, packed, cache(measure)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._measure()  # a seek unpacks all that it passes
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        if self._stream.tell() > MAX_RATIO * self._packed.bytes_read:
            self._measure()
        buffer[: len(data)] = data
        return len(data)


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
    return [File(path, m.filename, m.compress_size, named and len(members) == 1, len(members)) for m in members]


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
