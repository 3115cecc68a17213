"""Colours of labels, and windowing of intensities for display."""

import numpy as np

from ..anatomy.labels import LABEL_TABLE
from ..core.volume import Array
from .annotations import BACKGROUND

MAX_PIXEL_VALUE = 255
# The RGB colour of every label value, with shape (label, 3).
LABEL_COLOURS = np.array(
    [LABEL_TABLE[value].colour if value in LABEL_TABLE else BACKGROUND for value in range(max(LABEL_TABLE) + 1)],
    np.uint8,
)


def estimate_window(intensities: Array, percentiles: tuple[float, float]) -> Array:
    """Return two percentiles of the finite intensities, excluding their minimum, which is usually padding."""
    finite = intensities[np.isfinite(intensities)]
    return np.percentile(finite[finite > finite.min()] if np.ptp(finite) else finite, percentiles)


def apply_window(intensities: Array, window_min: float, window_max: float) -> Array:
    """Map the window linearly to [0, 1], and clip. NaN becomes 0."""
    return np.nan_to_num((intensities - window_min) / max(window_max - window_min, 1e-9)).clip(0, 1)
