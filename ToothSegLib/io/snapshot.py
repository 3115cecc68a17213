"""Displaying an unchanged copy of a directory at its path while the directory itself is modified."""

import ctypes
import errno
import os
import shutil
import sys
from pathlib import Path

_AT_FDCWD = -100
# RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_EXCHANGE_FLAG = 2


def exchange_directories(first: Path, second: Path) -> None:
    """Exchange two directories' paths atomically. Raises OSError where the system or file system cannot."""
    library = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None
    if sys.platform == "darwin" and library:
        status = library.renamex_np(bytes(first), bytes(second), _EXCHANGE_FLAG)
    elif library and hasattr(library, "renameat2"):
        status = library.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _EXCHANGE_FLAG)
    else:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def link_tree(source: Path, target: Path, excluded_name: str) -> None:
    """Recreate the tree `source` at `target` with hard links, without the entries called `excluded_name`."""
    target.mkdir(exist_ok=True)
    shutil.copymode(source, target)
    for path in list(source.iterdir()):
        if path.is_symlink() or not path.is_dir():
            os.link(path, target / path.name, follow_symlinks=False)
        elif path.name != excluded_name:
            link_tree(path, target / path.name, excluded_name)
