"""The chosen scan and result, which always belong to the patient in the slice views."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from ..scene.coordinates import Node
from ..scene.logic import ToothSegLogic
from ..scene.provenance import ATTRIBUTE_BY_FIELD
from ..scene.result_node import ResultNode
from ..scene.review import Review
from ..scene.views import getBackgroundScans, showFrontalView, showScan
from .messages import MessageLine, Widget, askConfirmation
from .paint_section import PaintSection

RESULT_FILE_PATTERNS = "*report.json *.nrrd *.nii.gz *.nii *.mha *.mhd"


class CaseSelection:
    """Keeps the Scan, Region and Result selectors, the slice views and `review` consistent.

    Attributes:
        scanListeners: Called when another scan is chosen.
        resultListeners: Called before another result is opened.
    """

    def __init__(
        self, ui: Widget, logic: ToothSegLogic, review: Review, paint: PaintSection, line: MessageLine
    ) -> None:
        self.ui = ui
        self._logic = logic
        self._review = review
        self._paint = paint
        self._line = line
        self._backgroundScans: dict[Node, Node] = {}
        self._viewObservers: list[tuple[Node, int]] = []
        self._scanlessNode: Node = None
        self._displayedScan: Node = None
        self._isFollowingViews = False
        self.scanListeners: list[Callable[[], None]] = []
        self.resultListeners: list[Callable[[], None]] = []
        self.ui.scanSelector.setMRMLScene(slicer.mrmlScene)
        self.ui.regionSelector.setMRMLScene(slicer.mrmlScene)
        self.ui.resultSelector.setMRMLScene(slicer.mrmlScene)
        wrap = line.wrapWithErrorDisplay
        self.ui.scanSelector.connect("currentNodeChanged(vtkMRMLNode*)", wrap(self._handleScanChanged))
        self.ui.scanSelector.connect("nodeActivated(vtkMRMLNode*)", wrap(self._handleScanActivated))
        self.ui.resultSelector.connect("currentNodeChanged(vtkMRMLNode*)", wrap(self.openSelectedResult))
        self.ui.openDirectoryButton.connect("clicked()", wrap(self._chooseResultDirectory))
        self.ui.openFileButton.connect("clicked()", wrap(self._chooseResultFile))

    def startViewSynchronisation(self) -> None:
        """Choose the scan in the slice views, now and whenever a view's background changes."""
        self._isFollowingViews = True
        self.observeViews()
        self._backgroundScans = getBackgroundScans()
        # Views of other layouts are hidden, and may still have an earlier scan. The first view is Red.
        if scanNode := next(iter(self._backgroundScans.values()), None):
            self._selectScan(scanNode)

    def stopViewSynchronisation(self) -> None:
        """Leave the scene alone while another module is shown."""
        self._isFollowingViews = False
        self.observeViews()

    def observeViews(self) -> None:
        """Observe the scene's current slice views. A change of layout adds views."""
        for view, tag in self._viewObservers:
            view.RemoveObserver(tag)
        views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode") if self._isFollowingViews else []
        followViews = self._line.wrapWithErrorDisplay(self._handleViewModified)
        self._viewObservers = [
            (view, view.AddObserver("ModifiedEvent", lambda *_event: followViews())) for view in views
        ]

    def openSelectedResult(self) -> None:
        """Review the node in the Result selector, and show it on its scan."""
        node = self.ui.resultSelector.currentNode()
        # The Segment Editor ignores a new node during a batch. The panel calls this again afterwards.
        if slicer.mrmlScene.IsBatchProcessing():
            node = None
        if node is (self._review.result and self._review.result.node):
            return
        for listener in self.resultListeners:
            listener()
        self._paint.setResultNode(None, None)
        self._review.openNode(node)
        result = self._review.result
        if result is None:
            return
        if self._review.structures:
            result.showExclusively()
            if result.scanNode is None and node is not self._scanlessNode and (scanNode := self._askForScan()):
                result.scanNode = scanNode
        self._scanlessNode = None
        self._paint.setResultNode(node, result.scanNode)
        if result.scanNode:
            self.ui.scanSelector.setCurrentNode(result.scanNode)
            showScan(result.scanNode)

    def _handleViewModified(self) -> None:
        previousScans = self._backgroundScans
        self._backgroundScans = getBackgroundScans()
        changed = [
            scanNode for view, scanNode in self._backgroundScans.items() if scanNode is not previousScans.get(view)
        ]
        if changed and not slicer.mrmlScene.IsBatchProcessing():
            self._selectScan(changed[0])

    def _handleScanChanged(self) -> None:
        # A region that was drawn on one scan would hold other teeth in another.
        self.ui.regionSelector.setCurrentNode(None)
        for listener in self.scanListeners:
            listener()

    def _handleScanActivated(self) -> None:
        if scanNode := self.ui.scanSelector.currentNode():
            self._selectScan(scanNode)
            showScan(scanNode)

    def _selectScan(self, scanNode: Node) -> None:
        """Choose a scan and its latest result. Teeth drawn over another patient's scan would be checked wrongly."""
        self.ui.scanSelector.setCurrentNode(scanNode)
        current = self._review.result
        # A result without a scan, as after deleting its volume, stays open only until another scan is shown.
        acceptedScans = (scanNode, None) if scanNode is self._displayedScan else (scanNode,)
        self._displayedScan = scanNode
        if current and current.scanNode in acceptedScans:
            return
        results = ResultNode.listResults()
        for result in results:
            if result.scanNode not in acceptedScans:
                result.node.SetDisplayVisibility(False)
        nodes = [result.node for result in results if result.scanNode is scanNode]
        self.ui.resultSelector.setCurrentNode(nodes[-1] if nodes else None)

    def _askForScan(self) -> Node:
        scanNode = self.ui.scanSelector.currentNode()
        question = _("These teeth are opened without their scan. Is it the one chosen under Segment?")
        return scanNode if scanNode and askConfirmation(question, scanNode.GetName()) else None

    def _chooseResultDirectory(self) -> str:
        return self._openResult(qt.QFileDialog.getExistingDirectory(self.ui.checkSection, _("Open a result directory")))

    def _chooseResultFile(self) -> str:
        nameFilter = _("Reports, segmentations and label maps ({patterns})").format(patterns=RESULT_FILE_PATTERNS)
        return self._openResult(
            qt.QFileDialog.getOpenFileName(self.ui.checkSection, _("Open a result"), "", nameFilter)
        )

    def _openResult(self, path: str) -> str:
        """Return the result's note, which names anything in the file that was not opened."""
        if not path:
            return ""
        node = self._logic.openResult(Path(path), self._askForScan())
        self._scanlessNode = node
        self.ui.resultSelector.setCurrentNode(node)
        if self._review.structures:
            showFrontalView(self._review.teeth.values() or self._review.structures.values())
        return node.GetAttribute(ATTRIBUTE_BY_FIELD["note"]) or ""
