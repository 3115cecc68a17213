"""Converting a real labelled scan to the form of a simulated one: axis-aligned, centred, and with dentine at 1."""

import numpy as np
from scipy import ndimage

from ..anatomy.fdi import SUPERNUMERARY_LABELS
from ..core.volume import Grid, LabelledScan, Volume, create_affine
from ..imaging.field import Field
from ..imaging.intensity import DENTINE_PERCENTILE, NORMALISATION_VOXEL_MM, resample_and_normalise
from ..imaging.resample import resample_volume
from ..results.masks import MAX_OCCUPANCY

MARGINS_MM = {Field.TEETH: 6, Field.JAWS: 18, Field.HEAD: 120}
MIN_INTERIOR_OCCUPANCY = 0.9


def create_labelled_scan(image: Volume, labels: Volume, voxel_mm: float, field: Field) -> LabelledScan:
    """Resample an image and its FDI labels to `voxel_mm`, with the margin of `field` around the teeth."""
    boxes = {label: box for label, box in enumerate(ndimage.find_objects(labels.voxels), 1) if box}
    corners = np.concatenate(
        [labels.grid.crop_to_box(box).corners_mm for box in boxes.values()] or [image.grid.centre_mm[None]]
    )

    def create_bounding_grid(margin_mm: float, voxel_mm: float) -> Grid:
        bounds = [corners.min(0) - margin_mm, corners.max(0) + margin_mm]
        return Grid.from_points(np.clip(bounds, image.grid.corners_mm.min(0), image.grid.corners_mm.max(0)), voxel_mm)

    grid = create_bounding_grid(MARGINS_MM[field if boxes else Field.HEAD], voxel_mm)
    instance_labels, occupancy = np.zeros((2, *grid.shape), np.uint8)
    for label, box in boxes.items():
        # Without the padding, interpolation would end at the bounding box.
        affine = labels.grid.crop_to_box(box).affine @ create_affine(np.eye(3), -1)
        mask = Volume(np.pad(labels.voxels[box] == label, 1), affine)
        target_box = grid.get_bounding_box(mask.grid.corners_mm)
        label_occupancy = (resample_volume(mask, grid.crop_to_box(target_box)) * MAX_OCCUPANCY).round().byte().numpy()
        instance_labels[target_box][label_occupancy > occupancy[target_box]] = label
        occupancy[target_box] = np.maximum(occupancy[target_box], label_occupancy)

    coarse_grid = create_bounding_grid(MARGINS_MM[Field.JAWS], NORMALISATION_VOXEL_MM)
    coarse_image, normaliser = resample_and_normalise(image, coarse_grid)
    tooth_mask = Volume((labels.voxels > 0) & (labels.voxels <= max(SUPERNUMERARY_LABELS)), labels.affine)
    is_interior = resample_volume(tooth_mask, coarse_grid) > MIN_INTERIOR_OCCUPANCY
    if is_interior.any():
        normaliser = normaliser.rescale_to_dentine(float(np.percentile(coarse_image[is_interior], DENTINE_PERCENTILE)))
    centred_affine = create_affine(np.eye(3), -corners.mean(0)) @ grid.affine
    centred_image = Volume(normaliser.resample_scan(image, grid).half().numpy(), centred_affine)
    return LabelledScan(centred_image, instance_labels, occupancy, is_real=True)
