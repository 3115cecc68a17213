"""Refusing a scan whose teeth contradict its header, or cannot confirm a direction that it does not record.

A suspicion alone never refuses a recorded header: the corrected scan is segmented again, and must be plausible.
"""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from ..core.header import DEFAULT_AXES, apply_axes, apply_spacing, reverse_axes
from ..core.volume import Array, Volume
from ..errors import HeaderError, ToothSegError
from .dentition import Dentition
from .structure import Tooth

logger = logging.getLogger(__name__)

# A correct header gives an inversion score of about 0, and an upside-down one from 0.5 to 1.
MAX_UPRIGHT_SCORE = 0.3
# To decide an unrecorded direction, the reversed scan must be as near 1 as the upright one is near 0.
MIN_DECISIVE_SCORE = 1 - MAX_UPRIGHT_SCORE
# The networks can be as confident on an upside-down scan as on an upright one, so confidence is only a veto.
MIN_CONFIDENCE_RATIO = 0.9
# From a small child's to well above the largest adult's.
ARCH_WIDTH_RANGE_MM = (30, 78)
WIDTH_RATIO_RANGE = (0.72, 1.28)
LENGTH_RATIO_RANGE = (0.65, 1.3)
# A median tooth length over 30 mm. The networks can be confident on such stretched teeth.
MAX_POSSIBLE_LENGTH_RATIO = 1.5
MIN_TOOTH_COUNT = 4
MIN_DENTITION_TOOTH_COUNT = 12
MIN_MEAN_CONFIDENCE = 0.7
# The networks tolerate scales from about 0.7 to 1.4, so these factors leave no gap.
SCALE_FACTORS = (0.5, 0.3, 0.18, 2, 3.3)
# Oversized teeth are segmented in fragments, so their width ratio is nearer 1 than that of undersized teeth.
UNDERSIZED_WIDTH_RATIO = 0.85
OVERSIZED_WIDTH_RATIO = 1.1
FULL_ARCH_FIELD_RANGE_MM = (55, 260)
THICK_SLICE_RATIO = 1.4
REVERSAL_DESCRIPTIONS = {"P": "back to front", "S": "upside down", "PS": "upside down and back to front"}
DIRECTION_DESCRIPTIONS = {
    "L": ("from the patient's right to the left", "from left to right"),
    "P": ("from front to back", "from back to front"),
    "S": ("upwards", "downwards"),
}

type DentitionPredictor = Callable[[Volume], Dentition]


def validate_header(
    scan: Volume,
    teeth: Sequence[Tooth],
    predict_teeth: Callable[[Volume], Sequence[Tooth]],
    axes: str,
    assumed_direction: Array | None = None,
) -> None:
    """Check the orientation and voxel size of `scan` against its teeth.

    Args:
        scan: The scan, with `axes` already applied.
        teeth: The result of `predict_teeth` for `scan`.
        predict_teeth: Segments a corrected copy.
        axes: The user's correction, which a suggested one builds on.
        assumed_direction: The LPS vector in which the slices were stacked, if the files do not record it.

    Raises:
        HeaderError: The teeth contradict the header.
        ToothSegError: The teeth do not confirm `assumed_direction`.
    """
    dentition = Dentition(teeth)

    def predict_dentition(volume: Volume) -> Dentition:
        logger.debug("Segmenting a corrected copy to check the header")
        return Dentition(predict_teeth(volume))

    if assumed_direction is not None:
        _validate_assumed_direction(scan, dentition, predict_dentition, axes, assumed_direction)
    if letters := _find_reversed_directions(scan, dentition, predict_dentition):
        corrections = reverse_axes(axes, letters), reverse_axes(axes, "L" + letters)
        raise HeaderError(f"The teeth show that the head is stored {REVERSAL_DESCRIPTIONS[letters]}", corrections)
    if not _has_typical_teeth(dentition):
        _validate_scale(scan, dentition, predict_dentition)
        _validate_slice_step(scan, dentition, predict_dentition)


def _reverse_scan(scan: Volume, letters: str) -> Volume:
    return apply_axes(scan, reverse_axes(DEFAULT_AXES, letters))


