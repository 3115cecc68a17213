"""The Paint section: Slicer's Segment Editor, whose current segment is the chart's selection."""

import slicer

from ..scene.coordinates import Node
from ..scene.review import Review
from .messages import MessageLine, Widget

EDITOR_SINGLETON_TAG = "ToothSeg"


class PaintSection:
    """Connects the Segment Editor to `review`. Errors are shown in `line`."""

    def __init__(self, ui: Widget, review: Review, line: MessageLine) -> None:
        self.ui = ui
        self._review = review
        self._followEditor = line.wrapWithErrorDisplay(self._updateSelection)
        self._editorNode: Node = None
        self._observerTag = 0
        self._synchronisedId = ""
        self.ui.segmentEditor.setMRMLScene(slicer.mrmlScene)
        review.listeners.append(self._updateEditor)

    def setResultNode(self, node: Node, scanNode: Node) -> None:
        """Edit a segmentation node, or nothing, with no segment selected. The scene must not be in a batch."""
        if self._editorNode:
            self._editorNode.RemoveObserver(self._observerTag)
        self._editorNode = _getEditorNode() if node else None
        self._synchronisedId = ""
        self.ui.segmentEditor.enabled = node is not None
        self.ui.segmentEditor.setMRMLSegmentEditorNode(self._editorNode)
        if node is None:
            return
        # Slicer can overwrite all segments or none. `Review` overwrites those in the edited segment's layer.
        self._editorNode.SetOverwriteMode(self._editorNode.OverwriteNone)
        self.ui.segmentEditor.setSegmentationNode(node)
        self.ui.segmentEditor.setSourceVolumeNode(scanNode)
        # The editor has selected the first segment by itself.
        self.ui.segmentEditor.setCurrentSegmentID("")
        # The widget emits no currentSegmentIDChanged for its next-segment keys, so its node is observed.
        self._observerTag = self._editorNode.AddObserver("ModifiedEvent", lambda *_event: self._followEditor())

    def installShortcuts(self) -> None:
        """Enable the editor's keys, such as Ctrl+Z and Esc."""
        self.ui.segmentEditor.installKeyboardShortcuts()

    def deactivateEffect(self) -> None:
        """Stop clicks in the views from painting."""
        if self._editorNode:
            self.ui.segmentEditor.setActiveEffectByName("")

    def releaseInput(self) -> None:
        """Return the keyboard and the views to the next module."""
        self.deactivateEffect()
        self.ui.segmentEditor.uninstallKeyboardShortcuts()
        self.ui.segmentEditor.removeViewObservations()

    def _updateEditor(self) -> None:
        """Select the one selected tooth. With no tooth selected, a choice of another structure stays."""
        if self._editorNode is None:
            return
        review = self._review
        currentId = self.ui.segmentEditor.currentSegmentID()
        if len(review.selectedIds) == 1:
            self._synchronisedId = review.selectedIds[0]
        elif review.selectedIds or currentId in review.teeth or currentId != self._synchronisedId:
            self._synchronisedId = ""
            self.deactivateEffect()
        self.ui.segmentEditor.setCurrentSegmentID(self._synchronisedId)

    def _updateSelection(self) -> None:
        currentId = self.ui.segmentEditor.currentSegmentID()
        if currentId != self._synchronisedId and not self._review.isWriting:
            self._synchronisedId = currentId
            self._review.selectTeeth([currentId] if currentId in self._review.teeth else [])


def _getEditorNode() -> Node:
    node = slicer.mrmlScene.GetSingletonNode(EDITOR_SINGLETON_TAG, "vtkMRMLSegmentEditorNode")
    if node is None:
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag(EDITOR_SINGLETON_TAG)
        node = slicer.mrmlScene.AddNode(node)
    return node
