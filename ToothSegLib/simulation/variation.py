"""Deriving many phantoms from one: donor tooth shapes, crowding, development, tooth loss and occlusion."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..anatomy.dimensions import get_dimensions
from ..anatomy.fdi import get_quadrant, get_tooth_position, mirror_label
from ..core.volume import create_affine
from ..imaging.distributions import Choice, NormalVector, Uniform
from .impaction import impact_canine, impact_third_molar
from .mixed_dentition import create_mixed_dentition, retain_primary_molar
from .occlusion import sample_occlusion_transform
from .phantom import DentalPhantom, Jaw, ToothSite
from .supernumerary import generate_supernumerary_teeth
from .tooth_loss import ToothLossModel, close_extraction_gap
from .tooth_positions import FIRST_PREMOLAR, SECOND_MOLAR, SECOND_PREMOLAR, THIRD_MOLAR
from .traits import Trait, Traits

QUADRANT_NUMBERS = (1, 2, 3, 4)
DONOR_SHAPE_PROBABILITY = Choice((0, 0.3, 1))
PHANTOM_AXIS_SCALE = Uniform(0.95, 1.05)
CHILD_AGE_YEARS = Uniform(3.5, 13)
# A child's bone extends towards the shorter crowns.
CHILD_BONE_SHIFT_MM = Uniform(1, 3.5)
# Implants lie deeper in a resorbed ridge.
EDENTULOUS_DEPTH_MM = Uniform(0, 8)

# Displacements are (distal, buccal, apical), and are multiplied by the crowding factor.
CROWDED_FACTOR = Uniform(1, 2.2)
ALIGNED_FACTOR = Uniform(0.2, 0.7)
NON_MOLAR_SHIFT_MM = NormalVector(std=(0.1, 0.6, 0.3))
MOLAR_SHIFT_MM = NormalVector(std=(0.1, 0.3, 0.3))
NON_MOLAR_ROTATION_DEGREES = NormalVector(std=(3, 2, 9))
MOLAR_ROTATION_DEGREES = NormalVector(std=(3, 2, 4))
TOOTH_AXIS_SCALES = (Uniform(0.97, 1.08), Uniform(0.95, 1.07), Uniform(0.9, 1.08))

SUPERNUMERARY_COUNT = Choice((1, 1, 2, 3))
SUPERNUMERARY_QUADRANT_PROBABILITIES = (0.35, 0.35, 0.15, 0.15)

# These probabilities are per quadrant.
GAP_CLOSURE_PROBABILITY = 0.8
EXTRACTED_POSITION = Choice((FIRST_PREMOLAR, FIRST_PREMOLAR, FIRST_PREMOLAR, SECOND_PREMOLAR))
RETAINED_MOLAR_PROBABILITY = 0.4
THIRD_MOLAR_IMPACTION_PROBABILITY = 0.75
THIRD_MOLAR_REMOVAL_PROBABILITY = 0.35
THIRD_MOLAR_ADDITION_PROBABILITY = 0.2
THIRD_MOLAR_SCALE = Uniform(0.82, 1)


def vary_phantom(rng: Generator, phantom: DentalPhantom, donor: DentalPhantom, traits: Traits) -> DentalPhantom:
    """Derive a new patient with `traits` from `phantom`, taking some tooth shapes from `donor`."""
    donor_teeth = {mirror_label(tooth.fdi): tooth for tooth in donor.teeth} | {
        tooth.fdi: tooth for tooth in donor.teeth
    }
    donor_probability = DONOR_SHAPE_PROBABILITY.sample_value(rng)
    is_child = Trait.CHILD in traits
    age_years = CHILD_AGE_YEARS.sample_value(rng)
    loss_model = ToothLossModel.from_traits(rng, traits)
    crowding_factor = (CROWDED_FACTOR if Trait.CROWDING in traits else ALIGNED_FACTOR).sample_value(rng)
    quadrants = []
    for quadrant_number in QUADRANT_NUMBERS:
        quadrant = [
            replace(tooth, shape=donor_teeth[tooth.fdi].shape)
            if tooth.fdi in donor_teeth and rng.random() < donor_probability
            else tooth
            for tooth in sorted(phantom.teeth, key=lambda tooth: tooth.fdi)
            if get_quadrant(tooth.fdi) == quadrant_number
        ]
        quadrant = _vary_third_molar(rng, quadrant, donor_teeth, traits)
        quadrant = [_displace_tooth(rng, tooth, crowding_factor) for tooth in quadrant]
        if is_child:
            quadrants.append(create_mixed_dentition(rng, quadrant, age_years))
        else:
            quadrants.append(_apply_adult_traits(rng, quadrant, traits, loss_model))
    for _ in range(SUPERNUMERARY_COUNT.sample_value(rng) * (Trait.SUPERNUMERARY_TEETH in traits)):
        quadrant = Choice(tuple(quadrants), SUPERNUMERARY_QUADRANT_PROBABILITIES).sample_value(rng)
        quadrant.extend(generate_supernumerary_teeth(rng, quadrant, is_child=is_child))
    if Trait.TOOTHLESS in traits:
        shift_mm = (0, 0, EDENTULOUS_DEPTH_MM.sample_value(rng))
        quadrants = [[tooth.apply_local_transform(shift_mm) for tooth in quadrant] for quadrant in quadrants]
    bone_shift = create_affine(np.eye(3), (0, 0, CHILD_BONE_SHIFT_MM.sample_value(rng) * is_child))
    upper = Jaw((*quadrants[0], *quadrants[1]), phantom.upper.bone.apply_transform(np.linalg.inv(bone_shift)))
    lower = Jaw((*quadrants[2], *quadrants[3]), phantom.lower.bone.apply_transform(bone_shift))
    lower = lower.apply_transform(sample_occlusion_transform(rng, phantom, closed=Trait.CLOSED_BITE in traits))
    scale = create_affine(np.diag(PHANTOM_AXIS_SCALE.sample_array(rng, 3)))
    return DentalPhantom(upper, lower, phantom.dilation_mm).apply_transform(scale)


def _apply_adult_traits(
    rng: Generator, quadrant: list[ToothSite], traits: Traits, loss_model: ToothLossModel
) -> list[ToothSite]:
    if Trait.CLOSED_GAPS in traits and rng.random() < GAP_CLOSURE_PROBABILITY:
        quadrant = close_extraction_gap(quadrant, EXTRACTED_POSITION.sample_value(rng))
    quadrant = loss_model.apply_tooth_loss(rng, quadrant)
    if Trait.RETAINED_PRIMARY in traits and rng.random() < RETAINED_MOLAR_PROBABILITY:
        quadrant = retain_primary_molar(rng, quadrant)
    if Trait.IMPACTED_CANINES in traits:
        quadrant = impact_canine(rng, quadrant)
    return quadrant


def _displace_tooth(rng: Generator, tooth: ToothSite, crowding_factor: float) -> ToothSite:
    molar = get_tooth_position(tooth.fdi) > SECOND_PREMOLAR
    shift_mm = (MOLAR_SHIFT_MM if molar else NON_MOLAR_SHIFT_MM).sample_value(rng)
    rotation_degrees = (MOLAR_ROTATION_DEGREES if molar else NON_MOLAR_ROTATION_DEGREES).sample_value(rng)
    scale = [axis_scale.sample_value(rng) for axis_scale in TOOTH_AXIS_SCALES]
    return tooth.apply_local_transform(shift_mm * crowding_factor, rotation_degrees * crowding_factor, scale)


def _vary_third_molar(
    rng: Generator, quadrant: list[ToothSite], donor_teeth: Mapping[int, ToothSite], traits: Traits
) -> list[ToothSite]:
    """Add, remove or impact the third molar."""
    is_impacted = Trait.IMPACTED_WISDOM in traits and rng.random() < THIRD_MOLAR_IMPACTION_PROBABILITY
    if _ends_at_position(quadrant, THIRD_MOLAR) and (is_impacted or rng.random() < THIRD_MOLAR_REMOVAL_PROBABILITY):
        quadrant = quadrant[:-1]
    if not _ends_at_position(quadrant, SECOND_MOLAR):
        return quadrant
    if not (is_impacted or Trait.CHILD in traits or rng.random() < THIRD_MOLAR_ADDITION_PROBABILITY):
        return quadrant
    second_molar = quadrant[-1]
    fdi = second_molar.fdi + 1
    third_molar = ToothSite(fdi, donor_teeth.get(fdi, second_molar).shape, second_molar.pose)
    shift_mm = (get_dimensions(second_molar.fdi).crown_width, 0, 0)
    third_molar = third_molar.apply_local_transform(shift_mm, scale=THIRD_MOLAR_SCALE.sample_value(rng))
    return [*quadrant, impact_third_molar(rng, third_molar) if is_impacted else third_molar]


def _ends_at_position(quadrant: list[ToothSite], position: int) -> bool:
    return bool(quadrant) and get_tooth_position(quadrant[-1].fdi) == position
