"""Measuring a scan's scale and orientation from its numbered teeth."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ..anatomy.arch import CURVE_MM, encode_one_hot, estimate_alignment_rotation, get_reference_positions_mm
from ..anatomy.dimensions import get_dimensions
from ..anatomy.fdi import NUMBERED, get_opposing_tooth, is_child_dentition
from ..core.volume import Array
from .structure import Tooth

# The stride over a tooth's voxels, which is enough for its width.
SAMPLE_STEP = 16
# The standard deviation of a tooth's voxels along the arch, as a fraction of its crown width.
DEVIATION_PER_WIDTH = 0.235
MIN_DEVIATION_MM = 0.01
# About the contrast of two central incisors and a few posterior teeth.
MIN_WIDTH_CONTRAST = 0.4
MIN_ARCH_TOOTH_COUNT = 8
MIN_ARCH_WIDTH_MM = 30
MIN_ARCH_DEPTH_MM = 15
MIN_DEPTH_TO_RESIDUAL_RATIO = 3
ADULT_LENGTH_PERCENTILE = 50
# Most of a child's roots are incomplete or resorbing.
CHILD_LENGTH_PERCENTILE = 80


class Dentition:
    """Statistics of the numbered teeth among `teeth`."""

    def __init__(self, teeth: Iterable[Tooth]) -> None:
        self.teeth = [tooth for tooth in teeth if tooth.number in NUMBERED]

    @property
    def confidence_sum(self) -> float:
        """The expected count of correctly numbered teeth."""
        return sum(tooth.confidence for tooth in self.teeth)

    @property
    def width_mm(self) -> float:
        """The distance between the posterior teeth's centres, without the outermost tooth on either side."""
        lateral_mm = np.sort((self._centres_mm @ self._rotation.T)[:, 0])
        return float(lateral_mm[-2] - lateral_mm[1])

    @property
    def width_ratio(self) -> float:
        """The median ratio of a tooth's width to the typical width for its number."""
        return float(np.exp(np.median(self._log_width_ratios)))

    @property
    def length_ratio(self) -> float:
        """The corresponding ratio for the length of untruncated teeth, or NaN if there are none."""
        ratios = [
            np.ptp(points @ self._rotation[2]) / get_dimensions(tooth.number).length
            for tooth, points in zip(self.teeth, self._samples, strict=True)
            if not tooth.cut
        ]
        percentile = CHILD_LENGTH_PERCENTILE if is_child_dentition(self._numbers) else ADULT_LENGTH_PERCENTILE
        return float(np.percentile(ratios, percentile)) if ratios else np.nan

    @property
    def opens_forwards(self) -> bool:
        """Whether the teeth, regardless of their numbers, form an arch whose open end is anterior."""
        return self._arch_depth_mm < 0

    @property
    def opens_backwards(self) -> bool:
        """Whether they form an arch whose open end is posterior, as a real one's is."""
        return self._arch_depth_mm > 0

    @property
    def inversion_score(self) -> float:
        """0 if the teeth have the widths of their numbers, 1 if those of the opposing teeth, and NaN if undecidable.

        Upper incisors are about 1.5 times as wide as lower ones, while the posterior teeth are similar.
        """
        contrast = np.log(
            [
                get_dimensions(get_opposing_tooth(number)).crown_width / get_dimensions(number).crown_width
                for number in self._numbers
            ]
        )
        if len(contrast) < MIN_ARCH_TOOTH_COUNT or contrast.var() * len(contrast) < MIN_WIDTH_CONTRAST:
            return np.nan
        return float(np.polyfit(contrast, self._log_width_ratios, 1)[0])

    @cached_property
    def _arch_depth_mm(self) -> float:
        """The signed depth of a parabola through the centres, or 0 if they form no clear arch."""
        if len(self.teeth) < MIN_ARCH_TOOTH_COUNT:
            return 0
        x, y, _ = (self._centres_mm - self._centres_mm.mean(0)).T
        if np.ptp(x) < MIN_ARCH_WIDTH_MM:
            return 0
        parabola = np.polyfit(x, y, 2)
        depth_mm = float(parabola[0] * (np.ptp(x) / 2) ** 2)
        residual_mm = np.std(y - np.polyval(parabola, x))
        return depth_mm if abs(depth_mm) > max(MIN_ARCH_DEPTH_MM, MIN_DEPTH_TO_RESIDUAL_RATIO * residual_mm) else 0

    @cached_property
    def _numbers(self) -> list[int]:
        return [tooth.number for tooth in self.teeth]

    @cached_property
    def _samples(self) -> list[Array]:
        return [tooth.points_mm[::SAMPLE_STEP] for tooth in self.teeth]

    @cached_property
    def _centres_mm(self) -> Array:
        return np.array([points.mean(0) for points in self._samples])

    @cached_property
    def _rotation(self) -> Array:
        return estimate_alignment_rotation(self._centres_mm, encode_one_hot(self._numbers))

    @cached_property
    def _log_width_ratios(self) -> Array:
        nearest = np.linalg.norm(CURVE_MM - get_reference_positions_mm(self._numbers)[:, None], axis=-1).argmin(1)
        tangents = np.gradient(CURVE_MM, axis=0)[nearest] @ self._rotation
        deviations = [
            np.std(points @ tangent) / np.linalg.norm(tangent)
            for points, tangent in zip(self._samples, tangents, strict=True)
        ]
        typical_deviations = [DEVIATION_PER_WIDTH * get_dimensions(tooth.number).crown_width for tooth in self.teeth]
        return np.log(np.maximum(deviations, MIN_DEVIATION_MM) / typical_deviations)
