"""Rasterising a phantom's teeth into layers, to which bone and soft tissue are then fitted."""

from dataclasses import replace
from enum import IntEnum, auto
from itertools import cycle

import torch
from numpy.random import Generator
from torch import Tensor

from ..anatomy.fdi import IMPLANT_LABELS, PONTIC_LABELS, PRIMARY, SUPERNUMERARY_LABELS, is_molar, is_upper
from ..core.volume import Box, Grid, transform_points
from ..imaging.distributions import Normal, Uniform
from .hardware import generate_appliances
from .patient_parameters import PatientParameters
from .phantom import MAX_DISTANCE_MM, TOOTH_MARGIN_MM, DentalPhantom, SiteState, ToothSite
from .prostheses import generate_implant, generate_pontic
from .tissues import generate_tooth_intensity
from .tooth_fields import ToothFields, sample_tooth_fields
from .tooth_positions import is_anterior
from .traits import Trait

# A shape's signed distance is accurate only up to this value.
MAX_VALID_DISTANCE_MM = 1.9
MAX_LABEL_DISTANCE_MM = TOOTH_MARGIN_MM - 1
# A tooth's box is enlarged apically, for divergent or longer roots and for a bone island beyond them.
BOX_WIDTH_SCALE = 1.1
MOLAR_BOX_WIDTH_SCALE = 1.25
BOX_LENGTH_SCALE = 1.13
DENSE_BONE_BOX_LENGTH_SCALE = 1.35

# A successor's follicle separates it from a primary root.
PRIMARY_ROOT_CLEARANCE_MM = Uniform(0.1, 0.8)
TOOTH_CLEARANCE_MM = Uniform(0, 0.35)

ANTERIOR_PLATE_MM = Uniform(0.1, 0.9)
POSTERIOR_PLATE_MM = Uniform(0.5, 1.5)
IMPLANT_PLATE_MM = Uniform(0.3, 1.3)
IMPLANT_CREST_DEPTH_MM = 3.5
RIDGE_RESORPTION_MM = Uniform(2, 8)

# An immature germ lies in a crypt, which also contains the pulp beyond its open root.
MAX_IMMATURE_ROOT_FRACTION = 0.6
CRYPT_EXTENSION_MM = Uniform(1, 3)
CRYPT_WALL_MM = Uniform(1.3, 1.85)
CRYPT_CREST_DEPTH_MM = Uniform(-16, -3)
FOLLICLE_WIDTH_MM = Uniform(0.3, 1.1)
FOLLICLE_DEPTH_MM = 0.5

ABSCESS_PROBABILITY = 0.04
ABSCESS_WIDTH_MM = Uniform(0.8, 1.6)
ABSCESS_LENGTH_MM = 3

UPPER_ISLAND_PROBABILITY = 0.12
LOWER_ISLAND_PROBABILITY = 0.3
APICAL_REGION_MM = 2
ISLAND_APICAL_OFFSET_MM = Uniform(1, 5)
ISLAND_LATERAL_OFFSET_MM = Normal(0, 0.7)
ISLAND_RADIUS_MM = Uniform(1.6, 3.6)
ISLAND_ELONGATION = Uniform(1, 2)
ISLAND_ROUGHNESS_MM = 0.4
# Sclerotic bone that encloses an old abscess resembles a root that encloses pulp.
LESION_PROBABILITY = 0.35
LESION_APICAL_OFFSET_MM = Uniform(1, 2.5)
LESION_RADIUS_MM = Uniform(0.8, 2)


class _RasterOrder(IntEnum):
    """The order of rasterisation. Teeth after ERUPTED are trimmed where they intersect earlier ones."""

    ERUPTED = auto()
    UNERUPTED = auto()
    SUPERNUMERARY = auto()
    PRIMARY = auto()


