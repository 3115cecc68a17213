"""Conversion between a segment's binary labelmap and a volume, both in the segmentation node's local coordinates."""

from typing import Any

import numpy as np
import slicer
import vtk

from ..core.volume import Grid, Volume, create_affine
from ..geometry.vtk_arrays import REVERSE_INDEX, convert_array_to_image, convert_image_to_array

type Labelmap = Any


def createEmptyLabelmap(grid: Grid) -> Labelmap:
    """Return a `vtkOrientedImageData` with the geometry of `grid` and no voxels."""
    labelmap = slicer.vtkOrientedImageData()
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(grid.affine @ REVERSE_INDEX))
    labelmap.SetDimensions(grid.shape[::-1])
    return labelmap


def getLabelmapGrid(labelmap: Labelmap) -> Grid:
    """Return the grid of the labelmap's extent."""
    matrix = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    extentOffset = create_affine(np.eye(3), labelmap.GetExtent()[::2])
    return Grid(labelmap.GetDimensions()[::-1], slicer.util.arrayFromVTKMatrix(matrix) @ extentOffset @ REVERSE_INDEX)


def createLabelmap(volume: Volume, referenceGrid: Grid) -> Labelmap:
    """Return `volume`, whose voxels lie on `referenceGrid`, as a labelmap.

    Slicer resamples labelmaps whose matrices differ, so the labelmap has the reference grid's and differs in extent.
    """
    labelmap = createEmptyLabelmap(referenceGrid)
    start = referenceGrid.map_lps_to_index(volume.affine[:3, 3]).round().astype(int)
    labelmap.SetExtent(np.stack([start, start + volume.voxels.shape - 1], 1)[::-1].ravel().tolist())
    labelmap.GetPointData().SetScalars(convert_array_to_image(volume.voxels).GetPointData().GetScalars())
    return labelmap


def getLabelmapVolume(labelmap: Labelmap) -> Volume:
    """Return the labelmap's voxels without copying. An empty labelmap gives one background voxel."""
    hasVoxels = not labelmap.IsEmpty() and labelmap.GetPointData().GetScalars()
    voxels = convert_image_to_array(labelmap) if hasVoxels else np.zeros((1, 1, 1), np.uint8)
    return Volume(voxels, getLabelmapGrid(labelmap).affine)
