"""UNETR's inference: from voxel logits to teeth, with their P_cls and P_id (section 3.1)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn

from ...core.volume import Volume
from ...networks.unetr.architecture import UnetrArchitecture
from ...networks.unetr.segmenter import Segmenter, compute_class_logits
from ...progress import Progress
from ...results.candidate import Prediction
from ..runner import NetworkRunner
from ..stitching import SlidingWindowConfig, WindowDetection

# isort: split
# MONAI can be imported only after `networks.unetr`.
from monai.inferers import sliding_window_inference

# As a fraction of the window.
BLEND_SIGMA = 0.25


@dataclass(frozen=True, kw_only=True)
class UnetrEngine(SlidingWindowConfig):
    """An `InferenceEngine`. `blend_windows` averages the windows' logits instead of selecting among their teeth."""

    blend_windows: bool
    min_segment_mm3: float
    architecture: UnetrArchitecture

    def create_networks(self) -> dict[str, nn.Module]:
        """Return the finder and the segmenter."""
        return {"finder": self.finder.create_network(), "segmenter": Segmenter(self.architecture)}

    def predict_scan(self, runner: NetworkRunner, scan: Volume, progress: Progress) -> Prediction:
        """Return the permanent teeth in `scan`."""
        shape = self.architecture.window_shape
        return self.predict_in_windows(
            runner, scan, progress, self._detect_teeth, shape, split_region=not self.blend_windows
        )

    def _detect_teeth(self, runner: NetworkRunner, image: Tensor) -> Iterable[WindowDetection]:
        def predict_logits(window: Tensor) -> Tensor:
            tooth_logits, factor_logits = runner.run_network("segmenter", window)
            return torch.cat([tooth_logits[..., None], factor_logits], -1).movedim(-1, 1)

        shape = self.architecture.window_shape
        overlap = [1 - stride / side for stride, side in zip(self.window_strides, shape, strict=True)]
        logits: Any = sliding_window_inference(image, shape, 1, predict_logits, overlap, "gaussian", BLEND_SIGMA)
        return extract_segments(logits[0, 0], logits[0, 1:].movedim(0, -1), self.min_segment_mm3 / self.voxel_mm**3)


def extract_segments(tooth_logits: Tensor, factor_logits: Tensor, min_voxel_count: float) -> Iterator[WindowDetection]:
    """Yield the connected components of tooth voxels that share a top class, with their voxels' mean probabilities."""
    foreground = (tooth_logits > 0).numpy()
    class_probabilities = compute_class_logits(factor_logits[tooth_logits > 0]).softmax(1).numpy()
    class_map, row_indices = np.zeros((2, *foreground.shape), np.int32)
    class_map[foreground] = class_probabilities.argmax(1) + 1
    row_indices[foreground] = np.arange(len(class_probabilities))
    for class_value, class_box in enumerate(ndimage.find_objects(class_map), 1):
        if class_box is None:
            continue
        components, _ = ndimage.label(class_map[class_box] == class_value)
        for component in np.flatnonzero(np.bincount(components.ravel())[1:] >= min_voxel_count) + 1:
            indices = np.argwhere(components == component) + [axis.start for axis in class_box]
            start = (indices.min(0) - 1).clip(0)
            stop = (indices.max(0) + 2).clip(0, foreground.shape)
            mask_logits = -np.abs(tooth_logits.numpy()[tuple(map(slice, start, stop))])
            mask_logits[tuple((indices - start).T)] *= -1
            voxels = tuple(indices.T)
            yield WindowDetection(
                np.array([start, stop]),
                float(tooth_logits[voxels].sigmoid().mean()),
                class_probabilities[row_indices[voxels]].mean(0),
                mask_logits,
            )


ENGINE = UnetrEngine
