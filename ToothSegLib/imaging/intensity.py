"""Per-scan intensity normalisation, since CBCT values are not Hounsfield units.

Soft tissue maps to 0 and hard tissue to about 1.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from torch import Tensor

from ..core.stored_values import sample_voxels
from ..core.volume import Array, Grid, Volume
from .resample import resample_volume

MIN_INTENSITY = -1.0
MAX_INTENSITY = 6.0
# The intensity above which `compress_intensity` is clearly sublinear.
COMPRESSION_SCALE = 3
# Coarse enough to average out noise, and fine enough to keep bone bright.
NORMALISATION_VOXEL_MM = 0.9
# Dentine is the darker part of a tooth, regardless of its enamel and metal.
DENTINE_PERCENTILE = 45
MIN_DENTINE_INTENSITY = 0.1

RANGE_PERCENTILES = (0.3, 99.99)
BONE_PERCENTILE = 96
BONE_MARGIN_MM = 7
# As fractions of the scan's intensity range.
CLIP_MARGIN_FRACTION = 0.01
MIN_CONTRAST_FRACTION = 1e-3

HISTOGRAM_BIN_COUNT = 128
HISTOGRAM_MAX_PERCENTILE = 99
HISTOGRAM_SIGMA_BINS = 1.5
MAX_PEAK_WIDTH_BINS = HISTOGRAM_BIN_COUNT // 4
PEAK_WINDOW_BINS = HISTOGRAM_BIN_COUNT // 8
SOFT_TISSUE_BIN_COUNT = int(0.65 * HISTOGRAM_BIN_COUNT)
MIN_PROMINENCE_FRACTION = 0.15
# On the normalised scale.
HARD_TISSUE_THRESHOLD = 0.45
HARD_TISSUE_ITERATION_COUNT = 3


@dataclass(frozen=True)
class IntensityNormaliser:
    """The linear map of the stored values of soft and hard tissue to 0 and 1."""

    soft_tissue_value: float
    hard_tissue_value: float

    def rescale_to_dentine(self, intensity: float) -> "IntensityNormaliser":
        """Return the normaliser that maps the current normalised `intensity` to 1."""
        contrast = max(intensity, MIN_DENTINE_INTENSITY) * (self.hard_tissue_value - self.soft_tissue_value)
        return IntensityNormaliser(self.soft_tissue_value, self.soft_tissue_value + contrast)

    def normalise_volume(self, stored: Tensor) -> Tensor:
        """Normalise stored values."""
        return (stored - self.soft_tissue_value) / (self.hard_tissue_value - self.soft_tissue_value)

    def resample_scan(self, scan: Volume, grid: Grid) -> Tensor:
        """Resample `scan` to `grid` and normalise it. Clipping first keeps padding out of the interpolation."""
        contrast = self.hard_tissue_value - self.soft_tissue_value
        low = self.soft_tissue_value + MIN_INTENSITY * contrast
        high = self.soft_tissue_value + MAX_INTENSITY * contrast
        return self.normalise_volume(resample_volume(scan, grid, low, (low, high)))


def compress_intensity(image: Tensor) -> Tensor:
    """Convert normalised intensities to network input: air is clipped, and metal is log-compressed."""
    return image.clamp(MIN_INTENSITY, MAX_INTENSITY).div_(COMPRESSION_SCALE).log1p_().mul_(COMPRESSION_SCALE)


def scale_to_unit_range(compressed: Tensor) -> Tensor:
    """Map the output of `compress_intensity` to 0 for air and 1 for metal."""
    low, high = (COMPRESSION_SCALE * math.log1p(limit / COMPRESSION_SCALE) for limit in (MIN_INTENSITY, MAX_INTENSITY))
    return (compressed - low) / (high - low)


def resample_and_normalise(scan: Volume, grid: Grid) -> tuple[Tensor, IntensityNormaliser]:
    """Resample `scan` to the coarse `grid`, and return it normalised, with the normaliser estimated from it."""
    min_intensity, max_intensity = _estimate_intensity_range(scan.voxels)
    span = max_intensity - min_intensity
    clip_range = min_intensity - CLIP_MARGIN_FRACTION * span, max_intensity
    resampled = resample_volume(scan, grid, min_intensity - span, clip_range)
    values = sample_voxels(resampled.numpy()).astype(np.float64)
    # Far from bone, the air peak may hide the soft tissue peak.
    window = np.ceil(2 * BONE_MARGIN_MM / grid.spacing_mm * values.shape / grid.shape).astype(int) | 1
    is_near_bone = ndimage.maximum_filter(values >= np.percentile(values, BONE_PERCENTILE), window)
    normaliser = _estimate_normaliser(values[is_near_bone & (values > min_intensity)], min_intensity, span)
    return normaliser.normalise_volume(resampled), normaliser


def _estimate_intensity_range(voxels: Array) -> tuple[float, float]:
    """Exclude the minimum value, which is padding or clipped air."""
    values = sample_voxels(voxels).astype(np.float64)
    measured = values[values > values.min()]
    low, high = np.percentile(measured if len(measured) else values, RANGE_PERCENTILES)
    return float(low), float(high if high > low else low + 1)


def _estimate_normaliser(values: Array, min_intensity: float, span: float) -> IntensityNormaliser:
    if len(values) < HISTOGRAM_BIN_COUNT:
        return IntensityNormaliser(min_intensity, min_intensity + span)
    min_contrast = MIN_CONTRAST_FRACTION * span
    max_intensity = max(float(np.percentile(values, HISTOGRAM_MAX_PERCENTILE)), min_intensity + min_contrast)
    soft = _find_soft_tissue_peak(values, min_intensity, max_intensity)
    hard = max_intensity
    for _ in range(HARD_TISSUE_ITERATION_COUNT):
        hard = float(np.median(np.append(values[values > soft + HARD_TISSUE_THRESHOLD * (hard - soft)], max_intensity)))
    return IntensityNormaliser(soft, max(hard, soft + min_contrast))


def _find_soft_tissue_peak(values: Array, min_intensity: float, max_intensity: float) -> float:
    """Find the highest-intensity narrow peak in the lower histogram. Air has a lower intensity; bone is broad."""
    counts, edges = np.histogram(values, HISTOGRAM_BIN_COUNT, (min_intensity, max_intensity))
    heights = ndimage.gaussian_filter1d(counts.astype(float), HISTOGRAM_SIGMA_BINS, mode="constant")
    prominence = (heights - ndimage.grey_opening(heights, MAX_PEAK_WIDTH_BINS, mode="constant"))[:SOFT_TISSUE_BIN_COUNT]
    is_peak = (heights == ndimage.maximum_filter1d(heights, PEAK_WINDOW_BINS))[:SOFT_TISSUE_BIN_COUNT]
    peaks = np.flatnonzero(is_peak & (prominence >= MIN_PROMINENCE_FRACTION * prominence.max()))
    peak = peaks[-1] if len(peaks) else prominence.argmax()
    return float(edges[peak : peak + 2].mean())
