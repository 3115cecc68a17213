"""The names that model directories and `--set` use. Stored models and users' commands depend on them."""

import json
import re

import pytest
from model_files import TINY_UNETR

from ToothSegLib.inference.registry import ENGINES
from ToothSegLib.io.model_manifest import compute_model_digest, find_model, list_bundled_models
from ToothSegLib.training.plans import create_engine_plan, toothnet, unetr

STAGES = {
    "cascade": ["finder", "locator", "refiner"],
    "toothnet": ["finder", "edge", "detector"],
    "unetr": ["finder", "segmenter"],
}
# The modules that hold weights, with N for an index.
UNET_MODULES = "down.N.N.conv down.N.N.norm enlarge.N head last.conv last.norm up.N.conv up.N.norm"
EDGE_MODULES = "decoders.N.N decoders.N.N.conv decoders.N.N.norm decoders.N.head levels.N.N.conv levels.N.N.norm"
BLOCK_MODULES = "attention.out_proj attention.qkv attention_norm mlp.linear1 mlp.linear2 mlp_norm"
RESIDUAL_MODULES = "conv1.conv conv2.conv conv3.conv norm1 norm2 norm3"
ENCODER_MODULES = {"encoder.": "embedding embedding.patch_embeddings norm", "encoder.blocks.N.": BLOCK_MODULES}
MODULES_BY_PREFIX = {
    "finder": {"": UNET_MODULES},
    "locator": {"": UNET_MODULES},
    "refiner": {"": UNET_MODULES},
    "edge": {"": EDGE_MODULES},
    "detector": {
        "": "box_head branches.N.N.conv branches.N.N.norm class_head identify.N mask.N.conv mask.N.norm mask_head "
        "narrow.conv narrow.norm number_head relation.values relation.weigh.N rpn.conv rpn.norm rpn_head shape.N "
        "similarity.first similarity.head similarity.second trunk.N.conv trunk.N.norm",
        "edge.": EDGE_MODULES,
    },
    "segmenter": {
        "": "head skips.N.transp_conv_init.conv ups.N.transp_conv.conv",
        "stem.layer.": RESIDUAL_MODULES,
        "ups.N.conv_block.": RESIDUAL_MODULES,
        **ENCODER_MODULES,
    },
    "autoencoder": {
        "": "embedding_head mask_token narrow positions predictor.N voxel_head",
        "predictor.N.": BLOCK_MODULES,
        **ENCODER_MODULES,
    },
}
OPTION_NAMES = {
    toothnet: "voxel_mm window window_strides width adam_rate proposals rois least_presence edge_sigma_voxels "
    "edge_steps detector_steps edges similarity relation shape_width trunk_strides trunk_dilations "
    "similarity_sees_boxes",
    unetr: "voxel_mm window window_strides width adam_rate blend smallest_mm3 patch depth heads mlp_width "
    "decoder_widths norm drop_path layer_decay batch accumulate steps mask_ratio embedding_weight predictor_width "
    "predictor_depth pretraining_adam_rate epoch_windows_per_scan",
}


@pytest.mark.parametrize("engine", STAGES)
def test_engine_stage_and_manifest_names(engine):
    assert engine in ENGINES
    assert engine in list_bundled_models()
    assert list(create_engine_plan(engine).stages) == STAGES[engine]
    fields = json.loads((find_model(engine) / "model.json").read_text())
    assert list(fields) == ["format_version", "engine", "command", "settings", "credits", "sha256", "inference"]
    assert (fields["format_version"], fields["engine"]) == (2, engine)
    assert list(fields["settings"])[:4] == ["options", "seed", "anatomy", "steps"]
    assert set(fields["sha256"]) == {f"{stage}.safetensors" for stage in STAGES[engine] if stage != "edge"}


@pytest.mark.parametrize("stage", MODULES_BY_PREFIX)
def test_weight_keys(stage):
    unetr_plan = create_engine_plan("unetr", TINY_UNETR)
    stages = {**create_engine_plan("cascade").stages, **create_engine_plan("toothnet").stages, **unetr_plan.stages}
    stages["autoencoder"] = unetr_plan.create_pretraining_stage(1, 1)
    keys = stages[stage].create_network().state_dict()
    modules = {re.sub(r"\.\d+", ".N", key).rsplit(".", 1)[0] for key in keys}
    assert modules == {prefix + name for prefix, names in MODULES_BY_PREFIX[stage].items() for name in names.split()}


@pytest.mark.parametrize("plan_module", OPTION_NAMES)
def test_set_option_names(plan_module):
    assert set(plan_module.PRESETS) == {"compact", "paper"}
    assert set(plan_module.OPTION_PATHS) == set(OPTION_NAMES[plan_module].split())
    for name, path in plan_module.OPTION_PATHS.items():
        value = plan_module.PRESETS["compact"]
        for attribute in path.split("."):
            value = getattr(value, attribute)
        plan_module.create_plan({name: value}, None)


def test_digest_formula(tmp_path):
    """The expected value is the SHA-256 of {"engine":"e","inference":{"a":1,"b":2.5},"sha256":{"f":"0"}}."""
    fields = {"format_version": 2, "command": "", "settings": {}, "credits": []}
    fields |= {"engine": "e", "inference": {"b": 2.5, "a": 1}, "sha256": {"f": "0"}}
    (tmp_path / "model.json").write_text(json.dumps(fields))
    assert compute_model_digest(tmp_path) == "babaf747ef235eab7ef7d513ed9526806a9a24306fe09bae293ed8d075be029d"
