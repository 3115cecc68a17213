"""Writing a set of files, all or none, without destroying a user's edits."""

import json
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import OverwriteError
from .transaction import Transaction, get_backup_path, open_transaction

CHECKSUMS_FILE = ".toothseg-checksums.json"


@contextmanager
def stage_files(
    directory: Path,
    *,
    overwrite: bool = False,
    back_up: bool = False,
    record_checksums: bool = True,
    obsolete_names: Sequence[str] = (),
) -> Iterator[Path]:
    """Yield an empty directory to write in, and on success move its files to `directory`.

    Args:
        directory: The output directory, which is created if necessary.
        overwrite: Replace a file even if it is neither as ToothSeg wrote it nor equal to its replacement.
        back_up: Keep such a file under another name.
        record_checksums: Record the new files in a hidden file, so that a later call may replace them.
        obsolete_names: Files of an earlier call that are removed even if this call does not write them.

    Raises:
        OverwriteError: Such a file exists, and neither `overwrite` nor `back_up` is set.
    """
    with open_transaction(directory) as transaction:
        yield transaction.path
        checksums = {name: compute_checksum(transaction.path / name) for name in transaction.list_staged_files()}
        recorded = _read_checksums(directory)
        conflicts = [
            name
            for name in dict.fromkeys([*checksums, *obsolete_names])
            if (directory / name).is_file()
            and compute_checksum(directory / name) not in (checksums.get(name), recorded.get(name))
        ]
        if back_up:
            stage_backups(transaction, conflicts)
        elif conflicts and not overwrite:
            raise create_overwrite_error([directory / name for name in conflicts], "was edited or is not from ToothSeg")
        if record_checksums:
            (transaction.path / CHECKSUMS_FILE).write_text(json.dumps(recorded | checksums), encoding="utf-8")
        names = transaction.list_staged_files()
        transaction.commit_files(
            names, [name for name in dict.fromkeys([*names, *obsolete_names]) if (directory / name).is_file()]
        )


def stage_backups(transaction: Transaction, names: Sequence[str]) -> None:
    """Add a copy of each of these existing files to the transaction, under an unused name."""
    for name in names:
        path = transaction.directory / name
        backup = transaction.path / get_backup_path(path).relative_to(transaction.directory)
        backup.parent.mkdir(exist_ok=True)
        shutil.copy2(path, backup)


def create_overwrite_error(paths: Sequence[Path], predicate: str) -> OverwriteError:
    """Return an error whose message is the first path followed by `predicate`."""
    suffix = f", with {len(paths) - 1} more" if len(paths) > 1 else ""
    return OverwriteError(f"{paths[0]} {predicate} and would be lost{suffix}", tuple(paths))


def compute_checksum(path: Path) -> int:
    """Return a file's CRC-32."""
    return zlib.crc32(path.read_bytes())


def _read_checksums(directory: Path) -> dict[str, int]:
    try:
        return dict(json.loads((directory / CHECKSUMS_FILE).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}
