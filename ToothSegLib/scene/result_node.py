"""A segmentation node, read and written as structures in the world's LPS."""

from uuid import uuid4

import numpy as np
import slicer
from scipy import ndimage
from slicer.i18n import tr as _

from ..anatomy.labels import Kind, Layer, Topology
from ..anatomy.notation import Notation
from ..core.volume import Array, Box, Grid, Volume
from ..errors import ToothSegError
from ..geometry.layers import break_ties
from ..geometry.rasterise import reslice_volume
from ..geometry.repair import SPHERE_EULER_NUMBER, repair_topology
from ..geometry.surface import compute_euler_number
from ..io.slicer_tags import PAINTING_MARGIN_MM, SEGMENT_VOXEL_MM
from ..results.masks import MAX_OCCUPANCY, SURFACE_OCCUPANCY, is_binary_mask
from ..results.result import Result
from ..results.structure import Structure
from .coordinates import Node, getLinearAncestor, getLinearToLps, getScanVolume, isLinearlyTransformed
from .labelmaps import Labelmap, createEmptyLabelmap, createLabelmap, getLabelmapGrid, getLabelmapVolume
from .layers import Structures
from .provenance import readProvenance, writeProvenance
from .segment_tags import Segment, getSegmentLabel, getSegmentNotation, readStructure, removeTags, writeTags

# How far the Segment Editor can paint beyond a result with bones, within the scan.
BONE_PAINTING_MARGIN_MM = 30
MASK_MARGIN_VOXELS = 2
FILL_OPACITY_2D = 0.15
OPACITY_3D_BY_KIND = {Kind.JAW: 0.3, Kind.SINUS: 0.3}
LABELMAP = slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()
CLOSED_SURFACE = slicer.vtkSegmentationConverter.GetClosedSurfaceRepresentationName()
GEOMETRY = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
SCAN_ROLE = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
CASE_CODE_ATTRIBUTE = "ToothSeg.CaseCode"


