"""The two-way link between the panel's widgets and the parameter node."""

import slicer

from ..scene.coordinates import Node
from ..scene.logic import ToothSegLogic
from ..scene.parameters import Parameters
from .export_section import ExportSection
from .messages import Widget
from .run_section import RunSection


class ParameterBinding:
    """Stores every change of a setting, and shows the changes that a script or a loaded scene makes."""

    def __init__(self, ui: Widget, logic: ToothSegLogic, run: RunSection, export: ExportSection) -> None:
        self.ui = ui
        self._logic = logic
        self._run = run
        self._export = export
        self._node: Node = None
        self._observerTag = 0
        self._isUpdating = False
        store = run.line.wrapWithErrorDisplay(self._storeParameters)
        self.ui.scanSelector.connect("currentNodeChanged(vtkMRMLNode*)", store)
        self.ui.regionSelector.connect("currentNodeChanged(vtkMRMLNode*)", store)
        self.ui.resultSelector.connect("currentNodeChanged(vtkMRMLNode*)", store)
        self.ui.modelComboBox.connect("currentIndexChanged(int)", store)
        self.ui.deviceComboBox.connect("currentIndexChanged(int)", store)
        self.ui.offsetSpinBox.connect("valueChanged(double)", store)
        for checkBox in export.formatCheckBoxes.values():
            checkBox.connect("toggled(bool)", store)

    def connectNode(self) -> None:
        """Show the scene's parameter node in the widgets, and keep both equal from now on."""
        self.disconnectNode()
        self._node = self._logic.getParameterNode()
        show = self._run.line.wrapWithErrorDisplay(self._showParameters)
        self._observerTag = self._node.AddObserver("ModifiedEvent", lambda *_event: show())
        show()
        self._storeParameters()

    def disconnectNode(self) -> None:
        """Stop storing, so that the selectors' changes while a scene loads or closes do not replace its settings."""
        if self._node:
            self._node.RemoveObserver(self._observerTag)
        self._node = None

    def _storeParameters(self) -> None:
        if self._node is None or self._isUpdating:
            return
        parameters = Parameters(
            scanNode=self.ui.scanSelector.currentNode(),
            regionNode=self.ui.regionSelector.currentNode(),
            resultNode=self.ui.resultSelector.currentNode(),
            model=self.ui.modelComboBox.currentData,
            device=self.ui.deviceComboBox.currentData,
            formats=self._export.formats,
            offsetMm=self.ui.offsetSpinBox.value,
        )
        self._isUpdating = True
        try:
            self._logic.setParameters(parameters)
        finally:
            self._isUpdating = False

    def _showParameters(self) -> None:
        if self._isUpdating or slicer.mrmlScene.IsBatchProcessing():
            return
        parameters = self._logic.getParameters()
        self._isUpdating = True
        try:
            self._run.selectModel(parameters.model)
            self.ui.deviceComboBox.currentIndex = max(self.ui.deviceComboBox.findData(parameters.device), 0)
            self.ui.offsetSpinBox.value = parameters.offsetMm
            for name, checkBox in self._export.formatCheckBoxes.items():
                checkBox.checked = name in parameters.formats
            if parameters.scanNode:
                self.ui.scanSelector.setCurrentNode(parameters.scanNode)
            self.ui.resultSelector.setCurrentNode(parameters.resultNode)
            self.ui.regionSelector.setCurrentNode(parameters.regionNode)
        finally:
            self._isUpdating = False
