"""Running a job in the worker, after any installation, while the panel stays responsive."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from ..errors import HeaderError, ToothSegError
from ..io.worker_messages import Request
from ..scene.packages import (
    describeInstallFailure,
    getPrivatePackageDirectory,
    listInstallCommands,
    listMissingRequirements,
    validateInstallation,
)
from ..scene.worker import Worker
from .installer import confirmInstallation, runCommands
from .messages import MessageLine, Widget

POLL_INTERVAL_MS = 25
PROGRESS_BAR_MAXIMUM = 100
MAX_OUTPUT_LINE_LENGTH = 100


@dataclass(frozen=True)
class _Job:
    request: Request
    line: MessageLine
    onResponse: Callable[[Any], str]
    onHeaderError: Callable[[HeaderError], None] | None


class JobRunner:
    """Runs one job at a time. During a job the Segment button is Cancel, and during an installation it is disabled."""

    def __init__(self, ui: Widget) -> None:
        self.ui = ui
        self.worker = Worker(getPrivatePackageDirectory())
        self._job: _Job | None = None
        self.isInstalling = False
        self._startTime = 0.0
        self._timer = qt.QTimer()
        self._timer.interval = POLL_INTERVAL_MS
        self._timer.connect("timeout()", self._handleTimeout)
        self._updateWidgets()

    @property
    def isBusy(self) -> bool:
        """Whether a job or an installation is running."""
        return self._job is not None or self.isInstalling

    @property
    def elapsedSeconds(self) -> float:
        """The time since the latest job reached the worker."""
        return time.monotonic() - self._startTime

    def startJob(
        self,
        request: Request,
        line: MessageLine,
        onResponse: Callable[[Any], str],
        onHeaderError: Callable[[HeaderError], None] | None = None,
    ) -> None:
        """Start a job. `onResponse` applies its response to the scene, and returns the text for `line`."""
        if self.isBusy:
            raise ToothSegError(_("Another job is running, so wait for it or cancel it."))
        model = self.ui.modelComboBox.currentData
        missing = listMissingRequirements(model)
        # Busy before the question: Slicer delivers further clicks while a dialog or an installation is open.
        self._job = _Job(request, line, onResponse, onHeaderError)
        self.isInstalling = bool(missing)
        line.setMessage("")
        self._updateWidgets()
        try:
            if missing:
                confirmInstallation(missing)
                runCommands(
                    listInstallCommands(missing),
                    lambda output: line.setMessage(output[:MAX_OUTPUT_LINE_LENGTH]),
                    lambda succeeded: line.wrapWithErrorDisplay(partial(self._finishInstallation, model, succeeded))(),
                )
            else:
                self._submitJob(self._job)
        except Exception:
            self.isInstalling = False
            self._stopJob()
            raise

    def cancelJob(self) -> None:
        """Cancel the job. An installation runs to its end, since stopping pip can leave a package half installed."""
        if self._job:
            self._job.line.setMessage(_("Cancelled."))
        self._stopJob()

    def close(self) -> None:
        """Cancel the job and end the worker."""
        self._stopJob()
        self.worker.close()

    def _finishInstallation(self, model: str, succeeded: bool) -> str:
        job = self._job
        self.isInstalling = False
        self._stopJob()
        # A running worker may have imported a package that has just been replaced.
        self.worker.close()
        if not succeeded:
            raise ToothSegError(describeInstallFailure())
        validateInstallation(model)
        if job:
            self._submitJob(job)
        return ""

    def _submitJob(self, job: _Job) -> None:
        self._startTime = time.monotonic()
        self.worker.submitRequest(job.request)
        self._job = job
        self._timer.start()
        self._updateWidgets()

    def _stopJob(self) -> None:
        self._timer.stop()
        self.worker.cancelJob()
        self._job = None
        self._updateWidgets()

    def _handleTimeout(self) -> None:
        if self._job:
            self._job.line.wrapWithErrorDisplay(partial(self._pollJob, self._job))()

    def _pollJob(self, job: _Job) -> str | None:
        try:
            response = self.worker.pollResponse()
        except Exception as error:
            self._stopJob()
            if isinstance(error, HeaderError) and job.onHeaderError:
                job.onHeaderError(error)
            raise
        if response is None:
            self._updateWidgets()
            return None
        self._stopJob()
        return job.onResponse(response)

    def _updateWidgets(self) -> None:
        self.ui.segmentButton.enabled = not self.isInstalling
        self.ui.segmentButton.text = (
            _("Installing packages...") if self.isInstalling else _("Cancel") if self._job else _("Segment")
        )
        self.ui.progressBar.visible = self.isBusy
        # A maximum of 0 shows a busy indicator.
        self.ui.progressBar.maximum = 0 if self.isInstalling else PROGRESS_BAR_MAXIMUM
        self.ui.progressBar.format = self.worker.progress.stage
        self.ui.progressBar.value = int(PROGRESS_BAR_MAXIMUM * self.worker.progress.fraction)
