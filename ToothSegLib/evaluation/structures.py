"""Scores of the structures outside the teeth layer, which are compared by label."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from scipy import ndimage

from ..anatomy.labels import LABEL_TABLE, Layer, list_labels
from ..core.volume import Volume
from ..geometry.rasterise import create_label_map
from ..results.structure import Structure
from .metrics import compute_mask_metrics, get_enclosing_box


class DetectionStatus(StrEnum):
    """Whether a label is in both label maps, only in the reference, or only in the prediction."""

    MATCHED = "matched"
    MISSED = "missed"
    FALSE_POSITIVE = "false_positive"


@dataclass(frozen=True)
class StructureScore:
    """A row of structures.csv. Unless the label is in both maps, Dice is 0 and the distances are undefined."""

    case: str
    label: int
    name: str
    status: DetectionStatus
    dice: float = 0.0
    assd_mm: float | None = None
    hd95_mm: float | None = None


def score_structures(
    case: str,
    structures: Iterable[Structure],
    references: Mapping[Layer, Volume],
    labels: Container[int] = LABEL_TABLE,
) -> list[StructureScore]:
    """Score every label outside the teeth layer that is predicted or in a reference, on that reference's grid.

    Args:
        case: The case's name.
        structures: The predicted structures, of any layers.
        references: A label map for every labelled layer. A layer without one is not scored.
        labels: The labels to score, such as those that the model can predict.
    """
    structures = list(structures)
    scores = []
    for layer in Layer:
        if layer is not Layer.TEETH and layer in references:
            members = [structure for structure in structures if structure.definition.layer is layer]
            predicted = create_label_map(members, references[layer].grid)
            layer_labels = [label for label in list_labels(layer) if label in labels]
            scores += _score_layer(case, predicted, references[layer], layer_labels)
    return scores


def _score_layer(case: str, predicted: Volume, reference: Volume, labels: list[int]) -> list[StructureScore]:
    predicted_boxes = ndimage.find_objects(predicted.voxels, max(LABEL_TABLE))
    reference_boxes = ndimage.find_objects(reference.voxels, max(LABEL_TABLE))
    scores = []
    for label in labels:
        name = LABEL_TABLE[label].name
        predicted_box = predicted_boxes[label - 1]
        reference_box = reference_boxes[label - 1]
        if predicted_box and reference_box:
            box = get_enclosing_box(predicted_box, reference_box, reference.voxels.shape)
            predicted_mask = predicted.voxels[box] == label
            metrics = compute_mask_metrics(predicted_mask, reference.voxels[box] == label, reference.grid.spacing_mm)
            scores.append(StructureScore(case, label, name, DetectionStatus.MATCHED, *metrics))
        elif predicted_box or reference_box:
            status = DetectionStatus.MISSED if reference_box else DetectionStatus.FALSE_POSITIVE
            scores.append(StructureScore(case, label, name, status))
    return scores
