"""The direction from crown to apex, on procedural teeth in known poses."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from shapes import get_voxel_centres

from ToothSegLib.anatomy.fdi import LOWER_ARCH, SUPERNUMERARY, UPPER_ARCH, is_upper
from ToothSegLib.core.volume import Volume, create_affine
from ToothSegLib.results.masks import MAX_OCCUPANCY
from ToothSegLib.results.structure import Tooth
from ToothSegLib.simulation.procedural_teeth import generate_procedural_tooth

RIGHT_TEETH = (*UPPER_ARCH[:8], *LOWER_ARCH[:8])
MAX_ERROR_DEGREES = 20
INVERSION = Rotation.from_euler("x", 180, degrees=True)


@cache
def create_shape(fdi):
    return generate_procedural_tooth(np.random.default_rng(fdi), fdi)


def create_mask(fdi, rotation, length_fraction=1.0):
    """Return a tooth whose apex points along +z before `rotation`, cropped to `length_fraction` from its crown."""
    shape = create_shape(fdi)
    inside = (shape.fields[0] < 0) & (get_voxel_centres(shape.grid)[..., 2] <= length_fraction * shape.length_mm)
    return Volume(inside * np.uint8(MAX_OCCUPANCY), create_affine(rotation.as_matrix()) @ shape.grid.affine)


def compute_error_degrees(tooth, rotation):
    return np.degrees(np.arccos(min(tooth.apical_direction @ rotation.apply((0, 0, 1)), 1)))


def get_upright_rotation(fdi):
    return Rotation.identity() if is_upper(fdi) else INVERSION


@given(st.sampled_from(RIGHT_TEETH), st.tuples(*[st.floats(-np.pi, np.pi)] * 3), st.booleans())
def test_complete_tooth_in_random_pose(fdi, rotation_vector, is_supernumerary):
    rotation = Rotation.from_rotvec(rotation_vector)
    tooth = Tooth(SUPERNUMERARY if is_supernumerary else fdi, create_mask(fdi, rotation))
    assert compute_error_degrees(tooth, rotation) < MAX_ERROR_DEGREES
    assert np.linalg.norm(tooth.apical_direction) == pytest.approx(1)


@pytest.mark.parametrize("fdi", RIGHT_TEETH)
@pytest.mark.parametrize("tilt_degrees", [0, 80, 100, 180])
def test_upright_horizontal_and_inverted_teeth(fdi, tilt_degrees):
    rotation = Rotation.from_euler("x", tilt_degrees, degrees=True) * get_upright_rotation(fdi)
    assert compute_error_degrees(Tooth(fdi, create_mask(fdi, rotation)), rotation) < MAX_ERROR_DEGREES


@pytest.mark.parametrize("fdi", RIGHT_TEETH)
@pytest.mark.parametrize("length_fraction", [0.3, 0.45, 0.6, 0.8])
def test_upright_tooth_with_incomplete_root_points_into_its_jaw(fdi, length_fraction):
    rotation = get_upright_rotation(fdi)
    assert compute_error_degrees(Tooth(fdi, create_mask(fdi, rotation, length_fraction)), rotation) < 90


def test_single_voxel_has_unit_direction():
    mask = Volume(np.full((1, 1, 1), MAX_OCCUPANCY, np.uint8), np.eye(4))
    assert Tooth(36, mask).apical_direction.tolist() == [0, 0, -1]
