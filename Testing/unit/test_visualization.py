"""Slices and 3D views of structures in several layers."""

import numpy as np
import pytest
from shapes import create_sphere_mask

from ToothSegLib.anatomy.labels import LABEL_TABLE
from ToothSegLib.core.volume import Grid, Volume
from ToothSegLib.geometry.surface import extract_surface
from ToothSegLib.results.result import Result
from ToothSegLib.results.structure import create_structure
from ToothSegLib.visualization import rendering, slices
from ToothSegLib.visualization.annotations import BACKGROUND
from ToothSegLib.visualization.overview import TILE_HEIGHT, TILE_WIDTH, draw_overview

SIZE = (200, 160)
GRID = Grid.from_points([(0, 0, 0)], 1, 20)
SCAN = Volume(np.random.default_rng(0).normal(size=GRID.shape), GRID.affine)


@pytest.fixture(scope="module")
def structures():
    """A mandible with coarse voxels that contains a left canal, and a tooth that contains its pulp."""
    masks = {
        1: create_sphere_mask(radius=15, grid=Grid.from_points([(0, 0, 0)], 0.8, 17)),
        3: create_sphere_mask((8, 0, 0), 1.5),
        36: create_sphere_mask(radius=5),
        136: create_sphere_mask(radius=3),
    }
    return {label: create_structure(label, mask) for label, mask in masks.items()}


@pytest.fixture(scope="module")
def meshes(structures):
    return {label: extract_surface(structure.mask) for label, structure in structures.items()}


@pytest.fixture
def drawn_texts(monkeypatch):
    texts = []
    for module in (slices, rendering):
        monkeypatch.setattr(module, "draw_text", lambda _image, text, _centre: texts.append(text))
    return texts


def render_labels(meshes, labels):
    """Return the frontal view's pixels, without the side markers."""
    return np.asarray(rendering.render_meshes({label: meshes[label] for label in labels}, 0, SIZE))[:, 25:-25]


def test_slice_has_contours_of_every_layer_and_numbers_only_teeth(structures, drawn_texts):
    image = slices.draw_slice(SCAN, list(structures.values()), np.zeros(3), slices.AXIAL, SIZE)
    colours = {colour for _, colour in image.getcolors(SIZE[0] * SIZE[1])}
    assert {LABEL_TABLE[label].colour for label in structures} <= colours
    assert drawn_texts == ["36"]


def test_bone_does_not_occlude_teeth_or_canals(meshes, drawn_texts):
    without_bone = render_labels(meshes, [3, 36])
    with_bone = render_labels(meshes, [1, 3, 36])
    foreground = (without_bone != BACKGROUND).any(-1)
    assert np.array_equal(with_bone[foreground], without_bone[foreground])
    assert drawn_texts == ["36", "36"]


def test_coarse_bone_is_rendered_without_holes(meshes):
    centre = render_labels(meshes, [1, 36])[30:-30, 25:-25]
    assert (centre != BACKGROUND).any(-1).all()


def test_pulp_is_visible_only_through_its_tooth(meshes):
    meshes = meshes | {35: extract_surface(create_sphere_mask((0, -12, 0), 5))}
    assert not np.array_equal(render_labels(meshes, [36, 136]), render_labels(meshes, [36]))
    assert np.array_equal(render_labels(meshes, [35, 36, 136]), render_labels(meshes, [35, 36]))


def test_lateral_view_omits_canal_and_pulp_of_far_side(structures, meshes):
    right_tooth = {46: extract_surface(create_sphere_mask((-12, 0, 0)))}
    result = Result(tuple(structures.values()), GRID, "model", "cpu")
    views = [
        np.asarray(draw_overview(SCAN, result, selection | right_tooth))[:TILE_HEIGHT, :TILE_WIDTH]
        for selection in (meshes, {1: meshes[1]})
    ]
    assert np.array_equal(*views)


@pytest.mark.parametrize("labels", [[], [1], [3], [136], [1, 3, 36, 136]])
def test_overview_is_drawn_for_any_selection_of_layers(structures, meshes, labels):
    result = Result(tuple(structures[label] for label in labels), GRID, "model", "cpu")
    image = draw_overview(SCAN, result, {label: meshes[label] for label in labels})
    assert image.size == (3 * TILE_WIDTH, (2 if labels else 1) * TILE_HEIGHT)
