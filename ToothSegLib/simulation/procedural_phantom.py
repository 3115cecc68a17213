"""A phantom that needs no input file: procedural teeth along two arches, in procedural bone."""

import numpy as np
from numpy.random import Generator

from ..anatomy.dimensions import get_dimensions
from ..anatomy.fdi import is_upper, mirror_label
from ..core.volume import Array, create_affine
from ..imaging.distributions import Uniform
from .phantom import DentalPhantom, Jaw, ToothSite
from .procedural_bone import generate_procedural_bone
from .procedural_teeth import generate_procedural_tooth
from .tooth_positions import CANINE, is_anterior

UPPER_LEFT_QUADRANT = 2
LOWER_LEFT_QUADRANT = 3
MIRROR_MATRIX = np.diag([-1.0, 1, 1, 1])

# Each root's (lingual, distal) inclination, from the central incisor to the third molar.
UPPER_INCLINATION_DEGREES = ((26, 2), (24, 5), (15, 9), (5, 4), (6, 4), (8, 3), (10, -2), (12, -6))
LOWER_INCLINATION_DEGREES = ((20, 0), (18, 1), (10, 5), (0, 4), (-7, 6), (-15, 9), (-19, 14), (-22, 18))
ANTERIOR_INCLINATION_SCALE = Uniform(0.5, 1.3)

# An arch is a power curve, which reaches ARCH_HALF_WIDTH_MM and ARCH_DEPTH_MM where its parameter is 1.
ARCH_HALF_WIDTH_MM = Uniform(27, 32)
ARCH_EXPONENT = Uniform(2.3, 3.1)
ARCH_DEPTH_MM = 46
ARCH_ANTERIOR_OFFSET_MM = 22
MAX_ARCH_PARAMETER = 1.25
ARCH_POINT_COUNT = 400
LOWER_ARCH_INSET_MM = 2.5
LATERAL_INSET_FRACTION = 0.9
# Below 1, so that adjacent crowns are in contact.
CROWN_SPACING_FRACTION = 0.97
SPEE_CURVATURE_PER_MM = 0.004
OVERBITE_MM = 1.0


def generate_procedural_phantom(rng: Generator) -> DentalPhantom:
    """Generate a symmetric phantom with all 32 permanent teeth."""
    half_width_mm = ARCH_HALF_WIDTH_MM.sample_value(rng)
    exponent = ARCH_EXPONENT.sample_value(rng)
    anterior_scale = ANTERIOR_INCLINATION_SCALE.sample_value(rng)
    parameter = np.linspace(0, MAX_ARCH_PARAMETER, ARCH_POINT_COUNT)
    jaws = []
    for quadrant_number, inset_mm, reference_degrees in (
        (UPPER_LEFT_QUADRANT, 0.0, UPPER_INCLINATION_DEGREES),
        (LOWER_LEFT_QUADRANT, LOWER_ARCH_INSET_MM, LOWER_INCLINATION_DEGREES),
    ):
        x = parameter * (half_width_mm - LATERAL_INSET_FRACTION * inset_mm)
        y = ARCH_DEPTH_MM * parameter**exponent + inset_mm - ARCH_ANTERIOR_OFFSET_MM
        inclination_degrees = np.array(reference_degrees, dtype=float)
        inclination_degrees[:CANINE] *= anterior_scale
        left = _generate_quadrant(rng, quadrant_number, np.stack([x, y], 1), np.radians(inclination_degrees))
        right = [ToothSite(mirror_label(tooth.fdi), tooth.shape, MIRROR_MATRIX @ tooth.pose) for tooth in left]
        teeth = (*right, *left)
        jaws.append(Jaw(teeth, generate_procedural_bone(rng, teeth)))
    return DentalPhantom(jaws[0], jaws[1])


def create_tooth_pose(origin_mm: Array, apical: Array, distal: Array, buccal: Array) -> Array:
    """Return the 4x4 matrix from a tooth's frame to the phantom's, orthogonalising the directions against `apical`."""
    axes, triangular = np.linalg.qr(np.stack([apical, distal, buccal], 1))
    return create_affine((axes * np.sign(np.diag(triangular)))[:, [1, 2, 0]], origin_mm)


def _generate_quadrant(rng: Generator, quadrant_number: int, curve: Array, inclinations: Array) -> list[ToothSite]:
    """Position teeth in contact along `curve` (count, 2), one per row of `inclinations` in radians."""
    arc_lengths = np.concatenate([[0], np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum()])
    teeth = []
    occupied_mm = 0.0
    for position, (lingual_angle, distal_angle) in enumerate(inclinations, 1):
        fdi = 10 * quadrant_number + position
        width_mm = get_dimensions(fdi).crown_width * CROWN_SPACING_FRACTION
        index = int(np.searchsorted(arc_lengths, occupied_mm + width_mm / 2))
        occupied_mm += width_mm
        distal = np.append(curve[index + 1] - curve[index - 1], 0)
        distal /= np.linalg.norm(distal)
        buccal = np.cross(distal, (0, 0, 1))
        vertical = np.array([0, 0, 1 if is_upper(fdi) else -1])
        apical = vertical - np.tan(lingual_angle) * buccal + np.tan(distal_angle) * distal
        height_mm = SPEE_CURVATURE_PER_MM * max(curve[index, 1], 0) ** 2
        if is_anterior(fdi) and not is_upper(fdi):
            height_mm += OVERBITE_MM
        pose = create_tooth_pose(np.append(curve[index], height_mm), apical, distal, buccal)
        teeth.append(ToothSite(fdi, generate_procedural_tooth(rng, fdi), pose))
    return teeth
