"""One tooth's fields on a crop of the scan's grid, with randomly deformed roots and fossae."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..anatomy.fdi import PRIMARY, is_molar
from ..core.volume import Grid
from ..imaging.distributions import NormalVector, Uniform
from ..imaging.filters import generate_noise
from ..imaging.resample import create_coordinate_grid, sample_channels
from .patient_parameters import PatientParameters
from .phantom import ToothSite
from .tooth_positions import is_anterior
from .traits import Trait

NOISE_GRAIN_MM = 3.5
SURFACE_ROUGHNESS_MM = Uniform(0, 0.07)
APICAL_DILATION_FALLOFF = Uniform(0, 1.3)
CONTACT_HEIGHT_MM = 3
CONTACT_HALF_WIDTH_MM = 3

# The cervical line is a parabola in x, most apical on the buccal and lingual sides.
CERVICAL_DEPTH_MM = 0.6
CERVICAL_CURVATURE_PER_MM = 0.09
CERVICAL_HALF_WIDTH_MM = 4
ANTERIOR_CERVICAL_SCALE = 1.4
POSTERIOR_CERVICAL_SCALE = 0.5

ROOT_SCALE = Uniform(0.93, 1.07)
# A primary molar's roots straddle its successor.
PRIMARY_DIVERGENCE = Uniform(0.35, 0.7)
PRIMARY_DIVERGENCE_AXIS_SCALE = Uniform(0.7, 1)
PERMANENT_DIVERGENCE = Uniform(-0.1, 0.5)
PERMANENT_DIVERGENCE_AXIS_SCALE = Uniform(0.3, 1)
# Erosion that cancels the thickening of divergent roots.
DIVERGENCE_EROSION_MM = 1.6
MAX_EROSION_ROOT_FRACTION = 0.5
APEX_DEFLECTION_MM = NormalVector(std=(0.75, 0.45), limit=1.2)
CURVED_ROOT_PROBABILITY = 0.4
CURVED_APEX_DEFLECTION_MM = NormalVector(std=(2, 1.3), mean=(1.2, 0), limit=3.5)

RESORBED_APEX_ROUGHNESS_MM = 0.8
FORMING_APEX_ROUGHNESS_MM = 0.15
MOLAR_BLUNTING_PROBABILITY = 0.25
NON_MOLAR_BLUNTING_PROBABILITY = 0.6
BLUNT_ROOT_FRACTION = Uniform(0.5, 0.85)
BLUNT_APEX_ROUGHNESS_MM = 0.4
BLUNT_APEX_SHARPNESS_PER_MM = 4

LINGUAL_FOSSA_DEPTH_MM = Uniform(0, 0.9)
LINGUAL_FOSSA_HALF_WIDTH_MM = Uniform(2.5, 4)
LINGUAL_FOSSA_HALF_HEIGHT_MM = 3
LINGUAL_FOSSA_CROWN_FRACTION = 0.38
LINGUAL_FOSSA_RAMP_MM = 1.5
FISSURE_DEPTH_MM = Uniform(0, 1.3)
MOLAR_FISSURE_HALF_LENGTH_MM = Uniform(3, 5)
PREMOLAR_FISSURE_HALF_LENGTH_MM = 2.5
FISSURE_HALF_WIDTH_MM = Uniform(1.2, 2.5)
FISSURE_HEIGHT_MM = 3.5
# Bounding the exponent avoids denormal numbers, which are very slow.
MAX_DECAY_EXPONENT = 20


@dataclass(frozen=True, eq=False)
class ToothFields:
    """One tooth's fields, all of the same shape.

    Attributes:
        x: Distal coordinate in the tooth's frame.
        y: Buccal coordinate.
        z: Apical coordinate, before the root is scaled.
        depth: Apical distance from the cervical line; negative in the crown.
        distance: Signed distance to the tooth.
        untruncated_distance: Signed distance to the tooth with its complete root.
        centrality: Centrality within the cross-section; 1 on the root canals.
        noise: Smooth noise of unit variance.
        root_mm: Length of the root that is present.
        voxel_mm: The isotropic spacing.
    """

    x: Tensor
    y: Tensor
    z: Tensor
    depth: Tensor
    distance: Tensor
    untruncated_distance: Tensor
    centrality: Tensor
    noise: Tensor
    root_mm: float
    voxel_mm: float

    def compute_occupancy(self, distance: Tensor) -> Tensor:
        """Convert a signed distance to the fraction of each voxel that is inside."""
        return (0.5 - distance / self.voxel_mm).clamp_(0, 1)


def sample_tooth_fields(
    rng: Generator, tooth: ToothSite, patient: PatientParameters, dilation_mm: float, grid: Grid
) -> ToothFields:
    """Evaluate a random deformation of `tooth` on `grid`, with its surface offset outwards by `dilation_mm`."""
    shape = tooth.shape
    voxel_mm = float(grid.spacing_mm[0])
    root_mm = shape.length_mm - shape.crown_mm
    x, y, z = create_coordinate_grid(grid.shape, np.linalg.inv(tooth.pose) @ grid.affine).movedim(-1, 0).contiguous()
    noise = generate_noise(rng, grid.shape, NOISE_GRAIN_MM / voxel_mm)
    z = z - (z - shape.crown_mm).clamp(min=0) * (1 - 1 / (patient.root_scale * ROOT_SCALE.sample_value(rng)))
    distance, centrality = _sample_deformed_shape(rng, tooth, patient, x, y, z)

    cervical_line = CERVICAL_DEPTH_MM - CERVICAL_CURVATURE_PER_MM * (x**2).clamp(max=CERVICAL_HALF_WIDTH_MM**2)
    cervical_scale = ANTERIOR_CERVICAL_SCALE if is_anterior(tooth.fdi) else POSTERIOR_CERVICAL_SCALE
    depth = z - shape.crown_mm - cervical_line * cervical_scale

    distance -= dilation_mm * (1 - (depth / root_mm).clamp(0, 1) * APICAL_DILATION_FALLOFF.sample_value(rng))
    distance += SURFACE_ROUGHNESS_MM.sample_value(rng) * noise
    proximal_weight = (x.abs() / CONTACT_HALF_WIDTH_MM).clamp(max=1) ** 2
    distance -= patient.contact_dilation_mm * (-depth / CONTACT_HEIGHT_MM).clamp(0, 1) * proximal_weight
    distance += _sample_fossa_erosion(rng, tooth, x, y, z)

    untruncated_distance = distance
    blunting_probability = MOLAR_BLUNTING_PROBABILITY if is_molar(tooth.fdi) else NON_MOLAR_BLUNTING_PROBABILITY
    if tooth.root_fraction < 1:
        root_mm *= tooth.root_fraction
        roughness_mm = RESORBED_APEX_ROUGHNESS_MM if tooth.fdi in PRIMARY else FORMING_APEX_ROUGHNESS_MM
        distance = torch.maximum(distance, depth - root_mm + noise * roughness_mm)
    elif Trait.BLUNT_ROOTS in patient.traits and rng.random() < blunting_probability:
        root_mm *= BLUNT_ROOT_FRACTION.sample_value(rng)
        apex = depth - root_mm + BLUNT_APEX_ROUGHNESS_MM * noise
        sharpness = BLUNT_APEX_SHARPNESS_PER_MM
        distance = torch.logaddexp(sharpness * distance, sharpness * apex) / sharpness
    return ToothFields(x, y, z, depth, distance, untruncated_distance, centrality, noise, root_mm, voxel_mm)


def _sample_deformed_shape(
    rng: Generator, tooth: ToothSite, patient: PatientParameters, x: Tensor, y: Tensor, z: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the shape's signed distance and centrality, with its roots deflected and diverged."""
    shape = tooth.shape
    root_fraction = ((z - shape.crown_mm) / (shape.length_mm - shape.crown_mm)).clamp(0, 1)
    if not is_molar(tooth.fdi):
        divergence = np.zeros(2)
    elif tooth.fdi in PRIMARY:
        divergence = PRIMARY_DIVERGENCE.sample_value(rng) * PRIMARY_DIVERGENCE_AXIS_SCALE.sample_array(rng, 2)
    else:
        divergence = PERMANENT_DIVERGENCE.sample_value(rng) * PERMANENT_DIVERGENCE_AXIS_SCALE.sample_array(rng, 2)
    deflection = APEX_DEFLECTION_MM.sample_value(rng)
    if Trait.CURVED_ROOTS in patient.traits and rng.random() < CURVED_ROOT_PROBABILITY:
        deflection = CURVED_APEX_DEFLECTION_MM.sample_value(rng)
    x, y = (
        (coordinate - deflection[axis] * root_fraction**3) / (1 + divergence[axis] * root_fraction)
        for axis, coordinate in enumerate((x, y))
    )
    to_index = torch.tensor(np.linalg.inv(shape.grid.affine)[:3]).float()
    index = torch.stack([x, y, z], -1) @ to_index[:, :3].T + to_index[:, 3]
    distance, centrality = sample_channels(torch.from_numpy(shape.fields).float(), index)
    erosion = root_fraction.clamp(max=MAX_EROSION_ROOT_FRACTION) * max(divergence.mean(), 0) * DIVERGENCE_EROSION_MM
    return distance + erosion, centrality


