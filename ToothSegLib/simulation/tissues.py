"""The intensity within a natural tooth: dentine, enamel, pulp and restorations."""

import torch
from numpy.random import Generator
from torch import Tensor

from ..anatomy.fdi import PRIMARY, is_molar
from ..imaging.distributions import Choice, LogUniform, Uniform
from .patient_parameters import PatientParameters
from .phantom import SiteState, ToothSite
from .tooth_fields import ToothFields
from .tooth_positions import is_anterior
from .traits import Trait

DENTINE_INTENSITY = Uniform(0.95, 1.05)
DENTINE_FALLOFF_PER_MM = Uniform(0, 0.012)
DENTINE_VARIATION = Uniform(0, 0.03)

# Enamel thickens from the neck towards the occlusal surface.
ANTERIOR_ENAMEL_FACTOR = 0.7
ENAMEL_THICKENING_RATE = 1.6
ENAMEL_THICKENING_EXPONENT = 0.7
FORMING_ENAMEL_MINERALISATION = Uniform(0.2, 1)

# The _WIDENING values lower the centrality threshold. An immature root is a thin tube with an open apex.
PULP_INTENSITY = Uniform(-0.05, 0.4)
PULP_THRESHOLD_OFFSET = Uniform(-0.04, 0.04)
CHAMBER_WIDENING = 0.08
CHAMBER_HALF_HEIGHT_MM = 2.5
IMMATURE_WIDENING = 0.45
MIN_CANAL_SCALE_MM = 0.8
APICAL_WALL_MM = Uniform(0.35, 0.7)
CERVICAL_WALL_MM = Uniform(0.2, 2)
WALL_TAPER_LENGTH_MM = 12
MIN_WALL_MATURITY = 0.1
OPEN_APEX_LENGTH_MM = 3
MIN_OPEN_APEX_WALL_FRACTION = 0.4
CORONAL_WALL_ENAMEL_RATIO = 1.3
ROOF_CROWN_FRACTION = Uniform(0.2, 0.45)
IMMATURE_ROOF_CROWN_FRACTION = 0.25

ANTERIOR_RESTORATION_FACTOR = 0.7
POSTERIOR_RESTORATION_FACTOR = 1.3
ROOT_FILLING_PROBABILITY = 0.5
ROOT_FILLING_THRESHOLD = Uniform(0.82, 0.95)
ROOT_FILLING_SCALE_MM = 2
ROOT_FILLING_HEIGHT_MM = 2
ROOT_FILLING_INTENSITY = Uniform(1.5, 4.5)
POST_PROBABILITY = 0.35
POST_RADIUS_MM = Uniform(0.6, 1.2)
POST_DEPTH_MM = 1
POST_HALF_LENGTH_MM = Uniform(4, 7)
POST_WALL_MM = 0.8

CROWN_THICKNESS_MM = LogUniform(0.7, 7)
CROWN_MARGIN_DEPTH_MM = Uniform(-1, 1.2)
CROWN_INTENSITY_SCALE = Uniform(0.7, 1.2)
VENEER_PROBABILITY = 0.25
VENEER_THICKNESS_MM = Uniform(0.5, 1.1)
VENEER_MARGIN_HEIGHT_MM = Uniform(0.5, 2)
CERAMIC_INTENSITY = Uniform(1, 2)

FILLING_INSTEAD_OF_CROWN_PROBABILITY = 0.5
FILLING_DEPTH_MM = Uniform(2.5, 6)
FILLING_WALL_MM = Uniform(0.8, 2)
FILLING_NOISE_THRESHOLD = 0.5
RADIOPAQUE_COMPOSITE_INTENSITY = Uniform(1.2, 2.4)
RADIOLUCENT_COMPOSITE_INTENSITY = Uniform(0.3, 0.8)
# Metal, radiopaque composite and radiolucent composite.
FILLING_MATERIAL_PROBABILITIES = (0.5, 0.42, 0.08)


def generate_tooth_intensity(
    rng: Generator, tooth: ToothSite, patient: PatientParameters, fields: ToothFields
) -> Tensor:
    """Return the intensity that each voxel of `fields` has if it lies within `tooth`."""
    depth = fields.depth
    anterior = is_anterior(tooth.fdi)
    intensity = DENTINE_INTENSITY.sample_value(rng) - DENTINE_FALLOFF_PER_MM.sample_value(rng) * depth.clamp(min=0)
    intensity += DENTINE_VARIATION.sample_value(rng) * fields.noise

    enamel_profile = (-depth / tooth.shape.crown_mm * ENAMEL_THICKENING_RATE).clamp(0, 1) ** ENAMEL_THICKENING_EXPONENT
    enamel_mm = patient.enamel_thickness_mm * (ANTERIOR_ENAMEL_FACTOR if anterior else 1) * enamel_profile
    mineralisation = FORMING_ENAMEL_MINERALISATION.sample_value(rng) if tooth.root_fraction < 0 else 1
    enamel = fields.compute_occupancy(-fields.distance - enamel_mm) * (-depth).clamp(0, 1)
    intensity = _blend_intensity(intensity, 1 + (patient.enamel_intensity - 1) * mineralisation, enamel)

    pulp = _generate_pulp_occupancy(rng, tooth, patient, fields, enamel_mm)
    restoration_factor = ANTERIOR_RESTORATION_FACTOR if anterior else POSTERIOR_RESTORATION_FACTOR
    is_erupted = tooth.state is SiteState.ERUPTED
    is_restored = is_erupted and rng.random() < patient.restoration_probability * restoration_factor
    if is_restored and Trait.ROOT_FILLINGS in patient.traits and rng.random() < ROOT_FILLING_PROBABILITY:
        intensity = _add_root_filling(rng, patient, fields, intensity, pulp)
    else:
        intensity = _blend_intensity(intensity, PULP_INTENSITY.sample_value(rng), pulp)

    allows_crown = is_restored and Trait.CROWNS in patient.traits
    allows_filling = is_restored and Trait.FILLINGS in patient.traits
    if (tooth.is_abutment and is_erupted) or (
        allows_crown and not (allows_filling and rng.random() < FILLING_INSTEAD_OF_CROWN_PROBABILITY)
    ):
        return _add_crown(rng, patient, fields, intensity)
    return _add_filling(rng, tooth, patient, fields, intensity) if allows_filling else intensity


