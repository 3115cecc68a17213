"""Training samples that several engines use: a network input, then its targets."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..anatomy.fdi import LABELS, PERMANENT, POSITION_COUNT, mirror_label
from ..core.volume import Array, Grid, LabelledScan
from ..imaging.intensity import compress_intensity
from ..imaging.patches import Patch
from ..results.masks import MAX_OCCUPANCY

# The error range of a normalisation that is estimated from the histogram.
HISTOGRAM_GAIN_RANGE = (0.65, 1.8)
ALL_LABELS = range(256)
MIRRORED_LABELS = torch.tensor([mirror_label(label) for label in ALL_LABELS])
# The weight of the dentition's centroid in a patch's centre, for patches that are wider and narrower than an arch.
WIDE_CENTROID_WEIGHT = 0.55
NARROW_CENTROID_WEIGHT = 0.2
CENTRE_SIGMA_MM = (6, 6, 5)
RANDOM_CENTRE_PROBABILITY = 0.08
RANDOM_CENTRE_RANGE = (0.1, 0.9)
MIN_LABELLED_OCCUPANCY = 0.3


def sample_labelled_patch(
    rng: Generator,
    scan: LabelledScan,
    shape: tuple[int, ...],
    voxel_mm: float,
    centroid_weight: float = WIDE_CENTROID_WEIGHT,
    target_labels: Sequence[int] = PERMANENT,
) -> tuple[Tensor, ...]:
    """Return the image, occupancy and labels of a patch between a random tooth and the dentition's centroid."""
    centres = np.array([*scan.centres_mm.values()] or [np.zeros(3)])
    centre = (1 - centroid_weight) * rng.choice(centres) + centroid_weight * centres.mean(0)
    centre += rng.normal(0, CENTRE_SIGMA_MM)
    if rng.random() < RANDOM_CENTRE_PROBABILITY:
        centre = sample_random_point(rng, scan.image.grid)
    patch = Patch.sample_geometry(rng, scan.image.grid, centre, shape, voxel_mm)
    image, occupancy = read_image_and_occupancy(rng, patch, scan, target_labels)
    labels = patch.sample_labels(scan.instance_labels[patch.box], occupancy > MIN_LABELLED_OCCUPANCY)
    labels *= torch.from_numpy(np.isin(ALL_LABELS, target_labels))[labels]
    return image, occupancy, MIRRORED_LABELS[labels] if patch.mirrored else labels


def read_image_and_occupancy(
    rng: Generator, patch: Patch, scan: LabelledScan, target_labels: Sequence[int] = LABELS
) -> tuple[Tensor, Tensor]:
    """Return the degraded image, as (1, z, y, x), and the fraction of every voxel that `target_labels` fill."""
    occupancy = scan.occupancy[patch.box] * np.isin(ALL_LABELS, target_labels)[scan.instance_labels[patch.box]]
    clean_image, target = patch.sample_channels(scan.image.voxels[patch.box], occupancy)
    image = compress_intensity(patch.simulate_acquisition(rng, clean_image, HISTOGRAM_GAIN_RANGE, scan.is_real))
    return image[None], target * (patch.fov_mask / MAX_OCCUPANCY)


def get_permanent_indices(fdi: Tensor) -> Tensor:
    """Return the indices of FDI numbers in `fdi.PERMANENT`."""
    return (fdi // 10 - 1) * POSITION_COUNT + fdi % 10 - 1


def sample_random_point(rng: Generator, grid: Grid) -> Array:
    """Return an LPS point in the interior of `grid`."""
    return grid.map_index_to_lps(rng.uniform(*RANDOM_CENTRE_RANGE, 3) * grid.shape)
