"""Surfaces, topology repair, rasterisation and tooth measurements."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from meshes import is_closed_genus_zero, read_stl
from scipy import ndimage
from shapes import axis_flips, axis_orders, create_sphere_mask, get_voxel_centres, reorder_axes, sample_grid

from ToothSegLib.core.volume import Grid, Volume
from ToothSegLib.export.stl import write_stl
from ToothSegLib.geometry.offset import extract_offset_surface
from ToothSegLib.geometry.rasterise import create_label_map
from ToothSegLib.geometry.repair import repair_topology
from ToothSegLib.geometry.surface import extract_surface
from ToothSegLib.imaging.resample import resample_volume
from ToothSegLib.results.field_of_view import is_truncated
from ToothSegLib.results.structure import Tooth

# The greatest centroid error of a tent filter that is sampled at integers, which it has at a half-width of 1.21.
MAX_TENT_BIAS_VOXELS = 0.086
OFF_CENTRE = (1.0, -0.5, 0.25)


def convert_to_trimesh(mesh):
    return trimesh.Trimesh(mesh.points_mm, mesh.faces, process=False)


@given(sample_grid())
def test_surface_is_closed_outward_and_accurate_on_any_grid(grid):
    mesh = extract_surface(create_sphere_mask(OFF_CENTRE, 4, grid))
    assert is_closed_genus_zero(convert_to_trimesh(mesh))
    assert np.abs(np.linalg.norm(mesh.points_mm - OFF_CENTRE, axis=1) - 4).mean() < 0.03


def test_binary_mask_surface_has_no_staircase_artefacts():
    soft = create_sphere_mask(radius=5)
    mesh = extract_surface(Volume((soft.voxels > 127) * np.uint8(255), soft.affine))
    radial_directions = mesh.face_centres_mm / np.linalg.norm(mesh.face_centres_mm, axis=1, keepdims=True)
    assert np.percentile((mesh.face_normals * radial_directions).sum(1), 5) > np.cos(np.radians(12))


def test_stl_round_trip_preserves_lps_coordinates(tmp_path):
    write_stl(extract_surface(create_sphere_mask((-20, 30, 5))), tmp_path / "ball.stl")
    mesh = read_stl(tmp_path / "ball.stl")
    assert is_closed_genus_zero(mesh)
    assert np.allclose(mesh.center_mass, (-20, 30, 5), atol=0.02)
    assert b"SPACE=LPS" in (tmp_path / "ball.stl").read_bytes()[:80]


@given(st.integers(0, 2**32 - 1), st.floats(0.6, 2))
def test_repair_gives_any_mask_genus_zero(seed, smoothness):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(14, 12, 12)), smoothness)
    voxels = (128 + 150 * (field - np.percentile(field, 45)) / field.std()).clip(0, 255).astype(np.uint8)
    assert is_closed_genus_zero(convert_to_trimesh(extract_surface(repair_topology(Volume(voxels, np.eye(4))))))


def test_repair_preserves_volume():
    clean = create_sphere_mask(radius=5)
    voxels = clean.voxels.copy()
    centre = voxels.shape[0] // 2
    voxels[:, centre, centre] = 0
    voxels[centre, 8:10, centre + 4] = 0
    voxels[:2, :2, :2] = 255
    assert Tooth(11, repair_topology(Volume(voxels, clean.affine))).volume_mm3 == pytest.approx(
        Tooth(11, clean).volume_mm3, rel=0.005
    )


@pytest.mark.parametrize("offset_mm", [0.1, 0.5, 2.0])
def test_offset_surface_lies_at_requested_distance(offset_mm):
    mesh = extract_offset_surface(create_sphere_mask(radius=4), offset_mm)
    assert is_closed_genus_zero(convert_to_trimesh(mesh))
    assert np.linalg.norm(mesh.points_mm, axis=1).mean() == pytest.approx(4 + offset_mm, abs=0.03)


@given(sample_grid())
def test_label_map_is_accurate_on_any_grid(grid):
    labels = create_label_map([Tooth(36, create_sphere_mask(OFF_CENTRE, 4))], grid).voxels
    distance = np.linalg.norm(get_voxel_centres(grid) - OFF_CENTRE, axis=-1)
    assert (labels[distance < 3.9] == 36).all()
    assert not labels[distance > 4.1].any()


@given(sample_grid(side_mm=16), axis_orders, axis_flips, st.booleans())
def test_resampling_preserves_linear_ramp(grid, order, flips, is_axis_aligned):
    grid = Grid.from_points([(0, 0, 0)], 0.3, 8) if is_axis_aligned else grid
    ramp = np.array([1, -2, 3])
    target = Grid.from_centre(OFF_CENTRE, (5, 6, 7), 0.7)
    source = reorder_axes(Volume(get_voxel_centres(grid) @ ramp, grid.affine), order, flips)
    max_error = MAX_TENT_BIAS_VOXELS * np.abs(ramp @ grid.affine[:3, :3]).sum()
    assert np.allclose(resample_volume(source, target), get_voxel_centres(target) @ ramp, atol=max_error)


def test_length_is_extent_along_axis_and_none_if_truncated():
    grid = Grid.from_points([(0, 0, 0)], 0.25, 12)
    axis = np.array([0, 0.6, 0.8])
    points = get_voxel_centres(grid)
    axial_mm = points @ axis
    inside = (axial_mm / 11) ** 2 + ((points**2).sum(-1) - axial_mm**2) / 9 < 1
    mask = Volume(inside * np.uint8(255), grid.affine)
    assert Tooth(11, mask).length_mm == pytest.approx(22, abs=0.2)
    assert np.allclose(Tooth(11, mask).axis, axis, atol=0.01)
    assert Tooth(11, mask, cut=True).length_mm is None


@pytest.mark.parametrize(("centre", "expected"), [((0, 0, 0), False), ((0, 0, 17), True), ((10.5, 10.5, 0), True)])
def test_truncation_is_detected_at_scan_boundary_and_cylinder(centre, expected):
    grid = Grid.from_points([(0, 0, 0)], 0.5, 20)
    noise = np.random.default_rng(0).normal(size=grid.shape)
    scan = Volume(np.where(np.linalg.norm(get_voxel_centres(grid)[..., :2], axis=-1) < 18, noise, -1000), grid.affine)
    assert is_truncated(create_sphere_mask(centre, 3), scan) == expected
