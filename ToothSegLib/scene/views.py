"""Slicer's slice views and cameras."""

from collections.abc import Collection

import numpy as np
import slicer
from scipy.spatial.transform import Rotation

from ..core.volume import Array
from ..results.structure import Structure
from .coordinates import Node, flipRasLps

CAMERA_DISTANCE_MM = 190
SUPERIOR = (0, 0, 1)


def centreViews(centreMm: Array) -> None:
    """Centre every slice view and camera on an LPS point."""
    centre = flipRasLps(centreMm)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*centre)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        _aimCamera(camera, centre, np.subtract(camera.GetPosition(), camera.GetFocalPoint()))


def getBackgroundScans() -> dict[Node, Node]:
    """Return the scan in the background of every slice view that has one, by composite node."""
    scans = {
        view: slicer.mrmlScene.GetNodeByID(view.GetBackgroundVolumeID() or "")
        for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    }
    return {view: scan for view, scan in scans.items() if scan and scan.GetClassName() == "vtkMRMLScalarVolumeNode"}


def showScan(scanNode: Node) -> None:
    """Make a volume the background of every slice view."""
    views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    if any(view.GetBackgroundVolumeID() != scanNode.GetID() for view in views):
        slicer.util.setSliceViewerLayers(scanNode, fit=True)


def showFrontalView(structures: Collection[Structure]) -> None:
    """Aim the cameras at the structures from the front, and centre the slices on the largest."""
    # A slice through the structures' mean, between the jaws and in the midline, would show little.
    centreViews(max(structures, key=lambda structure: structure.volume_mm3).centre_mm)
    centreMm = np.mean([structure.centre_mm for structure in structures], axis=0)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera.SetViewUp(*SUPERIOR)
        _aimCamera(camera, flipRasLps(centreMm), np.array([0, CAMERA_DISTANCE_MM, 0]))


def alignSlices(axis: Array | None) -> None:
    """Apply the smallest rotation that makes an LPS axis vertical in the slice views. None resets them."""
    rotation = np.eye(3) if axis is None else Rotation.align_vectors([flipRasLps(axis)], [SUPERIOR])[0].as_matrix()
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        preset = view.GetSliceOrientationPreset(view.GetDefaultOrientation() or "Axial")
        matrix = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
        matrix[:3, :3] = rotation @ slicer.util.arrayFromVTKMatrix(preset)
        slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), matrix)
        view.UpdateMatrices()


def _aimCamera(camera: Node, target: Array, offset: Array) -> None:
    with slicer.util.NodeModify(camera):
        camera.SetFocalPoint(*target)
        camera.SetPosition(*(target + offset))
    camera.ResetClippingRange()
