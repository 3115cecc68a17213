"""The reference dental arch, and the rotation that aligns a dentition with it."""

from collections.abc import Iterable

import numpy as np

from ..core.volume import Array
from .dimensions import get_dimensions
from .fdi import NUMBERED, get_tooth_position, is_right, is_upper

# The arch is y = |x| ** ARCH_EXPONENT for |x| <= CURVE_EXTENT, scaled by HALF_WIDTH_MM and DEPTH_MM.
ARCH_EXPONENT = 2.7
CURVE_EXTENT = 1.3
CURVE_POINT_COUNT = 1201
HALF_WIDTH_MM = 28.0
DEPTH_MM = 44.0
# The arc length between tooth centres, as a fraction of the crown widths between them.
CENTRE_SPACING_FRACTION = 0.93
# The prior weight of the identity rotation. It resolves what a few teeth, or collinear teeth, leave undetermined.
UPRIGHT_PRIOR_MM2 = 150
# The vertical distance between the centres of the upper and the lower teeth.
JAW_SEPARATION_MM = 20


def compute_arc_lengths(curve: Array) -> Array:
    """Return the distance along a polyline of shape (point, 3), from its first point to every point."""
    return np.linalg.norm(np.diff(curve, axis=0, prepend=curve[:1]), axis=1).cumsum()


def _create_reference_curve() -> Array:
    x = np.linspace(-CURVE_EXTENT, CURVE_EXTENT, CURVE_POINT_COUNT)
    return np.stack([x * HALF_WIDTH_MM, np.abs(x) ** ARCH_EXPONENT * DEPTH_MM, 0 * x], 1)


def _compute_reference_positions(curve_mm: Array) -> Array:
    arc_mm = compute_arc_lengths(curve_mm)
    positions = []
    for fdi in NUMBERED:
        widths = [get_dimensions(fdi - offset).crown_width for offset in range(get_tooth_position(fdi))]
        from_midline_mm = CENTRE_SPACING_FRACTION * (sum(widths) - widths[0] / 2)
        side = -1 if is_right(fdi) else 1
        positions.append(curve_mm[arc_mm.searchsorted(arc_mm[-1] / 2 + side * from_midline_mm)])
    return np.array(positions)


# LPS points from the patient's right to the left, and the position of every label of NUMBERED among them.
CURVE_MM = _create_reference_curve()
REFERENCE_POSITIONS_MM = _compute_reference_positions(CURVE_MM)


def compute_expected_positions(class_probabilities: Array) -> tuple[Array, Array]:
    """Return every tooth's expected position on the reference arch, and whether it is probably an upper tooth.

    `class_probabilities` has shape (tooth, class), and its first columns are those of `NUMBERED`.
    """
    probabilities = class_probabilities[:, : len(NUMBERED)] + 1e-12
    probabilities /= probabilities.sum(1, keepdims=True)
    return probabilities @ REFERENCE_POSITIONS_MM, probabilities @ [is_upper(fdi) for fdi in NUMBERED] > 0.5


def get_reference_positions_mm(numbers: Iterable[int]) -> Array:
    """Return the LPS positions of FDI numbers on the reference arch, with shape (tooth, 3). Both jaws have z = 0."""
    return REFERENCE_POSITIONS_MM[[NUMBERED.index(number) for number in numbers]]


def encode_one_hot(numbers: Iterable[int]) -> Array:
    """Return class probabilities for known FDI numbers, with a column for every label of `NUMBERED`."""
    return np.eye(len(NUMBERED))[[NUMBERED.index(number) for number in numbers]]


def estimate_alignment_rotation(centres_mm: Array, class_probabilities: Array) -> Array:
    """Return the 3x3 rotation that aligns tooth centres with the reference arch, ignoring either jaw's translation."""
    confidences = class_probabilities[:, : len(NUMBERED)].max(1) + 1e-9
    expected_mm, in_upper_jaw = compute_expected_positions(class_probabilities)
    covariance = UPRIGHT_PRIOR_MM2 * np.eye(3)
    for in_jaw in (in_upper_jaw, ~in_upper_jaw):
        if in_jaw.any():
            weights = confidences[in_jaw]
            reference = expected_mm[in_jaw] - np.average(expected_mm[in_jaw], 0, weights)
            observed = centres_mm[in_jaw] - np.average(centres_mm[in_jaw], 0, weights)
            covariance += (reference.T * weights) @ observed
    left, _, right = np.linalg.svd(covariance)
    return left * (1, 1, np.linalg.det(left @ right)) @ right
