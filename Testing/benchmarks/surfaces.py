"""Measure the Dice between meshes from a scan and from a rotated copy, and the overlap of adjacent meshes."""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
import vtk
from toothseg import Grid, Volume, segment
from toothseg.core.volume import transform_points
from toothseg.geometry.rasterise import reslice_volume
from toothseg.geometry.surface import extract_surface
from toothseg.geometry.vtk_arrays import convert_image_to_array
from toothseg.io.scans import read_scan
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from .stress_scans import sample_rotation

VOXEL_MM = 0.2
TILT_DEGREES = 25
# These strides encode a voxel's index as one integer.
INDEX_STRIDES = (1 << 40, 1 << 20, 1)


def voxelise_mesh(mesh, matrix):
    """Return the set of encoded indices, on a common reference grid, of the voxels inside the transformed mesh."""
    points = transform_points(matrix, mesh.points_mm) / VOXEL_MM
    surface = vtk.vtkPolyData()
    surface.SetPoints(vtk.vtkPoints())
    surface.GetPoints().SetData(numpy_to_vtk(points, deep=True))
    surface.SetPolys(cells := vtk.vtkCellArray())
    cells.SetData(3, numpy_to_vtkIdTypeArray(mesh.faces.astype(np.int64).ravel(), deep=True))
    low = np.floor(points.min(0)).astype(int)
    high = np.ceil(points.max(0)).astype(int)
    stencil = vtk.vtkPolyDataToImageStencil()
    stencil.SetInputData(surface)
    stencil.SetOutputWholeExtent(np.stack([low, high], 1).ravel().tolist())
    converter = vtk.vtkImageStencilToImage()
    converter.SetInputConnection(stencil.GetOutputPort())
    converter.Update()
    return set(((np.argwhere(convert_image_to_array(converter.GetOutput())) + low[::-1]) @ INDEX_STRIDES).tolist())


def voxelise_teeth(scan, model, matrix):
    teeth = segment(scan, model=model).teeth
    return {tooth.number: voxelise_mesh(extract_surface(tooth.mask), matrix) for tooth in teeth}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--model", default="cascade")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    all_dice = []
    print("| Scan | Mean Dice | Minimum Dice | Maximum overlap, mm³ |\n|---|---|---|---|")
    for path in options.scans:
        scan = read_scan(path)
        rotation = sample_rotation(rng, TILT_DEGREES)
        grid = Grid.from_points(scan.grid.apply_transform(rotation).corners_mm, scan.grid.spacing_mm.min())
        rotated_scan = Volume(reslice_volume(scan.apply_transform(rotation), grid, scan.voxels.min()), grid.affine)
        original_teeth = voxelise_teeth(scan, options.model, np.eye(4))
        rotated_teeth = voxelise_teeth(rotated_scan, options.model, np.linalg.inv(rotation))
        pairs = [(voxels, rotated_teeth.get(number, set())) for number, voxels in original_teeth.items()]
        dice = [2 * len(original & rotated) / (len(original) + len(rotated)) for original, rotated in pairs]
        max_overlap = max(len(first & second) for first, second in combinations(original_teeth.values(), 2))
        print(f"| {path.name} | {np.mean(dice):.3f} | {min(dice):.3f} | {max_overlap * VOXEL_MM**3:.2f} |", flush=True)
        all_dice += dice
    print(f"| All | {np.mean(all_dice):.3f} | {min(all_dice):.3f} | |")


if __name__ == "__main__":
    main()
