"""Requests about a scan node, and their responses in a scene that may have changed during the job."""

from dataclasses import replace

import numpy as np
import slicer
from slicer.i18n import tr as _

from ..anatomy.labels import Layer
from ..anatomy.notation import Notation
from ..core.volume import RAS_TO_LPS, Array, Grid, Volume, create_affine
from ..errors import ToothSegError
from ..results.result import Result
from ..results.structure import Structure
from .coordinates import Node, getLinearToLps, getScanVolume
from .result_node import ResultNode

# With this margin, the teeth of a region are segmented completely, and numbered with their neighbours in view.
REGION_MARGIN_MM = 30


class ScanJob:
    """A job on one scan node, or on its part around `region`, a grid of one voxel.

    Attributes:
        scan: The volume to send to the worker.
    """

    def __init__(self, scanNode: Node, region: Grid | None) -> None:
        if scanNode is None:
            raise ToothSegError(_("There is no scan to work on, so load one first."))
        self.scanNode = scanNode
        self._region = region
        self._initialToLps = getLinearToLps(scanNode)
        self.scan = _cropToRegion(getScanVolume(scanNode), region)

    def transformStructure[StructureType: Structure](self, structure: StructureType) -> StructureType:
        """Return a structure of the response, transformed by any change of the scan's transform during the job."""
        self._requireScanNode()
        change = getLinearToLps(self.scanNode) @ np.linalg.inv(self._initialToLps)
        return replace(structure, mask=structure.mask.apply_transform(change))

    def createResultNode(self, result: Result, notation: Notation) -> ResultNode | None:
        """Add a node with the bones, and the teeth centred in the region with their pulps. None if there are none."""
        self._requireScanNode()
        numbers = {tooth.number for tooth in result.teeth if self._isInRegion(tooth.centre_mm)}
        structures = tuple(
            self.transformStructure(structure)
            for structure in result.structures
            if structure.definition.layer is Layer.BONE or (structure.definition.parent or structure.number) in numbers
        )
        return (
            ResultNode.createFromResult(self.scanNode, replace(result, structures=structures), notation)
            if structures
            else None
        )

    def _requireScanNode(self) -> None:
        if not slicer.mrmlScene.IsNodePresent(self.scanNode):
            raise ToothSegError(_("The scan was deleted meanwhile, so the result was dropped."))

    def _isInRegion(self, pointMm: Array) -> bool:
        return self._region is None or bool((np.abs(self._region.map_lps_to_index(pointMm)) <= 0.5).all())


def getRoiRegion(roiNode: Node) -> Grid | None:
    """Return a Markups ROI as a grid of one voxel, or None without a node."""
    if roiNode is None:
        return None
    if min(roiNode.GetSize()) <= 0:
        raise ToothSegError(_("The region of interest is empty, so draw it in a view or choose Whole scan."))
    toWorld = slicer.util.arrayFromVTKMatrix(roiNode.GetObjectToWorldMatrix())
    return Grid((1, 1, 1), RAS_TO_LPS @ toWorld @ create_affine(np.diag(roiNode.GetSize())))


def createPointRegion(pointMm: Array) -> Grid:
    """Return a region of 1 mm around an LPS point."""
    return Grid.from_centre(pointMm, (1, 1, 1), 1)


def _cropToRegion(scan: Volume, region: Grid | None) -> Volume:
    if region is None:
        return scan
    grid = scan.grid
    if not scan.voxels[grid.get_bounding_box(region.corners_mm)].size:
        raise ToothSegError(_("The chosen region or point is outside the scan."))
    return scan.crop_to_box(grid.get_bounding_box(region.corners_mm, REGION_MARGIN_MM / grid.spacing_mm))
