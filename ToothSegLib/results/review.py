"""The reasons to flag a tooth for review."""

from collections.abc import Iterable
from enum import Enum

from ..anatomy.dimensions import get_dimensions
from ..anatomy.fdi import POSITION_COUNT, PRIMARY, get_tooth_position, is_child_dentition
from ..anatomy.labels import Kind
from .structure import BoundaryQuality, Tooth

MIN_CONFIDENCE = 0.7
# A typical tooth's volume, as a fraction of crown width x crown depth x length.
BOX_FILL_FRACTION = 0.42
# Limits on a tooth's size, as multiples of the typical size for its number.
MIN_VOLUME_RATIO = 0.5
MIN_SHORT_TOOTH_VOLUME_RATIO = 0.12
MAX_VOLUME_RATIO = 2.0
MAX_LENGTH_RATIO = 1.35


class ReviewReason(Enum):
    """Why a tooth is flagged. The value is the sentence that a clinician reads."""

    SUPERNUMERARY = "It fits no free place in the arch."
    UNCERTAIN_IMPLANT = "It may be no implant."
    UNCERTAIN_NUMBER = "Its number is uncertain, or it may be no natural tooth."
    DUPLICATE_NUMBER = "Another tooth has the same number."
    TOO_LARGE = "It is unusually large, and may include bone or a neighbour."
    TOO_LONG = "It is unusually long, and its root may run on into bone."
    TOO_SMALL = "It is unusually small, and may lack a root or its crown."
    UNCERTAIN_BOUNDARY = "Part of its outline is unclear in the scan."
    METAL_ARTEFACT = "Metal hides part of its outline."

    @property
    def code(self) -> str:
        """The stable identifier that result files store, such as "too_long"."""
        return self.name.lower()


_BOUNDARY_REASONS = {
    BoundaryQuality.UNCERTAIN: ReviewReason.UNCERTAIN_BOUNDARY,
    BoundaryQuality.HIDDEN_BY_METAL: ReviewReason.METAL_ARTEFACT,
}


def get_review_reason(tooth: Tooth, dentition_numbers: Iterable[int] = ()) -> ReviewReason | None:
    """Return the first reason to review `tooth`, if any. The scan's tooth numbers identify a child."""
    if tooth.checked:
        return None
    if tooth.definition.kind is Kind.SUPERNUMERARY:
        return ReviewReason.SUPERNUMERARY
    if tooth.definition.kind is Kind.IMPLANT:
        return ReviewReason.UNCERTAIN_IMPLANT if tooth.confidence < MIN_CONFIDENCE else None
    if tooth.confidence < MIN_CONFIDENCE:
        return ReviewReason.UNCERTAIN_NUMBER
    is_child = is_child_dentition(dentition_numbers)
    return _get_size_reason(tooth, is_child=is_child) or _BOUNDARY_REASONS.get(tooth.boundary_quality)


def _get_size_reason(tooth: Tooth, *, is_child: bool) -> ReviewReason | None:
    reference = get_dimensions(tooth.number)
    reference_mm3 = BOX_FILL_FRACTION * reference.crown_width * reference.crown_depth * reference.length
    volume_ratio = tooth.volume_mm3 / reference_mm3
    if volume_ratio > MAX_VOLUME_RATIO:
        return ReviewReason.TOO_LARGE
    if (tooth.length_mm or 0) > MAX_LENGTH_RATIO * reference.length:
        return ReviewReason.TOO_LONG
    # Third molars vary widely, and primary teeth resorb their roots.
    is_third_molar = get_tooth_position(tooth.number) == POSITION_COUNT
    may_be_short = is_child or tooth.cut or is_third_molar or tooth.number in PRIMARY
    if volume_ratio < (MIN_SHORT_TOOTH_VOLUME_RATIO if may_be_short else MIN_VOLUME_RATIO):
        return ReviewReason.TOO_SMALL
    return None
