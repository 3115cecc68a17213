"""Reporting a job's progress, and timing its stages."""

import logging
import time
from collections.abc import Callable

# Called with the stage's name and its completed fraction. It may raise to cancel the job.
type Progress = Callable[[str, float], None]

logger = logging.getLogger(__name__)


class StageTimer:
    """A `Progress` that forwards every call to `listener`, and sums the time spent in each stage."""

    def __init__(self, listener: Progress | None = None) -> None:
        self._listener = listener
        self._seconds: dict[str, float] = {}
        self._stage = ""
        self._start_time = 0.0

    def __call__(self, stage: str, fraction: float) -> None:
        """Record that `fraction` of `stage` is complete."""
        if stage != self._stage:
            logger.info("%s", stage)
        self._seconds = self.seconds
        self._stage = stage
        self._start_time = time.perf_counter()
        if self._listener:
            self._listener(stage, fraction)

    @property
    def seconds(self) -> dict[str, float]:
        """The duration of each stage so far."""
        current = {self._stage: self._seconds.get(self._stage, 0) + time.perf_counter() - self._start_time}
        return self._seconds | current if self._stage else {}
