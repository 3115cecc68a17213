"""Masked pre-training: MAE predicts the masked patches' voxels, and DEMAE their embeddings too (section 2.2)."""

import math

import torch
from einops import rearrange
from monai.networks.blocks.pos_embed_utils import build_sincos_position_embedding
from torch import Tensor, nn

from ...errors import ToothSegError
from .architecture import PredictorArchitecture, UnetrArchitecture
from .transformer import Block, Encoder

PREDICTOR_HEAD_WIDTH = 32
PREDICTOR_MLP_RATIO = 4
WINDOW_PATTERN = "n 1 (z a) (y b) (x c)"
PATCH_PATTERN = "n (z y x) (a b c)"


class Autoencoder(nn.Module):
    """The encoder, and the paper's decoder, which is called the predictor to distinguish it from UNETR's."""

    def __init__(self, architecture: UnetrArchitecture, predictor: PredictorArchitecture) -> None:
        super().__init__()
        width = predictor.width
        self.encoder = Encoder(architecture)
        grid_shape = self.encoder.patch_grid_shape
        self._axis_sizes = dict(zip("zyxabc", [*grid_shape, *[architecture.patch_size] * 3], strict=True))
        self._patch_count = math.prod(grid_shape)
        self._masked_count = round(predictor.mask_ratio * self._patch_count)
        if not 0 < self._masked_count < self._patch_count:
            raise ToothSegError(
                f"The mask ratio {predictor.mask_ratio} must leave some of the {self._patch_count} patches masked "
                "and some visible."
            )
        self.narrow = nn.Linear(architecture.width, width)
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.positions = build_sincos_position_embedding(grid_shape, width)
        self.predictor = nn.Sequential(
            *(Block(width, width // PREDICTOR_HEAD_WIDTH, PREDICTOR_MLP_RATIO * width) for _ in range(predictor.depth)),
            nn.LayerNorm(width),
        )
        self.voxel_head = nn.Linear(width, architecture.patch_size**3)
        self.embedding_head = nn.Linear(width, architecture.width)

    def sample_mask(self, image: Tensor) -> Tensor:
        """Return a random selection of patches to mask, with shape (batch, patch)."""
        return (torch.rand(len(image), self._patch_count).argsort(1) < self._masked_count).to(image.device)

    def forward(self, image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the masked patches' voxels and embeddings from the visible patches (the paper's first branch)."""
        visible_tokens = self.narrow(self.encoder(image, ~mask)[-1]).float()
        tokens = self.mask_token.expand(*mask.shape, -1).masked_scatter(~mask[..., None], visible_tokens)
        predictions = self.predictor(tokens + self.positions)[mask]
        return self.voxel_head(predictions).float(), self.embedding_head(predictions).float()

    @torch.no_grad()
    def compute_target_embeddings(self, image: Tensor) -> Tensor:
        """Encode every patch (the second branch). Unit variance and the lack of a gradient prevent collapse."""
        tokens = self.encoder(image)[-1].float()
        return (tokens - tokens.mean((0, 1))) / (tokens.std((0, 1)) + 1e-6)

    def split_patches(self, image: Tensor) -> Tensor:
        """Return the voxels with shape (batch, patch, voxel)."""
        return rearrange(image, f"{WINDOW_PATTERN} -> {PATCH_PATTERN}", **self._axis_sizes)

    @torch.no_grad()
    def reconstruct_window(self, image: Tensor) -> Tensor:
        """Return a batch's first window unchanged, masked with NaN and reconstructed, with shape (3, z, y, x)."""
        image = image[:1]
        mask = self.sample_mask(image)
        views = self.split_patches(image).repeat(3, 1, 1)
        views[1, mask[0]] = torch.nan
        views[2, mask[0]] = self(image, mask)[0]
        return rearrange(views, f"{PATCH_PATTERN} -> {WINDOW_PATTERN}", **self._axis_sizes)[:, 0]
