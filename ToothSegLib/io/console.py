"""The process's standard error stream: silencing libraries, and the log of `--verbose`."""

import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STDERR_DESCRIPTOR = 2
LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"

package_logger = logging.getLogger(__name__.partition(".")[0])


@contextmanager
def silence_stderr() -> Iterator[None]:
    """Discard what C libraries print beneath `sys.stderr`, such as ITK's lines about a bad file."""
    saved_descriptor = os.dup(STDERR_DESCRIPTOR)
    with Path(os.devnull).open("wb") as null_device:
        os.dup2(null_device.fileno(), STDERR_DESCRIPTOR)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, STDERR_DESCRIPTOR)
        os.close(saved_descriptor)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print ToothSeg's log, and no library's, through a descriptor that `silence_stderr` does not affect."""
    previous_level = package_logger.level
    with os.fdopen(os.dup(STDERR_DESCRIPTOR), "w", errors="backslashreplace") as stream:
        handler = logging.StreamHandler(stream)
        handler.setFormatter(logging.Formatter(LOG_FORMAT))
        package_logger.addHandler(handler)
        package_logger.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            package_logger.removeHandler(handler)
            package_logger.setLevel(previous_level)


def format_anonymous_traceback(error: BaseException | None) -> str:
    """Return the types and frames of an exception and its causes. Messages and paths may name a patient."""
    lines: list[str] = []
    while error is not None:
        lines.append(f"{'caused by ' if lines else ''}{type(error).__name__}")
        lines += [
            f"  {frame.f_globals.get('__name__')}:{line_number} in {frame.f_code.co_name}"
            for frame, line_number in traceback.walk_tb(error.__traceback__)
        ]
        error = error.__cause__ or error.__context__
    return "\n".join(lines)
