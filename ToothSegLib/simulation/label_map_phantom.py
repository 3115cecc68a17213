"""Converting label maps of real anatomy into phantoms and skulls."""

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from ..anatomy.fdi import LOWER_ARCH, PERMANENT, UPPER_ARCH, is_right, is_upper
from ..core.volume import Array, Grid, Volume, create_affine
from ..imaging.filters import blur_volume, compute_signed_distance
from ..imaging.resample import resample_volume
from .phantom import MAX_DISTANCE_MM, TOOTH_MARGIN_MM, TOOTH_VOXEL_MM, DentalPhantom, Jaw, ToothShape, ToothSite
from .procedural_bone import generate_procedural_bone
from .procedural_phantom import create_tooth_pose

MANDIBLE_LABEL = 1
MAXILLA_LABEL = 2
# The label of unnumbered teeth. FDI numbers are all higher.
MIN_TOOTH_LABEL = 9
SKULL_BONE_LABELS = (1, 2, 5)
SKULL_TOOTH_LABELS = (3, 4)

# The source's teeth are 7-21% too small by volume.
TOOTH_DILATION_MM = 0.17
TOOTH_POINT_STRIDE = 5
TOOTH_THRESHOLD = 0.5
CROWN_LENGTH_MM = 7
# Molars are nearly as wide as long, so the estimate of the long axis is biased towards the vertical.
VERTICAL_VARIANCE_BIAS_MM2 = 6

BONE_VOXEL_MM = 0.6
BONE_MARGIN_MM = -0.5
BONE_SIGMA_VOXELS = 0.6
BONE_THRESHOLD = 0.42
SOCKET_SIGMA_VOXELS = 1
SOCKET_THRESHOLD = 0.1
INPAINTING_SIGMA_VOXELS = 3
MIN_INPAINTING_WEIGHT = 1e-4
INPAINTING_THRESHOLD = 0.36

SKULL_VOXEL_MM = 0.9
SKULL_THRESHOLD = 0.35
SKULL_DILATION_MM = 0.2
# The skull's bone is removed near its teeth, and in a box that contains its chin.
SKULL_TOOTH_CLEARANCE_MM = 13
CHIN_MARGIN_MM = 15
CHIN_DEPTH_MM = 40


def extract_phantom(rng: Generator, labels: Volume) -> DentalPhantom:
    """Extract a patient's teeth and jaws from an FDI label map. A jaw without a bone label gets procedural bone."""
    boxes = ndimage.find_objects(labels.voxels, max(PERMANENT))
    masks = {}
    for fdi in PERMANENT:
        if boxes[fdi - 1] is not None:
            crop = labels.crop_to_box(boxes[fdi - 1])
            masks[fdi] = Volume(crop.voxels == fdi, crop.affine)
    points = {
        fdi: mask.grid.map_index_to_lps(np.argwhere(mask.voxels)[::TOOTH_POINT_STRIDE]) for fdi, mask in masks.items()
    }
    jaws = []
    for arch, bone_label in ((UPPER_ARCH, MAXILLA_LABEL), (LOWER_ARCH, MANDIBLE_LABEL)):
        numbers = [fdi for fdi in arch if fdi in masks]
        centres = np.array([points[fdi].mean(0) for fdi in numbers])
        teeth = tuple(
            _extract_tooth(fdi, masks[fdi], points[fdi], tangent)
            for fdi, tangent in zip(numbers, np.gradient(centres, axis=0), strict=True)
        )
        has_bone = (labels.voxels == bone_label).any()
        jaws.append(Jaw(teeth, _extract_bone(labels, bone_label) if has_bone else generate_procedural_bone(rng, teeth)))
    phantom = DentalPhantom(jaws[0], jaws[1], TOOTH_DILATION_MM)
    centre_mm = np.mean([tooth.origin_mm for tooth in phantom.teeth], axis=0)
    return phantom.apply_transform(create_affine(np.eye(3), -centre_mm))


