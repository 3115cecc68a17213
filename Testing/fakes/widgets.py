"""The Slicer widgets that the panel uses, with the behaviour of Slicer 5.12.4's that the panel depends on."""

import slicer
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

COLLAPSED_HEIGHT_PIXELS = 24


class ModuleWidget(QtWidgets.QWidget):
    """qSlicerScriptedLoadableModuleWidget, the parent of a module's widgets."""

    is_entered = False
    isEntered = QtCore.Property(bool, lambda self: self.is_entered)


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    text = QtCore.Property(str, QtWidgets.QGroupBox.title, QtWidgets.QGroupBox.setTitle)
    collapsed = QtCore.Property(
        bool,
        lambda self: self.maximumHeight() == COLLAPSED_HEIGHT_PIXELS,
        lambda self, _: self.setMaximumHeight(COLLAPSED_HEIGHT_PIXELS),
    )


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Keeps its node when another is added, and emits `nodeActivated` only for a user's choice."""

    currentNodeChanged = QtCore.Signal(object)
    nodeActivated = QtCore.Signal(object)

    def __init__(self, parent):
        super().__init__(parent)
        self._node = None
        self._combo_box = QtWidgets.QComboBox()
        QtWidgets.QHBoxLayout(self).addWidget(self._combo_box)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.setSizePolicy(QtWidgets.QSizePolicy.Expanding, QtWidgets.QSizePolicy.Fixed)

    def setMRMLScene(self, scene):
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, lambda *_: self._update_from_scene(scene))
        self._update_from_scene(scene)

    def currentNode(self):
        return self._node

    def setCurrentNode(self, node):
        self._combo_box.clear()
        self._combo_box.addItem(node.GetName() if node else self.property("noneDisplay") or "None")
        if node is not self._node:
            self._node = node
            self.currentNodeChanged.emit(node)

    def activate_node(self, node):
        self.setCurrentNode(node)
        self.nodeActivated.emit(node)

    def _update_from_scene(self, scene):
        if not scene.IsBatchProcessing():
            nodes = slicer.util.getNodesByClass(self.property("nodeTypes")[0], scene)
            default_node = nodes[0] if nodes and not self.property("noneEnabled") else None
            self.setCurrentNode(self._node if self._node in nodes else default_node)


class qMRMLSegmentEditorWidget(QtWidgets.QWidget):
    """Slicer's real editor logic, without effects.

    It selects a new segmentation's first segment, reverts a segmentation that was set during a batch, has keyboard
    shortcuts only once they are installed, and observes the views while an effect is active.
    """

    def __init__(self, parent):
        super().__init__(parent)
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        self.setSourceVolumeNode = self.logic.SetSourceVolumeNode
        self.setCurrentSegmentID = self.logic.SetCurrentSegmentID
        self.currentSegmentID = self.logic.GetCurrentSegmentID
        self.saveStateForUndo = self.logic.SaveStateForUndo
        self.undo = self.logic.Undo
        self.redo = self.logic.Redo
        self.shortcuts = {}
        self.observes_views = False
        self._displayed_node = None

    maximumNumberOfUndoStates = QtCore.Property(
        int,
        lambda self: self.logic.GetMaximumNumberOfUndoStates(),
        lambda self, count: self.logic.SetMaximumNumberOfUndoStates(count),
    )

    def setMRMLScene(self, scene):
        self.logic.SetMRMLScene(scene)
        scene.AddObserver(scene.EndBatchProcessEvent, lambda *_: self._revert_segmentation(scene))

    def setMRMLSegmentEditorNode(self, node):
        self.logic.SetSegmentEditorNode(node)
        self._update_from_mrml()

    def setSegmentationNode(self, node):
        if node is not self.logic.GetSegmentationNode():
            self.logic.SetSegmentationNode(node)
            self.setActiveEffectByName("")
            self._update_from_mrml()

    def setActiveEffectByName(self, name):
        if node := self.logic.GetSegmentEditorNode():
            node.SetActiveEffectName(name)
            self.observes_views = bool(name)

    def removeViewObservations(self):
        self.observes_views = False

    def installKeyboardShortcuts(self):
        self.shortcuts = {
            QtGui.QKeySequence(QtGui.QKeySequence.Undo).toString(): self.undo,
            "Esc": lambda: self.setActiveEffectByName(""),
            "W": self._select_next_segment,
        }

    def uninstallKeyboardShortcuts(self):
        self.shortcuts = {}

    def _select_next_segment(self):
        """Like the real widget, this changes the editor's node and emits no signal."""
        segment_ids = self._displayed_node.GetSegmentation().GetSegmentIDs()
        self.setCurrentSegmentID(segment_ids[(segment_ids.index(self.currentSegmentID()) + 1) % len(segment_ids)])

    def _update_from_mrml(self):
        if slicer.mrmlScene.IsBatchProcessing() or not self.logic.GetSegmentEditorNode():
            return
        node = self.logic.GetSegmentationNode()
        if node is not self._displayed_node:
            self._displayed_node = node
            if node and node.GetSegmentation().GetNumberOfSegments():
                self.setCurrentSegmentID(node.GetSegmentation().GetNthSegmentID(0))

    def _revert_segmentation(self, scene):
        if self._displayed_node and not scene.IsNodePresent(self._displayed_node):
            self._displayed_node = None
        if self.logic.GetSegmentEditorNode():
            self.setSegmentationNode(self._displayed_node)


class UiLoader(QtUiTools.QUiLoader):
    """Creates Slicer's widgets from this module."""

    def createWidget(self, class_name, parent=None, name=""):
        if class_name.startswith("Q"):
            return super().createWidget(class_name, parent, name)
        widget = globals()[class_name](parent)
        widget.setObjectName(name)
        return widget
