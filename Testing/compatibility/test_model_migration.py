"""Models, checkpoints and training runs of earlier releases."""

import json
import shutil

import numpy as np
import pytest
import torch
from model_files import TINY_UNETR, convert_to_format_1, copy_model, create_block_scan, edit_manifest, train_few_steps
from safetensors.torch import load_file, save_file

from ToothSegLib import segment
from ToothSegLib.anatomy.fdi import CLASSES, PERMANENT
from ToothSegLib.cli.main import main
from ToothSegLib.inference.models import create_engine, load_model
from ToothSegLib.inference.serialisation import encode_settings
from ToothSegLib.io.model_manifest import find_model, read_manifest, validate_weights
from ToothSegLib.progress import StageTimer
from ToothSegLib.training.batches import ScanSource
from ToothSegLib.training.plans import create_engine_plan

INCISOR_REGION = np.s_[0:999, 0:70, 90:150]
HEAD_CHANNELS_0_2 = {"locator": 44, "refiner": 8}
# The total loss of the first three steps in release 0.3.0, in float32.
LOSSES_0_3 = {
    ("cascade", "finder"): [3.253, 3.2545, 3.2288],
    ("cascade", "locator"): [17.7062, 13.0274, 9.8752],
    ("cascade", "refiner"): [10.4977, 10.1132, 10.4612],
    ("toothnet", "edge"): [1.623, 1.6363, 1.5608],
    ("toothnet", "detector"): [18.1381, 14.7244, 15.8185],
    ("unetr", "segmenter"): [5.4046, 5.1668, 5.6517],
}


@pytest.fixture(scope="module")
def cascade_0_2(tmp_path_factory):
    """The bundled cascade, reduced to the outputs and the manifest that releases 0.1.0 and 0.2.0 had."""
    directory = copy_model("cascade", tmp_path_factory.mktemp("release"))
    for stage, channel_count in HEAD_CHANNELS_0_2.items():
        state = {key: tensor.clone() for key, tensor in load_file(directory / f"{stage}.safetensors").items()}
        state |= {key: state[key][:channel_count] for key in ("head.weight", "head.bias")}
        save_file(state, directory / f"{stage}.safetensors")
    convert_to_format_1(directory)
    return directory


@pytest.mark.parametrize("name", ["cascade", "toothnet", "unetr"])
def test_format_1_gives_bundled_settings_and_digest(name, tmp_path):
    directory = copy_model(name, tmp_path)
    convert_to_format_1(directory)
    content = (directory / "model.json").read_bytes()
    assert read_manifest(directory) == read_manifest(find_model(name))
    assert load_model(directory, "cpu").digest == read_manifest(find_model(name)).digest
    assert (directory / "model.json").read_bytes() == content


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (
            "toothnet",
            {"preset": "paper", "rois": 8, "edges": 0},
            {"roi_count": 8, "has_edge_network": False, "width": 32},
        ),
        ("toothnet", {"window": 48, "adam_rate": 0.1}, {"window_size": 48, "width": 16}),
        ("toothnet", {"similarity": "False"}, {"has_similarity": True}),
        ("unetr", {"preset": "paper", "heads": 6}, {"head_count": 6, "patch_size": 16}),
        ("unetr", {"window": [32, 32, 32], "mask_ratio": 0.5}, {"window_shape": [32, 32, 32], "patch_size": 8}),
    ],
)
def test_format_1_options_override_frozen_presets(name, options, expected, tmp_path):
    fields = {"format_version": 1, "engine": name, "command": "", "credits": [], "sha256": {}}
    (tmp_path / "model.json").write_text(json.dumps(fields | {"settings": {"options": options}}))
    engine = create_engine(read_manifest(tmp_path), tmp_path)
    assert encode_settings(engine)["architecture"].items() >= expected.items()


