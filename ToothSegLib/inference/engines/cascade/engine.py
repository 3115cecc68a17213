"""The cascade's steps: find the dental region, locate the teeth in it, and refine every tooth in a separate box."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from torch import nn

from ....anatomy.fdi import IMPLANT
from ....core.volume import Array, Volume, transform_points
from ....progress import Progress
from ....results.candidate import Candidate, Prediction
from ....results.masks import get_foreground_points_mm
from ...instances import resolve_overlaps
from ...runner import NetworkRunner
from .config import CascadeConfig
from .locator import CoarseSegmentation, locate_teeth
from .refiner import RefinedInstance, Refiner

# Keeps every logit finite.
MIN_CLASS_PROBABILITY = 1e-9


@dataclass(frozen=True, kw_only=True)
class CascadeEngine(CascadeConfig):
    """An `InferenceEngine` and a `PointPromptEngine`."""

    def create_networks(self) -> dict[str, nn.Module]:
        """Return the finder, the locator and the refiner."""
        return {
            "finder": self.finder.create_network(),
            "locator": self.create_locator(),
            "refiner": self.create_refiner(),
        }

    def predict_scan(self, runner: NetworkRunner, scan: Volume, progress: Progress) -> Prediction:
        """Return the teeth and implants in `scan`."""
        progress("Finding the mouth", 0)
        centre_mm = self.finder.locate_dental_region(runner, scan)
        progress("Locating teeth", 0)
        alignment, coarse = self._locate_aligned_teeth(runner, scan, centre_mm)
        refiner = Refiner(self.refiner, runner, scan.apply_transform(alignment), coarse)
        instances = refiner.refine_teeth(lambda fraction: progress("Outlining teeth", fraction))
        return Prediction(
            candidates=[
                self._create_candidate(instance, remainder.mask, alignment, coarse)
                for instance, remainder in resolve_overlaps(instances).items()
            ]
        )

    def predict_at_point(self, runner: NetworkRunner, scan: Volume, point_mm: Array) -> Candidate | None:
        """Return the tooth at an LPS point, if there is one."""
        alignment, coarse = self._locate_aligned_teeth(runner, scan, point_mm)
        refiner = Refiner(self.refiner, runner, scan.apply_transform(alignment), coarse)
        instance = refiner.refine_at_point(transform_points(alignment, point_mm))
        return self._create_candidate(instance, instance.mask, alignment, coarse) if instance else None

    def _locate_aligned_teeth(
        self, runner: NetworkRunner, scan: Volume, centre_mm: Array
    ) -> tuple[Array, CoarseSegmentation]:
        """Locate a tilted dentition again after aligning it, since the networks are more accurate on an upright one."""
        coarse = self._locate_teeth(runner, scan, centre_mm)
        alignment = coarse.estimate_alignment(self.locator.min_alignment_degrees)
        if alignment is None:
            return np.eye(4), coarse
        aligned_centre_mm = transform_points(alignment, coarse.centre_mm)
        return alignment, self._locate_teeth(runner, scan.apply_transform(alignment), aligned_centre_mm)

    def _locate_teeth(self, runner: NetworkRunner, scan: Volume, centre_mm: Array) -> CoarseSegmentation:
        locator = self.locator
        grid = self.finder.create_window(scan.grid, centre_mm, locator.voxel_mm, locator.architecture.size_multiple)
        return locate_teeth(self, runner, scan, grid)

    def _create_candidate(
        self, instance: RefinedInstance, mask: Volume, alignment: Array, coarse: CoarseSegmentation
    ) -> Candidate:
        probabilities = coarse.compute_class_probabilities(get_foreground_points_mm(mask))
        if self.has_implant_class:
            probabilities = self._combine_implant_logits(probabilities, instance.implant_logit)
        scan_mask = mask.apply_transform(np.linalg.inv(alignment))
        return Candidate(scan_mask, probabilities, instance.objectness, instance.boundary_quality)

    def _combine_implant_logits(self, probabilities: dict[int, float], refiner_logit: float) -> dict[int, float]:
        """Average the implant logits of the locator, which has the context, and the refiner, which has the detail."""
        weights = {label: probability + MIN_CLASS_PROBABILITY for label, probability in probabilities.items()}
        implant_weight = weights.pop(IMPLANT)
        tooth_weight = sum(weights.values())
        locator_logit = logit(implant_weight / (implant_weight + tooth_weight))
        implant_probability = float(expit((locator_logit + refiner_logit + self.refiner.implant_logit_bias) / 2))
        scale = (1 - implant_probability) / tooth_weight
        return {label: weight * scale for label, weight in weights.items()} | {IMPLANT: implant_probability}
