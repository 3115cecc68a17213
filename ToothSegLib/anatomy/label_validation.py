"""Validation of a label map's orientation. Some public data sets are stored mirrored or inverted."""

import numpy as np
from scipy import ndimage

from ..core.volume import Array, Volume
from ..errors import ToothSegError
from .arch import JAW_SEPARATION_MM, get_reference_positions_mm
from .fdi import NUMBERED, is_upper

REVERSED_AXIS_MESSAGES = {
    "x": "quadrant 1 is on the patient's left",
    "y": "the front teeth are behind the back ones",
    "z": "the upper teeth are below the lower ones",
}
# Two teeth indicate an axis's direction only if their reference positions are further apart than this along it.
MIN_SEPARATION_MM = 12


def validate_label_layout(labels: Volume) -> None:
    """Raise `ToothSegError`, naming the reversed LPS axes, if the teeth's positions contradict their FDI numbers."""
    boxes = dict(enumerate(ndimage.find_objects(labels.voxels, max(NUMBERED)), 1))
    numbers = [fdi for fdi in NUMBERED if boxes[fdi]]
    if not numbers:
        return
    observed_mm = np.array([labels.grid.crop_to_box(boxes[fdi]).centre_mm for fdi in numbers])
    reference_mm = get_reference_positions_mm(numbers) + [(0, 0, JAW_SEPARATION_MM * is_upper(fdi)) for fdi in numbers]
    axes = zip(REVERSED_AXIS_MESSAGES, observed_mm.T, reference_mm.T, strict=True)
    if reversed_axes := [axis for axis, observed, reference in axes if _is_reversed(observed, reference)]:
        causes = " and ".join(REVERSED_AXIS_MESSAGES[axis] for axis in reversed_axes)
        raise ToothSegError(f"{causes}; if the header is wrong, reverse {' and '.join(reversed_axes)} with --flip")


def _is_reversed(observed_mm: Array, reference_mm: Array) -> bool:
    is_ordered_pair = reference_mm[:, None] - reference_mm > MIN_SEPARATION_MM
    return bool(np.sign(observed_mm[:, None] - observed_mm)[is_ordered_pair].sum() < 0)
