"""ToothNet's components, against the paper's definitions."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ToothSegLib import Grid, monai_compatibility  # noqa: F401
from ToothSegLib.imaging.field import Field
from ToothSegLib.imaging.intensity import compress_intensity, scale_to_unit_range
from ToothSegLib.inference.stitching import Detection, WindowDetection, list_windows, suppress_duplicates
from ToothSegLib.networks.toothnet.boxes import align_rois, compute_iou, decode_boxes, encode_boxes, suppress_non_maxima
from ToothSegLib.networks.toothnet.edge_network import EdgeNetwork
from ToothSegLib.networks.toothnet.relation import Relation
from ToothSegLib.networks.toothnet.similarity import Similarity, suppress_similar_proposals
from ToothSegLib.simulation.simulator import Simulator
from ToothSegLib.training.initialisation import initialise_from_model
from ToothSegLib.training.plans import create_engine_plan
from ToothSegLib.training.plans.toothnet_losses import (
    compute_edge_map_losses,
    compute_similarity_loss,
    create_detection_targets,
    create_edge_map,
    create_similarity_target,
)
from ToothSegLib.training.stage import AdamConfig

# isort: split
from monai.apps.detection.utils.box_coder import BoxCoder
from monai.data.box_utils import box_iou, non_max_suppression

STAGES = create_engine_plan("toothnet").stages
DETECTOR = STAGES["detector"]
SEEDS = st.integers(0, 2**32 - 1)


def create_cubes(*starts):
    """Return boxes of side 10 along the last axis."""
    return torch.tensor([[[0, 0, start], [10, 10, start + 10]] for start in starts], dtype=torch.float32)


def sample_box_sets(seed):
    """Return two sets of 12 boxes, many of which overlap."""
    corners, sizes = torch.from_numpy(np.random.default_rng(seed).uniform(4, 20, (2, 2, 12, 3))).float()
    return torch.stack([corners, corners + sizes], 2)


@cache
def sample_batch():
    return DETECTOR.data.sample_batch(np.random.default_rng(3), [Simulator({}).simulate_clean_scan(1, 1.0, Field.JAWS)])


def test_intensities_range_from_0_to_1():
    assert scale_to_unit_range(compress_intensity(torch.tensor([-5.0, 99]))).tolist() == pytest.approx([0, 1], abs=1e-6)


def test_edge_map_marks_boundaries_between_adjacent_teeth():
    labels = torch.zeros(7, 7, 12, dtype=torch.long)
    labels[1:6, 1:6, 1:6] = 11
    labels[1:6, 1:6, 6:11] = 21
    assert create_edge_map(labels, 0.1)[3, 3].tolist() == [0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0]
    assert 0 < create_edge_map(labels, 0.6)[3, 3, 0] < 0.5


def test_edge_network_has_nine_layers_and_three_supervised_levels():
    network = EdgeNetwork(8)
    assert sum(isinstance(layer, nn.Conv3d) for layer in network.levels.modules()) == 9
    losses = compute_edge_map_losses(network, torch.randn(1, 1, 16, 16, 16), torch.zeros(1, 16, 16, 16))
    losses["level 1"].backward()
    assert len(losses) == 3
    assert [level[0].conv.weight.grad is not None for level in network.levels] == [True, True, False]


@given(SEEDS)
def test_box_decoding_inverts_encoding(seed):
    boxes, anchors = sample_box_sets(seed).double()
    torch.testing.assert_close(decode_boxes(encode_boxes(boxes, anchors), anchors), boxes)


@given(SEEDS, st.sampled_from([0.05, 0.2, 0.5]))
def test_boxes_match_monai(seed, iou_threshold):
    boxes, anchors = sample_box_sets(seed)
    monai_boxes = boxes.flatten(1)
    monai_anchors = anchors.flatten(1)
    torch.testing.assert_close(compute_iou(boxes, anchors), box_iou(monai_boxes, monai_anchors))
    coder = BoxCoder(weights=(1,) * 6)
    deltas = coder.encode_single(monai_boxes, monai_anchors)
    torch.testing.assert_close(encode_boxes(boxes, anchors), deltas)
    torch.testing.assert_close(
        decode_boxes(deltas / 2, anchors).flatten(1), coder.decode_single(deltas / 2, monai_anchors)
    )
    expected_indices = non_max_suppression(monai_boxes, torch.linspace(1, 0, len(boxes)), iou_threshold)
    assert suppress_non_maxima(boxes, iou_threshold).nonzero()[:, 0].tolist() == expected_indices.tolist()


@pytest.mark.parametrize("stride", [1, 4])
def test_roi_align_interpolates_at_any_stride(stride):
    positions = torch.stack(torch.meshgrid(*[torch.arange(stride / 2, 32, stride)] * 3, indexing="ij"))
    cells = align_rois(positions, torch.tensor([[[4.3, 8, 10], [8.3, 14, 30]]]), (2, 3, 4), window_size=32)[0]
    torch.testing.assert_close(cells[:, 0, 0, 0], torch.tensor([5.3, 9, 12.5]))
    torch.testing.assert_close(cells[:, 1, 2, 3], torch.tensor([7.3, 13, 27.5]))


def test_nms_is_greedy_and_similarity_suppression_is_not():
    proposals = create_cubes(0, 5, 10, 40)
    assert suppress_non_maxima(proposals, 0.2).tolist() == [True, False, True, True]
    assert suppress_similar_proposals(compute_iou(proposals, proposals) - 0.2).tolist() == [True, False, False, True]


def test_similarity_target_follows_three_rules():
    target = create_similarity_target(create_cubes(0, 2, 21, 7), create_cubes(0, 20))
    assert target.tolist() == [[1, 1, 0, -1], [1, 1, 0, -1], [0, 0, 1, -1], [-1] * 4]
    correct_logits = torch.where(target == 0, -9.0, 9.0)
    assert 0 < compute_similarity_loss(correct_logits, target) < 0.001
    assert compute_similarity_loss(-correct_logits, target) > 1


def test_split_first_layer_equals_layer_on_concatenated_features():
    similarity = Similarity(5)
    features = torch.randn(2, 5)
    nn.init.normal_(similarity.second.weight)
    weight = torch.cat([similarity.first.weight, similarity.second.weight], 1)
    logits = [
        similarity.head((weight @ pair.flatten() + similarity.first.bias).relu())
        for pair in (features, features.flip(0))
    ]
    torch.testing.assert_close(similarity(features)[0, 1], torch.cat(logits).mean())


def test_relation_depends_on_neighbours_and_relative_positions():
    relation = Relation(16)
    shapes = torch.randn(3, 16)
    rois = create_cubes(0, 10, 20)
    torch.testing.assert_close(relation(torch.cat([shapes[:1] + 1, shapes[1:]]), rois)[0], relation(shapes, rois)[0])
    torch.testing.assert_close(relation(shapes, rois + 7), relation(shapes, rois))
    assert not torch.allclose(relation(shapes, create_cubes(0, -10, -20))[0], relation(shapes, rois)[0])


def test_loss_trains_all_parameters_except_edge_network():
    torch.manual_seed(0)
    network = DETECTOR.create_network().train()
    image, occupancy, labels = sample_batch()
    assert len(create_detection_targets(labels[0], occupancy[0]).numbers) > 3
    losses = DETECTOR.compute_losses(network, image, occupancy, labels)
    sum(losses.values()).backward()
    assert list(losses) == ["class", "box", "mask", "number", "similarity"]
    assert all((parameter.grad is None) == name.startswith("edge.") for name, parameter in network.named_parameters())
    assert (DETECTOR.submodule_stage, network.edge.training) == ("edge", False)


def test_edge_network_is_fine_tuned_from_detector_submodule():
    initialisation = initialise_from_model("toothnet")
    networks = {name: STAGES[name].create_network() for name in ("edge", "detector")}
    for name, network in networks.items():
        initialisation.load_weights(network, STAGES, name)
    torch.testing.assert_close(networks["edge"].state_dict(), networks["detector"].edge.state_dict())


def test_base_network_omits_three_components():
    stages = create_engine_plan("toothnet", {"edges": False, "similarity": False, "relation": False}).stages
    network = stages["detector"].create_network()
    assert list(stages) == ["finder", "detector"]
    assert (network.edge, network.similarity, network.relation) == (None, None, None)
    assert stages["detector"].compute_losses(network, *sample_batch())["number"] > 0


def test_window_without_teeth_has_class_loss():
    image, occupancy, labels = sample_batch()
    assert DETECTOR.compute_losses(DETECTOR.create_network(), image, 0 * occupancy, 0 * labels)["class"] > 0


def test_paper_preset_has_published_sizes_and_schedule():
    plan = create_engine_plan("toothnet", {"preset": "paper"})
    architecture = plan.engine.architecture
    assert (architecture.window_size, architecture.proposal_count, architecture.roi_count) == (128, 256, 16)
    assert plan.engine.window_strides == (32, 32, 32)
    for stage in (plan.stages["edge"], plan.stages["detector"]):
        assert (stage.step_count * stage.data.batch_size, stage.adam) == (10 * 1800, AdamConfig(1e-3))
    detector = plan.engine.create_detector()
    assert [len(branch) for branch in detector.branches] == [3, 3]
    assert (len(detector.trunk), len(detector.anchors)) == (5, 16**3)


@given(st.tuples(*[st.integers(16, 70)] * 3), st.integers(4, 16))
def test_windows_cover_scan_within_stride(shape, stride):
    starts = np.array([[axis.start for axis in window] for window in list_windows(shape, (16,) * 3, (stride,) * 3)])
    assert (starts.min(0).tolist(), (starts.max(0) + 16).tolist()) == ([0, 0, 0], list(shape))
    assert all((np.diff(np.unique(axis_starts)) <= stride).all() for axis_starts in starts.T)


def test_stitching_keeps_best_complete_detection():
    grid = Grid.from_centre(0, (32, 32, 64), 1)

    def create_detection(window_start, start, stop, objectness, class_probability):
        box = np.array([[8, 8, start], [20, 20, stop]]) - (0, 0, window_start)
        detection = WindowDetection(box, objectness, np.array([class_probability]), np.ones((6, 6, 6)))
        return Detection.from_window(grid, np.s_[0:32, 0:32, window_start : window_start + 32], detection)

    truncated = create_detection(0, 28, 32, 1, 1)
    uncertain = create_detection(16, 28, 38, 0.99, 0.6)
    confident = create_detection(16, 29, 39, 0.9, 0.9)
    neighbour = create_detection(32, 38, 48, 0.6, 0.6)
    assert suppress_duplicates([truncated, uncertain, confident, neighbour], 0.2) == [confident, neighbour]
    centre_mm = confident.foreground.grid.map_index_to_lps(np.argwhere(confident.foreground.voxels).mean(0))
    assert np.allclose(grid.map_lps_to_index(centre_mm), (13.5, 13.5, 33.5))
