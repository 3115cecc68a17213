"""Scans whose headers contradict their teeth."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_files import create_plain_multi_frame, save_datasets
from hypothesis import given
from hypothesis import strategies as st
from meshes import read_stls

from ToothSegLib import HeaderError, ToothSegError, Volume, segment
from ToothSegLib.cli.main import main
from ToothSegLib.core.header import apply_axes, apply_spacing, reverse_axes
from ToothSegLib.io.images import write_volume
from ToothSegLib.results.dentition import Dentition
from ToothSegLib.results.header_validation import validate_header

AXES_CODES = st.tuples(*map(st.sampled_from, ("LR", "PA", "SI"))).flatmap(st.permutations).map("".join)
SMALL_SCAN = Volume(np.zeros((4, 5, 6)), np.diag([1.0, 2, 3, 1]))


@given(AXES_CODES, st.sampled_from(["P", "S", "PS", "LS"]))
def test_suggested_axes_compose_with_given_axes(axes, letters):
    in_two_steps = apply_axes(apply_axes(SMALL_SCAN, axes), reverse_axes("LPS", letters))
    assert np.allclose(apply_axes(SMALL_SCAN, reverse_axes(axes, letters)).affine, in_two_steps.affine)


@pytest.mark.parametrize("options", [{"axes": "LRS"}, {"axes": "xyz"}, {"spacing": 0}, {"spacing": (1, 2)}])
def test_invalid_correction_is_refused(options):
    with pytest.raises(ToothSegError, match=r"three"):
        segment(SMALL_SCAN, **options)


def test_correct_scan_has_typical_statistics(demo_result):
    dentition = Dentition(demo_result.teeth)
    assert dentition.opens_backwards
    assert not dentition.opens_forwards
    assert abs(dentition.inversion_score) < 0.2
    assert (dentition.width_ratio, dentition.length_ratio, dentition.width_mm / 55) == pytest.approx(
        (1, 1, 1), abs=0.15
    )


@pytest.mark.parametrize(("stored_axes", "expected_axes"), [("RAS", ("LAS", "RAS")), ("LAI", ("LAI", "RAI"))])
def test_flipped_scan_is_refused(stored_axes, expected_axes, demo):
    with pytest.raises(HeaderError, match="back to front") as error:
        segment(apply_axes(demo[0], stored_axes))
    assert error.value.axes == expected_axes


@pytest.mark.parametrize("factor", [2.5, (1, 1, 2.5)])
def test_impossible_voxel_size_is_refused(factor, demo):
    with pytest.raises(HeaderError, match=r"voxel size is wrong.*--spacing"):
        segment(apply_spacing(demo[0], demo[0].grid.spacing_mm * factor))


def test_correction_moves_meshes_and_keeps_label_map_on_stored_grid(demo, demo_result, tmp_path, capsys):
    write_volume(apply_spacing(apply_axes(demo[0], "LPI"), 1), scan := tmp_path / "scan.nii")
    command = ["segment", str(scan), "-o", str(tmp_path / "out"), "--spacing", str(demo[0].grid.spacing_mm[0])]
    assert main(command) == 1
    assert "upside down, so add --axes LPI" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert main([*command, "--axes", "LPI"]) == 0
    meshes = read_stls(tmp_path / "out")
    labels = sitk.ReadImage(tmp_path / "out" / "labels.nii.gz")
    for tooth in demo_result.teeth:
        assert np.allclose(meshes[tooth.number].center_mass, tooth.centre_mm, atol=0.3)
    assert labels.IsSameImageGeometryAs(sitk.ReadImage(scan))
    assert (sitk.GetArrayFromImage(labels) == demo[1].voxels)[demo[1].voxels > 0].mean() > 0.9
    assert json.loads((tmp_path / "out" / "report.json").read_text())["header_corrected"]


@pytest.mark.parametrize("is_reversed", [False, True])
def test_teeth_decide_the_direction_of_frames_without_positions(is_reversed, demo, demo_result, tmp_path):
    stored = Volume(demo[0].voxels[:: -1 if is_reversed else 1].astype(np.int16), demo[0].affine)
    (path,) = save_datasets(
        [create_plain_multi_frame(stored, SpacingBetweenSlices=round(stored.grid.spacing_mm[0], 6))], tmp_path
    )
    if is_reversed:
        with pytest.raises(ToothSegError, match=r"does not record.*run downwards, so add --axes LPI\.$"):
            segment(path)
    result = segment(path, axes="LPI" if is_reversed else None)
    assert [tooth.number for tooth in result.teeth] == [tooth.number for tooth in demo_result.teeth]
    assert result.teeth[0].centre_mm[:2] == pytest.approx(demo_result.teeth[0].centre_mm[:2], abs=0.3)


@pytest.mark.parametrize(
    ("direction", "numbers", "message"),
    [
        ((0, 0, 1), (14, 15, 16, 17, 44, 45, 46, 47), "--axes LPS if they run upwards, or --axes LPI"),
        ((0, 0, -1), (), "--axes LPS if they run downwards, or --axes LPI"),
        ((0, 1, 0), (11, 12, 21, 22), "--axes LPS if they run from front to back, or --axes LAS"),
        ((-0.9, 0, 0.4), range(11, 49), "--axes LPS if they run from left to right, or --axes RPS"),
    ],
)
def test_assumed_direction_is_refused_if_teeth_do_not_decide(direction, numbers, message, demo, demo_result):
    teeth = [tooth for tooth in demo_result.teeth if tooth.number in numbers]
    with pytest.raises(ToothSegError, match=f"do not decide.*{message}"):
        validate_header(demo[0], teeth, lambda _: teeth, "LPS", np.array(direction))


def test_arch_decides_an_assumed_anteroposterior_direction(demo, demo_result):
    validate_header(demo[0], demo_result.teeth, None, "LPS", np.array([0, 1, 0]))
    reflected = [replace(tooth, mask=tooth.mask.apply_transform(np.diag([1, -1, 1, 1]))) for tooth in demo_result.teeth]
    with pytest.raises(ToothSegError, match=r"from back to front, so add --axes LAS\.$"):
        validate_header(demo[0], reflected, None, "LPS", np.array([0, 1, 0]))
