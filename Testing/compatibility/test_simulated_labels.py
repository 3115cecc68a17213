"""Label maps that `toothseg simulate` wrote up to 0.2.0, in which pontics had the implants' labels."""

import numpy as np
import pytest

from ToothSegLib import Volume
from ToothSegLib.io.datasets import find_cases
from ToothSegLib.io.images import write_volume


@pytest.mark.parametrize(
    ("case_name", "stored_labels", "expected_labels"),
    [
        ("00002", (215, 220), (233, 220)),
        # Later releases count implants from 201, and a user's own case may hold a short, wide implant.
        ("00002", (201, 202), (201, 202)),
        ("patient", (215, 220), (215, 220)),
    ],
)
def test_only_pontics_of_old_simulations_are_relabelled(case_name, stored_labels, expected_labels, tmp_path):
    labels = np.zeros((20, 20, 30), np.uint8)
    crown = np.s_[2:11, 2:11, 2:11]
    screw = np.s_[2:14, 2:6, 20:24]
    labels[crown], labels[screw] = stored_labels
    for name, voxels in (("images", np.random.default_rng(0).normal(size=labels.shape)), ("labels", labels)):
        (tmp_path / name).mkdir()
        write_volume(Volume(voxels, np.eye(4)[:, [2, 1, 0, 3]]), tmp_path / name / f"{case_name}.nii.gz")
    migrated = find_cases(tmp_path)[0].read_volumes()[1].voxels
    assert (*np.unique(migrated[crown]), *np.unique(migrated[screw])) == expected_labels
