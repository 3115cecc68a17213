"""Replacing the files of an earlier training run without overwriting a user's files or edits."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..errors import ToothSegError


@dataclass(frozen=True)
class OutputLedger:
    """An append-only list of the checksums of the files that a command wrote, which processes may share.

    The file at `path` has the format of `sha256sum`.
    """

    path: Path

    def validate_replaceable(self, paths: Iterable[Path]) -> None:
        """Raise `ToothSegError` if one of `paths` exists with content that the ledger does not list."""
        for path in filter(Path.exists, paths):
            # Another process records a file before it writes it, so the ledger must be read after the file.
            entry = _format_entry(path, path.read_bytes()) if path.is_file() else None
            if entry not in (self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else ()):
                raise ToothSegError(f"{path} was edited or is not from this run, so move it away or choose a new path.")

    def record_file(self, path: Path, content: bytes) -> None:
        """Allow `path` to be replaced while it has this content."""
        with self.path.open("ab") as ledger:
            ledger.write(_format_entry(path, content))

    def write_file(self, path: Path, content: bytes) -> None:
        """Record `content` and write it, after `validate_replaceable`."""
        self.validate_replaceable([path])
        self.record_file(path, content)
        write_atomically(path, content)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a reader or a crash finds either the previous content or the new content."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _format_entry(path: Path, content: bytes) -> bytes:
    return f"{hashlib.sha256(content).hexdigest()}  {path.name}\n".encode()
