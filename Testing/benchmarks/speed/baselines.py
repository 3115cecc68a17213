"""Timings of open-source baseline networks at their published settings, with random weights.

This excludes their start-up, resampling, cropping networks, post-processing and export.
"""

import math
from typing import NamedTuple

import numpy as np
import toothseg.monai_compatibility  # noqa: F401
import torch

# isort: split
from monai.networks.nets import DynUNet

from .timing import time_call

TILE_RUN_COUNT = 2
WIDTHS = (32, 64, 128, 256, 320, 320, 320)
# As (height, depth, width). TotalSegmentator crops to this; the other baselines process the complete scan.
DENTAL_REGION_MM = (66, 76, 95)


class NetworkConfig(NamedTuple):
    """An nnU-Net configuration. A tile of `timed_shape` is timed, and scaled by voxel count to `patch_shape`."""

    strides: tuple
    class_count: int
    voxel_mm: tuple | float
    patch_shape: tuple
    timed_shape: tuple
    mirror_count: int = 1

    def time_tile(self):
        level_count = len(self.strides)
        network = DynUNet(
            3, 1, self.class_count, [3] * level_count, self.strides, self.strides[1:], WIDTHS[:level_count]
        ).eval()
        with torch.inference_mode():
            min_seconds = min(
                time_call(lambda: network(torch.randn(1, 1, *self.timed_shape))) for _ in range(TILE_RUN_COUNT)
            )
        return min_seconds * math.prod(self.patch_shape) / math.prod(self.timed_shape)

    def count_tiles(self, field_mm):
        """Return the number of forward passes for a field. nnU-Net's windows overlap by half."""
        excess_voxels = np.maximum(np.round(np.divide(field_mm, self.voxel_mm)) - self.patch_shape, 0)
        return self.mirror_count * int(np.prod(np.ceil(2 * excess_voxels / self.patch_shape) + 1))


BASELINES = {
    "TotalSegmentator `teeth`": [NetworkConfig((1, 2, 2, 2, 2, (1, 2, 2)), 78, 0.5, (64, 160, 160), (64, 160, 160))],
    "DentalSegmentator": [
        NetworkConfig((1, 2, 2, 2, 2, (2, 2, 1)), 6, (0.312, 0.449, 0.449), (160, 128, 112), (160, 128, 112))
    ],
    "DKFZ's model": [
        NetworkConfig((1, 2, 2, 2, 2, 2, 2), 33, 0.3, (256,) * 3, (128,) * 3, mirror_count=4),
        NetworkConfig((1, 2, 2, 2, 2, 2), 3, 0.2, (192,) * 3, (96,) * 3, mirror_count=8),
    ],
}


def time_baselines():
    """Return every baseline's seconds in its best case, a scan that is cropped to the dental region."""
    return {
        name: sum(network.time_tile() * network.count_tiles(DENTAL_REGION_MM) for network in networks)
        for name, networks in BASELINES.items()
    }


def describe_runtime():
    bfloat16 = "with" if torch.cpu._is_avx512_bf16_supported() else "without"
    return f"{torch.get_num_threads()} threads, {bfloat16} bfloat16, PyTorch {torch.__version__}"
