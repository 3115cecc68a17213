"""The directories and zip archives that contain scans. Archives are read without extracting them."""

import io
import os
import posixpath
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from ..errors import ToothSegError

MAX_FILE_COUNT = 30_000
BYTES_PER_GB = 10**9
MAX_EXTRACTED_BYTES = 16 * BYTES_PER_GB
CHUNK_BYTES = 1 << 20
# Small, so that reading a DICOM header decompresses few pixels.
MEMBER_BUFFER_BYTES = 1 << 13
ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tar.gz", ".tgz", ".iso")
SYSTEM_FILE_PREFIXES = (".", "__MACOSX", "$RECYCLE", "System Volume Information")
# What reading a truncated or corrupt stream raises.
STREAM_ERRORS = (EOFError, zlib.error, zipfile.BadZipFile)


@dataclass(frozen=True)
class ArchiveMember:
    """A file in an open zip archive, with the part of `Path`'s interface that the readers use."""

    path: PurePosixPath
    archive: zipfile.ZipFile = field(repr=False)
    entries: Mapping[PurePosixPath, zipfile.ZipInfo] = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.archive.filename}/{self.path}"

    @property
    def name(self) -> str:
        """The last component of the path."""
        return self.path.name

    @property
    def parent(self) -> PurePosixPath:
        """The directory within the archive."""
        return self.path.parent

    def is_file(self) -> bool:
        """Return whether the archive has this member."""
        return self.path in self.entries

    def open(self, mode: Literal["rb"]) -> io.BufferedReader:
        """Open a stream that verifies the member's CRC when it is read to its end."""
        return io.BufferedReader(_MemberStream(self.archive, self.entries[self.path]), MEMBER_BUFFER_BYTES)


type SourceFile = Path | ArchiveMember


class _MemberStream(io.RawIOBase):
    """Seeks by reading, because `ZipExtFile.seek` disables the CRC check of an uncompressed member."""

    name = ""
    _stream: Any = None
    _offset = 0

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._archive = archive
        self._entry = entry
        self._rewind_stream()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(min(len(buffer), CHUNK_BYTES))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._offset, io.SEEK_END: self._entry.file_size}[whence]
        if target < self._offset:
            self._rewind_stream()
        while data := self._stream.read(min(target - self._offset, CHUNK_BYTES)):
            self._offset += len(data)
        return self._offset

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        super().close()

    def _rewind_stream(self) -> None:
        if self._stream:
            self._stream.close()
        self._offset = 0
        try:
            self._stream = self._archive.open(self._entry)
        except RuntimeError as error:
            raise ToothSegError(
                f"{self._archive.filename} has a password or an unsupported compression, so unpack it first."
            ) from error


def read_to_end(stream: io.BufferedReader) -> None:
    """Discard the remainder of `stream`, which makes it verify its checksum."""
    while stream.read(CHUNK_BYTES):
        pass


def get_file_size(file: SourceFile) -> int:
    """Return the size in bytes, after extraction for an archive member."""
    return file.stat().st_size if isinstance(file, Path) else file.entries[file.path].file_size


def resolve_sibling(file: SourceFile, relative_path: str) -> SourceFile:
    """Resolve `relative_path` against the directory of `file`. The result may not exist."""
    if isinstance(file, Path):
        return file.parent / relative_path
    return replace(file, path=_normalise_member_path(f"{file.parent}/{relative_path}"))


def is_system_file(name: str) -> bool:
    """Return whether `name` is hidden, or is metadata that an operating system created."""
    return name.startswith(SYSTEM_FILE_PREFIXES) and "\\" not in name


def list_files(directory: Path, *, recursive: bool = True) -> list[Path]:
    """List the regular files in `directory` in sorted order, without system files."""
    # `os.walk` would take a directory without read permission for an empty one.
    os.scandir(directory).close()
    paths: list[Path] = []
    for parent, directory_names, file_names in os.walk(directory):
        directory_names[:] = [name for name in directory_names if recursive and not is_system_file(name)]
        _validate_file_count(directory, len(paths) + len(file_names))
        paths += [path for name in file_names if not is_system_file(name) and (path := Path(parent, name)).is_file()]
    return sorted(paths)


@contextmanager
def open_archive(path: Path) -> Iterator[list[ArchiveMember]]:
    """Yield the files of a zip archive in sorted order, without system files."""
    try:
        archive = zipfile.ZipFile(path)
    except (*STREAM_ERRORS, UnicodeError, NotImplementedError) as error:
        raise ToothSegError(f"{path} is cut short, damaged or not a zip file.") from error
    with archive:
        _validate_file_count(path, len(archive.infolist()))
        if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_EXTRACTED_BYTES:
            raise ToothSegError(
                f"{path} unpacks to {size / BYTES_PER_GB:.0f} GB, past the limit of "
                f"{MAX_EXTRACTED_BYTES // BYTES_PER_GB} GB."
            )
        entries = {
            _normalise_member_path(entry.filename): entry
            for entry in archive.infolist()
            if not entry.filename.endswith(("/", "\\"))
        }
        yield [
            ArchiveMember(name, archive, entries)
            for name in sorted(entries)
            if not any(map(is_system_file, name.parts))
        ]


def _normalise_member_path(name: str) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath("/" + name.replace("\\", "/").lstrip("/")).lstrip("/"))


def _validate_file_count(path: Path, file_count: int) -> None:
    if file_count > MAX_FILE_COUNT:
        raise ToothSegError(
            f"{path} holds more than the limit of {MAX_FILE_COUNT:,} files, so give the directory of one scan."
        )
