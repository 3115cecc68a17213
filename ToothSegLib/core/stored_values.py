"""Detecting stored values that are no attenuation measurements: padding, wrapped negatives and labels."""

import numpy as np

from .volume import Array, Volume

SAMPLE_VOXEL_COUNT = 300_000
UINT16_VALUE_COUNT = 1 << 16
# Negative Hounsfield values and padding, down to -8192, wrap to at least this value when read as unsigned.
MIN_WRAPPED_VALUE = UINT16_VALUE_COUNT - 8192
MIN_WRAPPED_FRACTION = 0.001
# Unsigned data with values at the top of the range also has values in the interval below.
MAX_INTERMEDIATE_RATIO = 0.01
# A cylindrical field of view leaves all eight corners padded, and an offset one at least four.
MIN_PADDED_CORNER_COUNT = 4
HIGH_INTENSITY_PERCENTILE = 95
MAX_LABEL_COUNT = 255
# Over this distance, noise changes nearly every measured value, while most labels stay the same.
LABEL_COMPARISON_MM = 1.0
# Thin structures, such as pulp, lower a label map's agreement.
MIN_LABEL_AGREEMENT = 0.4


def sample_voxels(voxels: Array) -> Array:
    """Return a strided view of about `SAMPLE_VOXEL_COUNT` voxels."""
    step = max(1, round((voxels.size / SAMPLE_VOXEL_COUNT) ** (1 / 3)))
    return voxels[::step, ::step, ::step]


def has_wrapped_values(sample: Array) -> bool:
    """Return whether 16-bit values that are declared unsigned are really signed."""
    if sample.max() < MIN_WRAPPED_VALUE:
        return False
    wrapped = sample[sample >= MIN_WRAPPED_VALUE]
    intermediate_count = np.count_nonzero(sample > UINT16_VALUE_COUNT // 2) - wrapped.size
    # A single high value is padding or saturated metal.
    return bool(
        wrapped.size >= MIN_WRAPPED_FRACTION * sample.size
        and intermediate_count <= MAX_INTERMEDIATE_RATIO * wrapped.size
        and np.ptp(wrapped) > 0
    )


def find_high_intensity_padding(voxels: Array) -> tuple[float, float] | None:
    """Return the value of padding that is above tissue intensity, with the minimum measured value, if there is any."""
    corners, counts = np.unique(voxels[np.ix_(*[(0, -1)] * 3)], return_counts=True)
    if counts.max() < MIN_PADDED_CORNER_COUNT:
        return None
    padding = corners[counts == counts.max()][-1]
    sample = sample_voxels(voxels)
    if padding <= sample.min():
        return None
    measured = sample[sample != padding]
    return (padding, measured.min()) if padding > np.percentile(measured, HIGH_INTENSITY_PERCENTILE) else None


def fill_padding(voxels: Array, padding_range: tuple[float, float], value: float) -> None:
    """Set padding to `value` in place.

    Only runs that reach the slice's border are padding: metal or tissue inside the field may have the same value.
    """
    for pixels in voxels:
        is_in_range = (pixels >= padding_range[0]) & (pixels <= padding_range[1])
        for axes in (np.s_[:, :], np.s_[:, ::-1]):
            pixels[axes][np.logical_and.accumulate(is_in_range[axes], 1)] = value


def is_label_map(volume: Volume) -> bool:
    """Return whether `volume` consists of constant regions with positive integer values on a zero background."""
    voxels = volume.voxels
    sample = sample_voxels(voxels)
    if sample.min() != 0:
        return False
    offsets = np.ceil(LABEL_COMPARISON_MM / volume.grid.spacing_mm).astype(int).clip(1, np.array(voxels.shape) - 1)
    first = sample_voxels(voxels[tuple(np.s_[:-offset] for offset in offsets)])
    second = sample_voxels(voxels[tuple(np.s_[offset:] for offset in offsets)])
    is_foreground = (first > 0) & (second > 0)
    is_equal = (first == second)[is_foreground]
    if not is_equal.size or is_equal.mean() < MIN_LABEL_AGREEMENT:
        return False
    values, value_indices, counts = np.unique(first[is_foreground], return_inverse=True, return_counts=True)
    if len(values) > MAX_LABEL_COUNT or (values % 1).any():
        return False
    # Weighting all values equally discounts the saturated regions of a clipped scan.
    agreement = np.bincount(value_indices, is_equal) / counts
    return bool(agreement.mean() > MIN_LABEL_AGREEMENT)