def _validate_assumed_direction(
    scan: Volume, dentition: Dentition, predict_dentition: DentitionPredictor, axes: str, direction: Array
) -> None:
    """Only the slice order is unknown, so the alternative is one reflection, and never a rotation."""
    axis = int(np.abs(direction).argmax())
    letter = DEFAULT_AXES[axis]
    reversed_axes = reverse_axes(axes, letter)
    is_confirmed = False
    is_refuted = False
    if letter == "P":
        is_confirmed = dentition.opens_backwards
        is_refuted = dentition.opens_forwards
    elif letter == "S":
        reversed_dentition = predict_dentition(_reverse_scan(scan, letter))
        is_confirmed = _is_decisively_upright(dentition, reversed_dentition)
        is_refuted = _is_decisively_upright(reversed_dentition, dentition)
    if is_confirmed:
        return
    assumed, opposite = DIRECTION_DESCRIPTIONS[letter][:: 1 if direction[axis] > 0 else -1]
    cause = "The scan does not record in which direction its slices run"
    if is_refuted:
        raise ToothSegError(f"{cause}, and the teeth show that they run {opposite}, so add --axes {reversed_axes}.")
    raise ToothSegError(
        f"{cause}, and the teeth do not decide it, so add --axes {axes} if they run {assumed}, or "
        f"--axes {reversed_axes} if they run {opposite}."
    )


def _is_decisively_upright(dentition: Dentition, reversed_dentition: Dentition) -> bool:
    return reversed_dentition.inversion_score > MIN_DECISIVE_SCORE and _is_upright(dentition, reversed_dentition)


def _is_upright(dentition: Dentition, reversed_dentition: Dentition) -> bool:
    is_confident = dentition.confidence_sum > MIN_CONFIDENCE_RATIO * reversed_dentition.confidence_sum
    return is_confident and dentition.inversion_score < MAX_UPRIGHT_SCORE


def _find_reversed_directions(scan: Volume, dentition: Dentition, predict_dentition: DentitionPredictor) -> str:
    letters = ""
    if dentition.opens_forwards:
        letters = "P"
        dentition = predict_dentition(_reverse_scan(scan, letters))
        if dentition.opens_forwards or dentition.confidence_sum < MIN_TOOTH_COUNT:
            return ""
    is_suspect = dentition.inversion_score > MAX_UPRIGHT_SCORE
    if is_suspect and _is_upright(predict_dentition(_reverse_scan(scan, letters + "S")), dentition):
        return letters + "S"
    return letters


def _validate_slice_step(scan: Volume, dentition: Dentition, predict_dentition: DentitionPredictor) -> None:
    """Detect the commonest header error: a default step of 1 mm where none was recorded."""
    step_mm = scan.grid.spacing_mm.max()
    pixel_mm = np.median(scan.grid.spacing_mm)
    if step_mm > THICK_SLICE_RATIO * pixel_mm:
        corrected = predict_dentition(apply_spacing(scan, pixel_mm))
        is_better = (
            corrected.confidence_sum > dentition.confidence_sum or dentition.length_ratio > MAX_POSSIBLE_LENGTH_RATIO
        )
        if is_better and _is_plausible(corrected) and _is_in_range(corrected.length_ratio, LENGTH_RATIO_RANGE):
            raise HeaderError(f"The voxel size is wrong: slices {step_mm:.3g} mm apart make the teeth too long")


def _validate_scale(scan: Volume, dentition: Dentition, predict_dentition: DentitionPredictor) -> None:
    field_mm = np.ptp(scan.grid.corners_mm[:, 0])
    for factor in SCALE_FACTORS:
        if _may_benefit_from_scale(dentition, factor) and _is_in_range(factor * field_mm, FULL_ARCH_FIELD_RANGE_MM):
            corrected = predict_dentition(apply_spacing(scan, factor * scan.grid.spacing_mm[::-1]))
            if _is_plausible(corrected) and not _is_in_range(width := corrected.width_mm / factor, ARCH_WIDTH_RANGE_MM):
                raise HeaderError(f"The voxel size is wrong: it makes the dental arch {width:.0f} mm wide")


def _may_benefit_from_scale(dentition: Dentition, factor: float) -> bool:
    if len(dentition.teeth) < MIN_DENTITION_TOOTH_COUNT:
        return True
    ratio = dentition.width_ratio
    return ratio < UNDERSIZED_WIDTH_RATIO if factor > 1 else ratio > OVERSIZED_WIDTH_RATIO


def _has_typical_teeth(dentition: Dentition) -> bool:
    tooth_count = len(dentition.teeth)
    if tooth_count < MIN_TOOTH_COUNT or dentition.confidence_sum < MIN_MEAN_CONFIDENCE * tooth_count:
        return False
    return _is_in_range(dentition.width_ratio, WIDTH_RATIO_RANGE) and not dentition.length_ratio > LENGTH_RATIO_RANGE[1]


def _is_plausible(dentition: Dentition) -> bool:
    return dentition.confidence_sum > MIN_DENTITION_TOOTH_COUNT and _is_in_range(
        dentition.width_ratio, WIDTH_RATIO_RANGE
    )


def _is_in_range(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]
