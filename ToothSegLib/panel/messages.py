"""The message line under every section, and the panel's confirmation dialog."""

import logging
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from ..errors import ToothSegError, translate_memory_errors

logger = logging.getLogger(__name__)

type Widget = Any

ERROR_STYLE = "color: #d03030; font-weight: bold"


class MessageLine:
    """A label for results and errors. Its text is never logged, since it may name a patient or a file."""

    def __init__(self, label: Widget) -> None:
        self._label = label
        self.setMessage("")

    def setMessage(self, text: str, *, isError: bool = False) -> None:
        """Show `text`, or hide the line if it is empty."""
        self._label.text = text
        self._label.visible = bool(text)
        self._label.styleSheet = ERROR_STYLE if isError else ""

    def wrapWithErrorDisplay(self, action: Callable[[], str | None]) -> Callable[[], None]:
        """Return a slot that calls `action`, and shows the text that it returns or the exception that it raises."""

        def callAction() -> None:
            try:
                with translate_memory_errors():
                    text = action()
            except ToothSegError as error:
                self.setMessage(str(error), isError=True)
            except Exception as error:
                _logWithoutMessage(error)
                message = _("ToothSeg failed unexpectedly ({errorType}: {cause}). Please report this.")
                self.setMessage(message.format(errorType=type(error).__name__, cause=error), isError=True)
            else:
                if text is not None:
                    self.setMessage(text)

        return callAction


def askConfirmation(question: str, details: str = "") -> bool:
    """Return whether the user clicks OK. Slicer logs `question`, so names and paths belong in `details`."""
    return slicer.util.confirmOkCancelDisplay(question, "ToothSeg", informativeText=details)


def joinSentences(*sentences: str | None) -> str:
    """Join complete, separately translated sentences, omitting empty ones."""
    return " ".join(filter(None, sentences))


def _logWithoutMessage(error: Exception) -> None:
    """An exception's message, and the directories in its traceback, may name a patient or the user."""
    frames = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    logger.error("Unexpected %s at %s", type(error).__name__, " > ".join(frames))
