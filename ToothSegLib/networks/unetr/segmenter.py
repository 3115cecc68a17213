"""UNETR: a convolutional decoder on several of the transformer's layers (section 2.3)."""

from functools import partial
from itertools import pairwise

import torch
from monai.networks.blocks import UnetrBasicBlock, UnetrPrUpBlock, UnetrUpBlock
from torch import Tensor, nn

from ...anatomy.fdi import POSITION_COUNT, QUADRANT_COUNT
from ..unet import shuffle_voxels
from .architecture import UnetrArchitecture
from .transformer import Encoder


class Segmenter(nn.Module):
    """UNETR with a tooth mask output and a factorised class output."""

    def __init__(self, architecture: UnetrArchitecture, drop_path: float = 0.0) -> None:
        super().__init__()
        widths = architecture.decoder_widths
        level_count = len(widths)
        self._stride = architecture.patch_size >> level_count
        self._skip_indices = [architecture.depth * level // level_count - 1 for level in range(1, level_count)]
        self.encoder = Encoder(architecture, drop_path).requires_grad_()
        options = {"kernel_size": 3, "norm_name": architecture.norm, "res_block": True}
        create_skip = partial(UnetrPrUpBlock, 3, architecture.width, stride=1, upsample_kernel_size=2, conv_block=True)
        self.stem = UnetrBasicBlock(3, 1, widths[0], stride=self._stride, **options)
        self.skips = nn.ModuleList(
            create_skip(widths[level], level_count - 1 - level, **options) for level in range(1, level_count)
        )
        self.ups = nn.ModuleList(
            UnetrUpBlock(3, deeper_width, width, upsample_kernel_size=2, **options)
            for width, deeper_width in pairwise((*widths, architecture.width))
        )
        self.head = nn.Conv3d(widths[0], self._stride**3 * (1 + QUADRANT_COUNT + POSITION_COUNT), 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return tooth logits of shape (batch, z, y, x), and quadrant and position logits on an added last axis."""
        image = image.contiguous(memory_format=torch.channels_last_3d)
        layers = [tokens.unflatten(1, self.encoder.patch_grid_shape).movedim(-1, 1) for tokens in self.encoder(image)]
        skips = [self.stem(image)]
        skips += [skip(layers[index]) for skip, index in zip(self.skips, self._skip_indices, strict=True)]
        features = layers[-1]
        for upsample, skip in reversed(list(zip(self.ups, skips, strict=True))):
            features = upsample(features, skip)
        logits = shuffle_voxels(self.head(features), self._stride).movedim(1, -1)
        return logits[..., 0].float(), logits[..., 1:]


def compute_class_logits(factor_logits: Tensor) -> Tensor:
    """Combine quadrant and position logits of shape (voxel, 12) into class logits of shape (voxel, 32)."""
    quadrant_logits, position_logits = factor_logits.float().split([QUADRANT_COUNT, POSITION_COUNT], -1)
    return (quadrant_logits[:, :, None] + position_logits[:, None]).flatten(1)