def _generate_pulp_occupancy(
    rng: Generator, tooth: ToothSite, patient: PatientParameters, fields: ToothFields, enamel_mm: Tensor
) -> Tensor:
    depth = fields.depth
    immaturity = 0 if tooth.fdi in PRIMARY else 1 - tooth.root_fraction
    widening = (
        CHAMBER_WIDENING * is_molar(tooth.fdi) * (depth.abs() < CHAMBER_HALF_HEIGHT_MM) + IMMATURE_WIDENING * immaturity
    )
    threshold = patient.pulp_threshold + PULP_THRESHOLD_OFFSET.sample_value(rng) - widening
    canal = (threshold - fields.centrality) * (-fields.distance).clamp(min=MIN_CANAL_SCALE_MM)
    taper = (1 - depth / WALL_TAPER_LENGTH_MM).clamp(0, 1)
    wall_mm = APICAL_WALL_MM.sample_value(rng) + CERVICAL_WALL_MM.sample_value(rng) * taper * max(
        1 - immaturity, MIN_WALL_MATURITY
    )
    distance = fields.distance
    if immaturity:
        wall_mm = wall_mm * ((fields.root_mm - depth) / OPEN_APEX_LENGTH_MM).clamp(MIN_OPEN_APEX_WALL_FRACTION, 1)
        distance = fields.untruncated_distance
    roof = (
        -(ROOF_CROWN_FRACTION.sample_value(rng) + IMMATURE_ROOF_CROWN_FRACTION * immaturity) * tooth.shape.crown_mm
        - depth
    )
    wall = distance + wall_mm + CORONAL_WALL_ENAMEL_RATIO * enamel_mm
    return fields.compute_occupancy(torch.maximum(canal, torch.maximum(wall, roof)))


def _add_root_filling(
    rng: Generator, patient: PatientParameters, fields: ToothFields, intensity: Tensor, pulp: Tensor
) -> Tensor:
    """Fill the pulp and the canals up to the apex, even where they had closed, and sometimes add a metal post."""
    canal = (ROOT_FILLING_THRESHOLD.sample_value(rng) - fields.centrality) * ROOT_FILLING_SCALE_MM
    filling = fields.compute_occupancy(torch.maximum(canal, -ROOT_FILLING_HEIGHT_MM - fields.depth))
    intensity = _blend_intensity(intensity, ROOT_FILLING_INTENSITY.sample_value(rng), torch.maximum(pulp, filling))
    if rng.random() < POST_PROBABILITY:
        post = torch.hypot(fields.x, fields.y) - POST_RADIUS_MM.sample_value(rng)
        post = torch.maximum(post, (fields.depth - POST_DEPTH_MM).abs() - POST_HALF_LENGTH_MM.sample_value(rng))
        post = torch.maximum(post, fields.distance + POST_WALL_MM)
        intensity = _blend_intensity(intensity, patient.metal_intensity, fields.compute_occupancy(post))
    return intensity


def _add_crown(rng: Generator, patient: PatientParameters, fields: ToothFields, intensity: Tensor) -> Tensor:
    """Add a metal crown, sometimes with a ceramic veneer."""
    crown = torch.maximum(
        -fields.distance - CROWN_THICKNESS_MM.sample_value(rng), fields.depth - CROWN_MARGIN_DEPTH_MM.sample_value(rng)
    )
    crown_intensity = patient.metal_intensity * CROWN_INTENSITY_SCALE.sample_value(rng)
    intensity = _blend_intensity(intensity, crown_intensity, fields.compute_occupancy(crown))
    if rng.random() < VENEER_PROBABILITY:
        veneer = -fields.distance - VENEER_THICKNESS_MM.sample_value(rng)
        veneer = torch.maximum(veneer, fields.depth + VENEER_MARGIN_HEIGHT_MM.sample_value(rng))
        intensity = _blend_intensity(intensity, CERAMIC_INTENSITY.sample_value(rng), fields.compute_occupancy(veneer))
    return intensity


def _add_filling(
    rng: Generator, tooth: ToothSite, patient: PatientParameters, fields: ToothFields, intensity: Tensor
) -> Tensor:
    floor = fields.depth + tooth.shape.crown_mm - FILLING_DEPTH_MM.sample_value(rng)
    cavity = torch.minimum(fields.distance + FILLING_WALL_MM.sample_value(rng), fields.noise + FILLING_NOISE_THRESHOLD)
    materials = (
        patient.metal_intensity,
        RADIOPAQUE_COMPOSITE_INTENSITY.sample_value(rng),
        RADIOLUCENT_COMPOSITE_INTENSITY.sample_value(rng),
    )
    filling_intensity = Choice(materials, FILLING_MATERIAL_PROBABILITIES).sample_value(rng)
    return _blend_intensity(intensity, filling_intensity, fields.compute_occupancy(torch.maximum(floor, cavity)))


def _blend_intensity(intensity: Tensor, material_intensity: float, occupancy: Tensor) -> Tensor:
    return intensity.lerp(torch.tensor(material_intensity, dtype=torch.float32), occupancy)
