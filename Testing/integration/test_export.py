"""An export replaces the earlier result, and nothing that a user edited or created."""

import json
import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from sample_results import FORMATS, RESULT, SECOND_RESULT, edit_labels, export_sample, read_files

from ToothSegLib import OverwriteError, ToothSegError, segment
from ToothSegLib.cli.main import main
from ToothSegLib.export import exporter
from ToothSegLib.export.result_directory import ResultDirectory
from ToothSegLib.io.staging import stage_files

USER_CONTENT = b"a user's file"


def test_new_result_replaces_exactly_the_old_one(tmp_path):
    export_sample(RESULT, tmp_path, (*FORMATS, "ply", "gltf"), offset_mm=0.2)
    export_sample(RESULT, tmp_path, case_code="B-2")
    for name in ("stl/guide.stl", "stl/mandible.stl", "teeth.seg.nrrd"):
        (tmp_path / name).write_bytes(USER_CONTENT)
    unrelated = {name: data for name, data in read_files(tmp_path).items() if "B-2_" in name or data == USER_CONTENT}
    export_sample(RESULT.select([11]), tmp_path)
    assert read_files(tmp_path).items() >= unrelated.items()
    expected_names = {"labels.nii.gz", "masks.npz", "report.json", "teeth.csv", "stl/11.stl"}
    assert read_files(tmp_path).keys() - unrelated == expected_names


def test_unrelated_files_listed_in_report_are_not_deleted(tmp_path):
    directory = ResultDirectory(tmp_path / "result")
    export_sample(RESULT, directory.path)
    expected = directory.list_result_files()
    for name in ("result/notes.txt", "labels.nii.gz"):
        (tmp_path / name).write_bytes(USER_CONTENT)
    report = directory.read_report()
    report["files"] |= {"notes.txt": 1, "../labels.nii.gz": 1}
    (directory.path / "report.json").write_text(json.dumps(report))
    export_sample(RESULT, directory.path, overwrite=True)
    assert directory.list_result_files() == expected
    assert (tmp_path / "result/notes.txt").exists()
    assert (tmp_path / "labels.nii.gz").exists()


@pytest.mark.parametrize("name", ["stl/36.stl", "labels.nii.gz", "report.json", "masks.npz"])
def test_foreign_file_with_a_result_name_raises_overwrite_error(name, tmp_path):
    (tmp_path / "stl").mkdir()
    (tmp_path / name).write_bytes(USER_CONTENT)
    with pytest.raises(OverwriteError, match="not from ToothSeg"):
        export_sample(RESULT, tmp_path)
    assert read_files(tmp_path) == {name: USER_CONTENT}


@pytest.mark.parametrize("name", ["stl/11.stl", "labels.nii.gz", "teeth.csv", "teeth.seg.nrrd", "report.json"])
def test_edited_file_is_replaced_only_with_overwrite_regardless_of_mtime(name, tmp_path):
    export_sample(RESULT, tmp_path, (*FORMATS, "seg.nrrd"))
    path = tmp_path / name
    path.write_bytes(path.read_bytes().replace(b"sample", b"edited") if name == "report.json" else USER_CONTENT)
    os.utime(path, (0, 0))
    original_files = read_files(tmp_path)
    with pytest.raises(OverwriteError, match=r"was edited.*--overwrite") as raised:
        export_sample(SECOND_RESULT, tmp_path)
    assert (pickle.loads(pickle.dumps(raised.value)).paths, read_files(tmp_path)) == ((path,), original_files)
    export_sample(SECOND_RESULT, tmp_path, overwrite=True)
    assert original_files[name] not in read_files(tmp_path).values()


def test_edit_during_the_run_is_kept(tmp_path, monkeypatch):
    export_sample(RESULT, tmp_path)
    write_masks = exporter.write_masks

    def edit_while_writing(result, path):
        (tmp_path / "teeth.csv").write_bytes(USER_CONTENT)
        write_masks(result, path)

    monkeypatch.setattr(exporter, "write_masks", edit_while_writing)
    with pytest.raises(OverwriteError):
        export_sample(SECOND_RESULT, tmp_path)
    assert (tmp_path / "teeth.csv").read_bytes() == USER_CONTENT


def test_export_of_corrections_is_protected(tmp_path):
    for _ in range(2):
        export_sample(replace(RESULT, edited=True), tmp_path)
    with pytest.raises(OverwriteError, match="has corrections"):
        export_sample(SECOND_RESULT, tmp_path)


@pytest.mark.parametrize("command", [["segment", "absent.nii"], ["demo"]])
def test_command_refuses_an_edited_result_before_any_work(command, tmp_path, capsys):
    export_sample(RESULT, tmp_path)
    edit_labels(tmp_path / "labels.nii.gz", {47: 0})
    original_files = read_files(tmp_path)
    assert main([*command, "-o", str(tmp_path)]) == 1
    assert "labels.nii.gz was edited" in capsys.readouterr().err
    assert read_files(tmp_path) == original_files


def test_scan_is_never_overwritten(tmp_path):
    (tmp_path / "labels.nii.gz").write_bytes(USER_CONTENT)
    with pytest.raises(ToothSegError, match="would overwrite the scan"):
        segment(tmp_path / "labels.nii.gz", tmp_path, overwrite=True)


def test_staging_replaces_only_unedited_files(tmp_path):
    def write_table(content, **options):
        with stage_files(tmp_path, **options) as staging_directory:
            (staging_directory / "table.csv").write_bytes(content)

    write_table(b"first")
    write_table(b"second")
    (tmp_path / "table.csv").write_bytes(USER_CONTENT)
    with pytest.raises(OverwriteError):
        write_table(b"third")
    write_table(b"third", back_up=True)
    assert read_files(tmp_path, include_hidden=False) == {"table.csv": b"third", "edited-1.table.csv": USER_CONTENT}
    with stage_files(tmp_path, obsolete_names=["table.csv"]):
        pass
    assert not (tmp_path / "table.csv").exists()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["simulate", "--voxel", "3", "--field", "teeth", "-o", "."], "labels/00000.nii.gz"),
        (["pack-anatomy", "source.npz", "-o", "packed"], "packed.npz"),
    ],
)
def test_other_commands_need_overwrite_for_an_edited_file(command, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("source.npz")
    (tmp_path / "labels").mkdir()
    (tmp_path / name).write_bytes(USER_CONTENT)
    assert (main(command), (tmp_path / name).read_bytes()) == (1, USER_CONTENT)
    assert main([*command, "--overwrite"]) == 0
    assert (tmp_path / name).read_bytes() != USER_CONTENT


def test_file_at_the_output_path_is_kept(tmp_path):
    (tmp_path / "result").write_bytes(USER_CONTENT)
    with pytest.raises(ToothSegError, match="Cannot write"):
        export_sample(RESULT, tmp_path / "result")
    assert (tmp_path / "result").read_bytes() == USER_CONTENT


@pytest.mark.parametrize("case_code", ["../up", "a/b", "a\\b", "*", ".hidden", "a:b", "x" * 41, "a\n"])
def test_case_code_is_restricted_to_a_file_name(case_code, tmp_path):
    with pytest.raises(ToothSegError, match="case code"):
        export_sample(RESULT, tmp_path, case_code=case_code)
    assert not read_files(tmp_path)


def test_duplicate_numbers_are_refused(tmp_path):
    with pytest.raises(ToothSegError, match="2 teeth have the FDI number 11"):
        export_sample(replace(RESULT, structures=RESULT.teeth[:1] * 2), tmp_path)
