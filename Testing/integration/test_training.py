"""The training loop, and the `train` command."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from model_files import CPU, create_block_scan, edit_manifest, train_few_steps
from safetensors.torch import load_file
from shapes import create_sphere_mask

from ToothSegLib import Grid, segment
from ToothSegLib.anatomy.fdi import PERMANENT, get_tooth_position, is_right, mirror_label
from ToothSegLib.cli.main import main
from ToothSegLib.imaging.field import Field
from ToothSegLib.io.model_manifest import find_model, read_manifest, validate_weights
from ToothSegLib.simulation.simulator import Simulator
from ToothSegLib.training import loop
from ToothSegLib.training.batches import PooledBatches, ScanSource
from ToothSegLib.training.losses import compute_edge_loss, compute_mask_loss
from ToothSegLib.training.plans import create_engine_plan

STAGES = create_engine_plan("cascade").stages
FINDER = STAGES["finder"]


@cache
def simulate_scan():
    return Simulator({}).simulate_clean_scan(1, 1.2, Field.JAWS)


@pytest.fixture
def block_scans(monkeypatch):
    monkeypatch.setattr(ScanSource, "sample_scan", lambda *_: create_block_scan())


def run_train(directory, *options, finder_steps=0):
    return main(
        ["train", "-o", str(directory), "--steps", f"finder={finder_steps}", "locator=0", "refiner=0", *options]
    )


def test_training_lowers_loss(tmp_path):
    losses = []
    train_few_steps(FINDER, tmp_path / "a.pt", 120, lambda _, terms: losses.append(terms["mask"]), simulate_scan())
    assert np.mean(losses[-10:]) < 0.6 * np.mean(losses[:10])


def test_killed_run_resumes_to_same_weights(tmp_path, monkeypatch):
    script = f"""
import os, pathlib, test_training as test
test.loop.CHECKPOINT_INTERVAL = 4
path = pathlib.Path({str(tmp_path / "b.pt")!r})
test.train_few_steps(test.FINDER, path, 10, lambda step, _: step == 6 and os.kill(os.getpid(), 9))
"""
    process = subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert process.returncode == -signal.SIGKILL
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL", 4)
    uninterrupted = train_few_steps(FINDER, tmp_path / "a.pt", 10)
    steps = []
    resumed = train_few_steps(FINDER, tmp_path / "b.pt", 10, lambda step, _: steps.append(step))
    assert steps == [5, 6, 7, 8, 9, 10]
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict())


def test_fine_tuning_freezes_only_norm_statistics(tmp_path):
    network = train_few_steps(FINDER, tmp_path / "a.pt", 1, is_fine_tuning=True)
    assert {type(module) for module in network.modules() if not module.training} == {torch.nn.BatchNorm3d}


def test_accumulation_uses_consecutive_batches(tmp_path, monkeypatch):
    events = []
    get_batch = PooledBatches.__getitem__
    monkeypatch.setattr(
        PooledBatches, "__getitem__", lambda self, index: events.append(index) or get_batch(self, index)
    )
    train_few_steps(replace(FINDER, accumulation_count=3), tmp_path / "a.pt", 2, lambda *_: events.append("step"))
    assert events == [0, 1, 2, "step", 3, 4, 5, "step"]


def test_stage_supplies_batch_source(tmp_path, monkeypatch):
    calls = []

    def create_batches(scans, seed, rank, device):
        calls.append((type(scans.simulator), seed, rank, device))
        return [(torch.ones(2, 1, 8, 8, 8), torch.ones(2, 8, 8, 8))]

    plan = create_engine_plan("cascade")
    plan = replace(
        plan, stages=STAGES | {"finder": replace(FINDER, data=SimpleNamespace(create_batches=create_batches))}
    )
    monkeypatch.setattr("ToothSegLib.training.config.create_engine_plan", lambda *_: plan)
    assert run_train(tmp_path, "--seed", "7", "--device", "cpu", finder_steps=1) == 0
    assert calls == [(Simulator, 7, 0, CPU)]


def test_real_scans_get_their_fraction_in_round_robin(monkeypatch):
    monkeypatch.setattr("ToothSegLib.training.batches.create_labelled_scan", lambda name, *_: name)
    scans = ScanSource(SimpleNamespace(simulate_clean_scan=lambda *_: "simulated"), [lambda: "a", lambda: "b"], 0.6)
    counts = Counter(scans.sample_scan(2**32 + seed, 1, Field.JAWS) for seed in range(100))
    assert counts == {"a": 30, "b": 30, "simulated": 40}


def test_two_torchrun_processes_train_one_model(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    script = Path(__file__).with_name("distributed_training.py")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    subprocess.run([*command, "--master-port", str(port), script, tmp_path], check=True)
    (first, first_batch), (second, second_batch) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert not torch.equal(first_batch, second_batch)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert second["optional"] < 0
    saved = load_file(tmp_path / "model" / "finder.safetensors")
    assert torch.equal(saved["head.weight"], first["head.weight"].half())
    torch.manual_seed(0)
    assert not torch.equal(FINDER.create_network().head.weight, first["head.weight"])


def test_mirrored_samples_have_swapped_sides():
    """The column index increases to the patient's left."""
    pair_count = 0
    for seed in range(12):
        labels = STAGES["locator"].data.sample_patch(np.random.default_rng(seed), simulate_scan())[2].numpy()
        columns = {fdi: np.argwhere(labels == fdi)[:, 2].mean() for fdi in np.unique(labels) if fdi in PERMANENT}
        for fdi in (fdi for fdi in columns if is_right(fdi) and get_tooth_position(fdi) > 1):
            pair_count += mirror_label(fdi) in columns
            assert columns[fdi] < columns.get(mirror_label(fdi), np.inf)
    assert pair_count > 20


