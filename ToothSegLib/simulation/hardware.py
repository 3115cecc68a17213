"""Orthodontic and surgical metal, as signed distances."""

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..anatomy.fdi import get_tooth_position, is_upper
from ..core.volume import Grid, create_affine, transform_points
from ..imaging.distributions import Choice, NormalVector, Uniform
from ..imaging.resample import create_coordinate_grid
from .patient_parameters import PatientParameters
from .phantom import MAX_DISTANCE_MM, SiteState, ToothSite
from .tooth_fields import ToothFields
from .tooth_positions import FIRST_MOLAR, SECOND_MOLAR, is_anterior
from .traits import Trait

APPLIANCE_CROWN_FRACTION = Uniform(0.42, 0.56)
SECTION_HALF_HEIGHT_MM = 0.8
BRACKET_HALF_WIDTH_MM = Uniform(1.2, 1.9)
BRACKET_HALF_HEIGHT_MM = Uniform(1.1, 1.8)
BRACKET_HALF_DEPTH_MM = Uniform(1, 1.6)
BRACKET_OFFSET_MM = 0.4
ARCHWIRE_OFFSET_MM = 1.2
ARCHWIRE_RADIUS_MM = 0.3
ARCHWIRE_OVERHANG_MM = 1
BAND_PROBABILITY = 0.5
BAND_THICKNESS_MM = 0.3
BAND_HALF_HEIGHT_MM = 1.7
RETAINER_RADIUS_MM = 0.4
RETAINER_HALF_LENGTH_MM = 3.5

# A plate's frame is a tooth's, shifted and rotated: x runs along the plate, and y out of the bone.
MINISCREW_PROBABILITY = 0.25
MINISCREW_DISTAL_OFFSET_MM = 4
MINISCREW_DEPTH_BELOW_NECK_MM = Uniform(3, 7)
PLATE_BUCCAL_OFFSET_MM = 5
PLATE_DEPTH_BELOW_APEX_MM = Uniform(-2, 6)
PLATE_ROTATION_DEGREES = NormalVector(std=(10, 40, 8))
PLATE_BOX_RADIUS_MM = 20
PLATE_HALF_WIDTH_MM = Uniform(0.8, 1.8)
PLATE_HALF_THICKNESS_MM = Uniform(0.4, 0.9)
PLATE_BONE_OFFSET_MM = 0.5
PLATE_MIN_Y_MM = -3
PLATE_MAX_Y_MM = 9
HOLE_PITCH_MM = Uniform(5, 7)
HOLES_PER_SIDE = Choice((1, 2))
EYELET_RADIUS_MM = Uniform(1.6, 2.6)
SCREW_RADIUS_MM = Uniform(0.7, 1.15)
SCREW_DEPTH_MM = Uniform(2, 6)
SCREW_HEAD_HEIGHT_MM = 1


