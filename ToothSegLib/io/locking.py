"""A lock on a directory, which the operating system releases when its process ends."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import ToothSegError

LOCK_FILE = ".toothseg-lock"
TIMEOUT_SECONDS = 300
POLL_INTERVAL_SECONDS = 0.02

# Slicer's Python has no `filelock`.
if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> bool:
        with suppress(PermissionError):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return True
        return False

    def _release_lock(descriptor: int, path: Path) -> None:
        # Windows deletes only a file that no process has open.
        os.close(descriptor)
        with suppress(OSError):
            path.unlink()

else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def _release_lock(descriptor: int, path: Path) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` if necessary, and exclude every other process and thread that locks it. Not reentrant."""
    path = directory / LOCK_FILE
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (descriptor := _open_locked(path)) is None:
        if time.monotonic() > deadline:
            raise ToothSegError(f"Another ToothSeg run has locked {directory} for over {TIMEOUT_SECONDS} s.")
        time.sleep(POLL_INTERVAL_SECONDS)
    try:
        yield
    finally:
        _release_lock(descriptor, path)


def _open_locked(path: Path) -> int | None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except FileNotFoundError:
        # A failed run has just removed the empty directory that it created.
        if path.parent.exists():
            raise
        return None
    # The previous holder may have deleted the file between opening and locking.
    with suppress(FileNotFoundError):
        if _try_lock(descriptor) and os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None
