"""Deriving a child's quadrant from an adult's: primary teeth, with their successors forming beneath them."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..anatomy.dimensions import get_dimensions
from ..anatomy.fdi import PRIMARY_POSITION_COUNT, get_predecessor, get_tooth_position, is_upper
from ..core.volume import create_affine
from ..imaging.distributions import Normal, NormalVector, Uniform
from .phantom import SiteState, ToothSite
from .tooth_positions import FIRST_MOLAR, LATERAL_INCISOR, SECOND_MOLAR, SECOND_PREMOLAR, THIRD_MOLAR, is_anterior

# These three tables have the lower jaw first, and run distally from the central incisor.
ERUPTION_AGE_YEARS = ((6.3, 7.4, 10.2, 10.4, 11.3, 6.1, 11.8, 18), (7.3, 8.3, 11.5, 10.3, 11.2, 6.3, 12.4, 18))
# A germ's initial (buccal, apical) offset from its erupted position.
GERM_OFFSET_MM = (
    ((-1.5, 12), (-4, 12), (0.5, 17), (0, 12), (0, 12), (0, 6), (1, 6), (2, 3)),
    ((0.5, 15), (-4, 12), (2, 19), (0, 12), (0, 12), (0, 11), (1, 14), (1, 15)),
)
# A primary tooth's distal offset from its successor's erupted position.
PRIMARY_DISTAL_OFFSET_MM = ((0, -0.6, -1.6, -2.2, -0.7), (-0.3, -0.8, -0.8, -0.8, -0.3))

ERUPTION_DELAY_YEARS = Normal(0, 0.45)
# How long before eruption each process starts.
CALCIFICATION_YEARS = 8.5
ROOT_FORMATION_YEARS = 4.0
MIGRATION_YEARS = 3.5
# After eruption, a tooth covers the remaining distance to the occlusal plane and completes its root.
EMERGENCE_YEARS = 0.7
EMERGENCE_DEPTH_MM = 4.5
ROOT_FRACTION_AT_ERUPTION = 0.65
ROOT_FRACTION_PER_YEAR = 0.12

AGENESIS_POSITIONS = (LATERAL_INCISOR, SECOND_PREMOLAR, THIRD_MOLAR)
AGENESIS_PROBABILITY = 0.06
GERM_DEPTH_SCALE = Uniform(0.85, 1.15)
# A germ's migration ends beneath its predecessor's crown, or beneath the gingiva.
MIN_SUCCESSOR_DEPTH_MM = 7
MIN_MOLAR_GERM_DEPTH_MM = 4.5
MOLAR_GERM_TILT_DEGREES = 20
GERM_ROTATION_STD_DEGREES = (5, 6, 12)
CROWN_TO_ROOT_GROWTH_RATIO = 0.35

EXFOLIATION_YEARS = 0.4
EXFOLIATION_PROBABILITY = 0.5
PREMATURE_LOSS_PROBABILITY = 0.06
MIN_PRIMARY_ROOT_FRACTION = 0.12
RESORBED_FRACTION_PER_YEAR = 0.33
PRIMARY_DEPTH_MM = Uniform(0, 0.8)
PRIMARY_SCALE = Uniform(0.93, 1.04)

RETAINED_ROOT_FRACTION = Uniform(0.4, 1)
RETAINED_DISTAL_SHIFT_MM = 0.5
RETAINED_DEPTH_MM = Uniform(0, 2)


def create_mixed_dentition(rng: Generator, quadrant: list[ToothSite], age_years: float) -> list[ToothSite]:
    """Return the primary teeth, germs and erupted permanent teeth of an adult's `quadrant` at `age_years`."""
    molar = next((tooth for tooth in quadrant if get_tooth_position(tooth.fdi) in (FIRST_MOLAR, SECOND_MOLAR)), None)
    teeth = []
    for tooth in quadrant:
        position = get_tooth_position(tooth.fdi)
        eruption_age = ERUPTION_AGE_YEARS[is_upper(tooth.fdi)][position - 1] + ERUPTION_DELAY_YEARS.sample_value(rng)
        years_to_eruption = eruption_age - age_years
        if years_to_eruption <= 0:
            depth_mm = max(1 + years_to_eruption / EMERGENCE_YEARS, 0) * EMERGENCE_DEPTH_MM
            root_fraction = min(ROOT_FRACTION_AT_ERUPTION - ROOT_FRACTION_PER_YEAR * years_to_eruption, 1)
            teeth.append(replace(tooth.apply_local_transform((0, 0, depth_mm)), root_fraction=root_fraction))
            continue
        is_calcified = years_to_eruption < CALCIFICATION_YEARS
        if is_calcified and not (position in AGENESIS_POSITIONS and rng.random() < AGENESIS_PROBABILITY):
            teeth.append(_create_germ(rng, tooth, years_to_eruption))
        template = tooth if is_anterior(tooth.fdi) else molar
        is_exfoliating = years_to_eruption < EXFOLIATION_YEARS
        loss_probability = EXFOLIATION_PROBABILITY if is_exfoliating else PREMATURE_LOSS_PROBABILITY
        if position <= PRIMARY_POSITION_COUNT and template and rng.random() > loss_probability:
            root_fraction = min(MIN_PRIMARY_ROOT_FRACTION + RESORBED_FRACTION_PER_YEAR * years_to_eruption, 1)
            teeth.append(create_primary_tooth(rng, tooth, template, root_fraction))
    return teeth


