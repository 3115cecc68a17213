"""The handle on the worker process, which keeps PyTorch, and its crashes, out of Slicer."""

import logging
import shutil
import subprocess
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from slicer.i18n import tr as _

from ..errors import HeaderError, ToothSegError
from ..io.worker_messages import (
    CancelRequest,
    Envelope,
    ErrorResponse,
    HeaderErrorResponse,
    ProgressReport,
    Request,
    Response,
    receive_message,
    send_message,
    skip_startup_output,
)

logger = logging.getLogger(__name__)

LIBRARY_PARENT = Path(__file__).resolve().parents[2]
# Slicer's launcher overrides PYTHONPATH, so the worker receives its search path as arguments.
BOOTSTRAP = (
    "import sys; sys.path[:0] = sys.argv[1:]; from ToothSegLib.cli.worker import serve_requests; serve_requests()"
)
# Slicer's main thread may hold the GIL while idle, so it waits this long to let the pipe threads run.
THREAD_WAIT_SECONDS = 0.01
MAX_STDERR_LINE_COUNT = 500


class WorkerProcess:
    """A running worker, and the threads that serve its pipes.

    Attributes:
        messages: What the worker has sent, followed by None once it has exited.
    """

    def __init__(self, searchPath: list[Path]) -> None:
        command = [shutil.which("PythonSlicer") or sys.executable, "-c", BOOTSTRAP, *map(str, searchPath)]
        self.popen = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self.messages: SimpleQueue[Envelope[Response | ProgressReport] | None] = SimpleQueue()
        self._stderrLines: deque[bytes] = deque(maxlen=MAX_STDERR_LINE_COUNT)
        self._writer = ThreadPoolExecutor(1)
        self._stderrReader = Thread(target=self._readStderr, daemon=True)
        self._stderrReader.start()
        Thread(target=self._readMessages, daemon=True).start()

    def sendRequest(self, envelope: Envelope[Request]) -> None:
        """Start writing a request. A large one is completed in the background."""
        wait([self._writer.submit(self._writeRequest, envelope)], THREAD_WAIT_SECONDS)

    def close(self) -> None:
        """Close the worker's input, which ends it. Killing PythonSlicer would leave its interpreter running."""
        wait([self._writer.submit(self._closeInput)], THREAD_WAIT_SECONDS)
        self._writer.shutdown(wait=False)

    def describeExit(self) -> str:
        """Return the message for a worker that has exited during a job."""
        status = self.popen.poll()
        logger.error("The worker exited with status %s.", status)
        stderr = b"".join(self._stderrLines).decode(errors="replace").strip()
        if "Traceback" not in stderr:
            return _(
                "The worker was stopped (status {status}). Memory may be short: close other programs and try again."
            ).format(status=status)
        cause = stderr.splitlines()[-1]
        if cause.startswith(("ImportError", "ModuleNotFoundError")):
            return _("The worker's packages are damaged ({cause}). See Troubleshooting in the guide.").format(
                cause=cause
            )
        return _("The worker failed ({cause}). Try again on the CPU, or with a region of interest.").format(cause=cause)

    def _writeRequest(self, envelope: Envelope[Request]) -> None:
        assert self.popen.stdin
        try:
            send_message(self.popen.stdin, envelope)
        except (OSError, MemoryError):
            # A partial message is unrecoverable. The worker exits, and the job reports that.
            self._closeInput()

    def _closeInput(self) -> None:
        assert self.popen.stdin
        with suppress(OSError):
            self.popen.stdin.close()

    def _readStderr(self) -> None:
        assert self.popen.stderr
        with self.popen.stderr as stream:
            self._stderrLines.extend(stream)

    def _readMessages(self) -> None:
        assert self.popen.stdout
        try:
            with self.popen.stdout as stream:
                skip_startup_output(stream)
                while envelope := receive_message(stream):
                    self.messages.put(envelope)
        finally:
            self._closeInput()
            self._stderrReader.join()
            self.popen.wait()
            self.messages.put(None)


class Worker:
    """Runs one job at a time. The process starts with the first job, and again after a crash.

    Args:
        privatePackageDirectory: Packages that take precedence over Slicer's in the worker.
    """

    def __init__(self, privatePackageDirectory: Path) -> None:
        self._searchPath = [privatePackageDirectory, LIBRARY_PARENT]
        self._jobId = 0
        self.process: WorkerProcess | None = None
        self.progress = ProgressReport("", 0)

    def submitRequest(self, request: Request) -> None:
        """Start a job, which cancels any running one."""
        if self.process is None or self.process.popen.poll() is not None:
            self.close()
            self.process = WorkerProcess(self._searchPath)
        self._jobId += 1
        self.progress = ProgressReport(_("Starting"), 0)
        self.process.sendRequest(Envelope(self._jobId, request))

    def pollResponse(self) -> Response | None:
        """Update `progress`, and return the job's response once there is one.

        Raises:
            HeaderError: The teeth contradict the scan's header.
            ToothSegError: The job failed, or the worker exited.
        """
        assert self.process
        with suppress(Empty):
            while envelope := self.process.messages.get(timeout=THREAD_WAIT_SECONDS):
                if envelope.job_id != self._jobId:
                    continue
                match envelope.message:
                    case ProgressReport() as report:
                        self.progress = report
                        if self.process.messages.empty():
                            return None
                    case HeaderErrorResponse(cause, axes):
                        raise HeaderError(cause, axes)
                    case ErrorResponse(message):
                        raise ToothSegError(message)
                    case response:
                        return response
            description = self.process.describeExit()
            self.close()
            raise ToothSegError(description)
        return None

    def cancelJob(self) -> None:
        """Stop the running job, if any, and discard its response."""
        self._jobId += 1
        if self.process:
            self.process.sendRequest(Envelope(self._jobId, CancelRequest()))

    def close(self) -> None:
        """End the process. The next job starts another."""
        if self.process:
            self.process.close()
        self.process = None
