"""Conversion between arrays and VTK images, which are indexed (column, row, slice)."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData

from ..core.volume import Array
from .memory import require_filter_memory

# The 4x4 matrix that converts an index between array order and VTK order.
REVERSE_INDEX = np.eye(4)[[2, 1, 0, 3]]


def convert_array_to_image(voxels: Array) -> vtkImageData:
    """Copy a (slice, row, column) array into an image with unit spacing and zero origin."""
    require_filter_memory(voxels.size)
    image = vtkImageData()
    image.SetDimensions(voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
    return image


def convert_image_to_array(image: vtkImageData) -> Array:
    """Return a (slice, row, column) view of an image's scalars."""
    voxels: Array = vtk_to_numpy(image.GetPointData().GetScalars())
    return voxels.reshape(image.GetDimensions()[::-1])
