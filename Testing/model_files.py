"""Small training inputs and edited model directories."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch

from ToothSegLib.core.volume import Grid, LabelledScan, Volume
from ToothSegLib.io.model_manifest import compute_checksums, find_model
from ToothSegLib.training.batches import ScanSource
from ToothSegLib.training.loop import StageRun, train_stage

CPU = torch.device("cpu")
TINY_UNETR = {"window": (16, 24, 32), "width": 24, "depth": 2, "heads": 2, "mlp_width": 48, "predictor_depth": 1}


def create_block_scan():
    """Return four cuboids labelled as teeth, which do not depend on the simulator."""
    labels = np.zeros((40, 40, 48), np.uint8)
    for index, number in enumerate((12, 11, 21, 22)):
        labels[12:30, 16:23, 7 + 9 * index : 14 + 9 * index] = number
    image = Volume((labels > 0).astype(np.float16), Grid.from_centre(0, labels.shape, 1.0).affine)
    return LabelledScan(image, labels, (labels > 0) * np.uint8(255))


def train_few_steps(stage, checkpoint_path, step_count, report_step=lambda *_: None, scan=None, is_fine_tuning=False):
    """Train a seeded network on one scan, with a batch size of 1, and return it."""
    scan = scan or create_block_scan()
    torch.manual_seed(0)
    stage = replace(stage, step_count=step_count, data=replace(stage.data, batch_size=1))
    network = stage.create_network()
    batches = stage.data.create_batches(ScanSource(SimpleNamespace(simulate_clean_scan=lambda *_: scan)), 0, 0, CPU)
    train_stage(stage, network, batches, StageRun(checkpoint_path, CPU, report_step, is_fine_tuning=is_fine_tuning))
    return network


def copy_model(name, directory):
    return shutil.copytree(find_model(name), directory / "model")


def edit_manifest(directory, edit):
    """Apply `edit` to the JSON object of `model.json`."""
    fields = json.loads((directory / "model.json").read_text())
    edit(fields)
    (directory / "model.json").write_text(json.dumps(fields))


def convert_to_format_1(directory):
    """Rewrite `model.json` as releases up to 0.3.0 wrote it."""

    def convert_fields(fields):
        del fields["inference"]
        fields.update(format_version=1, sha256=compute_checksums(directory))

    edit_manifest(directory, convert_fields)
