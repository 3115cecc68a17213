"""Filters and resampling on devices other than the CPU."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from ToothSegLib.core.volume import Grid, Volume, create_affine
from ToothSegLib.imaging.filters import blur_volume, generate_noise
from ToothSegLib.imaging.resample import resample_volume

SHAPE = (6, 7, 8)
GRID = Grid.from_centre(0, SHAPE, 1.0)
VOLUME = Volume(np.random.default_rng(0).random(SHAPE, np.float32), GRID.affine)
ROTATION = create_affine(Rotation.from_rotvec((0.1, 0.2, 0.3)).as_matrix())
TRANSLATION = create_affine(np.eye(3), (100, 0, 0))
OPERATIONS = {
    "blur": lambda device: blur_volume(torch.as_tensor(VOLUME.voxels, device=device), 1),
    "noise": lambda device: generate_noise(np.random.default_rng(0), SHAPE, 2, device),
    "aligned": lambda device: resample_volume(VOLUME, Grid.from_centre(0, SHAPE, 0.7), device=device),
    "oblique": lambda device: resample_volume(VOLUME, GRID.apply_transform(ROTATION), device=device),
    "disjoint": lambda device: resample_volume(VOLUME, GRID.apply_transform(TRANSLATION), device=device),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_result_is_on_requested_device(name):
    result = OPERATIONS[name]("meta")
    assert result.is_meta
    assert result.shape == SHAPE


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", OPERATIONS)
def test_cuda_result_matches_cpu(name):
    assert torch.allclose(OPERATIONS[name]("cuda").cpu(), OPERATIONS[name]("cpu"), atol=1e-4)
