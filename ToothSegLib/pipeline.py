"""From a scan in memory to numbered teeth and further structures."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .anatomy.fdi import IMPLANT, IMPLANT_LABELS, SUPERNUMERARY, SUPERNUMERARY_LABELS
from .anatomy.labels import Topology
from .anatomy.numbering import number_teeth
from .core.header import DEFAULT_AXES, apply_axes
from .core.volume import Array, Grid, Volume
from .geometry.rasterise import reslice_volume
from .geometry.repair import repair_topology
from .inference.engine import PointPromptEngine
from .inference.models import Model
from .progress import Progress, StageTimer
from .results.candidate import Candidate, stack_class_probabilities
from .results.field_of_view import is_truncated
from .results.header_validation import validate_header
from .results.masks import SURFACE_OCCUPANCY, get_foreground_points_mm
from .results.result import Result
from .results.structure import Structure, Tooth

# The probability at which a candidate is an implant, or a supernumerary tooth by its class.
CLASS_THRESHOLD = 0.5
# Supernumerary teeth are rare, so a candidate that merely fits no position in the arch needs a high objectness.
MIN_SUPERNUMERARY_OBJECTNESS = 0.9

_logger = logging.getLogger(__name__)


def segment_volume(
    scan: Volume,
    model: Model,
    progress: StageTimer,
    axes: str | None = None,
    trust_header: bool = False,
    assumed_direction: Array | None = None,
) -> Result:
    """Segment a scan, and validate its header against the teeth unless `trust_header` is set.

    Args:
        scan: The image, with its header's geometry.
        model: A model from `load_model`.
        progress: Receives and times the stages.
        axes: A correction of the header's axis directions, such as "LPI".
        trust_header: Whether to skip the validation.
        assumed_direction: The slice direction, if the reader had to assume it.
    """
    corrected_scan = apply_axes(scan, axes) if axes else scan
    result = Result(predict_structures(corrected_scan, model, progress), corrected_scan.grid, model.name, model.device)

    def predict_teeth(trial_scan: Volume) -> tuple[Tooth, ...]:
        prediction = model.engine.predict_scan(
            model.runner, trial_scan, lambda _, fraction: progress("Checking the header", fraction)
        )
        return _number_candidates(trial_scan, prediction.candidates)

    if not trust_header:
        progress("Checking the header", 0)
        validate_header(corrected_scan, result.teeth, predict_teeth, axes or DEFAULT_AXES, assumed_direction)
    return replace(result, device=model.device, seconds=progress.seconds, model_digest=model.digest, note=model.note)


def predict_structures(scan: Volume, model: Model, progress: Progress) -> tuple[Structure, ...]:
    """Return the numbered teeth and the engine's further structures, in order of label."""
    prediction = model.engine.predict_scan(model.runner, scan, progress)
    _logger.info("Predicted %d candidates and %d structures", len(prediction.candidates), len(prediction.structures))
    progress("Numbering teeth", 0)
    structures = [
        _finalise_structure(scan, structure)
        for structure in prediction.structures
        if (structure.mask.voxels > SURFACE_OCCUPANCY).any()
    ]
    structures += _number_candidates(scan, prediction.candidates)
    return tuple(sorted(structures, key=lambda structure: structure.number))


def predict_raw_teeth(scan: Volume, model: Model) -> tuple[Tooth, ...]:
    """Return the teeth with the engine's top classes, which may repeat. The papers score this output."""
    candidates = model.engine.predict_scan(model.runner, scan, StageTimer()).candidates
    return tuple(
        Tooth(max(candidate.class_probabilities, key=candidate.get_probability), candidate.mask)
        for candidate in candidates
    )


def segment_tooth_at(scan: Volume, model: Model, point_mm: Array, free_numbers: list[int]) -> Tooth | None:
    """Return the tooth at an LPS point, with the likeliest of `free_numbers`. `model.note` reports a fallback."""
    if isinstance(model.engine, PointPromptEngine):
        candidate = model.engine.predict_at_point(model.runner, scan, point_mm)
    else:
        point_grid = Grid.from_centre(point_mm, (1, 1, 1), 1)
        candidates = model.engine.predict_scan(model.runner, scan, StageTimer()).candidates
        matches = (match for match in candidates if reslice_volume(match.mask, point_grid) > SURFACE_OCCUPANCY)
        candidate = next(matches, None)
    if candidate is None:
        return None
    number = max(free_numbers, key=candidate.get_probability)
    return _create_tooth(scan, replace(candidate, mask=repair_topology(candidate.mask)), number)


def _finalise_structure(scan: Volume, structure: Structure) -> Structure:
    mask = repair_topology(structure.mask) if structure.definition.topology is Topology.GENUS_ZERO else structure.mask
    return replace(structure, mask=mask, cut=structure.cut or is_truncated(mask, scan))


def _number_candidates(scan: Volume, candidates: Sequence[Candidate]) -> tuple[Tooth, ...]:
    # Every row of the teeth layer has genus 0, and numbering needs the repaired masks' centres.
    candidates = [replace(candidate, mask=repair_topology(candidate.mask)) for candidate in candidates]
    centres = {candidate: get_foreground_points_mm(candidate.mask).mean(0) for candidate in candidates}
    natural_teeth = [candidate for candidate in candidates if candidate.get_probability(IMPLANT) < CLASS_THRESHOLD]
    numbers = number_teeth(
        np.array([centres[tooth] for tooth in natural_teeth]),
        stack_class_probabilities([tooth.class_probabilities for tooth in natural_teeth]),
    )
    labels = {tooth: number for tooth, number in zip(natural_teeth, numbers, strict=True) if number != SUPERNUMERARY}
    supernumeraries = [tooth for tooth in natural_teeth if tooth not in labels and _is_supernumerary(tooth)]
    implants = [candidate for candidate in candidates if candidate not in natural_teeth]
    for group, group_labels in ((supernumeraries, SUPERNUMERARY_LABELS), (implants, IMPLANT_LABELS)):
        # Candidates are in descending order of size, so the largest are kept if there are too few labels.
        right_to_left = sorted(group[: len(group_labels)], key=lambda candidate: centres[candidate][0])
        labels |= zip(right_to_left, group_labels, strict=False)
    ordered_candidates = sorted(labels, key=labels.__getitem__)
    return tuple(_create_tooth(scan, candidate, labels[candidate]) for candidate in ordered_candidates)


def _is_supernumerary(candidate: Candidate) -> bool:
    return (
        candidate.objectness > MIN_SUPERNUMERARY_OBJECTNESS
        or candidate.get_probability(SUPERNUMERARY) > CLASS_THRESHOLD
    )


def _create_tooth(scan: Volume, candidate: Candidate, number: int) -> Tooth:
    confidence = candidate.objectness * candidate.get_probability(number)
    cut = is_truncated(candidate.mask, scan)
    return Tooth(number, candidate.mask, confidence, cut, boundary_quality=candidate.boundary_quality)
