"""Shaded orthographic views of meshes, rendered by point splatting so that no graphics driver is needed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..anatomy.labels import LABEL_TABLE, Kind, Layer
from ..core.volume import Array
from ..geometry.surface import Mesh
from .annotations import BACKGROUND, draw_text, mark_sides
from .colours import LABEL_COLOURS

MARGIN_MM = 4
# Smaller pixels would show the gaps between a tooth's face centres.
MIN_PIXEL_MM = 0.185
# The width of the square that a tooth's face covers.
TOOTH_SPLAT_PIXELS = 2
# Outside the teeth layer, that width is this percentile of the mesh's edge lengths.
SPLAT_EDGE_PERCENTILE = 75
# A number is drawn on a tooth if more than this area of it is visible.
MIN_NUMBERED_AREA_MM2 = 25

# In camera coordinates: right, down, and away from the viewer.
LIGHT_DIRECTION = (-0.3, -0.35, -0.89)
AMBIENT_LIGHT = 0.3
DIFFUSE_LIGHT = 0.75
MAX_LIGHT_COSINE = 0.93

# Passes are composited in this order, regardless of depth, so bone never hides a root, a canal or a pulp.
# A pass holds the kinds of structure that occlude one another, and has an opacity.
RENDER_PASSES = (
    ({Kind.JAW}, 0.4),
    ({Kind.SINUS}, 0.35),
    ({Kind.CANAL}, 1.0),
    ({Kind.TOOTH, Kind.SUPERNUMERARY, Kind.IMPLANT}, 1.0),
    ({Kind.PULP}, 0.55),
)
PARENT_LABELS = np.array(
    [(label in LABEL_TABLE and LABEL_TABLE[label].parent) or 0 for label in range(len(LABEL_COLOURS))]
)

# A depth buffer value has the quantised depth in its high bits, and the face index in its low bits.
DEPTH_STEPS_PER_MM = 100
FACE_INDEX_BITS = 32
EMPTY_DEPTH = np.iinfo(np.int64).max


@dataclass(frozen=True)
class _Faces:
    """The front faces of several meshes, in camera coordinates."""

    centres_mm: Array
    normals: Array
    labels: Array


@dataclass(frozen=True)
class _Viewport:
    """The mapping from camera coordinates to an image of `size` (width, height)."""

    centre_mm: Array
    pixel_mm: float
    size: tuple[int, int]


def render_meshes(meshes: Mapping[int, Mesh], azimuth_degrees: float, size: tuple[int, int]) -> Image.Image:
    """Render structures in their labels' colours, and number the teeth.

    Args:
        meshes: At least one mesh, keyed by label. The view frames the teeth and canals, or all meshes if it has none.
        azimuth_degrees: The viewpoint's rotation from the front towards the patient's left.
        size: (width, height) in pixels.
    """
    cos = np.cos(np.radians(azimuth_degrees))
    sin = np.sin(np.radians(azimuth_degrees))
    camera = np.array([[cos, sin, 0], [0, 0, -1], [-sin, cos, 0]], np.float32)
    passes = [
        (selection, _project_faces(selection, camera), opacity)
        for kinds, opacity in RENDER_PASSES
        if (selection := {label: mesh for label, mesh in meshes.items() if LABEL_TABLE[label].kind in kinds})
    ]
    opaque_centres = [faces.centres_mm for _, faces, opacity in passes if opacity == 1]
    viewport = _fit_viewport(np.concatenate(opaque_centres or [faces.centres_mm for _, faces, _ in passes]), size)

    pixels = np.full((*size[::-1], 3), BACKGROUND, np.uint8)
    tooth_map = np.zeros(size[::-1], np.uint8)
    for selection, faces, opacity in passes:
        is_teeth_pass = LABEL_TABLE[next(iter(selection))].layer is Layer.TEETH
        splat_pixels = TOOTH_SPLAT_PIXELS if is_teeth_pass else _estimate_splat_pixels(selection, viewport)
        covered, face_indices = _find_nearest_faces(faces, viewport, splat_pixels)
        # A pulp is visible through its parent, but not through a different tooth in front of it.
        parents = PARENT_LABELS[faces.labels[face_indices]]
        is_visible = (tooth_map[covered] == 0) | (tooth_map[covered] == parents)
        covered[np.nonzero(covered)] = is_visible
        face_indices = face_indices[is_visible]
        cosines = (faces.normals[face_indices] @ LIGHT_DIRECTION).clip(0, MAX_LIGHT_COSINE)
        shaded = LABEL_COLOURS[faces.labels[face_indices]] * (AMBIENT_LIGHT + DIFFUSE_LIGHT * cosines)[:, None]
        pixels[covered] = opacity * shaded + (1 - opacity) * pixels[covered]
        if is_teeth_pass:
            tooth_map[covered] = faces.labels[face_indices]

    image = Image.fromarray(pixels)
    tooth_pixels = np.argwhere(tooth_map)
    tooth_labels = tooth_map[tooth_map > 0]
    for label in meshes:
        if len(visible := tooth_pixels[tooth_labels == label]) * viewport.pixel_mm**2 > MIN_NUMBERED_AREA_MM2:
            draw_text(image, str(label), np.median(visible, axis=0)[::-1])
    return mark_sides(image) if azimuth_degrees == 0 else image


def _project_faces(meshes: Mapping[int, Mesh], camera: Array) -> _Faces:
    centres_mm = np.concatenate([mesh.face_centres_mm for mesh in meshes.values()]) @ camera.T
    normals = np.concatenate([mesh.face_normals for mesh in meshes.values()]) @ camera.T
    labels = np.repeat(list(meshes), [len(mesh.faces) for mesh in meshes.values()])
    is_front = normals[:, 2] < 0
    return _Faces(centres_mm[is_front], normals[is_front], labels[is_front])


def _fit_viewport(points_mm: Array, size: tuple[int, int]) -> _Viewport:
    low = points_mm.min(0)
    high = points_mm.max(0)
    return _Viewport((low + high) / 2, max(MIN_PIXEL_MM, *((high - low + 2 * MARGIN_MM)[:2] / size)), size)


def _estimate_splat_pixels(meshes: Mapping[int, Mesh], viewport: _Viewport) -> int:
    """Return a splat width that leaves no gaps in the coarsest mesh. Bone has larger voxels than teeth."""
    edge_mm = max(
        np.percentile(np.linalg.norm(mesh.corners_mm[0] - mesh.corners_mm[1], axis=1), SPLAT_EDGE_PERCENTILE)
        for mesh in meshes.values()
    )
    return max(TOOTH_SPLAT_PIXELS, int(np.ceil(edge_mm / viewport.pixel_mm)))


def _find_nearest_faces(faces: _Faces, viewport: _Viewport, splat_pixels: int) -> tuple[Array, Array]:
    """Return the (row, column) mask of covered pixels, and the index of the nearest face at every covered pixel."""
    width, height = viewport.size
    positions = (faces.centres_mm - viewport.centre_mm)[:, :2] / viewport.pixel_mm + np.divide(viewport.size, 2)
    # A splat extends right and down from its pixel, so the buffer is padded on the left and at the top.
    padding = splat_pixels - 1
    columns, rows = np.floor(positions).astype(int).T + padding - padding // 2
    in_view = (columns >= 0) & (columns < width + padding) & (rows >= 0) & (rows < height + padding)
    depths = ((faces.centres_mm[:, 2] - faces.centres_mm[:, 2].min()) * DEPTH_STEPS_PER_MM).astype(np.int64)
    keys = depths << FACE_INDEX_BITS | np.arange(len(depths))
    buffer = np.full((height + padding, width + padding), EMPTY_DEPTH)
    np.minimum.at(buffer.ravel(), (rows * buffer.shape[1] + columns)[in_view], keys[in_view])
    for _ in range(padding):
        buffer = np.minimum(buffer[1:], buffer[:-1])
        buffer = np.minimum(buffer[:, 1:], buffer[:, :-1])
    covered = buffer < EMPTY_DEPTH
    return covered, buffer[covered] & ((1 << FACE_INDEX_BITS) - 1)
