"""Replacing a set of files in a directory: all of them or none, even if the process is killed.

New files are written to a hidden staging directory. A commit writes a journal, moves the previous files aside and moves
the new ones in. Until the last one has moved, recovery rolls back.

If the directory holds nothing else, a snapshot occupies its path during the commit, so that no reader ever sees a
partial set. The directory itself then returns, so a shell's working directory and any permissions stay valid.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from ..errors import ToothSegError
from .locking import LOCK_FILE, lock_directory
from .snapshot import exchange_directories, link_tree

STAGING_DIRECTORY = ".toothseg-unfinished"
JOURNAL_FILE = "journal.json"
# A reader creates no lock file in a directory that has neither a result nor a writer.
LOCKED_SUFFIXES = ("report.json", LOCK_FILE, STAGING_DIRECTORY)

# A file's size and modification time, which renaming and linking preserve.
type Signature = list[int]
# The signatures of the "old" and the "new" files, by relative path, in the order of moving.
type Journal = dict[str, dict[str, Signature]]

logger = logging.getLogger(__name__)


class Transaction:
    """One replacement in a locked directory. `path` is where the new files are to be written."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / STAGING_DIRECTORY / "new"
        self._snapshot = directory.parent / f".{directory.name}.toothseg-snapshot"

    def list_staged_files(self) -> list[str]:
        """Return the relative paths of the new files, sorted."""
        return sorted(_iter_files(self.path))

    def commit_files(self, new_names: Sequence[str], old_names: Sequence[str]) -> None:
        """Remove the files `old_names` and install the staged files `new_names`, both in the given order."""
        for name in new_names:
            if (self.directory / name).is_dir():
                raise ToothSegError(f"Cannot write {self.directory / name}, because a directory has that name.")
        if len({*new_names, *old_names}) == len(new_names) == 1:
            _move_file(self.path / new_names[0], self.directory / new_names[0], self.directory / new_names[0])
            return
        journal = {
            "old": {name: _get_signature(self.directory / name) for name in old_names},
            "new": {name: _get_signature(self.path / name) for name in new_names},
        }
        unfinished_journal = self.path.with_name("journal.partial")
        unfinished_journal.write_text(json.dumps(journal), encoding="utf-8")
        unfinished_journal.replace(self.path.with_name(JOURNAL_FILE))
        is_hidden = self._show_snapshot(old_names)
        root = self._snapshot if is_hidden else self.directory
        for name in old_names:
            _move_file(root / name, root / STAGING_DIRECTORY / "old" / name, self.directory / name)
        for name in new_names:
            _move_file(root / STAGING_DIRECTORY / "new" / name, root / name, self.directory / name)
        _remove_empty_parents(root, old_names)
        if is_hidden:
            exchange_directories(self.directory, self._snapshot)

    def recover_directory(self) -> None:
        """Roll back any incomplete commit, and remove the temporary files. An interrupted call can be repeated."""
        if os.path.lexists(self._snapshot):
            self._remove_snapshot()
        journal = _read_journal(self.directory)
        if any((self.path / name).exists() for name in journal["new"]):
            logger.info("Rolling back an incomplete replacement of %d files", len(journal["old"]))
            self._roll_back(journal)
        self.path.with_name(JOURNAL_FILE).unlink(missing_ok=True)
        shutil.rmtree(self.path.parent, ignore_errors=True)

    def _show_snapshot(self, old_names: Sequence[str]) -> bool:
        expected_names = {*old_names, LOCK_FILE}
        try:
            # After a kill, a command in that working directory could not find the snapshot.
            if Path.cwd().is_relative_to(self.directory) or not expected_names.issuperset(_iter_files(self.directory)):
                return False
            link_tree(self.directory, self._snapshot, STAGING_DIRECTORY)
            exchange_directories(self.directory, self._snapshot)
        except OSError as error:
            logger.debug("Replacing files without a snapshot (errno %s)", error.errno)
            return False
        return True

    def _remove_snapshot(self) -> None:
        """Keep the state that the directory's path shows, and restore the original directory if it is hidden."""
        is_original_hidden = (self._snapshot / STAGING_DIRECTORY).exists()
        journal = _read_journal(self._snapshot if is_original_hidden else self.directory)
        self._empty_snapshot(journal)
        if is_original_hidden:
            (self._snapshot / STAGING_DIRECTORY / JOURNAL_FILE).unlink(missing_ok=True)
            shutil.rmtree(self._snapshot / STAGING_DIRECTORY)
            with suppress(OSError):
                link_tree(self.directory, self._snapshot, STAGING_DIRECTORY)
                exchange_directories(self.directory, self._snapshot)
            self._empty_snapshot(journal)
        shutil.rmtree(self._snapshot)

    def _empty_snapshot(self, journal: Journal) -> None:
        """Delete the hidden files that are links or in the journal. A user wrote any other, so move it into view."""
        for name in list(_iter_files(self._snapshot)):
            hidden = self._snapshot / name
            visible = self.directory / name
            is_linked = os.path.lexists(visible) and os.path.samestat(hidden.lstat(), visible.lstat())
            if (
                is_linked
                or name == LOCK_FILE
                or _get_signature(hidden) in [part.get(name) for part in journal.values()]
            ):
                hidden.unlink()
            else:
                _move_file(hidden, get_backup_path(visible) if os.path.lexists(visible) else visible, visible)
            _remove_empty_parents(self._snapshot, [name])

    def _roll_back(self, journal: Journal) -> None:
        for name, signature in reversed(journal["new"].items()):
            path = self.directory / name
            if os.path.lexists(path) and not (self.path / name).exists() and _get_signature(path) == signature:
                _move_file(path, self.path / name, path)
        for name in reversed(journal["old"]):
            path = self.directory / name
            if os.path.lexists(previous := self.path.with_name("old") / name):
                # A user has edited or created this file since the interruption.
                if os.path.lexists(path):
                    _move_file(path, get_backup_path(path), path)
                _move_file(previous, path, path)
        _remove_empty_parents(self.directory, journal["new"])


