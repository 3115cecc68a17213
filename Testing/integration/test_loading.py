"""Loading results and label files, exporting them again, and the public `Result`."""

import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from meshes import read_stl
from sample_results import FORMATS, GRID, LAYERED_RESULT, RESULT, edit_labels, export_sample, read_files, read_labels
from shapes import create_sphere_mask

from ToothSegLib import Grid, OverwriteError, ToothSegError, Volume, load_result
from ToothSegLib.cli.main import main
from ToothSegLib.core.volume import create_affine
from ToothSegLib.io.images import write_volume
from ToothSegLib.io.slicer_segments import read_segmentation
from ToothSegLib.results.structure import BoundaryQuality

LABEL_FORMATS = (*FORMATS, "seg.nrrd")
LABEL_FILES = ["labels.nii.gz", "teeth.seg.nrrd"]
CORRECTED_RESULT = replace(RESULT, stored_affine=create_affine(np.diag([2, 2, -2]), 5) @ GRID.affine)
RESULTS = {"plain": RESULT, "layered": LAYERED_RESULT, "corrected": CORRECTED_RESULT}


def run_export(source, output_directory, *options):
    return main(["export", str(source), "-o", str(output_directory), *map(str, options)])


def list_numbers(result):
    return [structure.number for structure in result]


def write_scan(path, grid=GRID):
    write_volume(Volume(np.random.default_rng(0).integers(0, 3000, grid.shape, np.int16), grid.affine), path)
    return path


@pytest.mark.parametrize("result", [*RESULTS.values(), RESULT.select([47]), RESULT.select([])])
def test_export_of_a_loaded_result_gives_the_same_files(result, tmp_path):
    scan = write_scan(tmp_path / "scan.nrrd", result.stored_grid)
    formats = [*LABEL_FORMATS, "png", "html", "obj", "ply", "gltf"]
    result.save(tmp_path / "first", formats=formats, scan=scan, offset_mm=0.1, case_code="A17")
    expected = read_files(tmp_path / "first")
    for name in ("second", "first"):
        assert run_export(tmp_path / "first", tmp_path / name) == 0
        assert read_files(tmp_path / name) == expected


def test_segmented_result_round_trips(demo_result, demo_output_directory, tmp_path):
    load_result(demo_output_directory).save(tmp_path / "loaded")
    assert read_files(tmp_path / "loaded") == read_files(demo_output_directory)
    pickle.loads(pickle.dumps(demo_result)).save(tmp_path / "saved")
    assert read_files(tmp_path / "saved") | {"report.json": 0} == read_files(demo_output_directory) | {"report.json": 0}


@pytest.mark.parametrize("kind", RESULTS)
@pytest.mark.parametrize("name", LABEL_FILES)
def test_edit_updates_only_the_changed_structures_and_is_kept(name, kind, tmp_path):
    export_sample(RESULTS[kind], tmp_path, (*LABEL_FORMATS, "html"))
    before = read_files(tmp_path)
    edit_labels(tmp_path / name, {47: 0}, shrink=17)
    edited_content = (tmp_path / name).read_bytes()
    for options in ([], [], ["--overwrite"]):
        assert run_export(tmp_path, tmp_path, *options) == 0
        after = read_files(tmp_path)
        assert (after[name], after["stl/11.stl"]) == (edited_content, before["stl/11.stl"])
        assert before.keys() - after.keys() == {"stl/47.stl"}
        assert after.keys() <= before.keys()
    report = json.loads(after["report.json"])
    assert [(row["number"], row["confidence"]) for row in report["teeth"]] == [(11, 0.912), (17, 0.6)]
    assert report["teeth"][1]["volume_mm3"] == pytest.approx(RESULT[17].volume_mm3 * 2 / 3, rel=0.08)
    assert read_stl(tmp_path / "stl/17.stl").center_mass == pytest.approx(RESULT[17].centre_mm, abs=1)
    assert (report["edited"], report["header_corrected"]) == (True, kind == "corrected")
    assert b"\n47," not in after["teeth.csv"]
    assert b"<td>47</td>" in before["report.html"]
    assert b"<td>47</td>" not in after["report.html"]
    assert all(47 not in read_labels(tmp_path / label_name) for label_name in LABEL_FILES)
    with pytest.raises(OverwriteError):
        export_sample(RESULT, tmp_path)


