"""Segmenting one tooth at high resolution, from the image and a coarse mask or a click."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ....core.volume import Array, Grid, Volume
from ....imaging.intensity import compress_intensity
from ....imaging.resample import create_coordinate_grid, resample_volume
from ....results.masks import SURFACE_OCCUPANCY, get_foreground_points_mm
from ....results.structure import BoundaryQuality
from ...instances import InstancePrediction, estimate_objectness
from ...runner import NetworkRunner
from .config import CLICK_PROMPT, CLICK_RADIUS_MM, NEIGHBOUR_PROMPT, TARGET_PROMPT, RefinerConfig
from .locator import CoarseSegmentation

# As (z, y, x).
MASK_MARGIN_MM = np.array([2.8, 1.8, 1.8])
CLICK_MARGIN_MM = np.array([11, 8, 7])
# A box grows by the first where the mask touches it, and retains the second elsewhere.
GROWTH_MM = 4
GROWTH_MARGIN_VOXELS = 3
MAX_BOX_ATTEMPTS = 3
# The interpolated prompt value above which a voxel is in the coarse mask's interior.
MIN_INTERIOR_PROMPT = 0.9 * TARGET_PROMPT
# Brighter than enamel, even after sharpening, and larger than a root filling.
MIN_METAL_INTENSITY = 3.0
MIN_METAL_MM3 = 30


@dataclass(frozen=True, eq=False)
class RefinedInstance(InstancePrediction):
    """The refiner's prediction. `implant_logit` is 0 if it has no implant output."""

    implant_logit: float
    boundary_uncertainty_mm: float
    boundary_quality: BoundaryQuality


