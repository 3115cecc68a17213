"""Supernumerary teeth at their commonest sites: mesiodentes, parapremolars and distomolars."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..anatomy.fdi import PERMANENT, get_tooth_position, is_upper
from ..imaging.distributions import Choice, Normal, NormalVector, Uniform
from .phantom import NATURAL_STATES, SiteState, ToothSite
from .tooth_positions import CANINE, CENTRAL_INCISOR, FIRST_PREMOLAR, THIRD_MOLAR

# Values above 1 mean a complete root.
UNERUPTED_ROOT_FRACTION = Uniform(0.1, 1.8)

# Shifts are (distal, buccal, apical), from the adjacent normal tooth.
DISTOMOLAR_PROBABILITY = 0.3
DISTOMOLAR_SHIFT_MM = (Uniform(7.5, 9.5), Normal(0, 2), Uniform(1, 7))
DISTOMOLAR_ROTATION_DEGREES = NormalVector(std=(20, 20, 20))
DISTOMOLAR_SCALE = Uniform(0.55, 0.75)

PARAPREMOLAR_DISTAL_SHIFT_MM = Uniform(-2, 9)
PARAPREMOLAR_LINGUAL_SHIFT_MM = Uniform(5, 7)
PARAPREMOLAR_DEPTH_MM = Uniform(6, 12)
PARAPREMOLAR_ROTATION_DEGREES = NormalVector(std=(15, 20, 30))
PARAPREMOLAR_SCALE = Uniform(0.8, 1)

MESIODENS_SCALE = Uniform(0.62, 0.82)
MESIODENS_THICKNESS_RATIO = 0.9
MESIODENS_LENGTH_RATIO = Uniform(0.7, 0.95)
MESIODENS_ERUPTION_PROBABILITY = 0.3
ERUPTED_DISTAL_SHIFT_MM = Uniform(-4, 4)
ERUPTED_PALATAL_SHIFT_MM = Uniform(4.5, 6.5)
ERUPTED_DEPTH_MM = Uniform(-2, 1)
ERUPTED_ROTATION_DEGREES = NormalVector(std=(8, 8, 40))
UNERUPTED_DISTAL_SHIFT_MM = Uniform(-4, 3)
UNERUPTED_PALATAL_SHIFT_MM = Uniform(5, 7.5)
UNERUPTED_ROTATION_DEGREES = NormalVector(std=(25, 25, 60))
UNERUPTED_INVERSION_DEGREES = Choice((0, 0, 90, 180, 180))
DEPTH_FROM_GERM_MM = Uniform(-6, 2)
DEPTH_FROM_INCISOR_MM = Uniform(3, 11)


def generate_supernumerary_teeth(rng: Generator, quadrant: list[ToothSite], *, is_child: bool) -> list[ToothSite]:
    """Return one supernumerary tooth for `quadrant`, or none if it has no suitable site."""
    teeth = {
        get_tooth_position(tooth.fdi): tooth
        for tooth in quadrant
        if tooth.fdi in PERMANENT and not tooth.is_supernumerary
    }
    if not {CENTRAL_INCISOR, CANINE, FIRST_PREMOLAR} <= teeth.keys():
        return []
    upper = is_upper(teeth[CENTRAL_INCISOR].fdi)
    if is_child and not upper:
        return []
    has_third_molar = THIRD_MOLAR in teeth and teeth[THIRD_MOLAR].state in NATURAL_STATES
    state = SiteState.UNERUPTED
    if not is_child and has_third_molar and rng.random() < DISTOMOLAR_PROBABILITY:
        tooth = _generate_distomolar(rng, teeth[THIRD_MOLAR])
    elif upper:
        tooth, state = _generate_mesiodens(rng, replace(teeth[CENTRAL_INCISOR], shape=teeth[CANINE].shape))
    else:
        tooth = _generate_parapremolar(rng, teeth[FIRST_PREMOLAR])
    root_fraction = 1 if state is SiteState.ERUPTED else min(UNERUPTED_ROOT_FRACTION.sample_value(rng), 1)
    return [ToothSite(tooth.fdi, tooth.shape, tooth.pose, state, root_fraction, is_supernumerary=True)]


def _generate_distomolar(rng: Generator, molar: ToothSite) -> ToothSite:
    shift_mm = [component.sample_value(rng) for component in DISTOMOLAR_SHIFT_MM]
    return molar.apply_local_transform(
        shift_mm, DISTOMOLAR_ROTATION_DEGREES.sample_value(rng), DISTOMOLAR_SCALE.sample_value(rng)
    )


def _generate_parapremolar(rng: Generator, premolar: ToothSite) -> ToothSite:
    shift_mm = (
        PARAPREMOLAR_DISTAL_SHIFT_MM.sample_value(rng),
        -PARAPREMOLAR_LINGUAL_SHIFT_MM.sample_value(rng),
        PARAPREMOLAR_DEPTH_MM.sample_value(rng),
    )
    rotation_degrees = PARAPREMOLAR_ROTATION_DEGREES.sample_value(rng)
    return premolar.apply_local_transform(shift_mm, rotation_degrees, PARAPREMOLAR_SCALE.sample_value(rng))


def _generate_mesiodens(rng: Generator, incisor: ToothSite) -> tuple[ToothSite, SiteState]:
    scale = MESIODENS_SCALE.sample_value(rng) * np.array(
        [1, MESIODENS_THICKNESS_RATIO, MESIODENS_LENGTH_RATIO.sample_value(rng)]
    )
    if incisor.state is SiteState.ERUPTED and rng.random() < MESIODENS_ERUPTION_PROBABILITY:
        shift_mm = (
            ERUPTED_DISTAL_SHIFT_MM.sample_value(rng),
            -ERUPTED_PALATAL_SHIFT_MM.sample_value(rng),
            ERUPTED_DEPTH_MM.sample_value(rng),
        )
        return incisor.apply_local_transform(
            shift_mm, ERUPTED_ROTATION_DEGREES.sample_value(rng), scale
        ), SiteState.ERUPTED
    rotation_degrees = UNERUPTED_ROTATION_DEGREES.sample_value(rng) + (
        0,
        UNERUPTED_INVERSION_DEGREES.sample_value(rng),
        0,
    )
    depth_mm = (DEPTH_FROM_GERM_MM if incisor.state is SiteState.UNERUPTED else DEPTH_FROM_INCISOR_MM).sample_value(rng)
    shift_mm = (UNERUPTED_DISTAL_SHIFT_MM.sample_value(rng), -UNERUPTED_PALATAL_SHIFT_MM.sample_value(rng), depth_mm)
    return incisor.apply_local_transform(shift_mm, rotation_degrees, scale), SiteState.UNERUPTED
