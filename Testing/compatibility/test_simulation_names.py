"""The simulator's command-line choices, and the scan that a seed gave in release 0.3.0."""

import numpy as np
import pytest

from ToothSegLib.imaging.field import Field
from ToothSegLib.simulation.simulator import Simulator
from ToothSegLib.simulation.traits import Trait

TRAIT_NAMES = {
    "fillings", "crowns", "root-fillings", "bridges", "implants", "braces", "retainer", "plates", "bite-block",
    "dense-bone", "gaps", "few-teeth", "toothless", "closed-gaps", "crowding", "closed-bite", "impacted-wisdom",
    "impacted-canines", "blunt-roots", "curved-roots", "extra-teeth", "retained-primary", "child", "dry-skull",
    "no-mouth",
}  # fmt: skip
FIELD_NAMES = {"teeth", "jaws", "head"}

SEED = 4
VOXEL_MM = 1.0
EXPECTED_SHAPE = (98, 88, 98)
EXPECTED_VOLUMES_MM3 = {
    11: 630, 12: 304, 13: 458, 14: 462, 15: 385, 16: 1043, 17: 393,
    21: 634, 22: 257, 23: 440, 24: 465, 25: 392, 26: 1175, 27: 375,
    31: 242, 32: 319, 33: 488, 34: 390, 35: 325, 36: 994, 37: 680,
    41: 237, 42: 340, 43: 471, 44: 353, 45: 345, 46: 1065, 47: 511,
    53: 393, 54: 408, 55: 627, 63: 329, 64: 454, 65: 608, 73: 136, 74: 266, 83: 139, 84: 348, 85: 486,
}  # fmt: skip
EXPECTED_INTENSITY_STD = 572.8
# Rounding differs between platforms, which can change the label of a few boundary voxels.
RELATIVE_TOLERANCE = 0.02


def test_trait_and_field_names_are_unchanged():
    assert {trait.value for trait in Trait} == TRAIT_NAMES
    assert {field.value for field in Field} == FIELD_NAMES


@pytest.mark.both_environments
def test_seeded_scan_is_unchanged():
    image, labels = Simulator({}).simulate_scan(SEED, VOXEL_MM)
    values, voxel_counts = np.unique(labels.voxels[labels.voxels > 0], return_counts=True)
    volumes_mm3 = dict(zip(values.tolist(), voxel_counts * VOXEL_MM**3, strict=True))
    assert labels.voxels.shape == EXPECTED_SHAPE
    assert volumes_mm3 == pytest.approx(EXPECTED_VOLUMES_MM3, rel=RELATIVE_TOLERANCE)
    assert image.voxels.std() == pytest.approx(EXPECTED_INTENSITY_STD, rel=RELATIVE_TOLERANCE)
