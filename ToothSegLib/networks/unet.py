"""A small residual U-Net that computes at half resolution, where a layer costs an eighth."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

# The number of voxels in a cell at half resolution.
CELL_VOXEL_COUNT = 8
NORM_MOMENTUM = 0.02


@dataclass(frozen=True, kw_only=True)
class UNetArchitecture:
    """The channel count and the number of residual encoder layers of every level, finest first."""

    widths: tuple[int, ...]
    depths: tuple[int, ...]

    @property
    def size_multiple(self) -> int:
        """The number that must divide every side of the input."""
        return 2 ** len(self.widths)


class Layer(nn.Module):
    """Convolution, batch normalisation and ReLU, with a residual connection if the shape is preserved."""

    def __init__(
        self, input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        padding = dilation * ((kernel_size - 1) // 2)
        self.conv = nn.Conv3d(input_channels, output_channels, kernel_size, stride, padding, dilation, bias=False)
        self.norm: nn.Module = nn.BatchNorm3d(output_channels, momentum=NORM_MOMENTUM)
        self._is_residual = input_channels == output_channels and stride == 1

    def forward(self, features: Tensor) -> Tensor:
        """Transform features of shape (batch, channel, z, y, x)."""
        output: Tensor = self.norm(self.conv(features))
        return (output.add_(features) if self._is_residual else output).relu_()


class UNet(nn.Module):
    """A U-Net with `fine_channels` outputs at the input's resolution and `coarse_channels` at half of it."""

    def __init__(
        self, input_channels: int, architecture: UNetArchitecture, fine_channels: int, coarse_channels: int = 0
    ) -> None:
        super().__init__()
        widths = architecture.widths
        levels = zip(pairwise((input_channels, *widths)), architecture.depths, strict=True)
        self.down = nn.ModuleList(
            nn.Sequential(Layer(input_width, width, 2 if level else 4, 2), *(Layer(width, width) for _ in range(depth)))
            for level, ((input_width, width), depth) in enumerate(levels)
        )
        self.enlarge = nn.ModuleList(
            nn.Conv3d(deeper_width, CELL_VOXEL_COUNT * width, 1) for width, deeper_width in pairwise(widths)
        )
        self.up = nn.ModuleList(Layer(width, width) for width in widths[:-1])
        self.last = Layer(widths[0], widths[0])
        self._split_index = CELL_VOXEL_COUNT * fine_channels
        self.head = nn.Conv3d(widths[0], self._split_index + coarse_channels, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the fine and the coarse logits. All tensors have shape (batch, channel, z, y, x)."""
        features = image.contiguous(memory_format=torch.channels_last_3d)
        skips = []
        for level in self.down:
            features = level(features)
            skips.append(features)
        for upsample, layer, skip in reversed(list(zip(self.enlarge, self.up, skips, strict=False))):
            features = layer(shuffle_voxels(upsample(features)) + skip)
        features = self.last(features)
        # bfloat16 has too little precision for offsets and for smooth surfaces.
        with torch.autocast(features.device.type, enabled=False):
            logits = self.head(features.float())
        return shuffle_voxels(logits[:, : self._split_index]), logits[:, self._split_index :]


def fuse_batch_norms(network: nn.Module) -> None:
    """Merge every `Layer`'s normalisation into its convolution. The network cannot be trained afterwards."""
    for layer in network.modules():
        if isinstance(layer, Layer) and isinstance(layer.norm, nn.BatchNorm3d):
            layer.conv = fuse_conv_bn_eval(layer.conv, layer.norm)
            layer.norm = nn.Identity()


def shuffle_voxels(features: Tensor, factor: int = 2) -> Tensor:
    """Rearrange channels into cubes of `factor` voxels a side, keeping the channels-last memory format."""
    batch_size, _, *shape = features.shape
    cells = features.movedim(1, -1).reshape(batch_size, *shape, factor, factor, factor, -1)
    cells = cells.permute(0, 1, 4, 2, 5, 3, 6, 7)
    return cells.reshape(batch_size, *(factor * size for size in shape), -1).movedim(-1, 1)