@settings(max_examples=10)
@given(st.permutations([11, 17, 47, 18, 91, 201]), st.sampled_from(["LPS", "RAS", "SAL"]))
def test_renumbering_keeps_the_occupancy_masks_in_any_axis_order(tmp_path_factory, numbers, orientation):
    directory = tmp_path_factory.mktemp("renumbered")
    export_sample(RESULT, directory, ["nifti"])
    path = directory / "labels.nii.gz"
    mapping = dict(zip(list_numbers(RESULT), numbers, strict=False))
    sitk.WriteImage(sitk.DICOMOrient(sitk.ChangeLabel(sitk.ReadImage(path), mapping), orientation), path)
    loaded = load_result(directory)
    assert list_numbers(loaded) == sorted(mapping.values())
    for old_number, new_number in mapping.items():
        assert np.array_equal(loaded[new_number].mask.voxels, RESULT[old_number].mask.voxels)
        assert loaded[new_number].cut == RESULT[old_number].cut
        assert loaded[new_number].confidence == (RESULT[old_number].confidence if old_number == new_number else 1)


def test_successive_edits_in_two_files_are_merged_and_none_is_lost(tmp_path):
    export_sample(RESULT, tmp_path, LABEL_FORMATS)
    file_bytes = []
    for name, number in zip([*LABEL_FILES, LABEL_FILES[0]], (17, 11, 47), strict=True):
        edit_labels(tmp_path / name, shrink=number)
        file_bytes.append((tmp_path / name).read_bytes())
        assert run_export(tmp_path, tmp_path) == 0
    assert set(file_bytes) <= set(read_files(tmp_path).values())
    for tooth in load_result(tmp_path):
        assert tooth.volume_mm3 == pytest.approx(RESULT[tooth.number].volume_mm3 * 2 / 3, rel=0.08)


def test_conflicting_edits_are_refused_until_one_file_is_chosen(tmp_path):
    export_sample(RESULT, tmp_path, LABEL_FORMATS)
    edit_labels(tmp_path / "labels.nii.gz", {17: 0})
    edit_labels(tmp_path / "teeth.seg.nrrd", shrink=17)
    with pytest.raises(ToothSegError, match="change 17 in different ways"):
        load_result(tmp_path)
    chosen = load_result(tmp_path / "labels.nii.gz")
    assert list_numbers(chosen) == [11, 47]
    with pytest.raises(OverwriteError, match=r"teeth\.seg\.nrrd was edited"):
        chosen.save(tmp_path)


def test_edit_between_loading_and_saving_is_kept(tmp_path):
    export_sample(RESULT, tmp_path)
    loaded = load_result(tmp_path)
    edit_labels(tmp_path / "labels.nii.gz", {17: 0})
    with pytest.raises(OverwriteError):
        loaded.save(tmp_path)


@pytest.mark.parametrize("kind", RESULTS)
def test_lone_segmentation_keeps_flags_layers_and_header_correction(kind, tmp_path):
    expected = RESULTS[kind]
    export_sample(expected, tmp_path / "result", ["seg.nrrd"])
    loaded = load_result(shutil.copy(tmp_path / "result/teeth.seg.nrrd", tmp_path / "copy.seg.nrrd"))
    assert (list_numbers(loaded), loaded.note, loaded.model_digest) == (
        list_numbers(expected),
        RESULT.note,
        RESULT.model_digest,
    )
    assert np.array_equal(loaded.stored_grid.affine, expected.stored_grid.affine)
    assert (loaded[11].confidence, loaded[11].boundary_quality) == (0.9123, BoundaryQuality.UNCERTAIN)
    for structure in expected:
        assert loaded[structure.number].cut == structure.cut
        assert loaded[structure.number].mask.grid.spacing_mm == pytest.approx([0.25] * 3)
        assert loaded[structure.number].centre_mm == pytest.approx(structure.centre_mm, abs=0.05)


@pytest.mark.parametrize(("options", "bones"), [([], []), (["--scheme", "fdi"], [1])])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_foreign_label_map_is_exported_in_place_and_kept(dtype, options, bones, tmp_path, capsys):
    labels = np.zeros(GRID.shape, dtype)
    labels[:8, 5:12, 5:12] = 36
    labels[20:30, 5:12, 5:12] = 11
    labels[23:27, 7:10, 7:10] = 111
    labels[30:40, 20:30, 20:30] = 1
    labels[10:12, 30:32, 30:32] = 233
    write_volume(Volume(labels, GRID.affine), tmp_path / "labels.nii.gz")
    content = (tmp_path / "labels.nii.gz").read_bytes()
    assert run_export(tmp_path / "labels.nii.gz", tmp_path, *options) == 0
    loaded = load_result(tmp_path)
    assert (list_numbers(loaded), loaded[36].cut, loaded[11].cut) == ([*bones, 11, 36, 111], True, False)
    assert ("left out: 1." in capsys.readouterr().out) == (not bones)
    assert loaded[11].volume_mm3 == pytest.approx(10 * 7 * 7 * GRID.voxel_mm3)
    assert (tmp_path / "labels.nii.gz").read_bytes() == content


