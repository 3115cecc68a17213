"""The process that runs the networks for Slicer. It keeps the model loaded until its standard input closes."""

import os
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import IO

from ..core.validation import validate_scan
from ..errors import HeaderError, ToothSegError
from ..io.worker_messages import (
    START_MARKER,
    CancelRequest,
    DemoRequest,
    DemoResponse,
    Envelope,
    ErrorResponse,
    HeaderErrorResponse,
    ProgressReport,
    Request,
    Response,
    SegmentRequest,
    SegmentResponse,
    ToothAtPointRequest,
    ToothResponse,
    receive_message,
    send_message,
)
from ..progress import StageTimer

STDIN = 0
STDOUT = 1
STDERR = 2


class _JobCancelledError(Exception):
    pass


def serve_requests() -> None:
    """Handle the requests on standard input, one at a time, and respond on standard output."""
    # Private descriptors keep libraries that print, or that inspect standard input, away from the messages.
    input_stream = os.fdopen(os.dup(STDIN), "rb")
    output_stream = os.fdopen(os.dup(STDOUT), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), STDIN)
    os.dup2(STDERR, STDOUT)
    output_stream.write(START_MARKER)
    requests: SimpleQueue[Envelope[Request]] = SimpleQueue()
    Thread(target=_receive_requests, args=(input_stream, requests), daemon=True).start()

    def report_progress(job_id: int, stage: str, fraction: float) -> None:
        if not requests.empty():
            raise _JobCancelledError
        send_message(output_stream, Envelope(job_id, ProgressReport(stage, fraction)))

    def run_job(job: Envelope[Request]) -> None:
        if not isinstance(job.message, CancelRequest):
            response = _handle_request(job.message, StageTimer(partial(report_progress, job.job_id)))
            send_message(output_stream, Envelope(job.job_id, response))

    while True:
        with suppress(_JobCancelledError):
            run_job(requests.get())


def _receive_requests(stream: IO[bytes], requests: SimpleQueue[Envelope[Request]]) -> None:
    while envelope := receive_message(stream):
        requests.put(envelope)
        # The scan's memory must be released when its job ends.
        del envelope
    # Slicer has exited, so no running job is needed.
    os._exit(0)


def _handle_request(request: SegmentRequest | ToothAtPointRequest | DemoRequest, progress: StageTimer) -> Response:
    try:
        return _simulate_demo(progress) if isinstance(request, DemoRequest) else _run_model(request, progress)
    except HeaderError as error:
        return HeaderErrorResponse(error.cause, error.axes)
    except ToothSegError as error:
        return ErrorResponse(str(error))


def _simulate_demo(progress: StageTimer) -> DemoResponse:
    progress("Simulating a scan", 0)
    from ..simulation.demo import simulate_demo_scan

    return DemoResponse(simulate_demo_scan()[0])


def _run_model(request: SegmentRequest | ToothAtPointRequest, progress: StageTimer) -> Response:
    progress("Loading the model", 0)
    scan = validate_scan(request.scan)
    # PyTorch is imported after the reader thread has started, so that a closed pipe ends the process at once.
    from ..inference.models import load_model
    from ..pipeline import segment_tooth_at, segment_volume

    model = load_model(request.model, request.device)
    if isinstance(request, SegmentRequest):
        return SegmentResponse(segment_volume(scan, model, progress, trust_header=request.trust_header))
    progress("Outlining the tooth", 0)
    tooth = segment_tooth_at(scan, model, request.point_mm, request.free_numbers)
    return ToothResponse(tooth, model.note)
