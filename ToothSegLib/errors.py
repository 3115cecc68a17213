"""The exceptions that are meant for users."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

OUT_OF_MEMORY_MESSAGE = "There is not enough memory, so close other programs, crop the scan or use a larger computer."
# How C++, ITK, VTK, PyTorch, zlib, the thread library and the dynamic loaders report a failed allocation.
_ALLOCATION_FAILURE_PATTERN = (
    r"bad.alloc|(failed|unable) to allocate|can(no|')t allocate memory|not enough memory|insufficient memory"
    r"|can't start new thread|failed to map segment|cannot map zero-fill pages|paging file is too small"
)


class ToothSegError(Exception):
    """An error that the user can correct. Its message is one sentence that names the cause."""


class HeaderError(ToothSegError):
    """The teeth contradict the scan's header. `axes` lists the corrections, and is empty for a wrong voxel size."""

    def __init__(self, cause: str, axes: tuple[str, ...] = ()) -> None:
        super().__init__(cause, axes)
        self.cause = cause
        self.axes = axes

    def __str__(self) -> str:
        if not self.axes:
            return f"{self.cause}, so give the true size with --spacing MM (or --trust-header if it is right)."
        return (
            f"{self.cause}, so add --axes {self.axes[0]}, or --axes {self.axes[1]} if left and right are exchanged too "
            "(or --trust-header if it is right)."
        )


class OverwriteError(ToothSegError):
    """Writing would destroy `paths`, which a user edited or created. Nothing has been changed."""

    def __init__(self, cause: str, paths: tuple[Path, ...] = ()) -> None:
        super().__init__(cause, paths)
        self.cause = cause
        self.paths = paths

    def __str__(self) -> str:
        return f"{self.cause}, so choose another output directory or add --overwrite."


class OutOfMemoryError(ToothSegError):
    """An allocation failed."""


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or any exception in its chain of causes, reports a failed allocation."""
    while error is not None:
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
            return True
        if not isinstance(error, ToothSegError) and re.search(_ALLOCATION_FAILURE_PATTERN, str(error), re.IGNORECASE):
            return True
        error = error.__cause__ or error.__context__
    return False


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Raise `OutOfMemoryError` for a failed allocation in any library, even if it was reported as another error."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) and not isinstance(error, OutOfMemoryError):
            raise OutOfMemoryError(OUT_OF_MEMORY_MESSAGE) from error
        raise