class ToothRasteriser:
    """Rasterises every site of a phantom on construction, into tensors of the grid's shape.

    Attributes:
        distance: Signed distance to the nearest tooth or prosthesis.
        instance_labels: That object's label.
        intensity: That object's intensity.
        alveolar_bone: Signed distance to the bone that must support the teeth.
        bone_cavities: Signed distance to follicles, empty sockets and lesions.
        bone_islands: Signed distance to dense bone islands.
        appliances: Signed distance to brackets, bands and wires.
    """

    def __init__(self, rng: Generator, phantom: DentalPhantom, patient: PatientParameters, grid: Grid) -> None:
        self._rng = rng
        self._patient = patient
        self._prosthesis_labels = {SiteState.IMPLANT: cycle(IMPLANT_LABELS), SiteState.PONTIC: cycle(PONTIC_LABELS)}
        self._supernumerary_labels = cycle(SUPERNUMERARY_LABELS)
        self.distance = torch.full(grid.shape, MAX_DISTANCE_MM)
        self.instance_labels = torch.zeros(grid.shape, dtype=torch.uint8)
        self.intensity = torch.zeros(grid.shape)
        self.alveolar_bone = torch.full(grid.shape, MAX_DISTANCE_MM)
        self.bone_cavities = torch.full(grid.shape, MAX_DISTANCE_MM)
        self.bone_islands = torch.full(grid.shape, MAX_DISTANCE_MM)
        self.appliances = torch.full(grid.shape, MAX_DISTANCE_MM)
        length_scale = DENSE_BONE_BOX_LENGTH_SCALE if Trait.DENSE_BONE in patient.traits else BOX_LENGTH_SCALE
        dilation_mm = phantom.dilation_mm + patient.dilation_mm
        for tooth in sorted(phantom.teeth, key=_get_raster_order):
            width_scale = MOLAR_BOX_WIDTH_SCALE if is_molar(tooth.fdi) else BOX_WIDTH_SCALE
            corners = tooth.shape.grid.corners_mm
            corners[corners[:, 2] > 0] *= (width_scale, width_scale, length_scale)
            box = grid.get_bounding_box(transform_points(tooth.pose, corners))
            if min(grid.crop_to_box(box).shape) > 1:
                self._rasterise_site(
                    tooth, box, sample_tooth_fields(rng, tooth, patient, dilation_mm, grid.crop_to_box(box))
                )

    def _rasterise_site(self, tooth: ToothSite, box: Box, fields: ToothFields) -> None:
        rng = self._rng
        patient = self._patient
        if _get_raster_order(tooth) is not _RasterOrder.ERUPTED:
            clearance = (
                PRIMARY_ROOT_CLEARANCE_MM.sample_value(rng) * (fields.depth > 0)
                if tooth.fdi in PRIMARY
                else TOOTH_CLEARANCE_MM.sample_value(rng)
            )
            fields = replace(fields, distance=torch.maximum(fields.distance, clearance - self.distance[box]))
        if tooth.state is SiteState.UNERUPTED:
            self._add_crypt(tooth, box, fields)
        else:
            self._add_socket(tooth, box, fields)
        if tooth.state in (SiteState.HEALED_GAP, SiteState.EMPTY_SOCKET):
            return
        if tooth.state is SiteState.IMPLANT:
            distance, intensity = generate_implant(rng, tooth, patient, fields)
            bone = torch.maximum(distance - IMPLANT_PLATE_MM.sample_value(rng), IMPLANT_CREST_DEPTH_MM - fields.depth)
            _merge_surface(self.alveolar_bone, box, bone)
        elif tooth.state is SiteState.PONTIC:
            distance, intensity = generate_pontic(rng, tooth, patient, fields)
        else:
            distance = fields.distance
            intensity = generate_tooth_intensity(rng, tooth, patient, fields)
            if (appliances := generate_appliances(rng, tooth, patient, fields)) is not None:
                _merge_surface(self.appliances, box, appliances)
        label_pool = self._supernumerary_labels if tooth.is_supernumerary else self._prosthesis_labels.get(tooth.state)
        label = next(label_pool) if label_pool else tooth.fdi
        is_nearest = distance < self.distance[box].clamp(max=MAX_LABEL_DISTANCE_MM)
        for layer, values in ((self.distance, distance), (self.intensity, intensity), (self.instance_labels, label)):
            layer[box] = torch.where(is_nearest, values, layer[box])

    def _add_crypt(self, tooth: ToothSite, box: Box, fields: ToothFields) -> None:
        rng = self._rng
        is_immature = tooth.root_fraction < MAX_IMMATURE_ROOT_FRACTION
        distance = fields.distance
        if is_immature:
            crypt_floor = fields.depth - max(fields.root_mm, 0) - CRYPT_EXTENSION_MM.sample_value(rng)
            distance = torch.maximum(fields.untruncated_distance, crypt_floor)
        bone = torch.maximum(
            distance - CRYPT_WALL_MM.sample_value(rng), CRYPT_CREST_DEPTH_MM.sample_value(rng) - fields.depth
        )
        follicle = distance - FOLLICLE_WIDTH_MM.sample_value(rng)
        if not is_immature:
            follicle = torch.maximum(follicle, fields.depth - FOLLICLE_DEPTH_MM)
        _merge_valid_surface(self.alveolar_bone, box, bone, distance)
        _merge_valid_surface(self.bone_cavities, box, follicle, distance)

    def _add_socket(self, tooth: ToothSite, box: Box, fields: ToothFields) -> None:
        rng = self._rng
        distance = fields.distance
        plate_mm = (ANTERIOR_PLATE_MM if is_anterior(tooth.fdi) else POSTERIOR_PLATE_MM).sample_value(rng)
        crest_depth_mm = self._patient.crest_depth_mm
        if tooth.state in (SiteState.HEALED_GAP, SiteState.PONTIC, SiteState.IMPLANT):
            crest_depth_mm += RIDGE_RESORPTION_MM.sample_value(rng)
        bone = torch.maximum(distance - plate_mm, crest_depth_mm - fields.depth)
        _merge_valid_surface(self.alveolar_bone, box, bone, distance)
        island_probability = UPPER_ISLAND_PROBABILITY if is_upper(tooth.fdi) else LOWER_ISLAND_PROBABILITY
        if tooth.state is SiteState.EMPTY_SOCKET:
            _merge_valid_surface(self.bone_cavities, box, distance, distance)
        elif rng.random() < ABSCESS_PROBABILITY:
            abscess = torch.maximum(
                distance - ABSCESS_WIDTH_MM.sample_value(rng), fields.root_mm - ABSCESS_LENGTH_MM - fields.depth
            )
            _merge_valid_surface(self.bone_cavities, box, abscess, distance)
        elif Trait.DENSE_BONE in self._patient.traits and rng.random() < island_probability:
            self._add_bone_island(box, fields)

    def _add_bone_island(self, box: Box, fields: ToothFields) -> None:
        """Add bone as dense as dentine at an apex: a hard negative for root length."""
        rng = self._rng
        depth = fields.depth.masked_fill(fields.distance > 0, -MAX_DISTANCE_MM)
        apex_index = tuple(rng.choice((depth > depth.max() - APICAL_REGION_MM).nonzero().numpy()))
        if depth[apex_index] < fields.root_mm / 2:
            return
        x, y, z = (field - field[apex_index] for field in (fields.x, fields.y, fields.depth))

        def generate_ellipsoid(offset_mm: float, radius_mm: float, elongation: float) -> Tensor:
            axis_distance = torch.hypot(
                x - ISLAND_LATERAL_OFFSET_MM.sample_value(rng), y - ISLAND_LATERAL_OFFSET_MM.sample_value(rng)
            )
            return (
                torch.hypot(axis_distance, (z - offset_mm) / elongation)
                - radius_mm
                + ISLAND_ROUGHNESS_MM * fields.noise
            )

        island = generate_ellipsoid(
            ISLAND_APICAL_OFFSET_MM.sample_value(rng),
            ISLAND_RADIUS_MM.sample_value(rng),
            ISLAND_ELONGATION.sample_value(rng),
        )
        _merge_surface(self.bone_islands, box, island)
        if rng.random() < LESION_PROBABILITY:
            lesion = generate_ellipsoid(
                LESION_APICAL_OFFSET_MM.sample_value(rng), LESION_RADIUS_MM.sample_value(rng), elongation=1
            )
            _merge_surface(self.bone_cavities, box, lesion)


def _get_raster_order(tooth: ToothSite) -> _RasterOrder:
    if tooth.fdi in PRIMARY:
        return _RasterOrder.PRIMARY
    if tooth.is_supernumerary:
        return _RasterOrder.SUPERNUMERARY
    return _RasterOrder.UNERUPTED if tooth.state is SiteState.UNERUPTED else _RasterOrder.ERUPTED


def _merge_surface(layer: Tensor, box: Box, surface: Tensor) -> None:
    layer[box] = torch.minimum(layer[box], surface)


def _merge_valid_surface(layer: Tensor, box: Box, surface: Tensor, tooth_distance: Tensor) -> None:
    """Merge `surface` only where `tooth_distance`, from which it is derived, is accurate."""
    _merge_surface(layer, box, torch.where(tooth_distance < MAX_VALID_DISTANCE_MM, surface, MAX_DISTANCE_MM))
