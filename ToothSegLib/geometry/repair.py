"""Topology repair: small edits that leave a mask with one connected component and no cavity or tunnel."""

import logging

import numpy as np
from scipy import ndimage

from ..core.volume import Array, Box, Volume, pad_box
from ..results.masks import MAX_OCCUPANCY, SURFACE_OCCUPANCY
from .surface import compute_euler_number

logger = logging.getLogger(__name__)

SPHERE_EULER_NUMBER = 2
# Edited voxels get occupancies close to the isovalue, so that the surface moves little.
FILLED_OCCUPANCY = np.uint8(150)
REMOVED_OCCUPANCY = np.uint8(105)
# An edit must keep this fraction of the volume, so that removing a handle never removes a root.
MIN_RETAINED_FRACTION = 0.97
INITIAL_KERNEL_WIDTH = 2
# The kernel grows by 1 voxel, and by 1 more for every this many voxels of its width.
KERNEL_GROWTH_DIVISOR = 4
BLUR_SIGMA_PER_KERNEL_WIDTH = 1 / 16


def repair_topology(mask: Volume) -> Volume:
    """Return the largest component of a non-empty mask, cropped, with cavities filled and tunnels filled or opened."""
    (box,) = ndimage.find_objects(_select_largest_component(mask.voxels > SURFACE_OCCUPANCY).view(np.uint8))
    cropped = mask.crop_to_box(pad_box(box, 1, mask.voxels.shape))
    voxels = _keep_filled_component(cropped.voxels)
    kernel_width = INITIAL_KERNEL_WIDTH
    while (euler_number := compute_euler_number(voxels)) != SPHERE_EULER_NUMBER:
        logger.debug("Repairing a mask with Euler number %d at kernel width %d", euler_number, kernel_width)
        if kernel_width <= 2 * max(voxels.shape):
            voxels = _remove_tunnels(voxels, euler_number, kernel_width)
        else:
            voxels = _blur_preserving_volume(voxels, BLUR_SIGMA_PER_KERNEL_WIDTH * kernel_width)
        kernel_width += 1 + kernel_width // KERNEL_GROWTH_DIVISOR
    return Volume(voxels, cropped.affine)


def _blur_preserving_volume(voxels: Array, sigma_voxels: float) -> Array:
    """Blur and threshold a mask. This guarantees termination, because a large sigma leaves no tunnel."""
    blurred = ndimage.gaussian_filter(voxels.astype(np.float32), sigma_voxels, mode="constant")
    threshold = np.quantile(blurred, 1 - np.mean(voxels > SURFACE_OCCUPANCY))
    return _keep_filled_component(np.where(blurred >= threshold, FILLED_OCCUPANCY, REMOVED_OCCUPANCY))


def _select_largest_component(inside: Array) -> Array:
    components, component_count = ndimage.label(inside)
    return inside if component_count < 2 else components == np.bincount(components[inside]).argmax()


def _keep_filled_component(voxels: Array) -> Array:
    """Keep the largest connected component, and fill its cavities."""
    inside = voxels > SURFACE_OCCUPANCY
    background = np.pad(~_select_largest_component(inside), 1, constant_values=True)
    filled = ~_select_largest_component(background)[1:-1, 1:-1, 1:-1]
    return np.where(filled == inside, voxels, filled * np.uint8(MAX_OCCUPANCY))


def _remove_tunnels(voxels: Array, euler_number: int, kernel_width: int) -> Array:
    """Fill the gaps and remove the handles narrower than `kernel_width` voxels, where that raises the Euler number."""
    min_voxel_count = MIN_RETAINED_FRACTION * np.count_nonzero(voxels > SURFACE_OCCUPANCY)
    for box, region, occupancy in _list_candidate_edits(voxels > SURFACE_OCCUPANCY, kernel_width):
        edited_box = np.where(region, occupancy, voxels[box])
        # The Euler number is additive, so the edit's bounding box suffices to reject it.
        if compute_euler_number(edited_box) > compute_euler_number(voxels[box]):
            edited = voxels.copy()
            edited[box] = edited_box
            edited = _keep_filled_component(edited)
            retains_volume = np.count_nonzero(edited > SURFACE_OCCUPANCY) >= min_voxel_count
            if retains_volume and (edited_euler_number := compute_euler_number(edited)) > euler_number:
                voxels = edited
                euler_number = edited_euler_number
        if euler_number == SPHERE_EULER_NUMBER:
            break
    return voxels


def _list_candidate_edits(inside: Array, kernel_width: int) -> list[tuple[Box, Array, np.uint8]]:
    """Return the box, region and new occupancy of every component that closing or opening changes, smallest first."""
    padded = np.pad(inside, kernel_width).view(np.uint8)
    interior = (slice(kernel_width, -kernel_width),) * 3
    edits = []
    for operation, occupancy in ((ndimage.grey_closing, FILLED_OCCUPANCY), (ndimage.grey_opening, REMOVED_OCCUPANCY)):
        changed = operation(padded, kernel_width)[interior] != inside
        labels = ndimage.label(changed, np.ones((3, 3, 3)))[0]
        boxes = [pad_box(box, 1, inside.shape) for box in ndimage.find_objects(labels)]
        edits += [(box, labels[box] == label, occupancy) for label, box in enumerate(boxes, 1)]
    return sorted(edits, key=lambda edit: np.count_nonzero(edit[1]))
