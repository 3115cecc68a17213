"""The Segment section: choosing a model and a device, and segmenting."""

from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from ..errors import HeaderError, ToothSegError
from ..io.model_manifest import DEFAULT_MODEL, find_model, list_bundled_models
from ..io.worker_messages import DemoRequest, DemoResponse, SegmentRequest, SegmentResponse
from ..scene.coordinates import Node, addVolumeNode
from ..scene.jobs import ScanJob, getRoiRegion
from ..scene.logic import ToothSegLogic
from ..scene.review import Review
from ..scene.views import showFrontalView, showScan
from .counts import formatCounts
from .header_row import HeaderRow
from .messages import MessageLine, Widget, joinSentences
from .runner import JobRunner

DEVICE_TITLES = {"auto": _("GPU if it works, else CPU"), "cpu": _("CPU")}


class RunSection:
    """Segments the chosen scan, and selects the new result."""

    def __init__(self, ui: Widget, logic: ToothSegLogic, review: Review, runner: JobRunner) -> None:
        self.ui = ui
        self._review = review
        self._runner = runner
        self.line = MessageLine(self.ui.runMessage)
        self.headerRow = HeaderRow(ui, logic, self.line, self._segmentScan)
        for name in sorted(list_bundled_models(), key=lambda name: name != DEFAULT_MODEL):
            self.ui.modelComboBox.addItem(name, name)
        for device, title in DEVICE_TITLES.items():
            self.ui.deviceComboBox.addItem(title, device)
        wrap = self.line.wrapWithErrorDisplay
        self.ui.segmentButton.connect("clicked()", wrap(self._toggleJob))
        self.ui.demoButton.connect("clicked()", wrap(self._requestDemo))
        self.ui.modelDirectoryButton.connect("clicked()", wrap(self._chooseModelDirectory))

    def selectModel(self, model: str) -> None:
        """Select a bundled model's name or a model directory. A directory that has gone is reported on use."""
        if self.ui.modelComboBox.findData(model) < 0:
            self.ui.modelComboBox.addItem(Path(model).name, model)
        self.ui.modelComboBox.currentIndex = self.ui.modelComboBox.findData(model)

    def _toggleJob(self) -> None:
        if self._runner.isBusy:
            self._runner.cancelJob()
        else:
            self._segmentScan(self.ui.scanSelector.currentNode(), False)

    def _segmentScan(self, scanNode: Node, trustHeader: bool) -> None:
        job = ScanJob(scanNode, getRoiRegion(self.ui.regionSelector.currentNode()))
        request = SegmentRequest(
            scan=job.scan,
            model=self.ui.modelComboBox.currentData,
            device=self.ui.deviceComboBox.currentData,
            trust_header=trustHeader,
        )
        showResult = partial(self._showResult, job, request.device)
        self._runner.startJob(request, self.line, showResult, partial(self._offerHeaderCorrection, scanNode))
        self.headerRow.hideChoices()

    def _offerHeaderCorrection(self, scanNode: Node, error: HeaderError) -> None:
        self.headerRow.showChoices(scanNode, error.axes)
        message = _("{scanName} was not segmented. {cause}. Choose what to do below.")
        raise ToothSegError(message.format(scanName=scanNode.GetName(), cause=error.cause))

    def _showResult(self, job: ScanJob, requestedDevice: str, response: SegmentResponse) -> str:
        result = response.result
        scanName = job.scanNode.GetName()
        created = job.createResultNode(result, self._review.notation)
        if created is None:
            return joinSentences(_("No teeth were found in {scanName}.").format(scanName=scanName), result.note)
        self.ui.resultSelector.setCurrentNode(created.node)
        structures = created.readStructures().values()
        showFrontalView(self._review.teeth.values() or structures)
        if result.device == "cuda":
            summary = _("Segmented {scanName} in {seconds:.0f} s on the GPU.")
        elif requestedDevice == "auto" and not result.note:
            summary = _("Segmented {scanName} in {seconds:.0f} s on the CPU, as there is no working GPU.")
        else:
            summary = _("Segmented {scanName} in {seconds:.0f} s on the CPU.")
        summary = summary.format(scanName=scanName, seconds=self._runner.elapsedSeconds)
        return joinSentences(summary, formatCounts(structures), result.note)

    def _requestDemo(self) -> None:
        self._runner.startJob(DemoRequest(), self.line, self._showDemo)

    def _showDemo(self, response: DemoResponse) -> str:
        node = addVolumeNode(response.scan, slicer.mrmlScene.GenerateUniqueName(_("Demo")))
        self.ui.scanSelector.setCurrentNode(node)
        showScan(node)
        return _("This scan is simulated. Click Segment.")

    def _chooseModelDirectory(self) -> None:
        if chosen := qt.QFileDialog.getExistingDirectory(self.ui.runSection, _("Choose a model directory")):
            self.selectModel(str(find_model(Path(chosen))))