def extract_skull(labels: Volume) -> Volume:
    """Return the signed distance to a skull's bone outside the dental region, with its teeth's centre at the origin."""
    grid = Grid.from_points(labels.grid.corners_mm, SKULL_VOXEL_MM)
    bone, teeth = (
        resample_volume(Volume(np.isin(labels.voxels, values), labels.affine), grid).numpy() > SKULL_THRESHOLD
        for values in (SKULL_BONE_LABELS, SKULL_TOOTH_LABELS)
    )
    bone &= ndimage.distance_transform_edt(~teeth) * SKULL_VOXEL_MM > SKULL_TOOTH_CLEARANCE_MM
    points = grid.map_index_to_lps(np.argwhere(teeth))
    chin_min = points.min(0) - (CHIN_MARGIN_MM, CHIN_MARGIN_MM, CHIN_DEPTH_MM)
    chin_max = (*points.max(0)[:2] + (CHIN_MARGIN_MM, 0), points[:, 2].mean())
    bone[grid.get_bounding_box([chin_min, chin_max])] = False
    distance = compute_signed_distance(bone, SKULL_VOXEL_MM).sub(SKULL_DILATION_MM).clamp(max=MAX_DISTANCE_MM)
    return Volume(distance.numpy(), create_affine(np.eye(3), -points.mean(0)) @ grid.affine)


def _extract_tooth(fdi: int, mask: Volume, points: Array, tangent: Array) -> ToothSite:
    """Resample a tooth into its local frame. `tangent` runs along the arch, from the patient's right to left."""
    distal = -tangent if is_right(fdi) else tangent
    buccal = np.cross(tangent, (0, 0, 1))
    apical = np.linalg.eigh(np.cov(points.T) + np.diag([0, 0, VERTICAL_VARIANCE_BIAS_MM2]))[1][:, -1]
    apical *= np.sign(apical[2]) * (1 if is_upper(fdi) else -1)
    z = points @ apical - (points @ apical).min()
    is_crown = z < CROWN_LENGTH_MM
    pose = create_tooth_pose(points[is_crown].mean(0) - apical * z[is_crown].mean(), apical, distal, buccal)
    grid = Grid.from_points((points - pose[:3, 3]) @ pose[:3, :3], TOOTH_VOXEL_MM, TOOTH_MARGIN_MM)
    local_mask = resample_volume(mask.apply_transform(np.linalg.inv(pose)), grid).numpy() > TOOTH_THRESHOLD
    return ToothSite(fdi, ToothShape.from_mask(local_mask, grid, fdi), pose)


def _extract_bone(labels: Volume, bone_label: int) -> Volume:
    """Return the signed distance to one jaw's bone, with its sockets inpainted so that teeth can move or be lost."""
    grid = Grid.from_points(labels.grid.corners_mm, BONE_VOXEL_MM, BONE_MARGIN_MM)
    bone = resample_volume(Volume(labels.voxels == bone_label, labels.affine), grid)
    teeth = resample_volume(Volume(labels.voxels >= MIN_TOOTH_LABEL, labels.affine), grid)
    sockets = blur_volume(teeth, SOCKET_SIGMA_VOXELS) > SOCKET_THRESHOLD
    weights = (~sockets).float()
    weight_sum = blur_volume(weights, INPAINTING_SIGMA_VOXELS).clamp(min=MIN_INPAINTING_WEIGHT)
    bone_fraction = blur_volume(bone * weights, INPAINTING_SIGMA_VOXELS) / weight_sum
    inpainted = torch.where(sockets, (bone_fraction > INPAINTING_THRESHOLD).float(), bone)
    mask = blur_volume(inpainted, BONE_SIGMA_VOXELS) > BONE_THRESHOLD
    return Volume(compute_signed_distance(mask.numpy(), BONE_VOXEL_MM).clamp(max=MAX_DISTANCE_MM).numpy(), grid.affine)
