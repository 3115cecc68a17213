"""Installing the worker's packages while the application stays responsive."""

from collections.abc import Callable

import slicer
from slicer.i18n import tr as _

from ..errors import ToothSegError
from ..scene.packages import InstallCommand, getInstalledVersion, getTorchRequirement
from .messages import askConfirmation, joinSentences


def confirmInstallation(missing: list[str]) -> None:
    """Raise `ToothSegError` unless the user agrees to install the `missing` requirements."""
    # In testing mode Slicer confirms every question, which would download gigabytes on a build machine.
    if slicer.app.testingEnabled() or not askConfirmation(_createQuestion(missing)):
        raise ToothSegError(_("ToothSeg cannot run without its packages. Try again when you can install them."))


def runCommands(
    commands: list[InstallCommand], onOutput: Callable[[str], None], onFinished: Callable[[bool], None]
) -> None:
    """Start the commands in sequence, and return at once. `onFinished` receives whether all succeeded."""

    def handleOutput(line: str) -> None:
        # Slicer's Python console hides log records below the warning level.
        print(line)  # noqa: T201
        onOutput(line)

    def handleExit(status: int) -> None:
        if status == 0 and commands[1:]:
            try:
                runCommands(commands[1:], onOutput, onFinished)
            except OSError:
                onFinished(False)
        else:
            onFinished(status == 0)

    slicer.util.executePythonModule(
        commands[0].module,
        commands[0].arguments,
        blocking=False,
        logCallback=handleOutput,
        completedCallback=handleExit,
    )


def _createQuestion(missing: list[str]) -> str:
    needsTorch = getTorchRequirement() in missing
    installedVersion = getInstalledVersion("torch") if needsTorch else None
    replacement = _(
        "This replaces PyTorch {version}, with which ToothSeg is not tested, and which other extensions may use."
    )
    return joinSentences(
        _("ToothSeg must download these packages once: {requirements}.").format(requirements=" ".join(missing)),
        _("PyTorch takes from 200 MB, or about 3 GB with GPU support.") if needsTorch else None,
        replacement.format(version=installedVersion) if installedVersion else None,
        _("After that ToothSeg needs no network, and no scan ever leaves this computer. Install now?"),
    )
