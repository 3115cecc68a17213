"""The cascade's stored settings, and the channels of its networks."""

from dataclasses import dataclass
from typing import Literal

from ....anatomy.fdi import CLASSES, IMPLANT, PERMANENT, QUADRANT_COUNT
from ....networks.unet import UNet, UNetArchitecture
from ...finder import FinderConfig
from ...serialisation import PositiveFloat, PositiveInt
from .tooth_types import ToothTypes

# The values of the refiner's prompt channel.
TARGET_PROMPT = 1.0
NEIGHBOUR_PROMPT = -1.0
CLICK_PROMPT = 2.0
CLICK_RADIUS_MM = 1.5


@dataclass(frozen=True, kw_only=True)
class DentineNormalisation:
    """Soft tissue becomes 0 by the histogram, and dentine becomes 1 by the located teeth.

    Attributes:
        dentine_percentile: The percentile of the teeth's intensities that is taken as dentine.
        trusted_dentine_range: If the histogram's scale puts dentine outside this, the locator runs again.
    """

    method: Literal["tissue_dentine"]
    dentine_percentile: float
    trusted_dentine_range: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class LocatorConfig:
    """The network that separates and classifies teeth at low resolution.

    Attributes:
        offset_unit_voxels: The unit of the predicted offsets to a tooth's centre.
        min_tooth_logit: The threshold of the tooth mask.
        peak_window: The neighbourhood, in (z, y, x) voxels, in which a centre must have the highest vote density.
        min_alignment_degrees: The tilt above which the scan is aligned and located again.
    """

    voxel_mm: PositiveFloat
    architecture: UNetArchitecture
    offset_unit_voxels: PositiveFloat
    min_tooth_logit: float
    peak_window: tuple[PositiveInt, PositiveInt, PositiveInt]
    min_peak_density: float
    min_alignment_degrees: float


@dataclass(frozen=True, kw_only=True)
class RefinerConfig:
    """The network that segments one prompted tooth at high resolution.

    Attributes:
        second_pass_uncertainty_mm: The boundary uncertainty from which a second pass runs, or None for never.
        flag_uncertainty_mm: The boundary uncertainty from which a tooth is flagged, or None for never.
        implant_logit_bias: Added to the networks' implant logits.
    """

    voxel_mm: PositiveFloat
    architecture: UNetArchitecture
    min_objectness: float
    second_pass_uncertainty_mm: float | None
    flag_uncertainty_mm: float | None
    implant_logit_bias: float


@dataclass(frozen=True, kw_only=True)
class CascadeConfig:
    """All settings of a cascade. `classes` lists the labels of `fdi.CLASSES` that its networks predict."""

    normalisation: DentineNormalisation
    classes: tuple[int, ...]
    finder: FinderConfig
    locator: LocatorConfig
    refiner: RefinerConfig

    def __post_init__(self) -> None:
        if not set(PERMANENT) <= set(self.classes) <= set(CLASSES) or len(set(self.classes)) < len(self.classes):
            raise ValueError(
                f"classes is {list(self.classes)}, expected the permanent teeth's numbers, "
                "optionally those of primary teeth, 91 and 201, and no duplicate"
            )

    @property
    def tooth_types(self) -> ToothTypes:
        """The locator's class channels."""
        return ToothTypes(self.classes)

    @property
    def has_implant_class(self) -> bool:
        """Whether both networks have an implant output."""
        return IMPLANT in self.classes

    def create_locator(self) -> UNet:
        """Return a network from an image to a tooth logit and 3 offsets (fine), and quadrants and types (coarse)."""
        return UNet(1, self.locator.architecture, 1 + 3, QUADRANT_COUNT + self.tooth_types.count)

    def create_refiner(self) -> UNet:
        """Return a network from an image and a prompt to occupancy logits (fine) and implant logits (coarse)."""
        return UNet(2, self.refiner.architecture, 1, int(self.has_implant_class))
