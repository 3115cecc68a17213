"""The overview image: three 3D views of a result, above three annotated slices."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from ..anatomy.fdi import is_molar, is_right, is_upper
from ..anatomy.labels import LABEL_TABLE, RIGHT, Kind, Layer
from ..core.volume import Volume
from ..geometry.surface import Mesh
from ..results.result import Result
from .annotations import BACKGROUND, TEXT_INSET, TITLE_FONT_SIZE, draw_text
from .rendering import render_meshes
from .slices import AXIAL, CORONAL, draw_slice

TILE_WIDTH = 460
TILE_HEIGHT = 400
TILE_SIZE = (TILE_WIDTH, TILE_HEIGHT)
COLUMN_COUNT = 3
AZIMUTHS_DEGREES = {"From the right": -70, "From the front": 0, "From the left": 70}
# A slice passes through this percentile of its teeth's centres, so it always intersects a tooth.
SLICE_PERCENTILE = 40


def draw_overview(scan: Volume, result: Result, meshes: Mapping[int, Mesh]) -> Image.Image:
    """Draw the overview. `meshes` is keyed by label; if it is empty, the 3D views are omitted."""
    tiles = {
        title: render_meshes(_select_near_side(meshes, azimuth_degrees), azimuth_degrees, TILE_SIZE)
        for title, azimuth_degrees in AZIMUTHS_DEGREES.items()
        if meshes
    }
    numbered = [tooth for tooth in result.teeth if tooth.definition.kind is Kind.TOOTH]
    for title, axes, group in (
        ("Upper teeth", AXIAL, [tooth for tooth in numbered if is_upper(tooth.number)]),
        ("Back teeth", CORONAL, [tooth for tooth in numbered if is_molar(tooth.number)]),
        ("Lower teeth", AXIAL, [tooth for tooth in numbered if not is_upper(tooth.number)]),
    ):
        centres_mm = [structure.centre_mm for structure in group or result.teeth or result.structures]
        point_mm = np.percentile(centres_mm or [scan.grid.centre_mm], SLICE_PERCENTILE, axis=0, method="nearest")
        tile = draw_slice(scan, result.structures, point_mm, axes, TILE_SIZE)
        tiles[title if group else f"No {title.lower()} found"] = tile
    image = Image.new("RGB", (COLUMN_COUNT * TILE_WIDTH, len(tiles) // COLUMN_COUNT * TILE_HEIGHT), BACKGROUND)
    for index, (title, tile) in enumerate(tiles.items()):
        row, column = divmod(index, COLUMN_COUNT)
        draw_text(tile, title, (TILE_WIDTH / 2, TEXT_INSET), TITLE_FONT_SIZE)
        image.paste(tile, (column * TILE_WIDTH, row * TILE_HEIGHT))
    return image


def _select_near_side(meshes: Mapping[int, Mesh], azimuth_degrees: float) -> Mapping[int, Mesh]:
    """Omit the far side's structures from a lateral view, where they would be visible through every gap."""
    if not azimuth_degrees:
        return meshes
    lateral_mm = {
        label: mesh.points_mm[:, 0].mean() for label, mesh in meshes.items() if LABEL_TABLE[label].kind is not Kind.JAW
    }
    if not lateral_mm:
        return meshes
    teeth_mm = [x for label, x in lateral_mm.items() if LABEL_TABLE[label].layer is Layer.TEETH]
    midline_mm = np.mean([extreme(teeth_mm or lateral_mm.values()) for extreme in (min, max)])
    far_labels = {
        label for label, x in lateral_mm.items() if _is_on_right(label, x < midline_mm) != (azimuth_degrees < 0)
    }
    near_meshes = {label: mesh for label, mesh in meshes.items() if label not in far_labels}
    return meshes if far_labels == lateral_mm.keys() else near_meshes


def _is_on_right(label: int, is_right_of_midline: bool) -> bool:
    """Return the side that the label implies, or otherwise the side of the structure's position."""
    definition = LABEL_TABLE[LABEL_TABLE[label].parent or label]
    if definition.kind is Kind.TOOTH:
        return is_right(definition.value)
    return definition.snomed_modifier == RIGHT if definition.snomed_modifier else is_right_of_midline
