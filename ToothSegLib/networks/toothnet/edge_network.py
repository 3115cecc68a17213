"""Stage one: the deeply supervised edge map (section 3.2.1)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ...imaging.intensity import scale_to_unit_range
from ..unet import Layer


class EdgeNetwork(nn.Module):
    """Nine convolutions in three levels, with a decoder from every level."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = (width, 3 * width // 2, 2 * width)
        self.levels = nn.ModuleList(
            nn.Sequential(Layer(input_width, width, 4, 2), Layer(width, width), Layer(width, width))
            for input_width, width in pairwise((1, *widths))
        )
        self.decoders = nn.ModuleList(_create_decoder(widths[level::-1]) for level in range(len(widths)))

    def forward(self, image: Tensor, deepest_only: bool = False) -> list[Tensor]:
        """Return the edge maps, with the shape of `image`. The deepest level's is last."""
        features = scale_to_unit_range(image).contiguous(memory_format=torch.channels_last_3d)
        edge_maps = []
        for level, decoder in zip(self.levels, self.decoders, strict=True):
            features = level(features)
            if not deepest_only or decoder is self.decoders[-1]:
                edge_maps.append(decoder(features).float())
        return edge_maps


def _create_decoder(widths: tuple[int, ...]) -> nn.Sequential:
    decoder = nn.Sequential()
    for input_width, width in pairwise(widths):
        decoder.extend([nn.ConvTranspose3d(input_width, width, 2, 2), Layer(width, width)])
    decoder.add_module("head", nn.ConvTranspose3d(widths[-1], 1, 2, 2))
    return decoder
