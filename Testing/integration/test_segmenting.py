"""The bundled models, end to end, on simulated scans."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from meshes import is_closed_genus_zero, read_stls
from PIL import Image
from scipy.spatial.transform import Rotation
from shapes import reorder_axes

from ToothSegLib import Grid, ToothSegError, Volume, segment
from ToothSegLib.anatomy.fdi import IMPLANT_LABELS, PERMANENT, PRIMARY
from ToothSegLib.cli.main import main
from ToothSegLib.core.volume import create_affine
from ToothSegLib.evaluation.matching import match_teeth
from ToothSegLib.geometry.rasterise import reslice_volume
from ToothSegLib.imaging.field import Field
from ToothSegLib.imaging.filters import generate_noise
from ToothSegLib.inference.engines.cascade.locator import MAX_PEAK_COUNT, cluster_votes
from ToothSegLib.inference.models import load_model
from ToothSegLib.io.images import write_volume
from ToothSegLib.io.model_manifest import find_model
from ToothSegLib.simulation.simulator import Simulator
from ToothSegLib.simulation.traits import Trait


def test_every_tooth_is_detected_numbered_and_segmented(demo, demo_path, demo_result, demo_output_directory):
    labels = sitk.ReadImage(demo_output_directory / "labels.nii.gz")
    assert labels.IsSameImageGeometryAs(sitk.ReadImage(demo_path))
    predicted_labels = sitk.GetArrayFromImage(labels)
    assert np.unique(predicted_labels).tolist() == [0, *PERMANENT]
    for fdi in PERMANENT:
        predicted = predicted_labels == fdi
        reference = demo[1].voxels == fdi
        assert 2 * (predicted & reference).sum() / (predicted.sum() + reference.sum()) > 0.9


@pytest.mark.parametrize("model", ["toothnet", "unetr"])
def test_paper_models_detect_and_number_demo_teeth(model, demo):
    labels = demo[1]
    teeth = segment(demo[0], model=model).teeth
    references = [
        labels.voxels[tuple(labels.grid.map_lps_to_index(tooth.points_mm).round().astype(int).T)] for tooth in teeth
    ]
    assert sum((values == tooth.number).mean() > 0.7 for tooth, values in zip(teeth, references, strict=True)) >= 26


def match_stress_case(seed, *traits):
    """Segment a procedural patient with only these traits."""
    image, labels = Simulator({}, required_traits=traits, excluded_traits=tuple(Trait)).simulate_scan(
        seed, 0.45, Field.TEETH
    )
    return match_teeth("", segment(image).teeth, labels)


def test_primary_teeth_are_distinguished_from_successors():
    matches = match_stress_case(7, Trait.CHILD)
    for kind in (PRIMARY, PERMANENT):
        group = [match for match in matches if match.reference_label in kind]
        assert sum(match.predicted_label == match.reference_label for match in group) >= 0.9 * len(group) > 5


def test_implants_get_separate_labels_and_teeth_keep_numbers():
    matches = match_stress_case(9, Trait.IMPLANTS, Trait.GAPS)
    assert any(match.reference_label in IMPLANT_LABELS for match in matches)
    assert [match.predicted_label for match in matches] == [match.reference_label for match in matches]


def test_random_votes_give_bounded_cluster_count():
    offsets = np.random.default_rng(0).normal(size=(3, 40, 40, 40))
    config = load_model("cascade", "cpu").engine.locator
    assert cluster_votes(config, np.ones((40, 40, 40), bool), offsets).max() == MAX_PEAK_COUNT


def test_11_is_on_patient_right_in_label_map_and_stl(demo_result, demo_output_directory):
    """In LPS, x grows to the patient's left, y to the back and z to the top of the head."""
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ReadImage(demo_output_directory / "labels.nii.gz"))
    meshes = read_stls(demo_output_directory)
    for get_centre in (shapes.GetCentroid, lambda fdi: meshes[fdi].center_mass):
        x, y, z = ({fdi: get_centre(fdi)[axis] for fdi in PERMANENT} for axis in range(3))
        assert x[16] < x[11] < 0 < x[21] < x[26]
        assert x[46] < x[41] < 0 < x[31] < x[36]
        assert y[11] < y[16]
        assert z[11] > z[41]


