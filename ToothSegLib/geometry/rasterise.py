"""Resampling of masks with VTK, because Slicer's main process never loads PyTorch."""

from collections.abc import Iterable

import numpy as np
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkImagingCore import vtkImageReslice

from ..core.volume import Array, Grid, Volume
from ..results.masks import SURFACE_OCCUPANCY
from ..results.structure import Structure
from .vtk_arrays import REVERSE_INDEX, convert_array_to_image, convert_image_to_array


def reslice_volume(volume: Volume, grid: Grid, fill: float = 0) -> Array:
    """Interpolate `volume` linearly on `grid`. Voxels outside it have the value `fill`."""
    axes = vtkMatrix4x4()
    axes.DeepCopy((REVERSE_INDEX @ np.linalg.inv(volume.affine) @ grid.affine @ REVERSE_INDEX).ravel().tolist())
    reslicer = vtkImageReslice()
    reslicer.SetInputData(convert_array_to_image(volume.voxels))
    reslicer.SetResliceAxes(axes)
    reslicer.SetOutputOrigin(0, 0, 0)
    reslicer.SetOutputSpacing(1, 1, 1)
    reslicer.SetOutputExtent([end for size in grid.shape[::-1] for end in (0, size - 1)])
    reslicer.SetInterpolationModeToLinear()
    reslicer.SetBackgroundLevel(fill)
    reslicer.Update()
    return convert_image_to_array(reslicer.GetOutput())


def create_label_map(structures: Iterable[Structure], grid: Grid) -> Volume:
    """Return a `uint8` label map of structures from one layer. Where two overlap, the later one is stored."""
    labels = np.zeros(grid.shape, np.uint8)
    for structure in structures:
        box = grid.get_bounding_box(structure.mask.grid.corners_mm)
        if labels[box].size:
            labels[box][reslice_volume(structure.mask, grid.crop_to_box(box)) > SURFACE_OCCUPANCY] = structure.number
    return Volume(labels, grid.affine)
