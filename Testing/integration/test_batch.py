"""A cohort with bad scans: run, resumed, edited and sent to a cluster."""

import csv
import os
import shutil

import numpy as np
import pytest
from dicom_files import create_series, save_datasets
from distributed import LocalCluster
from sample_results import RESULT, edit_labels, export_sample, read_files

from ToothSegLib import ToothSegError, Volume, job
from ToothSegLib.batch import workers
from ToothSegLib.batch.case_results import CaseResult
from ToothSegLib.batch.cohort import Case, list_cases
from ToothSegLib.cli.main import main
from ToothSegLib.errors import OUT_OF_MEMORY_MESSAGE
from ToothSegLib.export.context import ExportContext
from ToothSegLib.io.images import write_volume

SCAN = Volume(np.random.default_rng(0).integers(0, 3000, RESULT.grid.shape, np.int16), RESULT.grid.affine)


@pytest.fixture
def cohort(tmp_path):
    """A directory with the one scan a.nrrd."""
    (tmp_path / "scans").mkdir()
    write_volume(SCAN, tmp_path / "scans/a.nrrd")
    return tmp_path / "scans"


@pytest.fixture
def segmented_scans(monkeypatch):
    """The names of the scans segmented so far. Cases run in this process, with a ready-made result."""
    names = []

    def create_context(_, scan, *__, **___):
        names.append(scan.name)
        return ExportContext(RESULT, SCAN)

    monkeypatch.setattr(job.Job, "_create_export_context", create_context)
    monkeypatch.setattr(workers, "run_locally", lambda process, cases: ((case, process(case)) for case in cases))
    return names


def run_batch(directory, *options, output_name="results"):
    """Return the exit status, and the summary's rows by scan."""
    output_directory = directory.parent / output_name
    status = main(["batch", str(directory), "-o", str(output_directory), "--formats", "nifti", *options])
    with (output_directory / "summary.csv").open(encoding="utf-8-sig") as file:
        return status, {row.pop("scan"): row for row in csv.DictReader(file)}


