"""ToothSeg for Slicer scripts. The panel is built on the same class."""

import subprocess
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from ..anatomy.notation import Notation
from ..core.header import Spacing, apply_axes, apply_spacing
from ..core.volume import Volume
from ..errors import ToothSegError
from ..export.context import ExportContext
from ..export.exporter import export_result
from ..export.formats import parse_formats, requires_dicom
from ..export.result_directory import ResultDirectory
from ..io.model_manifest import DEFAULT_MODEL
from ..io.worker_messages import SegmentRequest, SegmentResponse
from ..progress import Progress
from ..results.result import Result
from .coordinates import Node, addVolumeNode, getScanVolume
from .dicom_source import attachDicomSource
from .jobs import ScanJob, getRoiRegion
from .packages import (
    describeInstallFailure,
    getPrivatePackageDirectory,
    listInstallCommands,
    listMissingRequirements,
    validateInstallation,
)
from .parameters import DEFAULT_SCENE_FORMATS, Parameters, readParameters, writeParameters
from .result_node import ResultNode
from .terminology import loadTerminology
from .worker import Worker

HEADER_CORRECTED_ATTRIBUTE = "ToothSeg.HeaderCorrected"


class ToothSegLogic(ScriptedLoadableModuleLogic):
    """Segments, opens and exports results in the scene, without the widget.

    Every method blocks, shows no dialog, and raises `ToothSegError` for input that cannot be used.
    """

    def __init__(self) -> None:
        super().__init__()
        loadTerminology()
        self._worker = Worker(getPrivatePackageDirectory())

    def getParameters(self) -> Parameters:
        """Return the panel's settings from the parameter node."""
        return readParameters(self.getParameterNode())

    def setParameters(self, parameters: Parameters) -> None:
        """Store the panel's settings in the parameter node, which is saved with the scene."""
        writeParameters(self.getParameterNode(), parameters)

    def installPackages(self, model: str | PathLike[str] = DEFAULT_MODEL) -> None:
        """Download and install the packages that `model` needs, if any are missing or have an untested version."""
        try:
            for command in listInstallCommands(listMissingRequirements(str(model))):
                slicer.util.executePythonModule(command.module, command.arguments)
        except subprocess.CalledProcessError as error:
            raise ToothSegError(describeInstallFailure()) from error
        validateInstallation(str(model))

    def segmentScan(
        self,
        scanNode: Node,
        *,
        regionNode: Node = None,
        model: str | PathLike[str] = DEFAULT_MODEL,
        device: str = "auto",
        trustHeader: bool = False,
        progress: Progress | None = None,
    ) -> Node:
        """Segment a scalar volume node, and return a new segmentation node, or None if nothing was found.

        Args:
            scanNode: The scan.
            regionNode: A Markups ROI. Only the teeth whose centres are inside it are kept.
            model: The name of a bundled model, or a model directory.
            device: "auto", "cpu" or "cuda".
            trustHeader: Whether to skip the check of the scan's orientation and voxel size.
            progress: Called repeatedly with the stage and its completed fraction. It may raise to cancel.

        Raises:
            HeaderError: The teeth contradict the header. Pass one of its `axes` to `correctHeader`.
        """
        job = ScanJob(scanNode, getRoiRegion(regionNode))
        if missing := listMissingRequirements(str(model)):
            message = _("ToothSeg needs {requirements}, so call installPackages first.")
            raise ToothSegError(message.format(requirements=", ".join(missing)))
        self._worker.submitRequest(
            SegmentRequest(scan=job.scan, model=str(model), device=device, trust_header=trustHeader)
        )
        try:
            while (response := self._worker.pollResponse()) is None:
                if progress:
                    progress(self._worker.progress.stage, self._worker.progress.fraction)
        finally:
            self._worker.cancelJob()
        assert isinstance(response, SegmentResponse)
        created = job.createResultNode(response.result, Notation.FDI)
        return created and created.node

    def correctHeader(self, scanNode: Node, *, axes: str | None = None, spacing: Spacing | None = None) -> Node:
        """Return a new volume node with a corrected geometry. `scanNode` is not changed.

        Args:
            scanNode: The scan.
            axes: The patient directions in which the header's x, y and z really increase, such as "RPI".
            spacing: The true voxel size in millimetres: one value, or those of a column, a row and a slice.
        """
        scan = getScanVolume(scanNode)
        if spacing is not None:
            scan = apply_spacing(scan, spacing)
        return _addCorrectedScan(apply_axes(scan, axes) if axes else scan, scanNode)

    def openResult(self, path: str | PathLike[str], scanNode: Node = None) -> Node:
        """Return a new segmentation node for a result directory, its report.json, a .seg.nrrd or an FDI label map.

        If the result was segmented with a corrected header, it is attached to a corrected copy of `scanNode`.
        """
        # The readers import pydicom, which is slow.
        from ..io.result_reader import read_result

        result = read_result(Path(path))
        if not result.structures:
            raise ToothSegError(_("The result has no teeth or other structures, so there is nothing to open."))
        if scanNode:
            scan = getScanVolume(scanNode)
            needsCorrection = result.stored_affine is not None and not scanNode.GetAttribute(HEADER_CORRECTED_ATTRIBUTE)
            if needsCorrection:
                scan = scan.apply_transform(result.grid.affine @ np.linalg.inv(result.stored_grid.affine))
            centresMm = [structure.centre_mm for structure in result.structures]
            if not scan.voxels[scan.grid.get_bounding_box(centresMm)].size:
                raise ToothSegError(_("The result lies outside the chosen scan, so it belongs to another scan."))
            if needsCorrection:
                scanNode = _addCorrectedScan(scan, scanNode)
        return ResultNode.createFromResult(scanNode, result, Notation.FDI).node

    def getResult(self, resultNode: Node) -> Result:
        """Return a segmentation node's current structures, with every edit, in the world's LPS."""
        return ResultNode(resultNode).readResult()

    def exportResult(
        self,
        resultNode: Node,
        outputDirectory: str | PathLike[str],
        *,
        formats: Iterable[str] = DEFAULT_SCENE_FORMATS,
        numbers: Iterable[int] | None = None,
        offsetMm: float = 0.0,
        caseCode: str = "",
        overwrite: bool = False,
    ) -> Result:
        """Write a segmentation node's files in place of any earlier export, and return what was written.

        Args:
            resultNode: The segmentation node.
            outputDirectory: The result directory.
            formats: The format names, as on the command line.
            numbers: The labels to export, with their pulps. None exports every structure.
            offsetMm: The distance by which meshes are grown.
            caseCode: The prefix of every file name.
            overwrite: Whether to replace files that a user edited or created.

        Raises:
            OverwriteError: Such files would be lost. Nothing has been changed.
        """
        formats = parse_formats(formats)
        result = self.getResult(resultNode)
        if numbers is not None:
            result = result.select(numbers)
        if not result.structures:
            raise ToothSegError(_("There are no teeth to export."))
        scanNode = ResultNode(resultNode).scanNode
        context = ExportContext(result, scanNode and getScanVolume(scanNode), offset_mm=offsetMm)
        if requires_dicom(formats):
            context = attachDicomSource(context, scanNode)
        export_result(context, ResultDirectory(Path(outputDirectory), caseCode), formats, overwrite=overwrite)
        return result

    def stopWorker(self) -> None:
        """End the process that keeps the model loaded between calls of `segmentScan`. It also ends with Slicer."""
        self._worker.close()


def _addCorrectedScan(scan: Volume, originalNode: Node) -> Node:
    name = _("{scanName} corrected").format(scanName=originalNode.GetName())
    node = addVolumeNode(scan, slicer.mrmlScene.GenerateUniqueName(name))
    node.SetAttribute(HEADER_CORRECTED_ATTRIBUTE, "1")
    return node