class ResultNode:
    """A segmentation node that holds a result. Segments without ToothSeg's tags are left as they are."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._cache: dict[str, tuple[object, Structure | None]] = {}

    @classmethod
    def createFromResult(cls, scanNode: Node, result: Result, notation: Notation) -> "ResultNode":
        """Add a node for a result with at least one structure. It follows the linear transforms of `scanNode`."""
        name = _("{scanName} teeth").format(scanName=scanNode.GetName()) if scanNode else _("Teeth")
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", slicer.mrmlScene.GenerateUniqueName(name))
        created = cls(node)
        if scanNode:
            # The Segment Editor paints under linear transforms only.
            ancestor = getLinearAncestor(scanNode)
            node.SetAndObserveTransformNodeID(ancestor and ancestor.GetID())
            created.scanNode = scanNode
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetOpacity2DFill(FILL_OPACITY_2D)
        scanGrid = getScanVolume(scanNode).grid if scanNode else result.grid
        grid = _createReferenceGrid(result.structures, scanGrid).apply_transform(np.linalg.inv(created._getToLps()))
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(createEmptyLabelmap(grid))
        node.GetSegmentation().SetConversionParameter(GEOMETRY, geometry)
        created.writeStructures({}, {uuid4().hex: structure for structure in result.structures}, notation)
        writeProvenance(node, result, created.readStructures().values())
        return created

    @classmethod
    def listResults(cls) -> list["ResultNode"]:
        """Return the scene's segmentation nodes that have a ToothSeg segment, oldest first."""
        candidates = map(cls, slicer.util.getNodesByClass("vtkMRMLSegmentationNode"))
        return [candidate for candidate in candidates if candidate._getSegments()]

    @property
    def scanNode(self) -> Node:
        """The segmented volume, or None if it is not in the scene."""
        return self.node.GetNodeReference(SCAN_ROLE)

    @scanNode.setter
    def scanNode(self, scanNode: Node) -> None:
        self.node.SetNodeReferenceID(SCAN_ROLE, scanNode.GetID())

    @property
    def caseCode(self) -> str:
        """The prefix of this result's exported files."""
        return self.node.GetAttribute(CASE_CODE_ATTRIBUTE) or ""

    @caseCode.setter
    def caseCode(self, caseCode: str) -> None:
        self.node.SetAttribute(CASE_CODE_ATTRIBUTE, caseCode or None)

    @property
    def notation(self) -> Notation:
        """The notation of the segments' names."""
        return next(map(getSegmentNotation, self._getSegments().values()), Notation.FDI)

    def showExclusively(self) -> None:
        """Show this result in 2D and 3D, and hide every other."""
        for result in self.listResults():
            result.node.SetDisplayVisibility(result.node is self.node)
        # A .seg.nrrd that Slicer has loaded has neither surfaces nor opacities.
        if not self.node.GetSegmentation().ContainsRepresentation(CLOSED_SURFACE):
            self._setOpacities(self.readStructures())
            self.node.CreateClosedSurfaceRepresentation()

    def readStructures(self) -> Structures:
        """Return the non-empty structures by segment ID, in order of label. Unmodified ones are the same objects."""
        toLps = self._getToLps()
        boxesByLabelmap: dict[Labelmap, dict[int, Box]] = {}
        structures = {}
        for segmentId, segment in self._getSegments().items():
            labelmap = segment.GetRepresentation(LABELMAP)
            if labelmap is None:
                continue
            version = (labelmap.GetMTime(), segment.GetLabelValue(), segment.GetMTime(), toLps.tobytes())
            cachedVersion, structure = self._cache.get(segmentId, (None, None))
            if cachedVersion != version:
                layer = getLabelmapVolume(labelmap).apply_transform(toLps)
                if labelmap not in boxesByLabelmap:
                    boxes = ndimage.find_objects(layer.voxels.astype(np.uint8, copy=False))
                    boxesByLabelmap[labelmap] = dict(enumerate(boxes, 1))
                box = boxesByLabelmap[labelmap].get(segment.GetLabelValue())
                structure = readStructure(segment, _extractMask(layer, box, segment.GetLabelValue())) if box else None
                self._cache[segmentId] = (version, structure)
            if structure:
                structures[segmentId] = structure
        return dict(sorted(structures.items(), key=lambda item: item[1].number))

    def writeStructures(self, before: Structures, after: Structures, notation: Notation) -> None:
        """Apply the difference between the structures just read and their corrected form."""
        segmentation = self.node.GetSegmentation()
        with slicer.util.NodeModify(self.node):
            for segmentId, structure in before.items():
                if segmentId not in after or after[segmentId].mask is not structure.mask:
                    segmentation.RemoveSegment(segmentId)
            for segmentId, structure in after.items():
                segment = segmentation.GetSegment(segmentId)
                if segment is None:
                    segment = slicer.vtkSegment()
                    segment.AddRepresentation(LABELMAP, self._createLabelmap(structure))
                    writeTags(segment, structure, notation)
                    segmentation.AddSegment(segment, segmentId)
                elif structure is not before[segmentId] or notation is not getSegmentNotation(segment):
                    writeTags(segment, structure, notation)
            segmentation.ReorderSegments(sorted(after, key=lambda segmentId: after[segmentId].number))
            self.node.CreateClosedSurfaceRepresentation()
        self._setOpacities({segmentId: after[segmentId] for segmentId in after.keys() - before.keys()})

    def setMask(self, segmentId: str, mask: Volume) -> None:
        """Replace a segment's voxels with a mask on the same grid, without removing the segment."""
        localMask = mask.apply_transform(np.linalg.inv(self._getToLps()))
        inside = Volume((localMask.voxels > SURFACE_OCCUPANCY).view(np.uint8), localMask.affine)
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        labelmap = createLabelmap(inside, self._getLocalReferenceGrid())
        logic.SetBinaryLabelmapToSegment(labelmap, self.node, segmentId, logic.MODE_REPLACE)

    def detachSegment(self, segmentId: str, name: str) -> None:
        """Keep a segment's voxels as a plain segment that is no longer part of the result."""
        segment = self.node.GetSegmentation().GetSegment(segmentId)
        removeTags(segment)
        segment.SetName(name)

    def readResult(self) -> Result:
        """Return the current structures as a result on the scan's grid or, without a scan, on the segments' grid."""
        if self.scanNode is None:
            grid = self._getLocalReferenceGrid().apply_transform(self._getToLps())
        elif np.allclose(getLinearToLps(self.scanNode), self._getToLps()):
            grid = getScanVolume(self.scanNode).grid
        else:
            raise ToothSegError(
                _("The scan and its teeth have different transforms; give both the same, or harden both.")
            )
        structures = tuple(self.readStructures().values())
        return Result(structures, grid, **readProvenance(self.node, structures))

    def _getToLps(self) -> Array:
        if not isLinearlyTransformed(self.node):
            raise ToothSegError(_("The teeth are under a warping transform, so harden it in the Data module first."))
        return getLinearToLps(self.node)

    def _getSegments(self) -> dict[str, Segment]:
        segmentation = self.node.GetSegmentation()
        segments = {segmentId: segmentation.GetSegment(segmentId) for segmentId in segmentation.GetSegmentIDs()}
        return {segmentId: segment for segmentId, segment in segments.items() if getSegmentLabel(segment)}

    def _getLocalReferenceGrid(self) -> Grid:
        geometry = slicer.vtkOrientedImageData()
        text = self.node.GetSegmentation().GetConversionParameter(GEOMETRY)
        slicer.vtkSegmentationConverter.DeserializeImageGeometry(text, geometry, False)
        return getLabelmapGrid(geometry)

    def _createLabelmap(self, structure: Structure) -> Labelmap:
        referenceGrid = self._getLocalReferenceGrid()
        localMask = break_ties(structure).mask.apply_transform(np.linalg.inv(self._getToLps()))
        grid = referenceGrid.get_covering_grid(localMask.grid.corners_mm, MASK_MARGIN_VOXELS)
        mask = Volume(reslice_volume(localMask, grid), grid.affine)
        # Resampling can open a tunnel in the model's soft mask. Any other mask may be a user's, and is not repaired.
        isRepairable = structure.definition.topology is Topology.GENUS_ZERO and not is_binary_mask(structure.mask)
        if (
            isRepairable
            and compute_euler_number(mask.voxels) != SPHERE_EULER_NUMBER
            and compute_euler_number(structure.mask.voxels) == SPHERE_EULER_NUMBER
        ):
            mask = repair_topology(mask)
        return createLabelmap(Volume((mask.voxels > SURFACE_OCCUPANCY).view(np.uint8), mask.affine), referenceGrid)

    def _setOpacities(self, structures: Structures) -> None:
        display = self.node.GetDisplayNode()
        for segmentId, structure in structures.items():
            if opacity := OPACITY_3D_BY_KIND.get(structure.definition.kind):
                display.SetSegmentOpacity3D(segmentId, opacity)