@contextmanager
def open_transaction(directory: Path) -> Iterator[Transaction]:
    """Lock `directory` and yield a transaction. Without a complete commit, the directory stays as it was."""
    transaction = Transaction(directory.resolve())
    created = [path for path in (transaction.directory, *transaction.directory.parents) if not os.path.lexists(path)]
    try:
        with lock_directory(transaction.directory):
            transaction.recover_directory()
            try:
                transaction.path.mkdir(parents=True, exist_ok=True)
                yield transaction
            finally:
                transaction.recover_directory()
    except OSError as error:
        raise ToothSegError(f"Cannot write to {directory}: {error.strerror or error}.") from error
    finally:
        for path in created:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def lock_for_reading(directory: Path) -> Iterator[None]:
    """Wait for any writer, and recover from an interrupted one. A read-only directory is read without a lock."""
    transaction = Transaction(directory.resolve())
    with ExitStack() as stack:
        # Only creating the lock tells whether that is possible: `os.access` ignores Windows permissions and quotas.
        with suppress(OSError):
            if any(path.name.endswith(LOCKED_SUFFIXES) for path in directory.iterdir()):
                stack.enter_context(lock_directory(transaction.directory))
                transaction.recover_directory()
        yield


def get_backup_path(path: Path) -> Path:
    """Return an unused path beside `path`, such as "edited-1.teeth.csv"."""
    candidates = (path.with_name(f"edited-{number}.{path.name}") for number in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _iter_files(root: Path, prefix: str = "") -> Iterator[str]:
    """Yield the relative path of every file and symbolic link outside the staging directory."""
    for path in list(root.iterdir()):
        if path.is_symlink() or not path.is_dir():
            yield prefix + path.name
        elif path.name != STAGING_DIRECTORY:
            yield from _iter_files(path, f"{prefix}{path.name}/")


def _get_signature(path: Path) -> Signature:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]


def _read_journal(root: Path) -> Journal:
    path = root / STAGING_DIRECTORY / JOURNAL_FILE
    journal = json.loads(path.read_bytes()) if path.exists() else {"old": {}, "new": {}}
    if any(Path(name).anchor or ".." in Path(name).parts for part in journal.values() for name in part):
        raise ToothSegError(f"{path} lists files outside its directory, so delete {path.parent}.")
    return journal


def _move_file(source: Path, target: Path, displayed_path: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    except PermissionError as error:
        raise ToothSegError(
            f"Cannot replace {displayed_path}, which is locked or read-only, so close it in any other program."
        ) from error


def _remove_empty_parents(root: Path, names: Iterable[str]) -> None:
    for parent in {Path(name).parent for name in names} - {Path()}:
        with suppress(OSError):
            (root / parent).rmdir()
