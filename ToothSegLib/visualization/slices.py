"""A slice of the scan, with contours of the structures and numbers on the teeth."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from ..anatomy.fdi import IMPLANT_LABELS
from ..anatomy.labels import Layer
from ..core.volume import Array, Grid, Volume, create_affine
from ..geometry.rasterise import create_label_map
from ..results.structure import Structure, Tooth
from .annotations import draw_text, mark_sides
from .colours import LABEL_COLOURS, MAX_PIXEL_VALUE, apply_window, estimate_window

# The LPS directions of an image's x axis (right) and y axis (down).
AXIAL = np.array([[1.0, 0, 0], [0, 1, 0]])
CORONAL = np.array([[1.0, 0, 0], [0, 0, -1]])
SAGITTAL = np.array([[0.0, 1, 0], [0, 0, -1]])

MARGIN_MM = 12
# The field is taller by this amount, because teeth are longest vertically.
ROOT_ALLOWANCE_MM = 8
WINDOW_PERCENTILES = (3, 99.5)
# The window's width, as a multiple of the distance from its minimum to the teeth's median intensity.
TOOTH_WINDOW_RATIO = 1.35
CONTOUR_KERNEL_PIXELS = 3


def draw_slice(
    scan: Volume, structures: Sequence[Structure], point_mm: Array, axes: Array, size: tuple[int, int]
) -> Image.Image:
    """Draw a slice that frames the teeth among `structures`, or the scan if there are none.

    Args:
        scan: The intensities.
        structures: Structures of any layers. Contours of inner layers are drawn over those of outer layers.
        point_mm: An LPS point in the slice.
        axes: `AXIAL`, `CORONAL` or `SAGITTAL`.
        size: (width, height) in pixels.
    """
    centres_mm = np.array([structure.centre_mm for structure in structures if isinstance(structure, Tooth)])
    plane = _create_plane(centres_mm if len(centres_mm) else scan.grid.corners_mm, point_mm, axes, size)
    to_scan = np.linalg.inv(scan.affine) @ plane.affine
    intensities = ndimage.affine_transform(scan.voxels, to_scan, 0, plane.shape, np.float32, order=1, cval=np.nan)[0]
    members = {layer: [member for member in structures if member.definition.layer is layer] for layer in Layer}
    label_maps = {layer: create_label_map(members[layer], plane).voxels[0] for layer in Layer}
    tooth_labels = label_maps[Layer.TEETH]

    pixels = np.repeat(_convert_to_pixels(intensities, tooth_labels)[..., None], 3, 2)
    for layer, labels in label_maps.items():
        if members[layer]:
            dilated = ndimage.maximum_filter(labels, CONTOUR_KERNEL_PIXELS)
            contour = dilated != ndimage.minimum_filter(labels, CONTOUR_KERNEL_PIXELS)
            pixels[contour] = LABEL_COLOURS[dilated[contour]]
    image = Image.fromarray(pixels)
    for number in np.unique(tooth_labels[tooth_labels > 0]):
        draw_text(image, str(number), np.argwhere(tooth_labels == number).mean(0)[::-1])
    return mark_sides(image) if axes[0, 0] else image


def _create_plane(framed_mm: Array, point_mm: Array, axes: Array, size: tuple[int, int]) -> Grid:
    """Return a grid of one slice through `point_mm`, which covers the projections of the points `framed_mm`."""
    projected_mm = (framed_mm - point_mm) @ axes.T
    low = projected_mm.min(0)
    high = projected_mm.max(0)
    pixel_mm = ((high - low + 2 * MARGIN_MM + ROOT_ALLOWANCE_MM * (axes[:, 2] != 0)) / size).max()
    origin_mm = point_mm + ((low + high) / 2 - np.multiply(size, pixel_mm / 2)) @ axes
    return Grid((1, *size[::-1]), create_affine(np.stack([np.cross(*axes), axes[1], axes[0]], 1) * pixel_mm, origin_mm))


def _convert_to_pixels(intensities: Array, tooth_labels: Array) -> Array:
    """Window the intensities so that natural teeth are light grey, regardless of any metal."""
    if not np.isfinite(intensities).any():
        return np.zeros(intensities.shape, np.uint8)
    window_min, window_max = estimate_window(intensities, WINDOW_PERCENTILES)
    if (is_natural := (tooth_labels > 0) & ~np.isin(tooth_labels, IMPLANT_LABELS)).any():
        tooth_intensity = np.median(np.nan_to_num(intensities[is_natural], nan=window_min))
        window_max = window_min + TOOTH_WINDOW_RATIO * (tooth_intensity - window_min)
    return (apply_window(intensities, window_min, window_max) * MAX_PIXEL_VALUE).astype(np.uint8)
