"""Sliding-window inference with duplicate suppression, by the rule of the ToothNet and DEMAE papers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple, Self

import numpy as np
from torch import Tensor

from ..anatomy.fdi import PERMANENT
from ..core.volume import Array, Box, Grid, Volume, create_affine
from ..imaging.intensity import compress_intensity, resample_and_normalise
from ..imaging.resample import resample_volume
from ..progress import Progress
from ..results.candidate import Candidate, Prediction
from .finder import FinderConfig
from .instances import InstancePrediction, resolve_overlaps
from .runner import NetworkRunner
from .serialisation import PositiveFloat, PositiveInt

# A tooth that a window truncates must score below a complete detection of it.
TRUNCATED_SCORE_SCALE = 0.05
WINDOW_MARGIN_VOXELS = 1.5
BACKGROUND_LOGIT = -10.0


class WindowDetection(NamedTuple):
    """A tooth in one window. `logits` spans `box`, which is in the window's voxels. `objectness` is P_cls."""

    box: Array
    objectness: float
    class_probabilities: Array
    logits: Array


@dataclass(frozen=True, eq=False)
class Detection:
    """A `WindowDetection` in the scan's coordinates."""

    logits: Volume
    objectness: float
    class_probabilities: Array
    is_truncated: bool
    reference_grid: Grid

    @classmethod
    def from_window(cls, grid: Grid, window: Box, detection: WindowDetection) -> Self:
        """Convert a detection in `window` of `grid`."""
        box, objectness, class_probabilities, logits = detection
        start, stop = np.array([(axis.start, axis.stop) for axis in window]).T
        cell_size = (box[1] - box[0]) / logits.shape
        affine = grid.affine @ create_affine(np.diag(cell_size), start + box[0] + cell_size / 2 - 0.5)
        points = start + box[0] + (np.argwhere(logits > 0) + 0.5) * cell_size
        is_at_start = (points < start + WINDOW_MARGIN_VOXELS) & (start > 0)
        is_at_stop = (points > stop - WINDOW_MARGIN_VOXELS) & (stop < grid.shape)
        return cls(
            Volume(logits, affine), objectness, class_probabilities, bool((is_at_start | is_at_stop).any()), grid
        )

    @property
    def score(self) -> float:
        """P_cls x P_id, reduced if the window truncates the tooth."""
        scale = TRUNCATED_SCORE_SCALE if self.is_truncated else 1
        return self.objectness * float(self.class_probabilities.max()) * scale

    @cached_property
    def foreground(self) -> Volume:
        """The binary mask, on `reference_grid`."""
        logits = self.resample_logits(self.reference_grid)
        return Volume(logits.voxels > 0, logits.affine)

    def resample_logits(self, reference_grid: Grid) -> Volume:
        """Return the logits on the part of `reference_grid` that covers them."""
        grid = reference_grid.get_covering_grid(self.logits.grid.corners_mm)
        return Volume(resample_volume(self.logits, grid, BACKGROUND_LOGIT).numpy(), grid.affine)


@dataclass(frozen=True, kw_only=True)
class TissueNormalisation:
    """Soft tissue becomes 0 and hard tissue 1, by the histogram of the dental region at `voxel_mm`."""

    method: Literal["tissue"]
    voxel_mm: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class SlidingWindowConfig:
    """The settings that the sliding-window engines share.

    Attributes:
        classes: The FDI number of every class output.
        voxel_mm: The spacing of the network's input.
        window_strides: The maximum distance between windows in voxels, as (z, y, x).
        mask_voxel_mm: The maximum spacing of the predicted masks.
        duplicate_iou: The overlap above which two detections are one tooth.
    """

    normalisation: TissueNormalisation
    classes: tuple[int, ...]
    finder: FinderConfig
    voxel_mm: PositiveFloat
    window_strides: tuple[PositiveInt, PositiveInt, PositiveInt]
    mask_voxel_mm: PositiveFloat
    duplicate_iou: float

    def __post_init__(self) -> None:
        if tuple(sorted(self.classes)) != PERMANENT:
            raise ValueError(f"classes is {list(self.classes)}, expected every permanent tooth's number once")

    def predict_in_windows(
        self,
        runner: NetworkRunner,
        scan: Volume,
        progress: Progress,
        detect_teeth: Callable[[NetworkRunner, Tensor], Iterable[WindowDetection]],
        window_shape: tuple[int, ...],
        *,
        split_region: bool = True,
    ) -> Prediction:
        """Apply `detect_teeth` to every window of the dental region or, without `split_region`, to all of it."""
        progress("Finding the mouth", 0)
        centre_mm = self.finder.locate_dental_region(runner, scan)
        region = self.finder.create_window(scan.grid, centre_mm, self.voxel_mm)
        grid = Grid.from_centre(region.centre_mm, np.maximum(region.shape, window_shape), self.voxel_mm)
        histogram_grid = self.finder.create_window(scan.grid, centre_mm, self.normalisation.voxel_mm)
        image = compress_intensity(resample_and_normalise(scan, histogram_grid)[1].resample_scan(scan, grid))
        windows = list_windows(grid.shape, window_shape if split_region else grid.shape, self.window_strides)
        detections = []
        for index, window in enumerate(windows):
            progress("Outlining teeth", index / len(windows))
            window_detections = detect_teeth(runner, image[window][None, None])
            detections += [Detection.from_window(grid, window, detection) for detection in window_detections]
        mask_grid = Grid.from_centre(centre_mm, (1, 1, 1), min(self.mask_voxel_mm, self.voxel_mm))
        probabilities = {
            InstancePrediction(detection.resample_logits(mask_grid), float(detection.objectness)): dict(
                zip(self.classes, detection.class_probabilities.tolist(), strict=True)
            )
            for detection in suppress_duplicates(detections, self.duplicate_iou)
        }
        return Prediction(
            candidates=[
                Candidate(remainder.mask, probabilities[instance], remainder.objectness)
                for instance, remainder in resolve_overlaps(list(probabilities)).items()
            ]
        )


def list_windows(shape: tuple[int, ...], window_shape: tuple[int, ...], strides: tuple[int, ...]) -> list[Box]:
    """Return evenly spaced windows that cover `shape`, at most `strides` apart."""
    starts = [
        np.linspace(0, side - size, -((size - side) // stride) + 1).round().astype(int).tolist()
        for side, size, stride in zip(shape, window_shape, strides, strict=True)
    ]
    return [tuple(map(slice, corner, np.add(corner, window_shape).tolist())) for corner in product(*starts)]


def suppress_duplicates(detections: list[Detection], iou_threshold: float) -> list[Detection]:
    """Of two detections whose masks overlap, keep the one with the higher score."""
    selected: list[Detection] = []
    for detection in sorted(detections, key=lambda detection: -detection.score):
        is_duplicate = (_is_duplicate(detection, reference, iou_threshold) for reference in selected)
        if detection.foreground.voxels.any() and not any(is_duplicate):
            selected.append(detection)
    return selected


def _is_duplicate(detection: Detection, reference: Detection, iou_threshold: float) -> bool:
    box, reference_box = detection.foreground.grid.get_overlap_boxes(reference.foreground.grid)
    intersection = np.count_nonzero(detection.foreground.voxels[box] & reference.foreground.voxels[reference_box])
    if not intersection:
        return False
    voxel_count = np.count_nonzero(detection.foreground.voxels)
    union = voxel_count + np.count_nonzero(reference.foreground.voxels) - intersection
    # A fragment at a window's boundary has a small IoU even with the tooth that it belongs to.
    return bool(intersection > iou_threshold * (voxel_count if detection.is_truncated else union))
