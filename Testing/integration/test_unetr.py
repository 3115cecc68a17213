"""UNETR's and DEMAE's components, against the paper's definitions."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from model_files import CPU, TINY_UNETR
from safetensors.torch import save_file
from torch import nn

from ToothSegLib import ToothSegError
from ToothSegLib.anatomy.fdi import PERMANENT
from ToothSegLib.imaging.field import Field
from ToothSegLib.inference.engines.unetr import extract_segments
from ToothSegLib.simulation.simulator import Simulator
from ToothSegLib.training.initialisation import initialise_from_imagenet
from ToothSegLib.training.loop import StageRun, train_stage
from ToothSegLib.training.optimisers import create_optimisers, create_scheduler
from ToothSegLib.training.plans import create_engine_plan
from ToothSegLib.training.plans.unetr import compute_segmenter_losses
from ToothSegLib.training.stage import AdamConfig

SEGMENTER = create_engine_plan("unetr", TINY_UNETR | {"voxel_mm": 1.5}).stages["segmenter"]


def create_pretraining_stage(**options):
    return create_engine_plan("unetr", TINY_UNETR | options).create_pretraining_stage(1, 1)


def create_autoencoder(**options):
    return create_pretraining_stage(**options).create_network()


@cache
def sample_windows():
    return SEGMENTER.data.sample_batch(
        np.random.default_rng(0), [Simulator({}).simulate_clean_scan(1, 1.2, Field.JAWS)] * 32
    )


def create_factor_logits(fdi):
    logits = torch.zeros(12)
    logits[[fdi // 10 - 1, 3 + fdi % 10]] = 20
    return logits


def test_positions_are_fixed_in_pretraining_and_trainable_afterwards():
    fixed = create_autoencoder().encoder.embedding.position_embeddings
    trainable = SEGMENTER.create_network().encoder.embedding.position_embeddings
    assert (fixed.requires_grad, trainable.requires_grad, fixed.shape) == (False, True, (1, 2 * 3 * 4, 24))
    assert torch.equal(fixed, trainable)
    assert len(fixed[0].unique(dim=0)) == 24
    torch.testing.assert_close(fixed.square().mean(-1), torch.full((1, 24), 0.5))


@given(st.floats(0.05, 0.95), st.integers(0, 2**31))
def test_masked_voxels_do_not_affect_encoder(ratio, seed):
    torch.manual_seed(seed)
    network = create_autoencoder(mask_ratio=ratio)
    image = torch.randn(2, 1, 16, 24, 32)
    mask = network.sample_mask(image)
    assert mask.sum(1).tolist() == [round(24 * ratio)] * 2
    voxel_mask = nn.functional.interpolate(mask.reshape(2, 1, 2, 3, 4).float(), scale_factor=8)
    encodings = []
    network.encoder.register_forward_hook(lambda *call: encodings.append(call[-1][-1]))
    baseline, masked_changed, visible_changed = (
        network(image + 9 * change, mask)[0] for change in (0, voxel_mask, 1 - voxel_mask)
    )
    assert encodings[0].shape[1] == 24 - round(24 * ratio)
    assert torch.equal(encodings[0], encodings[1])
    assert torch.equal(baseline, masked_changed)
    assert not torch.allclose(baseline, visible_changed)


@pytest.mark.parametrize("ratio", [0, 1])
def test_degenerate_mask_ratio_is_rejected(ratio):
    with pytest.raises(ToothSegError, match="mask ratio"):
        create_autoencoder(mask_ratio=ratio)


def test_demae_adds_weighted_embedding_loss_to_mae():
    images = sample_windows()[0][:2]

    def compute_losses(weight):
        torch.manual_seed(0)
        stage = create_pretraining_stage(embedding_weight=weight)
        return stage.compute_losses(stage.create_network(), images)

    mae, single_weight, double_weight = map(compute_losses, (0, 1, 2))
    assert mae == {"voxels": single_weight["voxels"]}
    assert double_weight["embeddings"] == 2 * single_weight["embeddings"] > 0
    assert not create_autoencoder().compute_target_embeddings(images).requires_grad


def test_demae_embeddings_do_not_collapse(tmp_path):
    """Neither to a constant nor to a function of position, which would also be easy to predict."""
    torch.manual_seed(0)
    stage = replace(create_pretraining_stage(), step_count=200)
    images = sample_windows()[0]
    network = stage.create_network()
    batches = [(images[torch.randperm(32)[:4]],) for _ in range(stage.step_count)]
    losses = []
    run = StageRun(tmp_path / "a.pt", CPU, lambda _, terms: losses.append(terms["embeddings"]))
    train_stage(stage, network, batches, run)
    embeddings = network.encoder(images)[-1]
    assert np.mean(losses[-20:]) < 0.7 * np.mean(losses[:20])
    assert embeddings.var((0, 1)).mean() > 0.1
    assert embeddings.var(0).mean() > 0.1 * embeddings.var((0, 1)).mean()


def test_loss_trains_all_parameters_and_accepts_window_without_teeth():
    network = SEGMENTER.create_network()
    image, occupancy, labels = (tensor[:4] for tensor in sample_windows())
    sum(compute_segmenter_losses(network, image, occupancy, labels).values()).backward()
    assert [name for name, parameter in network.named_parameters() if not parameter.grad.any()] == []
    assert compute_segmenter_losses(network, image, 0 * occupancy, 0 * labels)["identity"] == 0


def test_loss_is_zero_for_target_and_large_for_mirrored_labels():
    labels = torch.tensor([11, 26, 38, 44]).repeat(1, 9, 9, 9)
    mirrored_labels = torch.tensor([21, 16, 48, 34]).repeat(1, 9, 9, 9)
    occupancy = torch.ones(labels.shape)
    factor_logits = torch.stack(list(map(create_factor_logits, labels.flatten().tolist()))).reshape(*labels.shape, 12)
    correct, incorrect = (
        compute_segmenter_losses(lambda _: (20 * occupancy, factor_logits), None, occupancy, target)
        for target in (labels, mirrored_labels)
    )
    assert sum(correct.values()) < 0.001 < 5 < incorrect["identity"]


def test_segment_is_connected_component_of_one_class():
    tooth_logits = torch.full((6, 6, 20), -5.0)
    tooth_logits[1:5, 1:5, 1:11] = 2
    tooth_logits[1:5, 1:5, 13:17] = 1
    tooth_logits[0, 0, 19] = 9
    factor_logits = create_factor_logits(36).repeat(6, 6, 20, 1)
    factor_logits[:, :, :6] = create_factor_logits(35)
    segments = [
        (PERMANENT[class_probabilities.argmax()], round(objectness, 2), box[:, 2].tolist(), (logits > 0).sum())
        for box, objectness, class_probabilities, logits in extract_segments(tooth_logits, factor_logits, 5)
    ]
    assert segments == [(35, 0.88, [0, 7], 80), (36, 0.88, [5, 12], 80), (36, 0.73, [12, 18], 64)]


def test_paper_preset_has_published_sizes_and_schedule():
    plan = create_engine_plan("unetr", {"preset": "paper"})
    training = plan.stages["segmenter"]
    pretraining = plan.create_pretraining_stage(100, 120)
    assert (pretraining.adam, training.adam) == (AdamConfig(1.5e-3, 0.05, True), AdamConfig(8e-3, 0.05, True))
    assert {stage.data.batch_size * stage.accumulation_count for stage in (training, pretraining)} == {256}
    assert pretraining.step_count == math.ceil(100 * 18000 / 256)
    with torch.device("meta"):
        network = training.create_network()
        assert network(torch.zeros(1, 1, 128, 128, 128))[0].shape == (1, 128, 128, 128)
    assert round(sum(parameter.numel() for parameter in network.encoder.blocks.parameters()) / 1e6) == 85
    assert [block.drop_path.drop_prob for block in network.encoder.blocks][::11] == pytest.approx([0, 0.1])
    (optimiser,) = create_optimisers(network, training)
    short_stage = replace(training, step_count=100)
    rates = [create_scheduler(optimiser, short_stage, step, False).get_last_lr() for step in (0, 9, 55, 99)]
    assert list(map(max, rates)) == pytest.approx([8e-4, 8e-3, 4e-3, 0], abs=1e-5)
    assert sorted(set(rates[1]), reverse=True) == pytest.approx([8e-3 * 0.75**layer for layer in range(14)])


def test_imagenet_weights_encode_identical_slices_as_2d_image(tmp_path):
    """The reference is PyTorch's layers, stored under Hugging Face's names."""
    layer = nn.TransformerEncoderLayer(24, 2, 48, 0, "gelu", batch_first=True, norm_first=True)
    projection = nn.Conv2d(3, 24, 16, 16)
    norm = nn.LayerNorm(24)
    for parameter in (*layer.parameters(), *norm.parameters()):
        nn.init.normal_(parameter, std=0.3)
    modules = {
        "embeddings.patch_embeddings.projection": projection,
        "layernorm": norm,
        "encoder.layer.0.layernorm_before": layer.norm1,
        "encoder.layer.0.layernorm_after": layer.norm2,
        "encoder.layer.0.attention.output.dense": layer.self_attn.out_proj,
        "encoder.layer.0.intermediate.dense": layer.linear1,
        "encoder.layer.0.output.dense": layer.linear2,
    }
    vit = {
        f"vit.{name}.{kind}": tensor for name, module in modules.items() for kind, tensor in module.state_dict().items()
    }
    for kind in ("weight", "bias"):
        tensors = getattr(layer.self_attn, f"in_proj_{kind}").chunk(3)
        for name, tensor in zip(("query", "key", "value"), tensors, strict=True):
            vit[f"vit.encoder.layer.0.attention.attention.{name}.{kind}"] = tensor.detach().clone()
    positions = torch.randn(1, 5, 24)
    save_file(vit | {"vit.embeddings.position_embeddings": positions}, tmp_path / "vit.safetensors")
    load_weights = initialise_from_imagenet(tmp_path / "vit.safetensors").load_weights

    network = create_autoencoder(window=(16, 32, 32), patch=16, depth=1, decoder_widths=(8, 8, 8))
    network.encoder.embedding.position_embeddings.zero_()
    load_weights(network, {}, "")
    image = torch.randn(1, 1, 32, 32)
    expected = norm(layer(projection(image.repeat(1, 3, 1, 1)).flatten(2).mT + positions[:, 1:]))
    actual = network.encoder(image[:, :, None].repeat(1, 1, 16, 1, 1))[-1]
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    with pytest.raises(ToothSegError, match="size"):
        load_weights(create_autoencoder(), {}, "")