def test_binary_mask_between_the_segment_voxels_keeps_its_volume(tmp_path):
    # Every boundary of a 0.5 mm grid through the origin lies on voxel centres of the 0.25 mm grid.
    grid = Grid.from_centre(0, (41, 41, 41), 0.5)
    write_volume(
        Volume((create_sphere_mask(grid=grid).voxels > 127) * np.uint8(11), grid.affine), tmp_path / "sphere.nii.gz"
    )
    source = load_result(tmp_path / "sphere.nii.gz")
    source.save(tmp_path / "result", formats=["seg.nrrd"])
    (tooth,) = read_segmentation(tmp_path / "result/teeth.seg.nrrd").structures
    assert tooth.volume_mm3 == pytest.approx(source[11].volume_mm3, rel=0.02)


@pytest.mark.parametrize(("value", "message"), [(1, "none of its values"), (9, "no label 9"), (11.5, "no label 11.5")])
def test_map_without_fdi_numbers_is_refused(value, message, tmp_path):
    write_volume(Volume(np.full(GRID.shape, value, np.float32), GRID.affine), tmp_path / "mask.nrrd")
    with pytest.raises(ToothSegError, match=message):
        load_result(tmp_path / "mask.nrrd")


def test_damaged_masks_are_named_and_the_label_map_still_loads(tmp_path):
    export_sample(CORRECTED_RESULT, tmp_path)
    (tmp_path / "masks.npz").write_bytes((tmp_path / "masks.npz").read_bytes()[:500])
    with pytest.raises(ToothSegError, match=r"masks\.npz is damaged"):
        load_result(tmp_path)
    (tmp_path / "masks.npz").unlink()
    assert load_result(tmp_path)[47].centre_mm == pytest.approx(RESULT[47].centre_mm, abs=0.1)


def test_export_options_select_teeth_and_name_files(tmp_path, capsys):
    export_sample(LAYERED_RESULT, tmp_path / "source")
    options = ["--teeth", "11,mandible", "--offset", 0.3, "--case-code", "A17", "--formats", "stl"]
    assert run_export(tmp_path / "source", tmp_path / "lab", *options) == 0
    names = {path.name for path in (tmp_path / "lab/stl").iterdir()}
    assert names == {"A17_11+0.3mm.stl", "A17_pulp_11+0.3mm.stl", "A17_mandible+0.3mm.stl"}
    assert read_stl(tmp_path / "lab/stl/A17_11+0.3mm.stl").extents == pytest.approx([6.6] * 3, abs=0.15)
    mismatched_scan = write_scan(tmp_path / "other.nrrd", GRID.apply_transform(create_affine(np.eye(3), 1)))
    for arguments, message in [
        (["--teeth", 12], "no tooth or structure 12"),
        (["--offset", -1], "from 0 to 5 mm"),
        (["--formats", "dicom-seg"], "DICOM files"),
        (["--scan", mismatched_scan], "not its scan"),
    ]:
        assert run_export(tmp_path / "source", tmp_path / "refused", *arguments) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "refused").exists()


def test_result_is_usable_in_a_notebook():
    result = LAYERED_RESULT
    assert repr(result) == "<Result of sample: 3 teeth, other structures: 3>"
    assert (result[17].number, 17 in result, 18 in result) == (17, True, False)
    assert [row["doubt_code"] for row in result.to_table()][1] == "uncertain_number"
    assert set(np.unique(sitk.GetArrayFromImage(result.to_label_image()))) == {0, 11, 17, 47}
    assert set(np.unique(sitk.GetArrayFromImage(result.to_label_image("jaws")))) == {0, 1, 3}
    assert result.to_meshes()[17].points_mm.mean(0) == pytest.approx(result[17].centre_mm, abs=0.1)
    assert np.ptp(np.asarray(result.draw_overview())) > 100


def test_loading_and_exporting_need_no_pytorch(tmp_path):
    export_sample(RESULT, tmp_path)
    edit_labels(tmp_path / "labels.nii.gz", shrink=17)
    program = "import sys, ToothSegLib\nToothSegLib.load_result(sys.argv[1]).save(sys.argv[1])\n"
    program += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=Path(__file__).parents[2], check=True)


def test_segmentation_with_a_wrong_checksum_is_refused(tmp_path):
    export_sample(RESULT, tmp_path / "result", ["seg.nrrd"])
    content = bytearray((tmp_path / "result/teeth.seg.nrrd").read_bytes())
    # A gzip stream ends with its CRC-32 and its length, of four bytes each.
    content[-5] ^= 0xFF
    (tmp_path / "copy.seg.nrrd").write_bytes(content)
    with pytest.raises(ToothSegError, match="checksum"):
        load_result(tmp_path / "copy.seg.nrrd")