def test_bad_scan_stops_nothing_and_a_cluster_gives_the_same_rows(demo, tmp_path, capfd):
    incisors = demo[0].crop_to_box(np.s_[0:999, 0:70, 60:130])
    (cohort := tmp_path / "scans").mkdir()
    write_volume(incisors, cohort / "=Zoë.nii.gz")
    save_datasets(create_series(incisors), tmp_path / "dicom")
    shutil.make_archive(cohort / "zipped", "zip", tmp_path / "dicom")
    (cohort / "broken.nrrd").write_text("not a scan")
    (cohort / "notes.txt").write_text("not a scan")
    status, rows = run_batch(cohort, "--verbose")
    statuses = {name: row["status"] for name, row in rows.items()}
    assert (status, statuses) == (1, {"'=Zoë.nii.gz": "done", "broken.nrrd": "failed", "zipped.zip": "done"})
    assert "broken.nrrd" in rows["broken.nrrd"]["message"]
    assert rows["zipped.zip"]["numbers"] == rows["'=Zoë.nii.gz"]["numbers"]
    assert "11" in rows["zipped.zip"]["numbers"]
    assert sorted(path.name for path in (tmp_path / "results").glob("[!.]*")) == ["=Zoë", "summary.csv", "zipped"]
    log = capfd.readouterr().err
    assert "Outlining teeth" in log
    assert not any(text in log for text in ("Zoë", "zipped", "broken", "P4711", str(tmp_path)))
    with LocalCluster(
        n_workers=2, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as cluster:
        _, cluster_rows = run_batch(cohort, "--scheduler", cluster.scheduler_address, output_name="cluster")
    assert [row | {"seconds": 0} for row in cluster_rows.values()] == [row | {"seconds": 0} for row in rows.values()]


def test_rerun_segments_only_missing_or_outdated_results(cohort, segmented_scans):
    assert run_batch(cohort) == run_batch(cohort)
    assert len(segmented_scans) == 1
    (cohort.parent / "results/a/labels.nii.gz").unlink()
    run_batch(cohort)
    os.utime(cohort / "a.nrrd", (0, 0))
    run_batch(cohort)
    run_batch(cohort, "csv")
    assert len(segmented_scans) == 4


def test_edited_case_is_measured_again_and_never_segmented_again(cohort, segmented_scans):
    run_batch(cohort, "stl", "csv", "png")
    directory = cohort.parent / "results/a"
    overview = (directory / "overview.png").read_bytes()
    edit_labels(directory / "labels.nii.gz", {47: 0, 17: 18})
    (directory / "teeth.csv").write_text("a user's notes")
    content = (directory / "labels.nii.gz").read_bytes()
    for options in (["stl", "csv", "png"], [], ["--trust-header"]):
        # As after copying the directory without its dates.
        os.utime(directory / "labels.nii.gz", (0, 0))
        status, rows = run_batch(cohort, *options)
        assert (status, *map(rows["a.nrrd"].get, ("status", "teeth", "numbers"))) == (0, "edited", "2", "11 18")
        files = read_files(directory)
        assert (files["labels.nii.gz"], files["edited-1.teeth.csv"]) == (content, b"a user's notes")
        assert {name for name in files if name.startswith("stl")} == {"stl/11.stl", "stl/18.stl"}
        assert b"\n18," in files["teeth.csv"]
    # A PNG's first 24 bytes end with its size, which is that of an overview with slices.
    assert (files["overview.png"][:24], files["overview.png"] == overview) == (overview[:24], False)
    edit_labels(directory / "labels.nii.gz", {11: 0})
    assert (run_batch(cohort)[1]["a.nrrd"]["numbers"], len(segmented_scans)) == ("18", 1)
    assert run_batch(cohort, "--overwrite")[1]["a.nrrd"]["numbers"] == "11 17 47"


def test_unreadable_edit_is_kept_without_outdated_measurements(cohort, segmented_scans):
    run_batch(cohort)
    (path := cohort.parent / "results/a/labels.nii.gz").write_text("not a label map")
    row = run_batch(cohort, "csv")[1]["a.nrrd"]
    assert (row["status"], row["teeth"], path.read_text()) == ("edited", "", "not a label map")


def test_result_from_elsewhere_is_kept(cohort, segmented_scans):
    run_batch(cohort)
    copy = shutil.copytree(cohort, cohort.with_name("copy"))
    assert run_batch(copy)[1]["a.nrrd"]["status"] == "done"
    os.utime(copy / "a.nrrd", (0, 0))
    assert "another scan's result" in run_batch(copy)[1]["a.nrrd"]["message"]
    export_sample(RESULT, cohort.parent / "results/a")
    assert (run_batch(cohort)[1]["a.nrrd"]["status"], len(segmented_scans)) == ("edited", 1)


def test_foreign_summary_is_refused_and_an_edited_one_is_kept(cohort, segmented_scans):
    run_batch(cohort)
    path = cohort.parent / "results/summary.csv"
    path.write_bytes(content := path.read_bytes() + b"a user's row")
    assert run_batch(cohort)[0] == 0
    assert path.with_name("edited-1.summary.csv").read_bytes() == content
    path.write_text("scan,age\na,40")
    assert run_batch(cohort) == (1, {"a": {"age": "40"}})


@pytest.mark.parametrize(
    ("error_type", "message"),
    [(MemoryError, OUT_OF_MEMORY_MESSAGE), (KeyError, "ToothSeg failed on it with KeyError.")],
)
def test_failure_is_logged_with_a_traceback_but_no_patient_data(
    error_type, message, cohort, segmented_scans, monkeypatch, capfd
):
    def raise_error(_, scan, *__, **___):
        raise error_type(f"Doe^Jane in {scan}")

    monkeypatch.setattr(job.Job, "_create_export_context", raise_error)
    assert run_batch(cohort, "--verbose")[1]["a.nrrd"]["message"] == message
    log = capfd.readouterr().err
    assert "in raise_error" in log
    assert not any(text in log for text in ("Doe", "a.nrrd", ".py"))


def exit_on_case_b(case):
    return os._exit(1) if case.scan_name == "b" else CaseResult(case.scan_name, "", "done")


def test_crashed_worker_stops_nothing():
    rows = workers.run_locally(exit_on_case_b, [Case(name, (), None, name, name) for name in "abc"])
    assert [row.status for _, row in rows] == ["done", "failed", "done"]


def test_each_scan_gets_a_separate_directory(tmp_path):
    for name in ("a.nii", "A.nrrd", "b.nii.gz", "c.mhd", "c.raw", "cut.dcm", ".hidden.nii"):
        (tmp_path / name).touch()
    for name in ("1.2.3", "summary.csv", "out"):
        (tmp_path / name).mkdir()
    save_datasets(create_series(Volume(np.zeros((9, 9, 9), np.int16), np.eye(4))), tmp_path)
    names = [case.output_directory.name for case in list_cases(tmp_path, tmp_path / "out")]
    assert sorted(names) == ["1.2.3", "A.nrrd_teeth", "I0", "a.nii_teeth", "b", "c", "cut", "summary.csv_teeth"]
    for output_directory in (tmp_path, tmp_path.parent, tmp_path / "1.2.3" / "out"):
        with pytest.raises(ToothSegError, match="would mix"):
            list_cases(tmp_path, output_directory)
