"""Users' labelled scans: reading, checking, splitting, fine-tuning and scoring."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ToothSegLib import ToothSegError, Volume
from ToothSegLib.anatomy.fdi import PERMANENT
from ToothSegLib.anatomy.label_schemes import convert_labels
from ToothSegLib.anatomy.labels import Layer
from ToothSegLib.cli.main import main
from ToothSegLib.imaging.field import Field
from ToothSegLib.io.datasets import LabelledCase, find_cases, split_by_patient
from ToothSegLib.io.images import write_volume
from ToothSegLib.training.real_scans import create_labelled_scan


@pytest.fixture(scope="module")
def small_case(demo):
    return [Volume(volume.voxels[::3, ::3, ::3], volume.affine @ np.diag([3, 3, 3, 1])) for volume in demo]


def save_case(directory, image, labels, image_name="images/a.nii.gz", labels_name="labels/a.nii.gz"):
    for volume, name in ((image, image_name), (labels, labels_name)):
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        write_volume(volume, directory / name)
    return directory


@pytest.mark.parametrize(
    "names", [("imagesTr/a_0000.mha", "labelsTr/a.mha"), ("images/a.nrrd", "labels/a_labels.nii.gz")]
)
def test_layout_pairs_scans_with_labels(names, small_case, tmp_path):
    (case,) = find_cases(save_case(tmp_path, *small_case, *names))
    assert case.name == "a"
    assert np.array_equal(case.read_volumes()[1].voxels, small_case[1].voxels)


def test_bone_labels_are_read_as_a_separate_flipped_layer(small_case, tmp_path):
    image, labels = (volume.apply_transform(np.diag([-1, 1, 1, 1])) for volume in small_case)
    voxels = labels.voxels.copy()
    voxels[0, 0, :3] = 1
    (case,) = find_cases(save_case(tmp_path, image, Volume(voxels, labels.affine)), "toothfairy", "x")
    _, layers = case.read_layers()
    assert set(layers) == {Layer.TEETH, Layer.BONE}
    assert np.count_nonzero(layers[Layer.BONE].voxels) == 3
    assert np.allclose(layers[Layer.BONE].affine, small_case[0].affine, atol=1e-4)


def test_toothfairy_pulp_and_crown_are_merged_and_implants_separated():
    row = np.array([0, 1, 36, 136, 36, 9, 9, 0, 0, 0, 10, 9, 0, 0, 0, 8, 105, 10])
    converted = convert_labels(Volume(np.tile(row, (3, 3, 1)), np.eye(4)), "toothfairy").voxels
    assert converted[1, 1].tolist() == [0, 0, 36, 36, 36, 36, 36, 0, 0, 0, 201, 201, 0, 0, 0, 233, 0, 202]


@pytest.mark.parametrize(
    ("signs", "message", "flips"),
    [
        ((-1, 1, 1), "quadrant 1 is on the patient's left", "x"),
        ((-1, 1, -1), "upper teeth are below", "xz"),
        ((1, -1, 1), "behind", "y"),
    ],
)
def test_wrong_header_error_names_the_correcting_flip(signs, message, flips, small_case, tmp_path):
    save_case(tmp_path, *(volume.apply_transform(np.diag([*signs, 1])) for volume in small_case))
    with pytest.raises(ToothSegError, match=f"a.nii.gz.*{message}.*reverse {' and '.join(flips)} with --flip"):
        find_cases(tmp_path, "sts")[0].read_volumes()
    assert np.allclose(find_cases(tmp_path, "sts", flips)[0].read_volumes()[0].affine, small_case[0].affine, atol=1e-4)


def test_check_data_reports_every_invalid_file(small_case, tmp_path, capsys):
    image, labels = small_case
    cases = {
        "good": labels,
        "shifted": labels.apply_transform(np.eye(4) + np.eye(4, k=3)),
        "unknown": Volume(np.where(labels.voxels == 21, 19, labels.voxels), labels.affine),
    }
    for name, volume in cases.items():
        save_case(tmp_path, image, volume, f"images/{name}.nii", f"labels/{name}.nii")
    assert main(["check-data", str(tmp_path)]) == 1
    printed = capsys.readouterr()
    assert "shifted.nii: the labels are not on the image's grid" in printed.out
    assert "unknown.nii: the fdi scheme has no label 19" in printed.out
    assert "2 of 3 cases" in printed.err
    (tmp_path / "labels" / "good.nii").unlink()
    with pytest.raises(ToothSegError, match=r"good\.nii has no partner in .*labels"):
        find_cases(tmp_path)


@given(st.lists(st.sampled_from("abcdefghijkl"), min_size=2).filter(lambda patients: len(set(patients)) > 1))
def test_no_patient_is_on_both_sides_of_the_split(patients):
    cases = [LabelledCase(str(index), patient, Path(), Path(), "fdi", ()) for index, patient in enumerate(patients)]
    training, validation = ({case.patient for case in part} for part in split_by_patient(cases))
    assert training
    assert validation
    assert training ^ validation == set(patients)


def test_patients_csv_groups_cases(small_case, tmp_path):
    for name in "ab":
        save_case(tmp_path, *small_case, f"images/{name}.nii", f"labels/{name}.nii")
    (tmp_path / "patients.csv").write_bytes("case,patient\r\na,Zoë\r\nb, Zoë\r\n".encode("utf-8-sig"))
    assert [case.patient for case in find_cases(tmp_path)] == ["Zoë", "Zoë"]


def test_a_real_scan_is_centred_and_scaled_like_a_simulated_one(demo):
    translation = np.eye(4) + 200 * np.eye(4, k=3)
    scan = create_labelled_scan(
        Volume(demo[0].voxels * 0.1 + 500, translation @ demo[0].affine),
        demo[1].apply_transform(translation),
        0.7,
        Field.JAWS,
    )
    assert list(scan.centres_mm) == list(PERMANENT)
    assert scan.centres_mm[11][0] < 0 < scan.centres_mm[21][0]
    assert np.median(scan.image.voxels[scan.occupancy == 255]) == pytest.approx(1, abs=0.1)


def evaluate_dice(directory, model, output_directory):
    assert main(["evaluate", str(directory), "-o", str(output_directory), "--model", str(model), "--validation"]) == 0
    with (output_directory / "summary.csv").open(encoding="utf-8-sig") as file:
        return float(next(csv.DictReader(file))["dice"])


def test_fine_tuning_on_a_small_dataset_improves_held_out_dice(demo, tmp_path):
    """The dataset's labels are dilated by one voxel. Its two patients are the two sides of the demo."""
    image, labels = demo
    dilated = Volume(np.where(labels.voxels, labels.voxels, ndimage.maximum_filter(labels.voxels, 3)), labels.affine)
    half_width = image.voxels.shape[2] // 2
    for name, half in (("right", slice(0, half_width)), ("left", slice(half_width, 2 * half_width))):
        box = (*(slice(0, size) for size in image.voxels.shape[:2]), half)
        save_case(
            tmp_path / "lab",
            image.crop_to_box(box),
            dilated.crop_to_box(box),
            f"images/{name}.nii",
            f"labels/{name}.nii",
        )
    tuned = tmp_path / "tuned"
    command = ["train", "-o", str(tuned), "--from", "cascade", "--data", str(tmp_path / "lab"), "--real-share", "1"]
    assert main([*command, "--steps", "finder=0", "locator=0", "refiner=50", "--tensorboard"]) == 0
    assert (
        evaluate_dice(tmp_path / "lab", tuned, tmp_path / "after")
        > evaluate_dice(tmp_path / "lab", "cascade", tmp_path / "before") + 0.01
    )
    curves = EventAccumulator(str(tuned / "curves")).Reload()
    assert [len(curves.Scalars(f"refiner/{name}")) for name in ("edge", "validation")] == [50, 1]
    assert str(tmp_path) not in (tuned / "model.json").read_text()


def test_a_run_is_not_resumed_on_labels_that_were_corrected_since(small_case, tmp_path, capsys):
    image, labels = small_case
    data = tmp_path / "lab"
    for name in "ab":
        save_case(data, image, labels, f"images/{name}.nii", f"labels/{name}.nii")
    command = ["train", "-o", str(tmp_path / "model"), "--data", str(data), "--only", "finder", "--steps", "finder=0"]
    assert [main(command), main(command)] == [0, 0]
    write_volume(Volume(labels.voxels * (labels.voxels != 18), labels.affine), data / "labels/a.nii")
    assert main(command) == 1
    assert "a different engine, seed or data" in capsys.readouterr().err
