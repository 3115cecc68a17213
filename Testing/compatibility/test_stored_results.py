"""Results that earlier releases stored, and the names that every later release must keep.

The files in `results` were written by each release's own exporter, from three simulated spheres.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from sample_results import LAYERED_RESULT, SECOND_RESULT, edit_labels, export_sample, read_files

from ToothSegLib import OverwriteError, ToothSegError, load_result
from ToothSegLib.batch.case_results import DONE, EDITED, FAILED, PENDING, CaseResult
from ToothSegLib.export.formats import FORMATS
from ToothSegLib.io.tables import get_column_names
from ToothSegLib.results.review import ReviewReason

RESULTS = Path(__file__).parent / "results"
RELEASES = ["0.1.0", "0.2.0", "0.3.0"]
# FDI number: the LPS centre in mm, the confidence, and whether the tooth is cut.
EXPECTED_TEETH = {
    11: ((-3.5, -2.8, 4.2), 0.9, False),
    21: ((3.5, -1.4, 2.8), 0.6, False),
    36: ((2.1, 4.2, -3.5), 0.8, True),
}


def copy_result(name, tmp_path):
    return shutil.copytree(RESULTS / name, tmp_path / name, copy_function=shutil.copy)


@pytest.mark.parametrize("name", [*RELEASES, "0.3.0-case-code", "0.3.0-corrected"])
def test_stored_result_loads_and_is_migrated_in_place(name, tmp_path):
    directory = copy_result(name, tmp_path)
    old_names = read_files(directory).keys()
    load_result(directory).save(directory)
    assert [name.removeprefix("A17_") for name in read_files(directory).keys() ^ old_names] == ["masks.npz"]
    result = load_result(directory)
    assert (result.model, result.version, result.edited) == ("cascade", None, False)
    assert (result.stored_affine is not None) == name.endswith("corrected")
    assert result.grid.spacing_mm == pytest.approx([0.35] * 3, rel=0.01)
    assert [tooth.number for tooth in result.teeth] == list(EXPECTED_TEETH)
    for tooth in result.teeth:
        centre_mm, confidence, is_cut = EXPECTED_TEETH[tooth.number]
        assert tooth.centre_mm == pytest.approx(centre_mm, abs=0.1)
        assert (tooth.confidence, tooth.cut) == (confidence, is_cut)


@pytest.mark.parametrize("release", RELEASES)
def test_stored_result_is_replaced_completely(release, tmp_path):
    directory = copy_result(release, tmp_path)
    export_sample(SECOND_RESULT, directory, ["html"])
    assert read_files(directory).keys() == {"report.json", "report.html", "masks.npz"}


@pytest.mark.parametrize("release", RELEASES)
def test_edited_stored_result_is_protected_and_loads_with_the_edit(release, tmp_path):
    directory = copy_result(release, tmp_path)
    edit_labels(directory / "labels.nii.gz", shrink=21)
    os.utime(directory / "labels.nii.gz", (0, 0))
    content = (directory / "labels.nii.gz").read_bytes()
    with pytest.raises(OverwriteError, match=r"labels\.nii\.gz was edited"):
        export_sample(SECOND_RESULT, directory)
    load_result(directory).save(directory)
    result = load_result(directory)
    assert result[21].volume_mm3 == pytest.approx(result[11].volume_mm3 * 2 / 3, rel=0.02)
    assert (directory / "labels.nii.gz").read_bytes() == content


@pytest.mark.parametrize("release", RELEASES)
def test_stored_export_from_the_panel_is_protected(release, tmp_path):
    directory = copy_result(release, tmp_path)
    report = json.loads((directory / "report.json").read_text())
    del report["seconds"]["Reading the scan"]
    (directory / "report.json").write_text(json.dumps(report))
    with pytest.raises(OverwriteError, match="corrections"):
        export_sample(SECOND_RESULT, directory)
    load_result(directory).save(directory)
    assert load_result(directory).edited


def test_newer_report_is_neither_read_nor_replaced(tmp_path):
    (tmp_path / "report.json").write_text(json.dumps({"software": "ToothSeg", "format_version": 3}))
    with pytest.raises(ToothSegError, match="newer version"):
        load_result(tmp_path)
    with pytest.raises(ToothSegError, match="newer version"):
        export_sample(SECOND_RESULT, tmp_path)


@pytest.fixture(scope="module")
def current_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("current")
    export_sample(LAYERED_RESULT.select([1, 11]), directory, [name for name in FORMATS if name != "dicom-seg"])
    return directory


def test_file_and_format_names(current_result):
    assert " ".join(FORMATS) == "stl nifti csv png html seg.nrrd dicom-seg obj ply gltf"
    meshes = {f"{kind}/{stem}.{kind}" for kind in ("stl", "obj", "ply") for stem in ("11", "mandible", "pulp_11")}
    assert read_files(current_result).keys() - meshes == {
        *("report.json", "masks.npz", "labels.nii.gz", "jaws.nii.gz", "pulp.nii.gz", "teeth.csv"),
        *("overview.png", "report.html", "teeth.seg.nrrd", "teeth.glb"),
    }
    assert meshes <= read_files(current_result).keys()


def test_csv_headers_and_statuses(current_result):
    assert (current_result / "teeth.csv").read_text().startswith("number,name,volume_mm3,length_mm,doubt,cut\n")
    header = ",".join(get_column_names(CaseResult).values())
    assert header == "scan,result,status,teeth,implants,doubtful,numbers,seconds,message"
    assert (DONE, EDITED, FAILED, PENDING) == ("done", "edited", "failed", "waiting")


def test_report_fields(current_result):
    report = json.loads((current_result / "report.json").read_text())
    assert (report["software"], report["format_version"]) == ("ToothSeg", 2)
    assert report.keys() == {
        *("software", "format_version", "summary", "model", "device", "seconds", "note", "header_corrected"),
        *("stl_offset_mm", "files", "fingerprint", "teeth", "version", "export_version", "model_digest", "edited"),
        *("voxel_size_mm", "grid", "structures", "formats", "edited_files", "checksum"),
    }
    assert report["grid"].keys() == {"shape", "affine", "stored_affine"}
    common = {"number", "name", "confidence", "volume_mm3", "centre_lps_mm", "cut_by_scan_edge"}
    assert report["teeth"][0].keys() == {*common, "length_mm", "doubt", "doubt_code", "checked"}
    assert report["structures"][0].keys() == {*common, "key", "kind", "layer", "parent"}
    assert {reason.code for reason in ReviewReason} >= {
        *("supernumerary", "uncertain_implant", "uncertain_number", "duplicate_number", "too_large", "too_long"),
        *("too_small", "uncertain_boundary", "metal_artefact"),
    }


def test_mask_archive_members(current_result):
    with np.load(current_result / "masks.npz") as archive:
        assert archive.files == ["structures.json", "excluded.json", "0", "1", "2"]
        entry = json.loads(archive["structures.json"])[0]
    assert entry.keys() == {"number", "affine", "confidence", "cut", "checked", "outline"}


def test_segment_tags(current_result):
    image = sitk.ReadImage(current_result / "teeth.seg.nrrd")
    assert [image.GetMetaData(f"Segment{index}_ID") for index in range(3)] == ["mandible", "Tooth_11", "pulp_11"]
    assert image.GetMetaData("Segment1_Tags") == (
        "ToothSeg.Format:1|ToothSeg.FDI:11|ToothSeg.Confidence:0.9123|ToothSeg.Cut:0|ToothSeg.Outline:hazy|"
        "ToothSeg.Checked:0|ToothSeg.Notation:FDI|TerminologyEntry:Segmentation category and type - ToothSeg"
        "~SCT^123037004^Anatomical Structure~SCT^422653006^Upper right central incisor~^^"
        "~Anatomic codes - DICOM master list~^^~^^|"
    )
    assert image.GetMetaData("Segment2_Tags").startswith("ToothSeg.Format:2|ToothSeg.Label:111|")