def test_edge_loss_penalises_missing_root_more_than_mask_loss():
    """Both are relative to the loss for missing the complete tooth."""
    crown = torch.from_numpy(
        create_sphere_mask((0, 0, -4), 5, Grid.from_points([(0, 0, 0)], 0.35, 10)).voxels / 255
    ).float()[None]
    tooth = crown.clone()
    tooth[:, 28:56, 27:30, 27:30] = 1
    edge_penalty, mask_penalty = (
        (compute_loss(crown.logit(1e-6), tooth) - compute_loss(tooth.logit(1e-6), tooth))
        / compute_loss(torch.zeros_like(tooth).logit(1e-6), tooth)
        for compute_loss in (compute_edge_loss, compute_mask_loss)
    )
    assert compute_edge_loss(tooth.logit(1e-6), tooth) < 1e-6
    assert edge_penalty > 3 * mask_penalty > 0


@pytest.mark.usefixtures("block_scans")
def test_command_creates_runnable_model_and_rejects_different_run(demo, tmp_path, capsys):
    command = ["train", "-o", str(tmp_path), "--steps", "finder=2", "locator=1", "refiner=1", "--seed", "3"]
    assert main([*command, "--only", "finder"]) == 0
    assert "Still to train: locator, refiner" in capsys.readouterr().out
    assert main(command) == 0
    manifest = json.loads((tmp_path / "model.json").read_text())
    assert manifest["command"].endswith("--seed 3 --steps finder=2 locator=1 refiner=1")
    assert segment(demo[0].crop_to_box(np.s_[90:110, 40:60, 110:130]), model=tmp_path).model == tmp_path.name
    assert main([*command, "--seed", "4"]) == 1
    assert main([*command, "--accumulate", "2"]) == 1
    assert capsys.readouterr().err.count("different engine, seed or data") == 2
    assert main([*command, "--steps", "finder=1"]) == 1
    assert "2 steps already" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["finder.safetensors", "model.json", "checkpoints/refiner.pt"])
def test_new_run_preserves_existing_file(name, tmp_path):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("a user's file")
    assert run_train(tmp_path) == 1
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["a user's file"]


@pytest.mark.usefixtures("block_scans")
@pytest.mark.parametrize("name", ["model.json", "locator.safetensors"])
def test_resumed_run_preserves_edited_file(name, tmp_path, capsys):
    assert run_train(tmp_path) == 0
    assert run_train(tmp_path, "--only", "finder", finder_steps=1) == 0
    validate_weights(tmp_path)
    if name == "model.json":
        edit_manifest(tmp_path, lambda fields: fields["inference"]["refiner"].update(min_objectness=0.5))
    else:
        (tmp_path / name).write_bytes((find_model("cascade") / name).read_bytes())
    content = (tmp_path / name).read_bytes()
    assert run_train(tmp_path, finder_steps=2) == 1
    assert f"{name} was edited" in capsys.readouterr().err
    assert (tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("rois=many", 'The setting rois is "many", expected an integer.'),
        ("voxel_mm=0", "The setting voxel_mm is 0, expected a value above 0."),
        ("window_strides=[8,8]", "The setting window_strides is [8, 8], expected an array of 3 values."),
        ("roi=8", "does not take the settings roi"),
        ("preset=large", "no preset 'large'"),
    ],
)
def test_invalid_setting_is_named(setting, message, tmp_path, capsys):
    assert main(["train", "-o", str(tmp_path / "model"), "--engine", "toothnet", "--set", setting]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_bundled_model_command_is_default_configuration(monkeypatch):
    manifest = read_manifest(find_model("cascade"))
    configs = []
    anatomy = dict.fromkeys([*manifest.settings["anatomy"], "jaw05", "jaw14"])
    monkeypatch.setattr("ToothSegLib.io.anatomy.load_anatomy", lambda _: anatomy)
    monkeypatch.setattr("ToothSegLib.training.model_training.train_model", lambda config, *_: configs.append(config))
    assert main(shlex.split(manifest.command)[1:]) == 0
    assert configs[0].manifest == replace(manifest, checksums={})
    assert manifest.settings["steps"] == {name: stage.step_count for name, stage in STAGES.items()}
    assert len(manifest.credits) == 3
