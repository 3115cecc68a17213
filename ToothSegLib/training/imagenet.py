"""Initialising UNETR's encoder from a 2D ViT-B/16 that was trained on ImageNet, in Hugging Face's layout."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

HUB_NAME = "google/vit-base-patch16-224"
WEIGHTS_FILE = "model.safetensors"
CREDIT = f"Encoder started from {HUB_NAME} (Dosovitskiy et al., trained on ImageNet), Apache-2.0"
VIT_B_OPTIONS = {"width": 768, "depth": 12, "heads": 12, "mlp_width": 3072}
VIT_NAMES_BY_BLOCK_KEY = {
    "attention_norm": ["layernorm_before"],
    "attention.qkv": [f"attention.attention.{projection}" for projection in ("query", "key", "value")],
    "attention.out_proj": ["attention.output.dense"],
    "mlp_norm": ["layernorm_after"],
    "mlp.linear1": ["intermediate.dense"],
    "mlp.linear2": ["output.dense"],
}
# 2D position embeddings cannot distinguish slices, so the 3D ones are added at this scale.
POSITION_3D_SCALE = 0.2


def convert_vit_weights(
    vit_state: Mapping[str, Tensor], encoder_state: Mapping[str, Tensor], patch_grid_shape: tuple[int, ...]
) -> dict[str, Tensor]:
    """Return the replacement for `encoder_state`, whose window has `patch_grid_shape` patches."""
    vit = {key.removeprefix("vit."): tensor for key, tensor in vit_state.items()}
    state = {
        f"blocks.{index}.{key}.{kind}": torch.cat([vit[f"encoder.layer.{index}.{name}.{kind}"] for name in vit_names])
        for index in range(sum(key.endswith("layernorm_before.weight") for key in vit))
        for key, vit_names in VIT_NAMES_BY_BLOCK_KEY.items()
        for kind in ("weight", "bias")
    }
    patch_size = encoder_state["embedding.patch_embeddings.weight"].shape[-1]
    monochrome_kernel = vit["embeddings.patch_embeddings.projection.weight"].sum(1, keepdim=True)
    # A stack of identical slices gets the embedding that one slice gets in 2D.
    kernel = F.adaptive_avg_pool2d(monochrome_kernel, patch_size) * monochrome_kernel.shape[-1] ** 2 / patch_size**3
    positions = vit["embeddings.position_embeddings"][:, 1:].mT
    positions = positions.unflatten(2, (round(positions.shape[2] ** 0.5), -1))
    positions = F.interpolate(positions, patch_grid_shape[1:], mode="bicubic")
    return state | {
        "embedding.patch_embeddings.weight": kernel[:, :, None].repeat(1, 1, patch_size, 1, 1),
        "embedding.patch_embeddings.bias": vit["embeddings.patch_embeddings.projection.bias"],
        "embedding.position_embeddings": positions.flatten(2).mT.repeat(1, patch_grid_shape[0], 1)
        + POSITION_3D_SCALE * encoder_state["embedding.position_embeddings"],
        "norm.weight": vit["layernorm.weight"],
        "norm.bias": vit["layernorm.bias"],
    }