@dataclass(frozen=True)
class Refiner:
    """The refiner network, applied to one scan and its coarse segmentation."""

    config: RefinerConfig
    runner: NetworkRunner
    scan: Volume
    coarse: CoarseSegmentation

    def refine_teeth(self, progress: Callable[[float], None]) -> list[RefinedInstance]:
        """Return a mask for every coarse tooth whose objectness, by both networks, is high enough."""
        labels = self.coarse.instance_labels
        boxes = {label: box for label, box in enumerate(ndimage.find_objects(labels.voxels), 1) if box}
        instances = self.runner.map_items(
            lambda label: self._refine_tooth(labels.voxels == label, labels.grid.crop_to_box(boxes[label])),
            list(boxes),
            progress,
        )
        return [instance for instance in instances if instance]

    def refine_at_point(self, point_mm: Array) -> RefinedInstance | None:
        """Return the mask of the tooth at an LPS point, if there is one."""
        labels = self.coarse.instance_labels
        is_clicked = np.isin(labels.voxels, labels.voxels[labels.grid.get_bounding_box([point_mm], -0.5)])
        neighbours = Volume(NEIGHBOUR_PROMPT * ((labels.voxels > 0) & ~is_clicked), labels.affine)
        grid = self._get_covering_grid(self._reference_grid, point_mm[None], CLICK_MARGIN_MM)
        prompt = resample_volume(neighbours, grid)
        distances_mm = (create_coordinate_grid(grid.shape, grid.affine) - torch.tensor(point_mm)).norm(dim=-1)
        prompt[distances_mm < CLICK_RADIUS_MM] = CLICK_PROMPT
        first_pass = self._predict_on_grid(prompt, grid)
        if first_pass.is_below_min_volume:
            return None
        second_pass = self._run_second_pass(neighbours, first_pass)
        return None if second_pass.is_below_min_volume else second_pass

    @property
    def _reference_grid(self) -> Grid:
        """The grid on which all boxes lie, so that neighbours can be compared voxel by voxel."""
        return Grid.from_centre(self.coarse.instance_labels.grid.centre_mm, (1, 1, 1), self.config.voxel_mm)

    def _get_covering_grid(self, grid: Grid, points_mm: Array, margin_mm: Array | float) -> Grid:
        margin_voxels = margin_mm / self.config.voxel_mm
        return grid.get_covering_grid(points_mm, margin_voxels, self.config.architecture.size_multiple)

    def _refine_tooth(self, coarse_mask: Array, bounds: Grid) -> RefinedInstance | None:
        labels = self.coarse.instance_labels
        neighbours = np.int8(NEIGHBOUR_PROMPT) * (labels.voxels > 0)
        prompt = Volume(np.where(coarse_mask, np.int8(TARGET_PROMPT), neighbours), labels.affine)
        grid = self._get_covering_grid(self._reference_grid, bounds.corners_mm, MASK_MARGIN_MM)
        first_pass = self._predict_in_growing_box(prompt, grid)
        coarse_objectness = estimate_objectness(self.coarse.tooth_logits[torch.from_numpy(coarse_mask)])
        objectness = (first_pass.objectness * coarse_objectness) ** 0.5
        if objectness <= self.config.min_objectness or first_pass.is_below_min_volume:
            return None
        threshold_mm = self.config.second_pass_uncertainty_mm
        is_final = threshold_mm is None or first_pass.boundary_uncertainty_mm < threshold_mm
        logits = (first_pass if is_final else self._run_second_pass(prompt, first_pass)).logits
        # A second pass is overconfident, so the uncertainty remains that of the first.
        return replace(first_pass, logits=logits, objectness=objectness)

    def _run_second_pass(self, prompt: Volume, first_pass: RefinedInstance) -> RefinedInstance:
        """Prompt with the first pass's mask, which is more accurate than a click or the locator's mask."""
        first_grid = first_pass.logits.grid
        grid = self._get_covering_grid(first_grid, get_foreground_points_mm(first_pass.mask), MASK_MARGIN_MM)
        voxels = prompt.voxels.clip(max=0)
        box = prompt.grid.get_bounding_box(first_grid.corners_mm)
        voxels[box][resample_volume(first_pass.mask, prompt.grid.crop_to_box(box)).numpy() > SURFACE_OCCUPANCY] = (
            TARGET_PROMPT
        )
        return self._predict_in_growing_box(Volume(voxels, prompt.affine), grid)

    def _predict_in_growing_box(self, prompt: Volume, grid: Grid) -> RefinedInstance:
        growth_voxels = GROWTH_MM / self.config.voxel_mm
        for _ in range(MAX_BOX_ATTEMPTS):
            instance = self._predict_on_grid(resample_volume(prompt, grid), grid)
            indices = np.argwhere(instance.foreground)
            boundary_indices = indices[((indices == 0) | (indices == np.array(grid.shape) - 1)).any(1)]
            if not len(boundary_indices):
                break
            padded_indices = [indices + GROWTH_MARGIN_VOXELS, indices - GROWTH_MARGIN_VOXELS]
            padded_indices += [boundary_indices + growth_voxels, boundary_indices - growth_voxels]
            grid = self._get_covering_grid(grid, grid.map_index_to_lps(np.concatenate(padded_indices)), 0)
        return instance

    def _predict_on_grid(self, prompt: Tensor, grid: Grid) -> RefinedInstance:
        image = self.coarse.normaliser.resample_scan(self.scan, grid)
        fine, coarse = self.runner.run_network("refiner", torch.stack([compress_intensity(image), prompt])[None])
        instance = InstancePrediction.from_prompted_logits(fine[0, 0], prompt > MIN_INTERIOR_PROMPT, grid)
        implant_logits = coarse[0].numpy()[:, instance.foreground[::2, ::2, ::2]]
        implant_logit = float(implant_logits.sum() / (implant_logits.size + 1))
        uncertainty_mm = _measure_uncertainty_voxels(instance) * self.config.voxel_mm
        if self.config.flag_uncertainty_mm is None or uncertainty_mm < self.config.flag_uncertainty_mm:
            quality = BoundaryQuality.CLEAR
        elif int((image > MIN_METAL_INTENSITY).count_nonzero()) * grid.voxel_mm3 > MIN_METAL_MM3:
            quality = BoundaryQuality.HIDDEN_BY_METAL
        else:
            quality = BoundaryQuality.UNCERTAIN
        return RefinedInstance(instance.logits, instance.objectness, implant_logit, uncertainty_mm, quality)


def _measure_uncertainty_voxels(instance: InstancePrediction) -> float:
    """Return the mean thickness of the shell in which the probabilities are neither 0 nor 1."""
    probabilities = torch.from_numpy(instance.logits.voxels).sigmoid()
    gradients = torch.stack(torch.gradient(torch.from_numpy(instance.foreground).float()))
    surface_area = gradients.square().sum(0).sqrt().sum().clamp(min=1)
    return float((4 * probabilities * (1 - probabilities)).sum() / surface_area)
