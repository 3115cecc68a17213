"""Tooth loss, and the resulting states of the sites."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.random import Generator

from ..anatomy.fdi import get_tooth_position
from ..core.volume import create_affine
from ..imaging.distributions import Choice, Uniform
from .phantom import NATURAL_STATES, SiteState, ToothSite
from .tooth_positions import (
    CENTRAL_INCISOR,
    FIRST_MOLAR,
    FIRST_PREMOLAR,
    SECOND_MOLAR,
    SECOND_PREMOLAR,
    THIRD_MOLAR,
    is_anterior,
)
from .traits import Trait, Traits

SEVERE_LOSS_FRACTION = Uniform(0.45, 0.8)
MILD_LOSS_FRACTION = Choice((0.05, 0.1, 0.2))
ANTERIOR_LOSS_FACTOR = 0.7
POSTERIOR_LOSS_FACTOR = 1.3
# Added to a tooth's probability of loss if its mesial neighbour is missing.
ADJACENT_LOSS_PROBABILITY = 0.2

# Sampling weights are relative to 1 for an implant or a pontic.
LOST_STATES = (SiteState.HEALED_GAP, SiteState.EMPTY_SOCKET, SiteState.IMPLANT, SiteState.PONTIC)
SEVERE_LOSS_GAP_WEIGHT = 3.0
MILD_LOSS_GAP_WEIGHT = 1.0
RESTORED_GAP_WEIGHT = 0.05
SOCKET_TO_GAP_RATIO = 0.1
WEIGHT_SCALE = Uniform(0.3, 1)
ABUTMENT_CROWN_PROBABILITY = 0.9

# A tooth distal to a gap drifts mesially, by a multiple of DRIFT_SHIFT_MM and DRIFT_TILT_DEGREES.
DRIFT_PROBABILITY = 0.55
TERMINAL_MOLAR_DRIFT = Uniform(0, 1.4)
TYPICAL_DRIFT = Uniform(0, 0.8)
DRIFT_SHIFT_MM = 2.5
DRIFT_TILT_DEGREES = 18


@dataclass(frozen=True)
class ToothLossModel:
    """One patient's expected fraction of lost teeth, and the distribution of their sites' states."""

    loss_fraction: float
    lost_state: Choice[SiteState]

    @classmethod
    def from_traits(cls, rng: Generator, traits: Traits) -> "ToothLossModel":
        """Sample a model that is consistent with `traits`."""
        loss_fraction = 0.0
        if Trait.TOOTHLESS in traits:
            loss_fraction = 1.0
        elif Trait.FEW_TEETH in traits:
            loss_fraction = SEVERE_LOSS_FRACTION.sample_value(rng)
        elif traits & {Trait.GAPS, Trait.IMPLANTS, Trait.BRIDGES}:
            loss_fraction = MILD_LOSS_FRACTION.sample_value(rng)
        if loss_fraction >= SEVERE_LOSS_FRACTION.low:
            gap_weight = SEVERE_LOSS_GAP_WEIGHT
        else:
            gap_weight = MILD_LOSS_GAP_WEIGHT if Trait.GAPS in traits else RESTORED_GAP_WEIGHT
        weights = np.array(
            [gap_weight, SOCKET_TO_GAP_RATIO * gap_weight, Trait.IMPLANTS in traits, Trait.BRIDGES in traits]
        )
        weights *= WEIGHT_SCALE.sample_array(rng, len(LOST_STATES))
        return cls(loss_fraction, Choice(LOST_STATES, tuple(weights / weights.sum())))

    def apply_tooth_loss(self, rng: Generator, quadrant: list[ToothSite]) -> list[ToothSite]:
        """Remove or replace teeth, often consecutive ones, in a `quadrant` ordered from mesial to distal."""
        sites: list[ToothSite] = []
        for tooth in quadrant:
            position = get_tooth_position(tooth.fdi)
            mesial_state = sites[-1].state if sites else SiteState.ERUPTED
            probability = self.loss_fraction * (
                ANTERIOR_LOSS_FACTOR if is_anterior(tooth.fdi) else POSTERIOR_LOSS_FACTOR
            )
            probability += ADJACENT_LOSS_PROBABILITY * (mesial_state not in NATURAL_STATES)
            if self.loss_fraction == 1 or rng.random() < probability:
                if tooth.state is SiteState.ERUPTED:
                    state = SiteState.HEALED_GAP if position == THIRD_MOLAR else self.lost_state.sample_value(rng)
                    sites.append(replace(tooth, state=state))
            elif (
                mesial_state is SiteState.HEALED_GAP
                and position >= SECOND_PREMOLAR
                and rng.random() < DRIFT_PROBABILITY
            ):
                drift = (TERMINAL_MOLAR_DRIFT if position >= SECOND_MOLAR else TYPICAL_DRIFT).sample_value(rng)
                sites.append(
                    tooth.apply_local_transform((-DRIFT_SHIFT_MM * drift, 0, 0), (0, DRIFT_TILT_DEGREES * drift, 0))
                )
            else:
                sites.append(tooth)
        return _assign_abutments(rng, sites)


def close_extraction_gap(quadrant: list[ToothSite], position: int) -> list[ToothSite]:
    """Extract the premolar at `position` and shift the distal teeth mesially, if positions 1 to 6 are present."""
    positions = [get_tooth_position(tooth.fdi) for tooth in quadrant[:FIRST_MOLAR]]
    if positions != list(range(CENTRAL_INCISOR, FIRST_MOLAR + 1)):
        return quadrant
    shift = create_affine(np.eye(3), quadrant[FIRST_PREMOLAR - 1].origin_mm - quadrant[SECOND_PREMOLAR - 1].origin_mm)
    return quadrant[: position - 1] + [tooth.apply_transform(shift) for tooth in quadrant[position:]]


def _assign_abutments(rng: Generator, quadrant: list[ToothSite]) -> list[ToothSite]:
    """Mark the sites that adjoin each span of pontics as abutments. An unsupported span becomes a gap."""
    sites = list(quadrant)
    for is_pontic, span in groupby(range(len(quadrant)), lambda index: quadrant[index].state is SiteState.PONTIC):
        if is_pontic:
            pontic_indices = list(span)
            abutment_indices = [
                index
                for index in (pontic_indices[0] - 1, pontic_indices[-1] + 1)
                if 0 <= index < len(sites) and sites[index].state in (SiteState.ERUPTED, SiteState.IMPLANT)
            ]
            for index in abutment_indices:
                sites[index] = replace(sites[index], is_abutment=rng.random() < ABUTMENT_CROWN_PROBABILITY)
            if not abutment_indices:
                for index in pontic_indices:
                    sites[index] = replace(sites[index], state=SiteState.HEALED_GAP)
    return sites
