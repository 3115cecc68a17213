"""Recovering a tooth's occupancy mask from its STL file, for a result that has no masks.npz.

On a scan with 0.8 mm voxels, a label map alone gives meshes up to 7% smaller and teeth up to 0.9 mm shorter.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil
from vtkmodules.vtkIOGeometry import vtkSTLReader

from ..core.volume import Array, Grid, Volume, create_affine
from ..geometry.vtk_arrays import convert_image_to_array
from ..results.masks import MAX_OCCUPANCY, SURFACE_OCCUPANCY

MAX_VOXEL_MM = 0.26
# A mesh extends beyond its label's voxels where it is thinner than they are.
PADDING_VOXELS = 1
SMOOTHING_SIGMA_VOXELS = 0.7
# A voxel that contradicts an occupancy this far from the surface's, about 1.5 voxels away, was edited.
EDIT_OCCUPANCY_DISTANCE = 124
# This distance from the surface's occupancy survives the rounding of a file's geometry.
CLAMP_OCCUPANCY_DISTANCE = 8


def recover_mask(label_mask: Volume, path: Path) -> Volume | None:
    """Return the occupancy of the mesh at `path`, or None if the binary `label_mask` has a different shape.

    The returned grid subdivides that of `label_mask`, and the mask rasterises to exactly the same voxels.
    """
    is_labelled = np.pad(label_mask.voxels > SURFACE_OCCUPANCY, PADDING_VOXELS)
    factors = np.ceil(label_mask.grid.spacing_mm / MAX_VOXEL_MM).astype(int)
    grid = Grid(
        tuple(((np.array(is_labelled.shape) - 1) * factors + 1).tolist()),
        label_mask.affine @ create_affine(np.diag(1 / factors), -PADDING_VOXELS),
    )
    occupancy = ndimage.gaussian_filter(_rasterise_mesh(path, grid), SMOOTHING_SIGMA_VOXELS, output=np.float32)
    samples = occupancy[tuple(slice(None, None, factor) for factor in factors)]
    signs = np.where(is_labelled, 1, -1)
    agreement = signs * (samples - SURFACE_OCCUPANCY)
    if agreement.min() < -EDIT_OCCUPANCY_DISTANCE:
        return None
    samples[:] = SURFACE_OCCUPANCY + signs * agreement.clip(CLAMP_OCCUPANCY_DISTANCE)
    return Volume(occupancy.round().astype(np.uint8), grid.affine)


def _rasterise_mesh(path: Path, grid: Grid) -> Array:
    reader = vtkSTLReader()
    reader.SetFileName(str(path))
    reader.Update()
    mesh = reader.GetOutput()
    if not mesh.GetNumberOfPoints():
        return np.zeros(grid.shape, np.uint8)
    indices = grid.map_lps_to_index(vtk_to_numpy(mesh.GetPoints().GetData()))
    mesh.GetPoints().SetData(numpy_to_vtk(indices[:, ::-1].copy(), deep=True))
    stencil = vtkPolyDataToImageStencil()
    stencil.SetInputData(mesh)
    stencil.SetOutputWholeExtent([end for size in grid.shape[::-1] for end in (0, size - 1)])
    converter = vtkImageStencilToImage()
    converter.SetInputConnection(stencil.GetOutputPort())
    converter.SetInsideValue(MAX_OCCUPANCY)
    converter.Update()
    return convert_image_to_array(converter.GetOutput())