def generate_appliances(
    rng: Generator, tooth: ToothSite, patient: PatientParameters, fields: ToothFields
) -> Tensor | None:
    """Return the signed distance to the brackets, bands and wires on `tooth`, or None if it has none."""
    position = get_tooth_position(tooth.fdi)
    appliance_z = tooth.shape.crown_mm * APPLIANCE_CROWN_FRACTION.sample_value(rng)
    points = tooth.shape.crown_points_mm
    section = points[np.abs(points[:, 2] - appliance_z) < SECTION_HALF_HEIGHT_MM]
    if tooth.is_supernumerary or tooth.state is SiteState.UNERUPTED or not len(section):
        return None
    x = fields.x
    z = fields.z - appliance_z
    components = []
    if Trait.BRACES in patient.traits and position <= SECOND_MOLAR:
        y = fields.y - float(section[:, 1].max())
        base = torch.maximum(
            x.abs() - BRACKET_HALF_WIDTH_MM.sample_value(rng), z.abs() - BRACKET_HALF_HEIGHT_MM.sample_value(rng)
        )
        components.append(torch.maximum(base, (y - BRACKET_OFFSET_MM).abs() - BRACKET_HALF_DEPTH_MM.sample_value(rng)))
        wire = torch.hypot(y - ARCHWIRE_OFFSET_MM, z) - ARCHWIRE_RADIUS_MM
        components.append(torch.maximum(wire, x.abs() - np.ptp(section[:, 0]) / 2 - ARCHWIRE_OVERHANG_MM))
        if position == FIRST_MOLAR and rng.random() < BAND_PROBABILITY:
            components.append(torch.maximum(fields.distance - BAND_THICKNESS_MM, z.abs() - BAND_HALF_HEIGHT_MM))
    if Trait.RETAINER in patient.traits and is_anterior(tooth.fdi) and not is_upper(tooth.fdi):
        wire = torch.hypot(fields.y - float(section[:, 1].min()) + RETAINER_RADIUS_MM, z) - RETAINER_RADIUS_MM
        components.append(torch.maximum(wire, x.abs() - RETAINER_HALF_LENGTH_MM))
    return torch.stack(components).amin(0) if components else None


def generate_plate(rng: Generator, tooth: ToothSite, bone: Tensor, grid: Grid) -> Tensor:
    """Return the signed distance to a fixation plate with screws, or to one miniscrew, buccal to a tooth's root.

    `bone` is the signed distance to bone on `grid`.
    """
    distance = torch.full(grid.shape, MAX_DISTANCE_MM)
    is_miniscrew = rng.random() < MINISCREW_PROBABILITY
    if is_miniscrew:
        centre_z = tooth.shape.crown_mm + MINISCREW_DEPTH_BELOW_NECK_MM.sample_value(rng)
    else:
        centre_z = tooth.shape.length_mm + PLATE_DEPTH_BELOW_APEX_MM.sample_value(rng)
    centre = (MINISCREW_DISTAL_OFFSET_MM if is_miniscrew else 0, PLATE_BUCCAL_OFFSET_MM, centre_z)
    rotation = Rotation.from_rotvec(PLATE_ROTATION_DEGREES.sample_value(rng), degrees=True).as_matrix()
    pose = tooth.pose @ create_affine(rotation, centre)
    pitch_mm = HOLE_PITCH_MM.sample_value(rng)
    holes_per_side = 0 if is_miniscrew else HOLES_PER_SIDE.sample_value(rng)
    box = grid.get_bounding_box([transform_points(pose, (0, 0, 0))], PLATE_BOX_RADIUS_MM / grid.spacing_mm)
    bone = bone[box]
    if not bone.numel():
        return distance
    x, y, z = create_coordinate_grid(bone.shape, np.linalg.inv(pose) @ grid.crop_to_box(box).affine).unbind(-1)
    hole_distance = torch.hypot(x - pitch_mm * (x / pitch_mm).round().clamp(-holes_per_side, holes_per_side), z)
    eyelets = hole_distance - EYELET_RADIUS_MM.sample_value(rng)
    strip = torch.maximum(z.abs() - PLATE_HALF_WIDTH_MM.sample_value(rng), x.abs() - pitch_mm * holes_per_side)
    shell = (bone - PLATE_BONE_OFFSET_MM).abs() - PLATE_HALF_THICKNESS_MM.sample_value(rng)
    plate = torch.stack([torch.minimum(eyelets, strip), shell, PLATE_MIN_Y_MM - y, y - PLATE_MAX_Y_MM]).amax(0)
    shafts = hole_distance - SCREW_RADIUS_MM.sample_value(rng)
    screws = torch.stack(
        [shafts, bone - SCREW_HEAD_HEIGHT_MM, -SCREW_DEPTH_MM.sample_value(rng) - y, y - PLATE_MAX_Y_MM]
    )
    distance[box] = torch.minimum(plate, screws.amax(0))
    return distance
