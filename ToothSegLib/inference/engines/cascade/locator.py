"""Separating the teeth at low resolution: every tooth voxel votes for its tooth's centre."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ....anatomy.arch import estimate_alignment_rotation
from ....anatomy.fdi import IMPLANT, QUADRANT_COUNT
from ....core.volume import Array, Grid, Volume, create_affine
from ....imaging.intensity import IntensityNormaliser, compress_intensity, resample_and_normalise
from ....results.candidate import stack_class_probabilities
from ...runner import NetworkRunner
from .config import CascadeConfig, LocatorConfig
from .tooth_types import ToothTypes

# Votes scatter along a tooth's length, and neighbours are closest laterally.
VOTE_SIGMA_VOXELS = np.array([2.0, 0.9, 0.9])
MAX_VOTE_DISTANCE_SIGMAS = 5.0
MIN_VOTE_COUNT = 20
# A child has up to 52 teeth. An untrained network gives thousands of peaks, which would exhaust the memory.
MAX_PEAK_COUNT = 80
MIN_ALIGNMENT_TOOTH_COUNT = 6
EXTENT_PERCENTILES = (1, 99)
POINT_SAMPLING_STEP = 7
MIN_DENTINE_LOGIT = 1
MIN_DENTINE_VOXEL_COUNT = 200
DENTINE_INTENSITY_RANGE = (0.3, 4)


@dataclass(frozen=True)
class CoarseSegmentation:
    """The locator's result.

    Attributes:
        instance_labels: 1, 2, ... for the teeth, and 0 elsewhere.
        class_logits: Shape (channel, z, y, x), at half the resolution of `instance_labels`.
        normaliser: The scale on which dentine is 1.
    """

    instance_labels: Volume
    tooth_logits: Tensor
    class_logits: Tensor
    tooth_types: ToothTypes
    normaliser: IntensityNormaliser

    @property
    def centre_mm(self) -> Array:
        """The LPS centre of the teeth's extent."""
        extent = np.percentile(np.argwhere(self.instance_labels.voxels), EXTENT_PERCENTILES, axis=0)
        return self.instance_labels.grid.map_index_to_lps(extent.mean(0))

    def compute_class_probabilities(self, points_mm: Array) -> dict[int, float]:
        """Return the mean probability of every class over LPS points."""
        labels = self.instance_labels
        indices = labels.grid.map_lps_to_index(points_mm[::POINT_SAMPLING_STEP]).round().astype(int)
        indices = indices.clip(0, np.array(labels.voxels.shape) - 1)
        # The class outputs are trained on tooth voxels only.
        is_tooth = labels.voxels[tuple(indices.T)] > 0
        cells = torch.from_numpy(indices[is_tooth] if is_tooth.any() else indices) // 2
        return self.tooth_types.compute_mean_class_probabilities(self.class_logits[(slice(None), *cells.T)])

    def estimate_alignment(self, min_degrees: float) -> Array | None:
        """Return the affine that rotates the dentition upright about its centre, if the angle exceeds the minimum."""
        voxels = self.instance_labels.voxels
        labels = voxels[voxels > 0]
        points = self.instance_labels.grid.map_index_to_lps(np.argwhere(voxels))
        teeth = [points[labels == label] for label in np.unique(labels)]
        if len(teeth) < MIN_ALIGNMENT_TOOTH_COUNT:
            return None
        centres = np.array([tooth.mean(0) for tooth in teeth])
        probabilities = stack_class_probabilities([self.compute_class_probabilities(tooth) for tooth in teeth])
        rotation = estimate_alignment_rotation(centres, probabilities)
        degrees = np.degrees(np.arccos(np.clip((np.trace(rotation) - 1) / 2, -1, 1)))
        return create_affine(rotation, centres.mean(0) - rotation @ centres.mean(0)) if degrees > min_degrees else None


def locate_teeth(config: CascadeConfig, runner: NetworkRunner, scan: Volume, grid: Grid) -> CoarseSegmentation:
    """Run the locator on the part of `scan` that `grid` covers."""
    image, normaliser = resample_and_normalise(scan, grid)
    fine, coarse = runner.run_network("locator", compress_intensity(image)[None, None])
    dentine = _estimate_dentine_intensity(config, image, fine, coarse)
    min_dentine, max_dentine = config.normalisation.trusted_dentine_range
    if not min_dentine < dentine < max_dentine:
        fine, coarse = runner.run_network("locator", compress_intensity(image / dentine)[None, None])
        dentine = _estimate_dentine_intensity(config, image, fine, coarse)
    mask = (fine[0, 0] > config.locator.min_tooth_logit).numpy()
    labels = cluster_votes(config.locator, mask, fine[0, 1:].numpy() * config.locator.offset_unit_voxels)
    return CoarseSegmentation(
        Volume(labels, grid.affine), fine[0, 0], coarse[0], config.tooth_types, normaliser.rescale_to_dentine(dentine)
    )


def cluster_votes(config: LocatorConfig, mask: Array, offsets: Array) -> Array:
    """Label the clusters of masked voxels whose `offsets`, of shape (3, z, y, x) in voxels, point at one position."""
    labels = np.zeros(mask.shape, np.int16)
    indices = np.argwhere(mask)
    if len(indices) < MIN_VOTE_COUNT:
        return labels
    votes = indices + offsets[:, mask].T
    origin = votes.min(0).round()
    cells = (votes - origin).round().astype(int)
    density = np.zeros(cells.max(0) + 1, np.float32)
    np.add.at(density, tuple(cells.T), 1)
    density = ndimage.gaussian_filter(density, VOTE_SIGMA_VOXELS, mode="constant", truncate=3)
    is_maximum = density == ndimage.maximum_filter(density, config.peak_window)
    peaks = np.argwhere(is_maximum & (density > config.min_peak_density))
    peaks = peaks[np.sort(np.argsort(-density[tuple(peaks.T)])[:MAX_PEAK_COUNT])] + origin
    if not len(peaks):
        return labels
    nearest = torch.cdist(torch.from_numpy(votes / VOTE_SIGMA_VOXELS), torch.from_numpy(peaks / VOTE_SIGMA_VOXELS)).min(
        1
    )
    clusters = (nearest.indices.numpy() + 1) * (nearest.values.numpy() < MAX_VOTE_DISTANCE_SIGMAS)
    labels[mask] = clusters * (np.bincount(clusters)[clusters] >= MIN_VOTE_COUNT)
    return labels


def _estimate_dentine_intensity(config: CascadeConfig, image: Tensor, fine: Tensor, coarse: Tensor) -> float:
    is_tooth = fine[0, 0] > MIN_DENTINE_LOGIT
    intensities = image[is_tooth]
    if config.has_implant_class:
        slices, rows, columns = is_tooth.nonzero().T // 2
        type_indices = coarse[0, QUADRANT_COUNT:, slices, rows, columns].argmax(0)
        intensities = intensities[type_indices != config.tooth_types.index_by_class[IMPLANT]]
    if len(intensities) <= MIN_DENTINE_VOXEL_COUNT:
        return 1.0
    dentine = np.percentile(intensities.numpy(), config.normalisation.dentine_percentile)
    return float(dentine.clip(*DENTINE_INTENSITY_RANGE))