def test_cascade_0_2_segments_with_zero_probability_for_new_classes(cascade_0_2, demo):
    assert [tooth.number for tooth in segment(demo[0], model=cascade_0_2).teeth] == list(PERMANENT)
    model = load_model(cascade_0_2, "cpu")
    assert (model.engine.locator.min_tooth_logit, model.engine.locator.peak_window) == (-1, (9, 5, 5))
    candidate = model.engine.predict_scan(model.runner, demo[0].crop_to_box(INCISOR_REGION), StageTimer()).candidates[0]
    assert [candidate.get_probability(label) for label in (51, 91, 201)] == [0, 0, 0]
    assert sum(map(candidate.get_probability, PERMANENT)) == pytest.approx(1)


def test_cascade_0_1_loads_without_recorded_checksums(cascade_0_2, tmp_path):
    directory = shutil.copytree(cascade_0_2, tmp_path / "model")
    edit_manifest(directory, lambda fields: fields.pop("sha256"))
    assert load_model(directory, "cpu").digest == read_manifest(cascade_0_2).digest
    steps = ["finder=0", "locator=0", "refiner=0"]
    assert main(["train", "-o", str(tmp_path / "out"), "--from", str(directory), "--steps", *steps]) == 0


def test_cascade_0_2_gains_classes_in_fine_tuning(cascade_0_2, demo, tmp_path, monkeypatch):
    monkeypatch.setattr(ScanSource, "sample_scan", lambda *_: create_block_scan())
    steps = ["finder=0", "locator=1", "refiner=1"]
    assert main(["train", "-o", str(tmp_path), "--from", str(cascade_0_2), "--steps", *steps]) == 0
    engine = load_model(tmp_path, "cpu").engine
    assert (engine.classes, engine.locator.min_tooth_logit) == (CLASSES, -1)
    before, after = (
        [tooth.number for tooth in segment(demo[0].crop_to_box(INCISOR_REGION), model=model, trust_header=True).teeth]
        for model in (cascade_0_2, tmp_path)
    )
    assert after == before != []


def test_fine_tuning_inherits_stored_settings_and_applies_new_options(tmp_path):
    directory = copy_model("toothnet", tmp_path)
    edit_manifest(directory, lambda fields: fields["inference"].update(min_objectness=0.6))
    engine = create_engine_plan("toothnet", {"rois": 8}, read_manifest(directory)).engine
    assert (engine.min_objectness, engine.architecture.roi_count) == (0.6, 8)


@pytest.mark.parametrize(("engine", "stage"), LOSSES_0_3)
def test_seeded_losses_match_0_3(engine, stage, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", bool, raising=False)
    stages = create_engine_plan(engine, TINY_UNETR if engine == "unetr" else {}).stages
    losses = []
    train_few_steps(stages[stage], tmp_path / "a.pt", 3, lambda _, terms: losses.append(sum(terms.values())))
    assert losses == pytest.approx(LOSSES_0_3[engine, stage], rel=1e-3)


@pytest.mark.parametrize("is_edited", [False, True])
def test_run_of_0_3_resumes_unless_edited(is_edited, tmp_path, monkeypatch):
    monkeypatch.setattr(ScanSource, "sample_scan", lambda *_: create_block_scan())

    def run_train(name, step_count):
        return main(["train", "-o", str(tmp_path / name), "--steps", f"finder={step_count}", "locator=0", "refiner=0"])

    assert [run_train(name, 1) for name in ("old", "new")] == [0, 0]
    checkpoints = tmp_path / "old" / "checkpoints"
    (checkpoints / "written.sha256").unlink()
    convert_to_format_1(checkpoints)
    convert_to_format_1(tmp_path / "old")
    step_count, (network, muon, adam) = torch.load(checkpoints / "finder.pt")
    assert set(muon["state"][0]) == {"velocity"}
    for group in (*muon["param_groups"], *adam["param_groups"]):
        assert group["share"] == 1
        del group["initial_lr"]
    torch.save((step_count, [network, muon, adam]), checkpoints / "finder.pt")
    if is_edited:
        edit_manifest(tmp_path / "old", lambda fields: fields["credits"].append("A clinic"))
        assert run_train("old", 2) == 1
        assert read_manifest(tmp_path / "old").credits == ["A clinic"]
    else:
        assert [run_train(name, 2) for name in ("old", "new")] == [0, 0]
        validate_weights(tmp_path / "old")
        assert read_manifest(tmp_path / "old") == read_manifest(tmp_path / "new")
