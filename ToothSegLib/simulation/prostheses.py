"""Pontics and implants, as signed distances and intensities over one tooth's fields."""

from enum import Enum, auto

import torch
from numpy.random import Generator
from torch import Tensor

from ..imaging.distributions import Choice, NormalVector, Uniform
from .patient_parameters import PatientParameters
from .phantom import ToothSite
from .tissues import CERAMIC_INTENSITY, CROWN_INTENSITY_SCALE
from .tooth_fields import ToothFields


class Superstructure(Enum):
    """What an implant carries above the bone."""

    NONE = auto()
    ABUTMENT = auto()
    CROWN = auto()


CROWN_DILATION_MM = 0.15
CROWN_MARGIN_HEIGHT_MM = Uniform(-0.5, 1.5)
VENEER_PROBABILITY = 0.35
VENEER_THICKNESS_MM = Uniform(0.8, 1.6)
CONNECTOR_RADIUS_MM = Uniform(1.2, 1.9)
CONNECTOR_LENGTH_MM = 1

IMPLANT_SLOPE = NormalVector(std=(0.07, 0.07), limit=0.13)
PLATFORM_DEPTH_MM = Uniform(0, 3.5)
IMPLANT_RADIUS_MM = Uniform(1.6, 2.9)
IMPLANT_LENGTH_MM = Uniform(7, 14)
MAX_DEPTH_BEYOND_APEX_MM = 2
THREAD_AMPLITUDE_MM = Uniform(0.03, 0.15)
THREAD_RADIANS_PER_MM = Uniform(5, 9)
TAPER_SLOPE = Uniform(0, 0.07)
TIP_CURVATURE_PER_MM = 0.15
SUPERSTRUCTURE = Choice(tuple(Superstructure), probabilities=(0.25, 0.2, 0.55))
ABUTMENT_RADIUS_RATIO = Uniform(0.65, 1.1)
ABUTMENT_HEIGHT_MM = Uniform(1, 5)
ABUTMENT_OVERLAP_MM = 0.5
BORE_RADIUS_MM = Uniform(0.5, 1.1)
BORE_DEPTH_MM = Uniform(3, 7)
BORE_CONTRAST = Uniform(0, 0.55)
TITANIUM_MARGIN_MM = 0.5


def generate_pontic(
    rng: Generator, tooth: ToothSite, patient: PatientParameters, fields: ToothFields
) -> tuple[Tensor, Tensor]:
    """Return the signed distance and intensity of a crown with connectors to its neighbours."""
    crown, intensity = _generate_prosthetic_crown(rng, patient, fields)
    connector = torch.hypot(fields.y, fields.depth + tooth.shape.crown_mm / 2) - CONNECTOR_RADIUS_MM.sample_value(rng)
    return torch.minimum(crown, torch.maximum(connector, fields.distance - CONNECTOR_LENGTH_MM)), intensity


def generate_implant(
    rng: Generator, tooth: ToothSite, patient: PatientParameters, fields: ToothFields
) -> tuple[Tensor, Tensor]:
    """Return the signed distance and intensity of an implant: submerged, with an abutment, or with a crown."""
    depth = fields.depth
    crown, intensity = _generate_prosthetic_crown(rng, patient, fields)
    slope = IMPLANT_SLOPE.sample_value(rng)
    axis_distance = torch.hypot(fields.x - slope[0] * depth, fields.y - slope[1] * depth)
    platform_mm = PLATFORM_DEPTH_MM.sample_value(rng)
    radius_mm = IMPLANT_RADIUS_MM.sample_value(rng)
    thread = THREAD_AMPLITUDE_MM.sample_value(rng) * torch.sin(depth * THREAD_RADIANS_PER_MM.sample_value(rng))
    profile = thread + TAPER_SLOPE.sample_value(rng) * (depth - platform_mm).clamp(min=0)
    tip_depth_mm = min(platform_mm + IMPLANT_LENGTH_MM.sample_value(rng), fields.root_mm + MAX_DEPTH_BEYOND_APEX_MM)
    tip = depth - tip_depth_mm + TIP_CURVATURE_PER_MM * axis_distance**2
    screw = torch.maximum(torch.maximum(axis_distance - radius_mm + profile, platform_mm - depth), tip)
    superstructure = Superstructure.CROWN if tooth.is_abutment else SUPERSTRUCTURE.sample_value(rng)
    if superstructure is not Superstructure.NONE:
        abutment = torch.maximum(
            axis_distance - radius_mm * ABUTMENT_RADIUS_RATIO.sample_value(rng),
            torch.maximum(-ABUTMENT_HEIGHT_MM.sample_value(rng) - depth, depth - platform_mm - ABUTMENT_OVERLAP_MM),
        )
        screw = torch.minimum(screw, abutment)
    bore = torch.maximum(
        axis_distance - BORE_RADIUS_MM.sample_value(rng), depth - platform_mm - BORE_DEPTH_MM.sample_value(rng)
    )
    titanium = patient.titanium_intensity * (1 - BORE_CONTRAST.sample_value(rng) * fields.compute_occupancy(bore))
    intensity = torch.where(screw < TITANIUM_MARGIN_MM, titanium, intensity)
    return (torch.minimum(crown, screw) if superstructure is Superstructure.CROWN else screw), intensity


def _generate_prosthetic_crown(
    rng: Generator, patient: PatientParameters, fields: ToothFields
) -> tuple[Tensor, Tensor]:
    intensity = torch.full_like(fields.distance, patient.metal_intensity * CROWN_INTENSITY_SCALE.sample_value(rng))
    if rng.random() < VENEER_PROBABILITY:
        ceramic = torch.tensor(CERAMIC_INTENSITY.sample_value(rng))
        intensity = intensity.lerp(
            ceramic, fields.compute_occupancy(-fields.distance - VENEER_THICKNESS_MM.sample_value(rng))
        )
    distance = torch.maximum(
        fields.distance - CROWN_DILATION_MM, fields.depth + CROWN_MARGIN_HEIGHT_MM.sample_value(rng)
    )
    return distance, intensity
