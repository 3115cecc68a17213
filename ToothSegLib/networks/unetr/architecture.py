"""The sizes of UNETR and of DEMAE's pre-training decoder."""

from dataclasses import dataclass

from ...errors import ToothSegError


@dataclass(frozen=True, kw_only=True)
class UnetrArchitecture:
    """The sizes of the vision transformer and its convolutional decoder.

    Attributes:
        window_shape: The input's shape in voxels, as (z, y, x).
        patch_size: The side of a patch, in voxels.
        decoder_widths: Channel counts from the finest level. The last level has twice the patches' resolution.
        norm: MONAI's name for the decoder's normalisation layer.
    """

    window_shape: tuple[int, int, int]
    patch_size: int
    width: int
    depth: int
    head_count: int
    mlp_width: int
    decoder_widths: tuple[int, ...]
    norm: str

    def __post_init__(self) -> None:
        if self.patch_size / 2 ** len(self.decoder_widths) not in (1, 2):
            raise ToothSegError(
                f"{len(self.decoder_widths)} decoder widths do not suit patches of {self.patch_size} voxels: "
                "every width doubles the resolution, which must end at full or half."
            )
        if any(side % self.patch_size for side in self.window_shape):
            raise ToothSegError(f"The window {self.window_shape} must be a multiple of {self.patch_size} voxels.")


@dataclass(frozen=True, kw_only=True)
class PredictorArchitecture:
    """The pre-training decoder's sizes, and the fraction of patches that it predicts."""

    width: int
    depth: int
    mask_ratio: float
