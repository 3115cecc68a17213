"""Reading a directory of real anatomy, the simulator's source. `docs/training.md` describes the directory."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ..anatomy.fdi import LOWER_ARCH, UPPER_ARCH
from ..core.volume import Grid, Volume
from ..errors import ToothSegError
from .scans import read_image

MESH_VOXEL_MM = 0.2
MEAN_TOOTH_HEIGHT_MM = 20.0
TOOTH_COUNT = 32
MIN_TOOTH_VERTEX_COUNT = 100
SURFACE_POINT_COUNT = 300_000
BOUNDS_SAMPLE_STEP = 50
GRID_MARGIN_MM = 2
BOX_MARGIN_VOXELS = 2
GLTF_TO_LPS = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def read_anatomy_directory(directory: Path) -> dict[str, Volume]:
    """Read the label maps by name: one for each patient, and "skull" if the directory has one."""
    paths = sorted(directory.glob("jaws/*.nii.gz"))
    if not paths:
        raise ToothSegError(f"The anatomy directory {directory} has no label maps in jaws/*.nii.gz.")
    volumes = {
        path.name.removesuffix(".nii.gz"): _read_label_map(path) for path in [*paths, *directory.glob("skull.nii.gz")]
    }
    return volumes | {path.parent.name: _read_dentition(path) for path in sorted(directory.glob("*/scene.gltf"))}


def _read_label_map(path: Path) -> Volume:
    labels = read_image(path)
    return Volume(labels.voxels.astype(np.uint8, copy=False), labels.affine)


def _read_dentition(path: Path) -> Volume:
    """Voxelise a glTF scene of 32 teeth, numbering them by their order along each arch."""
    import trimesh

    meshes = [
        mesh
        for mesh in trimesh.load_scene(path, skip_materials=True).dump()
        if len(mesh.vertices) > MIN_TOOTH_VERTEX_COUNT
    ]
    if len(meshes) != TOOTH_COUNT:
        raise ToothSegError(f"{path} holds {len(meshes)} teeth, but a dentition needs {TOOTH_COUNT}.")
    point_clouds = [
        trimesh.sample.sample_surface(mesh, SURFACE_POINT_COUNT, seed=0)[0] @ GLTF_TO_LPS.T for mesh in meshes
    ]
    scale = MEAN_TOOTH_HEIGHT_MM / np.mean([np.ptp(points[:, 2]) for points in point_clouds])
    centres = np.array([points.mean(0) for points in point_clouds])
    azimuths = np.arctan2(centres[:, 0] - centres[:, 0].mean(), centres[:, 1].max() - centres[:, 1])
    grid = Grid.from_points(
        np.concatenate([points[::BOUNDS_SAMPLE_STEP] for points in point_clouds]) * scale, MESH_VOXEL_MM, GRID_MARGIN_MM
    )
    labels = np.zeros(grid.shape, np.uint8)
    for arch, mesh_indices in zip((LOWER_ARCH, UPPER_ARCH), np.split(centres[:, 2].argsort(), 2), strict=True):
        for fdi, mesh_index in zip(arch, mesh_indices[azimuths[mesh_indices].argsort()], strict=True):
            box = grid.get_bounding_box(point_clouds[mesh_index] * scale, BOX_MARGIN_VOXELS)
            shell = np.zeros_like(labels[box], bool)
            shell[
                tuple(grid.crop_to_box(box).map_lps_to_index(point_clouds[mesh_index] * scale).round().astype(int).T)
            ] = True
            labels[box][ndimage.binary_erosion(ndimage.binary_fill_holes(shell))] = fdi
    return Volume(labels, grid.affine)
