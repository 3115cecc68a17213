"""The messages between Slicer and its worker process.

They travel through the worker's standard pipes, so no scan or result is written to disk. As in `multiprocessing`, the
encoding is pickle: both ends are this package, and no message is ever read from a file.
"""

import pickle
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ..core.volume import Array, Volume
from ..results.result import Result
from ..results.structure import Tooth

PICKLE_PROTOCOL = 5
# The worker writes this before its first message. Anything earlier on its output was printed during start-up.
START_MARKER = b"ToothSeg messages follow\n"


@dataclass(frozen=True, kw_only=True)
class SegmentRequest:
    """Segment `scan`. The response is a `SegmentResponse` or a `HeaderErrorResponse`."""

    scan: Volume
    model: str
    device: str
    trust_header: bool


@dataclass(frozen=True, kw_only=True)
class ToothAtPointRequest:
    """Segment the tooth at the LPS point `point_mm`, as one of `free_numbers`. The response is a `ToothResponse`."""

    scan: Volume
    model: str
    device: str
    point_mm: Array
    free_numbers: list[int]


@dataclass(frozen=True)
class DemoRequest:
    """Simulate the demo scan. The response is a `DemoResponse`."""


@dataclass(frozen=True)
class CancelRequest:
    """Stop the running job at its next progress report. There is no response."""


@dataclass(frozen=True)
class ProgressReport:
    """The running stage, and the fraction of it that is complete."""

    stage: str
    fraction: float


@dataclass(frozen=True)
class SegmentResponse:
    """Every structure that the model found."""

    result: Result


@dataclass(frozen=True)
class ToothResponse:
    """The tooth at the requested point, if there is one, and the cause of any fallback to the CPU."""

    tooth: Tooth | None
    note: str | None


@dataclass(frozen=True)
class DemoResponse:
    """The simulated scan."""

    scan: Volume


@dataclass(frozen=True)
class HeaderErrorResponse:
    """The arguments of a `HeaderError`."""

    cause: str
    axes: tuple[str, ...]


@dataclass(frozen=True)
class ErrorResponse:
    """The message of any other `ToothSegError`."""

    message: str


type Request = SegmentRequest | ToothAtPointRequest | DemoRequest | CancelRequest
type Response = SegmentResponse | ToothResponse | DemoResponse | HeaderErrorResponse | ErrorResponse


@dataclass(frozen=True)
class Envelope[Message]:
    """A message and its job. A request with a new `job_id` cancels every earlier job."""

    job_id: int
    message: Message


class _PortablePickler(pickle.Pickler):
    """Avoids NumPy's private modules, because on a Mac Slicer has NumPy 2 and the worker has NumPy 1."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, pickle.PickleBuffer(np.ascontiguousarray(value)))
        if isinstance(value, np.generic):
            return type(value.item()), (value.item(),)
        return NotImplemented


def skip_startup_output(stream: IO[bytes]) -> None:
    """Read up to the end of `START_MARKER`, or to the end of the stream."""
    for line in stream:
        if line.endswith(START_MARKER):
            return


def send_message(stream: IO[bytes], envelope: Envelope[Any]) -> None:
    """Write one message to a buffered pipe, and flush it."""
    _PortablePickler(stream, PICKLE_PROTOCOL).dump(envelope)
    stream.flush()


def receive_message(stream: IO[bytes]) -> Envelope[Any] | None:
    """Block until a message arrives. Return None once the other process has closed the pipe or exited."""
    try:
        return pickle.load(stream)
    except (EOFError, pickle.UnpicklingError):
        return None
