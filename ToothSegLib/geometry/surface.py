"""Extraction of closed triangle meshes from masks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

from ..core.volume import Array, Volume, transform_points
from ..results.masks import SURFACE_OCCUPANCY, is_binary_mask
from .vtk_arrays import REVERSE_INDEX, convert_array_to_image

# A binary mask needs stronger smoothing to remove its staircase artefacts. Both pass bands preserve the cusps.
SOFT_PASS_BAND = 0.06
BINARY_PASS_BAND = 0.02
SMOOTHING_ITERATIONS = 25


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh.

    Attributes:
        points_mm: LPS vertices, with shape (point, 3).
        faces: Indices into `points_mm`, with shape (face, 3), wound anticlockwise when viewed from outside.
    """

    points_mm: Array
    faces: Array

    @cached_property
    def corners_mm(self) -> Array:
        """The vertices of every face, with shape (corner, face, 3)."""
        return self.points_mm.astype(np.float32).take(self.faces.T, axis=0)

    @property
    def face_centres_mm(self) -> Array:
        """The centroids, with shape (face, 3)."""
        return self.corners_mm.mean(0)

    @cached_property
    def face_normals(self) -> Array:
        """The outward unit normals, with shape (face, 3)."""
        a, b, c = self.corners_mm
        cross_products = np.cross(b - a, c - a)
        return cross_products / np.linalg.norm(cross_products, axis=1, keepdims=True).clip(1e-12)


def extract_surface(mask: Volume) -> Mesh:
    """Return the smoothed, closed isosurface of a non-empty occupancy mask."""
    smoother = vtkWindowedSincPolyDataFilter()
    smoother.SetInputData(_extract_isosurface(mask.voxels))
    smoother.SetPassBand(BINARY_PASS_BAND if is_binary_mask(mask) else SOFT_PASS_BAND)
    smoother.SetNumberOfIterations(SMOOTHING_ITERATIONS)
    smoother.NormalizeCoordinatesOn()
    smoother.Update()
    point_indices = vtk_to_numpy(smoother.GetOutput().GetPoints().GetData())
    faces = vtk_to_numpy(smoother.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)
    to_lps = mask.affine @ REVERSE_INDEX
    # Left-handed axes reverse the winding order.
    return Mesh(
        transform_points(to_lps, point_indices), faces.copy() if np.linalg.det(to_lps) > 0 else faces[:, ::-1].copy()
    )


def compute_euler_number(voxels: Array) -> int:
    """Return the Euler number of a mask's surface: 2 per connected component or cavity, minus 2 per tunnel."""
    surface = _extract_isosurface(voxels)
    return int(surface.GetNumberOfPoints() - surface.GetNumberOfPolys() // 2)


def _extract_isosurface(voxels: Array) -> vtkPolyData:
    # Zero padding closes a surface that reaches the array's boundary.
    image = convert_array_to_image(np.pad(voxels, 1))
    image.SetOrigin(-1, -1, -1)
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, SURFACE_OCCUPANCY)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    return contour.GetOutput()
