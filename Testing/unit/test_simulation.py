"""The simulator's anatomy, traits and commands."""

from copy import copy

import numpy as np
import pytest
import SimpleITK as sitk

from ToothSegLib.anatomy.fdi import (
    IMPLANT,
    NUMBERED,
    PERMANENT,
    PONTIC_LABELS,
    PRIMARY,
    SUPERNUMERARY,
    get_opposing_tooth,
    is_right,
    is_upper,
)
from ToothSegLib.cli.main import main
from ToothSegLib.imaging.field import Field
from ToothSegLib.io.anatomy import load_anatomy
from ToothSegLib.io.images import write_volume
from ToothSegLib.simulation.simulator import Simulator
from ToothSegLib.simulation.tooth_positions import is_anterior
from ToothSegLib.simulation.traits import Trait

COARSE_VOXEL_MM = 1.5
PRIMARY_NUMBER_OFFSET = 40
MIN_METAL_INTENSITY = 1.6


@pytest.fixture(scope="module")
def simulator():
    return Simulator({})


def count_teeth(scan):
    return len(scan.centres_mm.keys() & set(NUMBERED))


def assert_positions_match_numbers(scan):
    centres = {fdi: centre for fdi, centre in scan.centres_mm.items() if fdi in NUMBERED}
    assert all((centre[0] < 0) == is_right(fdi) for fdi, centre in centres.items() if not is_anterior(fdi))
    opposed_upper_teeth = [fdi for fdi in centres if is_upper(fdi) and get_opposing_tooth(fdi) in centres]
    assert all(centres[fdi][2] > centres[get_opposing_tooth(fdi)][2] for fdi in opposed_upper_teeth)


def simulate_validated_scans(simulator, scan_count=4):
    scans = [simulator.simulate_clean_scan(seed, COARSE_VOXEL_MM, Field.TEETH) for seed in range(scan_count)]
    for scan in scans:
        assert_positions_match_numbers(scan)
    return scans


def simulate_with_traits(simulator, *traits):
    restricted = copy(simulator)
    restricted.required_traits = traits
    restricted.excluded_traits = tuple(Trait)
    return restricted.simulate_clean_scan(1, 1.0, Field.TEETH)


def count_extradental_metal_voxels(scan):
    return np.count_nonzero((scan.image.voxels > MIN_METAL_INTENSITY) & (scan.occupancy == 0))


def read_voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def test_tooth_counts_vary_and_positions_match_numbers(simulator):
    tooth_counts = {count_teeth(scan) for scan in simulate_validated_scans(simulator, 16)}
    assert len(tooth_counts) > 5
    assert max(tooth_counts) >= 28


@pytest.mark.parametrize(
    ("trait", "label"),
    [(Trait.IMPLANTS, IMPLANT), (Trait.BRIDGES, PONTIC_LABELS[0]), (Trait.SUPERNUMERARY_TEETH, SUPERNUMERARY)],
)
def test_trait_adds_its_label(trait, label, simulator):
    assert set(simulate_with_traits(simulator).centres_mm) <= set(PERMANENT)
    assert label in simulate_with_traits(simulator, trait).centres_mm


def test_successors_are_apical_to_primary_teeth(simulator):
    centres = simulate_with_traits(simulator, Trait.CHILD).centres_mm
    depths_mm = [
        (centres[fdi - PRIMARY_NUMBER_OFFSET] - centres[fdi])[2] * (1 if is_upper(fdi) else -1)
        for fdi in PRIMARY
        if {fdi, fdi - PRIMARY_NUMBER_OFFSET} <= centres.keys()
    ]
    assert len(depths_mm) >= 8
    assert min(depths_mm) > 3


@pytest.mark.parametrize("trait", [Trait.BRACES, Trait.PLATES])
def test_hardware_is_not_labelled(trait, simulator):
    baseline = simulate_with_traits(simulator)
    scan = simulate_with_traits(simulator, trait)
    assert count_extradental_metal_voxels(scan) > count_extradental_metal_voxels(baseline) + 20
    assert set(scan.centres_mm) <= set(PERMANENT)


def test_command_applies_trait_options(tmp_path):
    trait_options = ["--with", "toothless", "--without", "implants", "bridges", "extra-teeth"]
    assert main(["simulate", "-o", str(tmp_path), "--voxel", "2", *trait_options]) == 0
    assert not read_voxels(tmp_path / "labels" / "00000.nii.gz").any()


def test_labelled_voxels_are_brighter_than_background(demo):
    scan, labels = demo
    assert np.median(scan.voxels[labels.voxels > 0]) > np.percentile(scan.voxels[labels.voxels == 0], 90)


def test_command_matches_simulator_for_same_seed(simulator, tmp_path):
    assert main(["simulate", "-o", str(tmp_path), "--seed", "5", "--voxel", "1.2"]) == 0
    for directory_name, expected in zip(("images", "labels"), simulator.simulate_scan(5, 1.2), strict=True):
        assert np.array_equal(read_voxels(tmp_path / directory_name / "00005.nii.gz"), expected.voxels)


def test_label_map_packs_losslessly_and_serves_as_anatomy(demo, tmp_path):
    _, labels = demo
    (tmp_path / "jaws").mkdir()
    write_volume(labels, tmp_path / "jaws" / "patient.nii.gz")
    assert main(["pack-anatomy", str(tmp_path), "-o", str(tmp_path / "packed.npz")]) == 0
    anatomy = load_anatomy(tmp_path / "packed.npz")
    assert np.array_equal(anatomy["patient"].voxels, labels.voxels)
    assert np.allclose(anatomy["patient"].affine, labels.affine, atol=1e-4)
    assert max(map(count_teeth, simulate_validated_scans(Simulator(anatomy, ["patient"])))) > 20


def test_shared_anatomy_has_correct_laterality(shared_directory):
    anatomy = load_anatomy(shared_directory / "anatomy")
    assert len(anatomy) == 15
    for patient in ("jaw01", "dundee"):
        assert max(map(count_teeth, simulate_validated_scans(Simulator(anatomy, [patient])))) > 20
