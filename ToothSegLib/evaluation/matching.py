"""Matching of predicted teeth to reference teeth, and the metrics of every pair."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from ..anatomy.fdi import LABELS, is_upper
from ..anatomy.labels import LABEL_TABLE, Kind
from ..core.volume import Array, Grid, Volume
from ..geometry.rasterise import create_label_map
from ..results.masks import MAX_OCCUPANCY
from ..results.review import get_review_reason
from ..results.structure import Tooth
from .metrics import compute_mask_metrics, get_enclosing_box

# Two teeth match only if their Dice exceeds this.
MIN_MATCHING_DICE = 0.5
LABEL_VALUE_COUNT = 256


@dataclass(frozen=True, kw_only=True)
class Match:
    """A row of matches.csv. A missed tooth has no `predicted_label`, and a false positive has no `reference_label`.

    The apex and occlusal errors are measured along the reference tooth's long axis.
    """

    case: str
    reference_label: int | None = field(default=None, metadata={"column": "true"})
    predicted_label: int | None = field(default=None, metadata={"column": "found"})
    flagged: bool = False
    dice: float | None = None
    assd_mm: float | None = None
    hd95_mm: float | None = None
    apex_error_mm: float | None = field(default=None, metadata={"column": "root_tip_mm"})
    occlusal_error_mm: float | None = field(default=None, metadata={"column": "biting_edge_mm"})

    @property
    def label(self) -> int:
        """The reference label or, for a false positive, the predicted label."""
        return self.reference_label or self.predicted_label or 0


def match_teeth(case: str, teeth: Sequence[Tooth], reference: Volume) -> list[Match]:
    """Match teeth one to one by overlap on the reference's grid, regardless of number. An implant matches no tooth.

    Returns:
        A row for every reference tooth in order of label, followed by the false positives.
    """
    instances = (replace(tooth, number=index + 1) for index, tooth in enumerate(teeth))
    instance_map = create_label_map(instances, reference.grid).voxels
    index_by_label = _assign_teeth(teeth, instance_map, reference.voxels)
    reference_boxes = ndimage.find_objects(reference.voxels)
    instance_boxes = ndimage.find_objects(instance_map)
    numbers = [tooth.number for tooth in teeth]
    predictions = [
        Match(case=case, predicted_label=tooth.number, flagged=bool(get_review_reason(tooth, numbers)))
        for tooth in teeth
    ]
    matches = []
    for label, index in index_by_label.items():
        if index is None:
            matches.append(Match(case=case, reference_label=label, dice=0.0))
            continue
        box = get_enclosing_box(reference_boxes[label - 1], instance_boxes[index], instance_map.shape)
        predicted_mask = instance_map[box] == index + 1
        reference_mask = reference.voxels[box] == label
        metrics = compute_mask_metrics(predicted_mask, reference_mask, reference.grid.spacing_mm)
        match = replace(predictions[index], reference_label=label, **metrics._asdict())
        if LABEL_TABLE[label].kind is Kind.TOOTH:
            apex_mm, occlusal_mm = _compute_end_errors(label, predicted_mask, reference_mask, reference.grid)
            match = replace(match, apex_error_mm=apex_mm, occlusal_error_mm=occlusal_mm)
        matches.append(match)
    return matches + [match for index, match in enumerate(predictions) if index not in index_by_label.values()]


def _assign_teeth(teeth: Sequence[Tooth], instance_map: Array, reference_map: Array) -> dict[int, int | None]:
    """Return the index into `teeth` that matches every reference label, or None. `instance_map` holds index + 1."""
    foreground = (instance_map > 0) | (reference_map > 0)
    pair_codes = reference_map[foreground] * np.int64(LABEL_VALUE_COUNT) + instance_map[foreground]
    overlaps = np.bincount(pair_codes, minlength=LABEL_VALUE_COUNT**2).reshape(LABEL_VALUE_COUNT, LABEL_VALUE_COUNT)
    labels = [label for label in LABELS if overlaps[label].any()]
    dice = (2 * overlaps / (overlaps.sum(1)[:, None] + overlaps.sum(0)).clip(1))[labels, 1 : len(teeth) + 1]
    dice *= np.equal.outer(
        [LABEL_TABLE[label].kind is Kind.IMPLANT for label in labels],
        [tooth.definition.kind is Kind.IMPLANT for tooth in teeth],
    )
    pairs = zip(*linear_sum_assignment(dice, maximize=True), strict=True)
    return dict.fromkeys(labels) | {labels[row]: index for row, index in pairs if dice[row, index] > MIN_MATCHING_DICE}


def _compute_end_errors(fdi: int, predicted_mask: Array, reference_mask: Array, grid: Grid) -> tuple[float, float]:
    """Return the errors in mm at the apex and at the occlusal surface, along the reference tooth's axis."""
    reference = Tooth(fdi, Volume(reference_mask * np.uint8(MAX_OCCUPANCY), grid.affine))
    # The jaw gives the sign, because `Tooth.apical_direction` can misclassify an upright tooth with a short root.
    apical_direction = reference.axis * (1 if is_upper(fdi) else -1)
    predicted_mm = grid.map_index_to_lps(np.argwhere(predicted_mask)) @ apical_direction
    reference_mm = reference.points_mm @ apical_direction
    return float(abs(predicted_mm.max() - reference_mm.max())), float(abs(predicted_mm.min() - reference_mm.min()))