def retain_primary_molar(rng: Generator, quadrant: list[ToothSite]) -> list[ToothSite]:
    """Replace the second premolar with its primary predecessor, if it and the first molar are erupted."""
    erupted = {get_tooth_position(tooth.fdi): tooth for tooth in quadrant if tooth.state is SiteState.ERUPTED}
    if not {SECOND_PREMOLAR, FIRST_MOLAR} <= erupted.keys():
        return quadrant
    premolar = erupted[SECOND_PREMOLAR]
    primary = create_primary_tooth(rng, premolar, erupted[FIRST_MOLAR], RETAINED_ROOT_FRACTION.sample_value(rng))
    primary = primary.apply_local_transform((RETAINED_DISTAL_SHIFT_MM, 0, RETAINED_DEPTH_MM.sample_value(rng)))
    return [primary if tooth is premolar else tooth for tooth in quadrant]


def create_primary_tooth(rng: Generator, successor: ToothSite, template: ToothSite, root_fraction: float) -> ToothSite:
    """Create the predecessor of `successor`, with the shape of `template` scaled to the primary tooth's size."""
    fdi = get_predecessor(successor.fdi)
    target = get_dimensions(fdi)
    source = get_dimensions(template.fdi)
    scale = np.array(
        [
            target.crown_width / source.crown_width,
            target.crown_depth / source.crown_depth,
            target.length / source.length,
        ]
    )
    shift_mm = (
        PRIMARY_DISTAL_OFFSET_MM[is_upper(fdi)][get_tooth_position(fdi) - 1],
        0,
        PRIMARY_DEPTH_MM.sample_value(rng),
    )
    pose = successor.pose @ create_affine(np.diag(scale * PRIMARY_SCALE.sample_array(rng, 3)), shift_mm)
    return ToothSite(fdi, template.shape, pose, root_fraction=root_fraction)


def _create_germ(rng: Generator, tooth: ToothSite, years_to_eruption: float) -> ToothSite:
    position = get_tooth_position(tooth.fdi)
    upper = is_upper(tooth.fdi)
    buccal_mm, max_depth_mm = GERM_OFFSET_MM[upper][position - 1]
    min_depth_mm = MIN_SUCCESSOR_DEPTH_MM if position <= PRIMARY_POSITION_COUNT else MIN_MOLAR_GERM_DEPTH_MM
    remaining_fraction = min(years_to_eruption / MIGRATION_YEARS, 1)
    depth_mm = min_depth_mm + (max_depth_mm * GERM_DEPTH_SCALE.sample_value(rng) - min_depth_mm) * remaining_fraction
    tilt_degrees = (-1 if upper else 1) * MOLAR_GERM_TILT_DEGREES * remaining_fraction * (position >= SECOND_MOLAR)
    rotation_degrees = NormalVector(GERM_ROTATION_STD_DEGREES, mean=(0, tilt_degrees, 0)).sample_value(rng)
    germ = tooth.apply_local_transform((0, buccal_mm * remaining_fraction, depth_mm), rotation_degrees)
    root_fraction = ROOT_FRACTION_AT_ERUPTION * (1 - years_to_eruption / ROOT_FORMATION_YEARS)
    root_fraction = max(root_fraction, CROWN_TO_ROOT_GROWTH_RATIO * root_fraction)
    return replace(germ, state=SiteState.UNERUPTED, root_fraction=root_fraction)
