"""Finding the cases of a batch."""

import os
import shutil

import numpy as np
import pytest
from dicom_files import create_series, save_datasets

from ToothSegLib import Volume
from ToothSegLib.batch.cohort import list_cases
from ToothSegLib.io.images import write_volume
from ToothSegLib.io.scans import read_scan

SCAN = Volume(np.random.default_rng(0).integers(-1000, 3000, (9, 9, 9), np.int16), np.eye(4)[[2, 1, 0, 3]])


@pytest.fixture
def root(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


def write_scan(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_volume(SCAN, path)
    return path


def create_study(study_uid):
    datasets = create_series(SCAN)
    for dataset in datasets:
        dataset.StudyInstanceUID = study_uid
    return datasets


def list_names(root):
    cases = list_cases(root, root.parent / "out")
    assert all(case.output_directory == root.parent / "out" / case.result_name for case in cases)
    return {case.scan_name: case.result_name for case in cases}


def test_patient_visit_tree_gives_one_case_per_scan(root):
    for name in ("P1/T1/scan.nii.gz", "P1/T2/scan.nii.gz", "P1/T2/labels.nii.gz", "P2/before.nrrd", "P2/after.mhd"):
        write_scan(root / name)
    save_datasets(create_study("1.1"), root / "P3/T1/DICOM")
    save_datasets(create_study("1.2"), root / "P3/T2/DICOM")
    shutil.make_archive(root / "P3/T3/export", "zip", root / "P3/T1")
    (root / "P3/photos").mkdir()
    assert list_names(root) == {
        "P1/T1": "P1/T1",
        "P1/T2": "P1/T2",
        "P2/after.mhd": "P2/after",
        "P2/before.nrrd": "P2/before",
        "P3/T1": "P3/T1",
        "P3/T2": "P3/T2",
        "P3/T3/export.zip": "P3/T3",
    }
    for case in list_cases(root, root.parent / "out"):
        assert np.array_equal(read_scan(case.scan).voxels, SCAN.voxels)


def test_directory_with_one_scan_or_study_stays_one_case(root):
    write_scan(root / "single/T1/scan.nii.gz")
    save_datasets(create_study("1.1"), root / "export/study/series1")
    save_datasets(create_study("1.1"), root / "export/study/series2")
    write_scan(root / "export/converted.nii")
    save_datasets(create_study("1.2"), root / "disc/A")
    save_datasets(create_study("1.3"), root / "disc/B")
    (root / "disc/DICOMDIR").touch()
    assert list_names(root) == {name: name for name in ("single", "export", "disc")}


def test_zipped_visit_beside_an_extracted_one_gets_a_case_unless_it_is_a_copy(root, tmp_path):
    save_datasets(create_study("1.1"), root / "P1/T1")
    shutil.make_archive(root / "P1/T1 copy", "zip", root / "P1/T1")
    assert list_names(root) == {"P1": "P1"}
    save_datasets(create_study("1.2"), tmp_path / "T2")
    shutil.make_archive(root / "P1/T2", "zip", tmp_path / "T2")
    assert list_names(root) == {"P1/T1": "P1/T1", "P1/T2.zip": "P1/T2"}


def test_linked_visits_get_cases_and_cycles_are_skipped(root, tmp_path):
    write_scan(root / "P1/T1/scan.nii.gz")
    save_datasets(create_study("1.1"), tmp_path / "store/visit")
    (root / "P2").mkdir()
    for name in ("P1/T2", "P2/T1"):
        (root / name).symlink_to(tmp_path / "store/visit")
    (root / "P1/all").symlink_to(root)
    assert list_names(root) == {name: name for name in ("P1/T1", "P1/T2", "P2/T1")}
    for case in list_cases(root, root.parent / "out"):
        assert np.array_equal(read_scan(case.scan).voxels, SCAN.voxels)


def test_series_in_two_directories_is_never_divided(root):
    datasets = create_study("1.1")
    save_datasets(datasets, root / "P1/a")
    save_datasets(datasets, root / "P1/b")
    save_datasets(create_study("1.2"), root / "P1/c")
    assert list_names(root) == {"P1": "P1"}


def test_visit_with_only_empty_files_gets_a_case(root):
    save_datasets(create_study("1.1"), root / "P1/T1")
    (root / "P1/T2").mkdir()
    for index in range(9):
        (root / f"P1/T2/{index}.dcm").touch()
    assert list(list_names(root)) == ["P1/T1", "P1/T2"]


def test_visit_without_read_permission_gets_a_case_that_reports_it(root, monkeypatch):
    for name in ("P1/T1/scan.nii.gz", "P1/T2/scan.nii.gz"):
        write_scan(root / name)

    def deny_access(function):
        def call_function(path):
            if str(path) == str(root / "P1/T2"):
                raise PermissionError(path)
            return function(path)

        return call_function

    # Permission bits do not restrict root.
    for name in ("scandir", "listdir"):
        monkeypatch.setattr(os, name, deny_access(getattr(os, name)))
    assert list(list_names(root)) == ["P1/T1", "P1/T2"]
    with pytest.raises(PermissionError):
        read_scan(root / "P1/T2")


def test_misnamed_files_and_pairs_get_cases_without_renaming_results(root):
    path = write_scan(root / "scan.nii.gz")
    shutil.copy(path, root / "scan.nii (1).gz")
    shutil.copy(path, root / "download")
    write_scan(root / "scan.hdr")
    write_scan(root / "pair.hdr")
    (root / "notes.txt").write_text("notes")
    assert list_names(root) == {
        "scan.nii.gz": "scan",
        "scan.nii (1).gz": "scan (1)",
        "download": "download",
        "scan.hdr": "scan.hdr_teeth",
        "pair.hdr": "pair",
    }
    assert list_cases(root, root.parent / "out")[1].files == (root / "pair.hdr", root / "pair.img")


def test_existing_result_of_an_undivided_directory_keeps_its_path(root):
    save_datasets(create_study("1.1"), root / "P1/T1")
    write_scan(root / "P1/T2/scan.nii")
    assert list_names(root) == {"P1/T1": "P1/T1", "P1/T2": "P1/T2"}
    (root.parent / "out/P1").mkdir(parents=True)
    (root.parent / "out/P1/report.json").touch()
    assert list_names(root) == {"P1": "P1", "P1/T2": "P1/T2"}


def test_label_maps_of_a_result_are_not_scans_but_a_scan_named_like_one_is(root):
    for name in (
        "a/scan.nii.gz",
        "a/result/labels.nii.gz",
        "a/result/jaws.nii.gz",
        "b/T1/jaws.nii.gz",
        "b/T2/jaws.nii.gz",
    ):
        write_scan(root / name)
    assert len(list_names(root)) == 3
