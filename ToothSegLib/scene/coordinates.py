"""Conversion between Slicer's nodes, in RAS and under transforms, and volumes in the world's LPS."""

from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..core.volume import RAS_TO_LPS, Array, Grid, Volume, create_affine
from ..errors import ToothSegError
from ..geometry.vtk_arrays import REVERSE_INDEX

type Node = Any
# Limits on the distance between a non-linearly transformed voxel and its position on a regular grid.
NEGLIGIBLE_DISPLACEMENT_VOXELS = 0.1
MAX_RESIDUAL_VOXELS = 0.5
# A step between slices that exceeds this multiple of the mean step is a missing slice.
MAX_SLICE_STEP_RATIO = 1.75
SAMPLE_COUNT_PER_SLICE_AXIS = 5


def getLinearAncestor(node: Node) -> Node:
    """Return the nearest ancestor transform whose transform to the world is linear, or None."""
    ancestor = node.GetParentTransformNode()
    while ancestor and not ancestor.IsTransformToWorldLinear():
        ancestor = ancestor.GetParentTransformNode()
    return ancestor


def getLinearToLps(node: Node) -> Array:
    """Return the 4x4 matrix of `getLinearAncestor(node)`, from its RAS to the world's LPS."""
    matrix = vtk.vtkMatrix4x4()
    if ancestor := getLinearAncestor(node):
        ancestor.GetMatrixTransformToWorld(matrix)
    return RAS_TO_LPS @ slicer.util.arrayFromVTKMatrix(matrix)


def isLinearlyTransformed(node: Node) -> bool:
    """Return whether no ancestor of `node` is a non-linear transform."""
    return getLinearAncestor(node) is node.GetParentTransformNode()


def getScanVolume(node: Node) -> Volume:
    """Return a volume node's voxels, without copying, with their affine to the world's LPS.

    Slicer's DICOM loader adds a grid transform once a slice corner is 0.001 mm off, as with rounded positions or a
    gantry tilt. Such a transform is replaced by the affine that fits it.

    Raises:
        ToothSegError: The volume is empty, lacks slices, or no affine fits it within half a voxel.
    """
    if node.GetImageData() is None or not node.GetImageData().GetNumberOfPoints():
        raise ToothSegError(_("The chosen volume is empty, so load a scan first."))
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    local = Volume(slicer.util.arrayFromVolume(node), slicer.util.arrayFromVTKMatrix(matrix) @ REVERSE_INDEX)
    if isLinearlyTransformed(node):
        return local.apply_transform(getLinearToLps(node))
    return Volume(local.voxels, _fitAffine(node, Grid(local.voxels.shape[:3], local.affine)))


def addVolumeNode(volume: Volume, name: str) -> Node:
    """Add a scalar volume node with a copy of `volume`."""
    return slicer.util.addVolumeFromArray(volume.voxels, RAS_TO_LPS @ volume.affine @ REVERSE_INDEX, name)


def flipRasLps(vector: Array) -> Array:
    """Convert vectors with shape (..., 3) from RAS to LPS, or back."""
    return vector * RAS_TO_LPS.diagonal()[:3]


def _fitAffine(node: Node, localGrid: Grid) -> Array:
    sliceCount = localGrid.shape[0]
    inPlane = [np.linspace(0, size - 1, SAMPLE_COUNT_PER_SLICE_AXIS) for size in localGrid.shape[1:]]
    indices = np.stack(np.meshgrid(np.arange(sliceCount), *inPlane, indexing="ij"), -1).reshape(-1, 3)
    pointsMm = _transformToLps(node, localGrid.map_index_to_lps(indices))
    # The node's grid is preferred, so that exported label maps match the volume exactly.
    nodeGrid = localGrid.apply_transform(getLinearToLps(node))
    if np.abs(nodeGrid.map_lps_to_index(pointsMm) - indices).max() <= NEGLIGIBLE_DISPLACEMENT_VOXELS:
        return nodeGrid.affine
    solution = np.linalg.lstsq(np.column_stack([indices, np.ones(len(indices))]), pointsMm, rcond=None)[0]
    fittedGrid = Grid(localGrid.shape, create_affine(solution[:3].T, solution[3]))
    fittedIndices = fittedGrid.map_lps_to_index(pointsMm)
    sliceSteps = np.diff(fittedIndices[:, 0].reshape(sliceCount, -1).mean(1))
    if sliceSteps.max(initial=0) > MAX_SLICE_STEP_RATIO:
        raise ToothSegError(
            _(
                "The scan has a gap of {gap:.2f} mm between slices that are {step:.2f} mm apart on average, so slices "
                "are probably missing. Import the complete series, or harden its transform in the Data module to "
                "interpolate them."
            ).format(gap=sliceSteps.max() * fittedGrid.spacing_mm[0], step=fittedGrid.spacing_mm[0])
        )
    residual = np.abs(fittedIndices - indices).max()
    if residual > MAX_RESIDUAL_VOXELS:
        raise ToothSegError(
            _(
                "The scan is under a warping transform that moves it up to {residual:.1f} voxels off a regular grid, "
                "and the limit is {limit}, so harden it in the Data module first."
            ).format(residual=residual, limit=MAX_RESIDUAL_VOXELS)
        )
    return fittedGrid.affine


def _transformToLps(node: Node, localPoints: Array) -> Array:
    transform = vtk.vtkGeneralTransform()
    node.GetParentTransformNode().GetTransformToWorld(transform)
    source = vtk.vtkPoints()
    source.SetData(numpy_to_vtk(localPoints, deep=True))
    target = vtk.vtkPoints()
    target.SetDataTypeToDouble()
    transform.TransformPoints(source, target)
    return flipRasLps(vtk_to_numpy(target.GetData()))
