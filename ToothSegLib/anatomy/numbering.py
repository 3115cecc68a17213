"""Joint numbering of all arches: the maximum-likelihood numbers under priors on tooth order and spacing."""

import numpy as np

from ..core.volume import Array
from .arch import CURVE_MM, REFERENCE_POSITIONS_MM, compute_expected_positions
from .fdi import ARCHES, CLASSES, NUMBERED, PRIMARY, SUPERNUMERARY, get_arch

# Costs are in nats, and are added to the network's -log(probability).
MAX_SUPERNUMERARY_COST = 8.0
OUT_OF_ORDER_COST = 5.0
GAP_COST = 0.7
MAX_SPACING_COST = 2.5
# A supernumerary tooth, or the first of a primary arch, has no spacing cost. This cost removes that advantage.
ISOLATED_TOOTH_COST = 2.0
# The standard deviation of the distance between two teeth is a constant plus a fraction of the reference distance.
SPACING_SIGMA_MM = 1.8
SPACING_SIGMA_FRACTION = 0.12
MIN_PROBABILITY = 1e-4
BEAM_WIDTH = 100
MAX_EXPANSION_COUNT = 4 * BEAM_WIDTH
# The prior weight of the identity transform, when the reference arch is fitted to a jaw.
POSE_PRIOR_MM2 = 100

_ARCH_INDICES = np.array([ARCHES.index(get_arch(fdi)) for fdi in NUMBERED])
_INDICES_IN_ARCH = np.array([get_arch(fdi).index(fdi) for fdi in NUMBERED])
_FIRST_TOOTH_COSTS = ISOLATED_TOOTH_COST * np.isin(NUMBERED, PRIMARY)
_SUPERNUMERARY_INDEX = CLASSES.index(SUPERNUMERARY)


def number_teeth(centres_mm: Array, class_probabilities: Array) -> list[int]:
    """Assign a unique FDI number, or `SUPERNUMERARY`, to every tooth.

    A beam search runs from the patient's right to the left. A hypothesis holds its cost, the class index assigned to
    every tooth, and its last tooth in every arch; -1 means none.

    Args:
        centres_mm: LPS centres, with shape (tooth, 3).
        class_probabilities: Shape (tooth, class), in the order of `CLASSES`.
    """
    if not len(centres_mm):
        return []
    distances_mm = np.linalg.norm(centres_mm[:, None] - centres_mm, axis=-1)
    class_costs = -np.log(class_probabilities + MIN_PROBABILITY)
    supernumerary_costs = np.minimum(ISOLATED_TOOTH_COST + class_costs[:, _SUPERNUMERARY_INDEX], MAX_SUPERNUMERARY_COST)
    costs = np.zeros(1)
    assignments = np.full((1, len(centres_mm)), -1)
    last_teeth = np.full((1, len(ARCHES)), -1)
    for tooth in _project_onto_arch(centres_mm, class_probabilities).argsort(kind="stable"):
        previous_teeth = last_teeth[:, _ARCH_INDICES]
        previous_classes = np.take_along_axis(assignments, previous_teeth, 1)
        step_costs = _compute_transition_costs(previous_classes, distances_mm[tooth, previous_teeth])
        step_costs = np.where(previous_teeth >= 0, step_costs, _FIRST_TOOTH_COSTS) + class_costs[tooth, : len(NUMBERED)]
        step_costs[(assignments[:, :, None] == np.arange(len(NUMBERED))).any(1)] = np.inf
        totals = costs[:, None] + np.pad(step_costs, ((0, 0), (0, 1)), constant_values=supernumerary_costs[tooth])

        expansions = totals.argsort(None, kind="stable")[: min(MAX_EXPANSION_COUNT, np.isfinite(totals).sum())]
        parents, classes = np.divmod(expansions, totals.shape[1])
        assignments = assignments[parents]
        assignments[:, tooth] = classes
        is_numbered = classes != _SUPERNUMERARY_INDEX
        last_teeth = last_teeth[parents]
        last_teeth[is_numbered, _ARCH_INDICES[classes[is_numbered]]] = tooth

        # Hypotheses with the same state have nearly the same remaining cost, so only the cheapest is kept.
        states = np.hstack([last_teeth, np.take_along_axis(assignments, last_teeth, 1)])
        beam = np.sort(np.unique(states, axis=0, return_index=True)[1])[:BEAM_WIDTH]
        costs = totals.flat[expansions[beam]]
        assignments = assignments[beam]
        last_teeth = last_teeth[beam]
    return [CLASSES[class_index] for class_index in assignments[0]]


def _compute_transition_costs(previous_classes: Array, distances_mm: Array) -> Array:
    """Return the cost of every number after the previous one in its arch. Arrays have shape (hypothesis, number)."""
    previous_classes = previous_classes.clip(0, len(NUMBERED) - 1)
    reference_mm = np.linalg.norm(REFERENCE_POSITIONS_MM[previous_classes] - REFERENCE_POSITIONS_MM, axis=-1)
    sigma_mm = SPACING_SIGMA_MM + SPACING_SIGMA_FRACTION * reference_mm
    spacing_costs = np.minimum(0.5 * ((distances_mm - reference_mm) / sigma_mm) ** 2, MAX_SPACING_COST)
    index_steps = _INDICES_IN_ARCH - _INDICES_IN_ARCH[previous_classes]
    return spacing_costs + GAP_COST * (index_steps > 1) + OUT_OF_ORDER_COST * (index_steps < 0)


def _project_onto_arch(centres_mm: Array, class_probabilities: Array) -> Array:
    """Return every tooth's index into `CURVE_MM`, after an affine fit of the curve to its jaw."""
    expected_mm, in_upper_jaw = compute_expected_positions(class_probabilities)
    curve_indices = np.zeros(len(centres_mm))
    prior = POSE_PRIOR_MM2 * np.eye(3)
    for in_jaw in (in_upper_jaw, ~in_upper_jaw):
        if in_jaw.any():
            reference_centre = expected_mm[in_jaw].mean(0)
            reference = expected_mm[in_jaw] - reference_centre
            observed = centres_mm[in_jaw] - centres_mm[in_jaw].mean(0)
            pose = np.linalg.solve(reference.T @ reference + prior, reference.T @ observed + prior)
            curve = (CURVE_MM - reference_centre) @ pose
            curve_indices[in_jaw] = np.linalg.norm(observed[:, None] - curve, axis=-1).argmin(1)
    return curve_indices
