"""A segmented structure, and the subclass for teeth and implants."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from ..anatomy.dimensions import get_dimensions
from ..anatomy.fdi import NUMBERED, is_upper
from ..anatomy.labels import LABEL_TABLE, LabelDefinition, Layer
from ..core.volume import Array, Volume
from .masks import get_foreground_points_mm

# A tooth that is shorter than this multiple of its crown width has no root. It is about a crown's diagonal.
MIN_ROOTED_LENGTH_RATIO = 1.4
# A tooth tapers reliably towards its apex if it has this fraction of the reference length for its number.
MIN_TAPERED_LENGTH_FRACTION = 0.7
# The skewness that a vertical tooth needs to count as inverted. A complete tooth typically has 0.4.
INVERSION_SKEWNESS = 0.2
SHORT_TOOTH_INVERSION_SKEWNESS = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """One anatomical structure or object.

    Attributes:
        number: The label value, which selects a row of the label table. For a tooth it is the FDI number.
        mask: Occupancy from 0 to 255, on a small grid around the structure.
        confidence: The model's probability that `number` is correct.
        cut: Whether the field of view truncates the structure.
        checked: Whether a user has accepted the structure.
    """

    number: int
    mask: Volume
    confidence: float = 1.0
    cut: bool = False
    checked: bool = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.number}: {self.name}, {self.volume_mm3:.0f} mm³>"

    @property
    def definition(self) -> LabelDefinition:
        """The structure's row of the label table."""
        return LABEL_TABLE[self.number]

    @property
    def name(self) -> str:
        """The display name, without a tooth number."""
        return self.definition.name

    @cached_property
    def points_mm(self) -> Array:
        """The LPS centres of the structure's voxels, with shape (point, 3)."""
        return get_foreground_points_mm(self.mask)

    @property
    def volume_mm3(self) -> float:
        """The volume of the voxels inside the surface."""
        return len(self.points_mm) * self.mask.grid.voxel_mm3

    @cached_property
    def centre_mm(self) -> Array:
        """The centroid, in LPS."""
        return self.points_mm.mean(0)


class BoundaryQuality(Enum):
    """How well the scan resolves a tooth's boundary. The values are stored in segment tags."""

    CLEAR = "clear"
    UNCERTAIN = "hazy"
    HIDDEN_BY_METAL = "metal"


@dataclass(frozen=True, eq=False, repr=False)
class Tooth(Structure):
    """A tooth or an implant. `number` is the FDI number, 91-99 if supernumerary, or 201-232 for an implant."""

    _: KW_ONLY
    boundary_quality: BoundaryQuality = BoundaryQuality.CLEAR

    @cached_property
    def axis(self) -> Array:
        """The unit long axis, pointing superiorly. Without a root, it is the most vertical principal axis."""
        offsets = self.points_mm - self.centre_mm
        principal_axes = np.linalg.eigh(offsets.T @ offsets)[1].T
        is_rootless = self.number in NUMBERED and (
            np.ptp(offsets @ principal_axes[-1]) < MIN_ROOTED_LENGTH_RATIO * get_dimensions(self.number).crown_width
        )
        axis = principal_axes[np.abs(principal_axes[:, 2]).argmax() if is_rootless else -1]
        return axis * np.copysign(1, axis[2])

    @cached_property
    def apical_direction(self) -> Array:
        """The unit vector from the crown towards the apex: `axis` or its negative.

        A root is thinner than a crown, so the voxels' distribution along the axis is skewed towards the apex. That
        holds in any pose, but not for a germ or a fragment. The jaw is therefore a prior, which is strong for a short
        tooth and vanishes for a horizontal one. An implant or a supernumerary tooth has no jaw, so only shape decides.
        """
        positions_mm = (self.points_mm - self.centre_mm) @ self.axis
        score = np.mean(positions_mm**3) / max(positions_mm.std(), 1e-6) ** 3
        if self.number in NUMBERED:
            is_short = np.ptp(positions_mm) < MIN_TAPERED_LENGTH_FRACTION * get_dimensions(self.number).length
            prior_weight = SHORT_TOOTH_INVERSION_SKEWNESS if is_short else INVERSION_SKEWNESS
            score += prior_weight * (self.axis[2] if is_upper(self.number) else -self.axis[2])
        return self.axis * np.copysign(1, score)

    @cached_property
    def length_mm(self) -> float | None:
        """The extent along `axis`, or None if the tooth is truncated."""
        return None if self.cut else float(np.ptp(self.points_mm @ self.axis) + self.mask.grid.spacing_mm.min() / 2)


def create_structure(number: int, mask: Volume) -> Structure:
    """Return a `Tooth` for a label of the teeth layer, and a plain `Structure` otherwise."""
    return (Tooth if LABEL_TABLE[number].layer is Layer.TEETH else Structure)(number, mask)
