"""The panoramic view: a curved planar reformation of a slab along the dental arch."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from ..anatomy.arch import (
    CURVE_MM,
    compute_arc_lengths,
    encode_one_hot,
    estimate_alignment_rotation,
    get_reference_positions_mm,
)
from ..anatomy.labels import Kind
from ..core.volume import Array, Volume
from ..results.structure import Tooth
from .annotations import LARGE_FONT_SIZE, draw_text, mark_sides
from .colours import MAX_PIXEL_VALUE, apply_window, estimate_window

PIXEL_MM = 0.2
HORIZONTAL_MARGIN_MM = 12
VERTICAL_MARGIN_MM = 18
# The buccolingual offsets of the samples that are averaged into a pixel.
SLAB_OFFSETS_MM = np.arange(-7.0, 7.1, 1)
UPSCALE_FACTOR = 2
# The prior weight of the reference arch's size. It resolves what a few teeth leave undetermined.
SCALE_PRIOR_MM2 = 100
WINDOW_PERCENTILES = (15, 99)
WHITE_PERCENTILE = 99.8


def draw_panorama(scan: Volume, teeth: Sequence[Tooth]) -> Image.Image:
    """Draw the mean intensity across the arch of at least one tooth, with the teeth's numbers."""
    arch_mm, superior = _fit_arch(teeth)
    centres_mm = np.array([tooth.centre_mm for tooth in teeth])
    columns = np.linalg.norm(centres_mm[:, None] - arch_mm, axis=-1).argmin(1)
    tooth_heights_mm = (centres_mm - arch_mm[0]) @ superior
    margin_pixels = round(HORIZONTAL_MARGIN_MM / PIXEL_MM)
    first_column = max(columns.min() - margin_pixels, 0)
    arch_mm = arch_mm[first_column : columns.max() + margin_pixels]
    top_mm = tooth_heights_mm.max() + VERTICAL_MARGIN_MM
    row_heights_mm = np.arange(top_mm, tooth_heights_mm.min() - VERTICAL_MARGIN_MM, -PIXEL_MM)

    normals = np.cross(np.gradient(arch_mm, axis=0), superior) / PIXEL_MM
    surface_mm = arch_mm + row_heights_mm[:, None, None] * superior
    slab = np.array([_sample_scan(scan, surface_mm + offset_mm * normals) for offset_mm in SLAB_OFFSETS_MM])
    image = Image.fromarray(_project_slab(slab)).convert("RGB")
    image = image.resize((UPSCALE_FACTOR * image.width, UPSCALE_FACTOR * image.height), Image.Resampling.BICUBIC)
    for tooth, column, height_mm in zip(teeth, columns, tooth_heights_mm, strict=True):
        position = UPSCALE_FACTOR * np.array([column - first_column, (top_mm - height_mm) / PIXEL_MM])
        draw_text(image, str(tooth.number), position, LARGE_FONT_SIZE)
    return mark_sides(image)


def _fit_arch(teeth: Sequence[Tooth]) -> tuple[Array, Array]:
    """Fit the reference arch to the teeth. Return its LPS points, `PIXEL_MM` apart, and its superior unit normal."""
    numbered = [tooth for tooth in teeth if tooth.definition.kind is Kind.TOOTH]
    centres_mm = np.array([tooth.centre_mm for tooth in numbered or teeth])
    if numbers := [tooth.number for tooth in numbered]:
        rotation = estimate_alignment_rotation(centres_mm, encode_one_hot(numbers))
        reference_mm = get_reference_positions_mm(numbers)
    else:
        # Without FDI numbers, the teeth are assumed to be symmetric about the midline.
        lateral_mm = centres_mm[:, 0] - (centres_mm[:, 0].min() + centres_mm[:, 0].max()) / 2
        rotation = np.eye(3)
        reference_mm = CURVE_MM[np.abs(CURVE_MM[:, 0] - lateral_mm[:, None]).argmin(1)]
    reference = reference_mm - reference_mm.mean(0)
    observed = (centres_mm - centres_mm.mean(0)) @ rotation.T
    scale = ((reference * observed).sum(0) + SCALE_PRIOR_MM2) / ((reference**2).sum(0) + SCALE_PRIOR_MM2)
    curve_mm = (CURVE_MM - reference_mm.mean(0)) * scale @ rotation + centres_mm.mean(0)
    arc_mm = compute_arc_lengths(curve_mm)
    samples_mm = np.arange(0, arc_mm[-1], PIXEL_MM)
    return np.stack([np.interp(samples_mm, arc_mm, coordinates) for coordinates in curve_mm.T], 1), rotation[2]


def _sample_scan(scan: Volume, points_mm: Array) -> Array:
    indices = np.moveaxis(scan.grid.map_lps_to_index(points_mm), -1, 0)
    return ndimage.map_coordinates(scan.voxels, indices, np.float32, order=1, cval=np.nan)


def _project_slab(slab: Array) -> Array:
    """Average over the first axis into pixels. Metal and padding are clipped first, or they would dominate."""
    mean = apply_window(slab, *estimate_window(slab, WINDOW_PERCENTILES)).mean(0)
    return (apply_window(mean, 0, np.percentile(mean, WHITE_PERCENTILE)) * MAX_PIXEL_VALUE).astype(np.uint8)
