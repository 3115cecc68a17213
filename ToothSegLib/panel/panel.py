"""The panel: its sections, and its reaction to the module's and the scene's life cycle."""

import qt
import slicer

from ..resources import RESOURCES
from ..scene.logic import ToothSegLogic
from ..scene.result_node import ResultNode
from ..scene.review import Review
from ..scene.views import getBackgroundScans, showScan
from .case_selection import CaseSelection
from .check_section import CheckSection
from .correct_section import CorrectSection
from .export_section import ExportSection
from .paint_section import PaintSection
from .parameter_binding import ParameterBinding
from .run_section import RunSection
from .runner import JobRunner


class Panel:
    """Builds the sections, which have one `Review` and one `JobRunner` in common."""

    def __init__(self, logic: ToothSegLogic) -> None:
        self.logic = logic
        self.widget = slicer.util.loadUI(str(RESOURCES / "UI" / "ToothSeg.ui"))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        # With no interval, these fire once after a burst of events, and before the user's next action.
        self._refreshTimer = qt.QTimer()
        self._refreshTimer.setSingleShot(True)
        self._synchroniseTimer = qt.QTimer()
        self._synchroniseTimer.setSingleShot(True)
        self.isEntered = False
        self._isSceneReplaced = True

        self.review = Review(self.ui.segmentEditor.saveStateForUndo, self._refreshTimer.start)
        self.runner = JobRunner(self.ui)
        self.run = RunSection(self.ui, logic, self.review, self.runner)
        self.check = CheckSection(self.ui, self.review)
        self.correct = CorrectSection(self.ui, self.review, self.runner)
        self.paint = PaintSection(self.ui, self.review, self.check.line)
        self.export = ExportSection(self.ui, logic, self.review)
        self._selection = CaseSelection(self.ui, logic, self.review, self.paint, self.check.line)
        self._selection.scanListeners.append(self.run.headerRow.hideChoices)
        self._selection.resultListeners.append(self._resetResultSections)
        self._binding = ParameterBinding(self.ui, logic, self.run, self.export)

        wrap = self.check.line.wrapWithErrorDisplay
        self._refreshTimer.connect("timeout()", wrap(self.review.refreshStructures))
        self._synchroniseTimer.connect("timeout()", wrap(self._synchroniseWithScene))
        scene = slicer.mrmlScene
        handlerByEvent = {
            scene.StartCloseEvent: wrap(self._handleSceneClose),
            scene.StartImportEvent: wrap(self._handleSceneImport),
            scene.EndBatchProcessEvent: self._synchroniseTimer.start,
            scene.NodeAddedEvent: wrap(self._selection.observeViews),
        }
        self._observerTags = [
            scene.AddObserver(event, lambda *_event, handler=handler: handler())
            for event, handler in handlerByEvent.items()
        ]
        self.paint.setResultNode(None, None)
        self.review.refreshStructures()

    def enter(self) -> None:
        """Install the shortcuts and synchronise with the views, when the module is shown."""
        self.isEntered = True
        self.paint.installShortcuts()
        self.check.line.wrapWithErrorDisplay(self._synchroniseWithScene)()

    def exit(self) -> None:
        """Release the views and the keyboard, when another module is shown."""
        self.isEntered = False
        self._selection.stopViewSynchronisation()
        self.paint.releaseInput()
        self.correct.stopPicking()

    def close(self) -> None:
        """Terminate the worker and remove every observer, before the module is unloaded."""
        self.exit()
        self.runner.close()
        self._binding.disconnectNode()
        self.paint.setResultNode(None, None)
        self.review.openNode(None)
        self._refreshTimer.stop()
        self._synchroniseTimer.stop()
        for tag in self._observerTags:
            slicer.mrmlScene.RemoveObserver(tag)

    def _resetResultSections(self) -> None:
        """Stop painting and picking, and clear the messages that describe the previous result."""
        self.paint.deactivateEffect()
        self.correct.stopPicking()
        self.correct.line.setMessage("")
        self.export.line.setMessage("")

    def _handleSceneImport(self) -> None:
        self._isSceneReplaced = True
        self._binding.disconnectNode()
        # An imported scene replaces the Segment Editor's node, so the result is closed now and reopened afterwards.
        self._selection.openSelectedResult()

    def _handleSceneClose(self) -> None:
        self._handleSceneImport()
        self.runner.cancelJob()
        self.ui.resultSelector.setCurrentNode(None)

    def _synchroniseWithScene(self) -> None:
        if not self.isEntered or slicer.mrmlScene.IsBatchProcessing():
            return
        # Restoring a result shows its scan, but the scan that the user has on screen takes precedence.
        displayedScan = next(iter(getBackgroundScans().values()), None)
        if self._isSceneReplaced:
            self._isSceneReplaced = False
            self._binding.connectNode()
            if self.ui.resultSelector.currentNode() is None:
                results = [result for result in ResultNode.listResults() if displayedScan in (None, result.scanNode)]
                self.ui.resultSelector.setCurrentNode(results[-1].node if results else None)
        self._selection.openSelectedResult()
        if displayedScan and displayedScan not in getBackgroundScans().values():
            showScan(displayedScan)
        self._selection.startViewSynchronisation()
