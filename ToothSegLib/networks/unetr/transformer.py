"""The vision transformer (section 2.1)."""

import warnings

import numpy as np
from monai.networks.blocks import MLPBlock, PatchEmbeddingBlock, SABlock
from monai.networks.layers import DropPath
from torch import Tensor, nn

from .architecture import UnetrArchitecture

# MONAI's position embeddings would print this warning on every run.
warnings.filterwarnings("ignore", "torch.meshgrid")


class Block(nn.Module):
    """A transformer block with drop path, which MONAI's lacks."""

    def __init__(self, width: int, head_count: int, mlp_width: int, drop_path: float = 0.0) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.mlp_norm = nn.LayerNorm(width)
        self.attention = SABlock(width, head_count, qkv_bias=True)
        self.mlp = MLPBlock(width, mlp_width)
        self.drop_path = DropPath(drop_path)

    def forward(self, tokens: Tensor) -> Tensor:
        """Transform tokens of shape (batch, patch, channel)."""
        tokens = tokens + self.drop_path(self.attention(self.attention_norm(tokens)))
        return tokens + self.drop_path(self.mlp(self.mlp_norm(tokens)))


class Encoder(nn.Module):
    """A vision transformer whose position embeddings are initialised to fixed sines and cosines."""

    def __init__(self, architecture: UnetrArchitecture, drop_path: float = 0.0) -> None:
        super().__init__()
        width = architecture.width
        head_count = architecture.head_count
        self.patch_grid_shape = tuple(side // architecture.patch_size for side in architecture.window_shape)
        self.embedding = PatchEmbeddingBlock(
            1, architecture.window_shape, architecture.patch_size, width, head_count, pos_embed_type="sincos"
        )
        self.blocks = nn.ModuleList(
            Block(width, head_count, architecture.mlp_width, probability)
            for probability in np.linspace(0, drop_path, architecture.depth).tolist()
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, image: Tensor, visible_mask: Tensor | None = None) -> list[Tensor]:
        """Return every block's tokens, as (batch, patch, channel), for the visible patches. The last are normalised."""
        tokens = self.embedding(image)
        if visible_mask is not None:
            tokens = tokens[visible_mask].unflatten(0, (len(image), -1))
        outputs = []
        for block in self.blocks:
            tokens = block(tokens)
            outputs.append(tokens)
        return [*outputs[:-1], self.norm(tokens)]