def _createReferenceGrid(structures: tuple[Structure, ...], scanGrid: Grid) -> Grid:
    corners = np.concatenate([structure.mask.grid.corners_mm for structure in structures])
    # Binary masks keep their voxel boundaries. Soft masks get the voxels of an exported .seg.nrrd, whose grid passes
    # through the origin.
    grid = Grid.from_points(corners, SEGMENT_VOXEL_MM, PAINTING_MARGIN_MM)
    if not all(is_binary_mask(structure.mask) for structure in structures):
        originGrid = Grid.from_centre((0, 0, 0), (1, 1, 1), SEGMENT_VOXEL_MM)
        grid = originGrid.get_covering_grid(corners, PAINTING_MARGIN_MM / SEGMENT_VOXEL_MM)
    if all(structure.definition.layer is not Layer.BONE for structure in structures):
        return grid
    boneRange = scanGrid.crop_to_box(scanGrid.get_bounding_box(corners, BONE_PAINTING_MARGIN_MM / scanGrid.spacing_mm))
    return grid.get_covering_grid(np.concatenate([grid.corners_mm, boneRange.corners_mm]))


def _extractMask(layer: Volume, box: Box, labelValue: int) -> Volume:
    # An empty border lets interpolation find the surface on every side.
    inside = np.pad(layer.voxels[box] == labelValue, 1)
    grid = layer.grid.crop_to_box(tuple(slice(span.start - 1, span.stop + 1) for span in box))
    return Volume(inside * np.uint8(MAX_OCCUPANCY), grid.affine)