def _sample_fossa_erosion(rng: Generator, tooth: ToothSite, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """Return the erosion that deepens the lingual fossa or occlusal fissure, which the source shapes smooth out."""
    if is_anterior(tooth.fdi):
        exponent = (x / LINGUAL_FOSSA_HALF_WIDTH_MM.sample_value(rng)) ** 2
        exponent += ((z - LINGUAL_FOSSA_CROWN_FRACTION * tooth.shape.crown_mm) / LINGUAL_FOSSA_HALF_HEIGHT_MM) ** 2
        lingual_weight = (-y / LINGUAL_FOSSA_RAMP_MM).clamp(0, 1)
        return (
            LINGUAL_FOSSA_DEPTH_MM.sample_value(rng)
            * torch.exp(-exponent.clamp(max=MAX_DECAY_EXPONENT))
            * lingual_weight
        )
    half_length_mm = (
        MOLAR_FISSURE_HALF_LENGTH_MM.sample_value(rng) if is_molar(tooth.fdi) else PREMOLAR_FISSURE_HALF_LENGTH_MM
    )
    exponent = (x / half_length_mm) ** 2 + (y / FISSURE_HALF_WIDTH_MM.sample_value(rng)) ** 2
    exponent += (z.clamp(min=0) / FISSURE_HEIGHT_MM) ** 4
    return FISSURE_DEPTH_MM.sample_value(rng) * torch.exp(-exponent.clamp(max=MAX_DECAY_EXPONENT))
