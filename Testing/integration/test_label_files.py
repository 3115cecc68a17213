"""Label files as editors and other programs save them, exports of a selection, and results without masks."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from meshes import read_stl
from sample_results import GRID, LAYERED_RESULT, RESULT, edit_labels, export_sample, read_files, read_labels
from shapes import create_sphere_mask

from ToothSegLib import Grid, OverwriteError, Structure, Tooth, ToothSegError, Volume, load_result
from ToothSegLib.anatomy.arch import get_reference_positions_mm
from ToothSegLib.api import result as api_result
from ToothSegLib.cli.main import main
from ToothSegLib.export.context import ExportContext
from ToothSegLib.export.exporter import export_result
from ToothSegLib.export.result_directory import ResultDirectory
from ToothSegLib.export.stored_options import ExportOptions
from ToothSegLib.geometry.rasterise import create_label_map
from ToothSegLib.io import transaction
from ToothSegLib.io.images import write_volume

ARCH_NUMBERS = [33, 36, 43, 46]
ARCH_GRID = Grid.from_centre((0, 20, 0), (30, 70, 80), 1)
ARCH_TEETH = [
    Tooth(number, create_sphere_mask(centre_mm, 3))
    for number, centre_mm in zip(ARCH_NUMBERS, get_reference_positions_mm(ARCH_NUMBERS), strict=True)
]


def list_numbers(result):
    return [structure.number for structure in result]


def rewrite_image(path, modify):
    image = sitk.ReadImage(path)
    modify(image)
    sitk.WriteImage(image, path, True)


def test_selection_neither_stores_excluded_masks_nor_reports_missing_teeth(tmp_path):
    LAYERED_RESULT.save(tmp_path, teeth=[47], formats=["html"])
    with np.load(tmp_path / "masks.npz") as archive:
        assert [name for name in archive.files if not name.endswith(".json")] == ["0"]
    assert "not found" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "report.json").read_text())["summary"] == "This is a selection of 1 tooth."


def test_selection_gets_no_dicom_seg_by_default(tmp_path, monkeypatch):
    export_sample(RESULT, tmp_path / "source")
    monkeypatch.setattr(api_result, "read_export_options", lambda _: ExportOptions(("csv", "dicom-seg")))
    load_result(tmp_path / "source").save(tmp_path / "lab", teeth=[47])
    assert read_files(tmp_path / "lab").keys() == {"teeth.csv", "report.json", "masks.npz"}


def test_selection_keeps_the_review_reasons_of_a_child(tmp_path):
    germ = Tooth(11, create_sphere_mask((0, 0, 0), 3))
    primary_teeth = [replace(RESULT[17], number=number) for number in (53, 54, 55, 63, 64, 65)]
    replace(RESULT, structures=(germ, *primary_teeth)).save(tmp_path, teeth=[11], formats=["csv"])
    assert replace(RESULT, structures=(germ,)).to_table()[0]["doubt_code"] == "too_small"
    assert load_result(tmp_path).to_table()[0]["doubt_code"] is None


def test_selection_does_not_replace_its_source(tmp_path):
    export_sample(LAYERED_RESULT, tmp_path / "source")
    (tmp_path / "link").symlink_to("source")
    before = read_files(tmp_path / "source")
    with pytest.raises(OverwriteError, match="5 other structures"):
        load_result(tmp_path / "source").save(tmp_path / "link", teeth=[47])
    assert read_files(tmp_path / "source") == before
    load_result(tmp_path / "source").save(tmp_path / "source", teeth=[47], case_code="lab")
    assert read_files(tmp_path / "source").items() > before.items()


@pytest.mark.parametrize("result", [RESULT, LAYERED_RESULT])
@pytest.mark.parametrize("value", [1, 3])
def test_default_brush_value_among_the_teeth_is_no_bone(result, value, tmp_path):
    export_sample(result, tmp_path)
    rewrite_image(tmp_path / "labels.nii.gz", lambda image: image.SetPixel(2, 2, 2, value))
    loaded = load_result(tmp_path)
    assert [item.volume_mm3 for item in loaded] == [item.volume_mm3 for item in result]
    assert loaded.note.endswith(f"not FDI numbers were left out: {value}.")


@pytest.mark.parametrize(
    ("replacements", "shrink", "pulps"),
    [
        ({11: 12}, None, [112]),
        ({11: 12}, 12, [112]),
        ({11: 0}, None, []),
        ({11: 201}, None, []),
        ({}, 11, [111]),
    ],
)
def test_pulp_follows_its_tooth(replacements, shrink, pulps, tmp_path):
    export_sample(LAYERED_RESULT, tmp_path)
    edit_labels(tmp_path / "labels.nii.gz", replacements, shrink)
    load_result(tmp_path).save(tmp_path)
    assert [item.number for item in load_result(tmp_path) if item.definition.parent] == pulps
    assert [path.name for path in tmp_path.glob("stl/pulp*")] == [f"pulp_{label - 100}.stl" for label in pulps]


@pytest.mark.parametrize("has_masks", [True, False])
@pytest.mark.parametrize(("setter", "value"), [("SetOrigin", (0, 0, 0)), ("SetSpacing", (1, 1, 1))])
def test_label_map_that_lost_its_geometry_is_refused(setter, value, has_masks, tmp_path):
    export_sample(RESULT, tmp_path)
    if not has_masks:
        (tmp_path / "masks.npz").unlink()
    rewrite_image(tmp_path / "labels.nii.gz", lambda image: getattr(image, setter)(value))
    with pytest.raises(ToothSegError, match="original origin, directions and voxel size"):
        load_result(tmp_path)


def test_mirrored_label_map_is_refused_until_it_is_flipped(tmp_path, capsys):
    mirrored = create_label_map(ARCH_TEETH, ARCH_GRID).apply_transform(np.diag([-1, 1, 1, 1]))
    write_volume(mirrored, tmp_path / "labels.nii.gz")
    arguments = ["export", str(tmp_path / "labels.nii.gz"), "-o", str(tmp_path), "--formats", "stl", "nifti"]
    assert main(arguments) == 1
    assert "quadrant 1 is on the patient's left" in capsys.readouterr().err
    assert main([*arguments, "--flip", "x"]) == 0
    assert read_stl(tmp_path / "stl/36.stl").center_mass == pytest.approx(ARCH_TEETH[1].centre_mm, abs=0.3)
    with pytest.raises(ToothSegError, match="complete result"):
        load_result(tmp_path, flip="x")


def test_exchanged_canals_are_omitted_by_default_and_refused_in_a_scheme(tmp_path):
    canals = [Structure(3, create_sphere_mask((-25, 30, -10), 2)), Structure(4, create_sphere_mask((25, 30, -10), 2))]
    write_volume(create_label_map([*ARCH_TEETH, *canals], ARCH_GRID), tmp_path / "foreign.nrrd")
    assert list_numbers(load_result(tmp_path / "foreign.nrrd")) == ARCH_NUMBERS
    with pytest.raises(ToothSegError, match="left mandibular canal, is on the patient's right"):
        load_result(tmp_path / "foreign.nrrd", scheme="toothfairy")


def test_segment_that_is_only_renamed_to_another_number_is_refused(tmp_path):
    export_sample(RESULT, tmp_path, ["seg.nrrd"])
    rewrite_image(tmp_path / "teeth.seg.nrrd", lambda image: image.SetMetaData("Segment1_Name", "17, to extract"))
    assert list_numbers(load_result(tmp_path)) == [11, 17, 47]
    rewrite_image(tmp_path / "teeth.seg.nrrd", lambda image: image.SetMetaData("Segment1_Name", "18"))
    with pytest.raises(ToothSegError, match="tooth 17 is named 18"):
        load_result(tmp_path)


def test_untagged_segment_is_reported(tmp_path):
    export_sample(RESULT, tmp_path, ["seg.nrrd"])
    rewrite_image(tmp_path / "teeth.seg.nrrd", lambda image: image.SetMetaData("Segment1_Tags", "Status:new|"))
    assert load_result(tmp_path).note.endswith("were left out: 1.")


def test_result_without_masks_keeps_the_shapes_of_its_meshes(tmp_path):
    export_sample(replace(RESULT, grid=Grid.from_centre(GRID.centre_mm, (26, 26, 26), 1)), tmp_path)
    (tmp_path / "masks.npz").unlink()
    volumes_mm3 = {number: read_stl(tmp_path / f"stl/{number}.stl").volume for number in (11, 17, 47)}
    edit_labels(tmp_path / "labels.nii.gz", {47: 46}, shrink=17)
    loaded = load_result(tmp_path)
    assert np.array_equal(sitk.GetArrayFromImage(loaded.to_label_image()), read_labels(tmp_path / "labels.nii.gz"))
    assert (loaded[46].cut, loaded[46].confidence) == (True, 1)
    loaded.save(tmp_path)
    for number, old_number in ((11, 11), (46, 47)):
        assert read_stl(tmp_path / f"stl/{number}.stl").volume == pytest.approx(volumes_mm3[old_number], rel=0.02)
    assert loaded[17].volume_mm3 == pytest.approx(volumes_mm3[17] * 2 / 3, rel=0.1)


def test_unchanged_result_without_masks_keeps_its_image_of_the_scan(tmp_path):
    scan = Volume(np.random.default_rng(0).integers(0, 3000, GRID.shape, np.int16), GRID.affine)
    export_result(ExportContext(RESULT, scan), ResultDirectory(tmp_path / "source"), ["nifti", "png"])
    (tmp_path / "source/masks.npz").unlink()
    overview = (tmp_path / "source/overview.png").read_bytes()
    for teeth, is_copied in ((None, True), ([11], False)):
        load_result(tmp_path / "source").save(tmp_path / "out", teeth=teeth)
        assert ((tmp_path / "out/overview.png").read_bytes() == overview) == is_copied


def test_loading_a_lone_file_does_not_modify_its_directory(tmp_path):
    write_volume(create_label_map(ARCH_TEETH, ARCH_GRID), tmp_path / "foreign.nrrd")
    os.utime(tmp_path, (0, 0))
    load_result(tmp_path / "foreign.nrrd")
    assert tmp_path.stat().st_mtime == 0


def test_result_loads_where_no_lock_file_can_be_created(tmp_path, monkeypatch):
    def raise_permission_error(_):
        raise PermissionError

    export_sample(RESULT, tmp_path)
    monkeypatch.setattr(transaction, "lock_directory", raise_permission_error)
    assert list_numbers(load_result(tmp_path)) == [11, 17, 47]
