"""Impacted third molars and canines."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..anatomy.fdi import get_tooth_position, is_upper
from ..imaging.distributions import Normal, Uniform
from .mixed_dentition import create_primary_tooth
from .phantom import SiteState, ToothSite
from .tooth_positions import CANINE

# Tilt is about a tooth's buccal axis, torque about its distal axis, and twist about its long axis.
UPPER_MOLAR_TILT_DEGREES = Uniform(-35, 30)
LOWER_MOLAR_TILT_DEGREES = Uniform(-10, 95)
MOLAR_TORQUE_DEGREES = Normal(0, 14)
MOLAR_TWIST_DEGREES = Normal(0, 10)
MOLAR_DISTAL_SHIFT_MM = Uniform(-0.5, 1)
HORIZONTAL_MOLAR_SHIFT_MM = Uniform(0, 3)
UPPER_MOLAR_DEPTH_MM = Uniform(4, 13)
LOWER_MOLAR_DEPTH_MM = Uniform(1, 6)
IMMATURE_MOLAR_PROBABILITY = 0.33
IMMATURE_ROOT_FRACTION = Uniform(-0.1, 0.6)
# Values above 1 mean a complete root.
MATURE_ROOT_FRACTION = Uniform(0.6, 2)

UPPER_CANINE_PROBABILITY = 0.65
LOWER_CANINE_PROBABILITY = 0.12
UPPER_PALATAL_PROBABILITY = 0.7
LOWER_LINGUAL_PROBABILITY = 0.2
CANINE_DISTAL_SHIFT_MM = Uniform(-3, 1)
CANINE_BUCCOLINGUAL_SHIFT_MM = Uniform(3.5, 6)
CANINE_DEPTH_MM = Uniform(6, 14)
CANINE_TORQUE_DEGREES = Uniform(0, 30)
CANINE_TILT_DEGREES = Uniform(10, 75)
CANINE_TWIST_DEGREES = Normal(0, 25)
RETAINED_CANINE_PROBABILITY = 0.55
RETAINED_ROOT_FRACTION = Uniform(0.3, 1)


def impact_third_molar(rng: Generator, tooth: ToothSite) -> ToothSite:
    """Return `tooth` unerupted and tilted; a lower molar tilts mesially, as far as horizontal."""
    upper = is_upper(tooth.fdi)
    tilt_degrees = (UPPER_MOLAR_TILT_DEGREES if upper else LOWER_MOLAR_TILT_DEGREES).sample_value(rng)
    distal_mm = MOLAR_DISTAL_SHIFT_MM.sample_value(rng)
    distal_mm += HORIZONTAL_MOLAR_SHIFT_MM.sample_value(rng) * np.sin(np.radians(max(tilt_degrees, 0)))
    depth_mm = (UPPER_MOLAR_DEPTH_MM if upper else LOWER_MOLAR_DEPTH_MM).sample_value(rng)
    rotation_degrees = (MOLAR_TORQUE_DEGREES.sample_value(rng), tilt_degrees, MOLAR_TWIST_DEGREES.sample_value(rng))
    impacted = tooth.apply_local_transform((distal_mm, 0, depth_mm), rotation_degrees)
    root_fraction = IMMATURE_ROOT_FRACTION if rng.random() < IMMATURE_MOLAR_PROBABILITY else MATURE_ROOT_FRACTION
    return replace(impacted, state=SiteState.UNERUPTED, root_fraction=min(root_fraction.sample_value(rng), 1))


def impact_canine(rng: Generator, quadrant: list[ToothSite]) -> list[ToothSite]:
    """Randomly tilt the canine's crown towards the incisors' roots, and sometimes retain the primary canine."""
    erupted = (tooth for tooth in quadrant if tooth.state is SiteState.ERUPTED)
    canine = next((tooth for tooth in erupted if get_tooth_position(tooth.fdi) == CANINE), None)
    if canine is None:
        return quadrant
    upper = is_upper(canine.fdi)
    if rng.random() > (UPPER_CANINE_PROBABILITY if upper else LOWER_CANINE_PROBABILITY):
        return quadrant
    buccal_sign = -1 if rng.random() < (UPPER_PALATAL_PROBABILITY if upper else LOWER_LINGUAL_PROBABILITY) else 1
    shift_mm = (
        CANINE_DISTAL_SHIFT_MM.sample_value(rng),
        buccal_sign * CANINE_BUCCOLINGUAL_SHIFT_MM.sample_value(rng),
        CANINE_DEPTH_MM.sample_value(rng),
    )
    rotation_degrees = (
        buccal_sign * CANINE_TORQUE_DEGREES.sample_value(rng),
        CANINE_TILT_DEGREES.sample_value(rng),
        CANINE_TWIST_DEGREES.sample_value(rng),
    )
    teeth = [tooth for tooth in quadrant if tooth is not canine]
    teeth.append(replace(canine.apply_local_transform(shift_mm, rotation_degrees), state=SiteState.UNERUPTED))
    if rng.random() < RETAINED_CANINE_PROBABILITY:
        teeth.append(create_primary_tooth(rng, canine, canine, RETAINED_ROOT_FRACTION.sample_value(rng)))
    return teeth