def test_result_files_are_consistent(demo_result, demo_output_directory):
    report = json.loads((demo_output_directory / "report.json").read_text())
    meshes = read_stls(demo_output_directory)
    assert (report["model"], report["device"]) == ("cascade", "cpu")
    assert report["seconds"]["Outlining teeth"] > 0
    assert [tooth["number"] for tooth in report["teeth"]] == sorted(meshes) == list(PERMANENT)
    assert report["teeth"][0]["name"] == "Upper right central incisor"
    for tooth in report["teeth"]:
        mesh = meshes[tooth["number"]]
        assert is_closed_genus_zero(mesh)
        assert mesh.volume == pytest.approx(tooth["volume_mm3"], rel=0.03)
        assert np.allclose(mesh.center_mass, tooth["centre_lps_mm"], atol=0.1)
    assert len(Image.open(demo_output_directory / "overview.png").getcolors(1 << 24)) > 1000


def reslice_obliquely(scan):
    rotation = create_affine(Rotation.from_rotvec((0.3, -0.2, 0.4)).as_matrix())
    grid = Grid.from_points(scan.grid.apply_transform(np.linalg.inv(rotation)).corners_mm, 0.45).apply_transform(
        rotation
    )
    return Volume(reslice_volume(scan, grid, scan.voxels.min()), grid.affine)


def pad_to_large_field(scan):
    voxels = np.pad(scan.voxels, ((10, 200), (0, 150), (120, 20)), constant_values=-32768)
    return Volume(voxels, scan.affine @ create_affine(np.eye(3), (-10, 0, -120)))


STORAGE_VARIANTS = {
    "axis order": lambda scan: reorder_axes(scan, [2, 0, 1], (True, False, False)),
    "intensity scale": lambda scan: Volume(scan.voxels.astype(np.float32) * 1e-4 + 3, scan.affine),
    "8 bits": lambda scan: Volume(((scan.voxels + 1500) / 20).clip(0, 255).astype(np.uint8), scan.affine),
    "oblique": reslice_obliquely,
    "padded": pad_to_large_field,
}


@pytest.mark.parametrize("variant", STORAGE_VARIANTS)
def test_storage_variant_gives_same_teeth(variant, demo, demo_result):
    teeth = segment(STORAGE_VARIANTS[variant](demo[0])).teeth
    assert [tooth.number for tooth in teeth] == list(PERMANENT)
    shifts_mm = [np.linalg.norm(a.centre_mm - b.centre_mm) for a, b in zip(teeth, demo_result.teeth, strict=True)]
    # A misplaced grid would move every tooth. An uncertain apex moves one.
    assert np.mean(shifts_mm) < 0.1
    assert max(shifts_mm) < 2 * demo[0].grid.spacing_mm[0]


def test_scan_without_teeth_gives_valid_empty_result(tmp_path, capsys):
    grid = Grid.from_points([(0, 0, 0)], 0.6, 35)
    write_volume(
        Volume(generate_noise(np.random.default_rng(5), grid.shape, 9).numpy(), grid.affine), tmp_path / "noise.nrrd"
    )
    for _ in range(2):
        assert main(["segment", str(tmp_path / "noise.nrrd"), "-o", str(tmp_path / "out")]) == 0
    assert "No teeth were found" in capsys.readouterr().out
    assert json.loads((tmp_path / "out" / "report.json").read_text())["teeth"] == []
    assert not sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / "labels.nii.gz")).any()


def test_demo_command_prints_overview_path(tmp_path):
    command = [sys.executable, "-m", "ToothSegLib", "demo", "-o", tmp_path, "--device", "cpu"]
    process = subprocess.run(command, capture_output=True, text=True, check=True, cwd=find_model("cascade").parents[2])
    assert "Found 32 teeth" in process.stdout
    assert "on the CPU" in process.stdout
    assert str(tmp_path / "overview.png") in process.stdout
    assert process.stderr == ""


def test_scan_and_foreign_labels_are_not_overwritten(demo_path, tmp_path):
    shutil.copy(demo_path, tmp_path / "labels.nii.gz")
    with pytest.raises(ToothSegError, match="overwrite the scan"):
        segment(tmp_path / "labels.nii.gz", tmp_path)
    with pytest.raises(ToothSegError, match="not from ToothSeg"):
        segment(demo_path, tmp_path)
    assert (tmp_path / "labels.nii.gz").read_bytes() == demo_path.read_bytes()
