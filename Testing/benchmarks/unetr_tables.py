"""The DEMAE paper's Tables 1 and 2 at compact size, with the engine's raw numbers."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import torch
from huggingface_hub import hf_hub_download
from toothseg.training import imagenet
from toothseg.training.batches import FIRST_TRAINING_SEED
from toothseg.training.initialisation import initialise_from_imagenet
from toothseg.training.plans import create_engine_plan

from . import comparison
from .comparison import StoredBatches, print_table

SEEDS = (0, 1, 2)
SUBSET_SCAN_COUNT = 4
# The fraction of a row's steps that represents the paper's 100 epochs of pre-training.
PRETRAINING_FRACTION = 0.4
# ViT-B's steps take longer, so it gets fewer.
WIDE_STEP_FRACTION = 0.6
WIDE_OPTIONS = imagenet.VIT_B_OPTIONS | {
    "patch": 16,
    "window": (48, 48, 64),
    "decoder_widths": (32, 64, 96),
    "adam_rate": 1e-3,
}


class Row(NamedTuple):
    """`data` is "all", "few" for a subset of the scans, or "wide" for ViT-B's small windows."""

    start: str
    mask_ratio: float = 0.25
    epochs: int = 100
    data: str = "all"
    seed: int = 0


class UnlabelledBatches(StoredBatches):
    def __getitem__(self, index):
        return super().__getitem__(index)[:1]


def get_settings(data):
    return WIDE_OPTIONS if data == "wide" else {}


def create_stage(options, data):
    step_count = round((WIDE_STEP_FRACTION if data == "wide" else 1) * options.steps)
    return replace(create_engine_plan("unetr", get_settings(data)).stages["segmenter"], step_count=step_count)


def get_batches(options, data, seed, batches_type=StoredBatches):
    return batches_type(options.out / "examples" / f"{data}-{seed}", create_stage(options, data).step_count)


def store_batches(options, job):
    data, seed = job
    scans = comparison.create_training_scans(options)
    sample_cached_scan = cache(scans.sample_scan)

    def sample_subset_scan(scan_seed, *arguments):
        first_seed = scan_seed - scan_seed % FIRST_TRAINING_SEED
        return sample_cached_scan(first_seed + scan_seed % SUBSET_SCAN_COUNT, *arguments)

    source = SimpleNamespace(sample_scan=sample_subset_scan) if data == "few" else scans
    get_batches(options, data, seed).write_batches(create_stage(options, data), source, seed)


def pretrain_encoder(options, row, directory):
    """Use the images of all training scans, even if only a subset is labelled."""
    plan = create_engine_plan("unetr", {"mask_ratio": row.mask_ratio, "embedding_weight": float(row.start == "DEMAE")})
    step_count = round(PRETRAINING_FRACTION * options.steps * row.epochs / 100)
    stage = replace(plan.create_pretraining_stage(1, 1), step_count=step_count)
    network = stage.create_network()
    batches = get_batches(options, "all", row.seed, UnlabelledBatches)
    comparison.measure_training(stage, network, batches, directory / "autoencoder.pt")
    return network.encoder.state_dict()


def train_and_score(options, row, directory):
    torch.manual_seed(row.seed)
    stage = create_stage(options, row.data)
    network = stage.create_network()
    if row.start == "scratch":
        stage = replace(stage, get_learning_rate_scale=None)
    elif row.start == "ImageNet":
        path = Path(hf_hub_download(imagenet.HUB_NAME, imagenet.WEIGHTS_FILE))
        initialise_from_imagenet(path).load_weights(network, {}, "")
    else:
        network.encoder.load_state_dict(pretrain_encoder(options, row, directory))
    batches = get_batches(options, row.data, row.seed)
    cost = comparison.measure_training(stage, network, batches, directory / "segmenter.pt")
    return cost | comparison.save_and_score(options, directory, "unetr", get_settings(row.data), "segmenter", network)


def main():
    options = comparison.parse_options(__doc__, step_count=1500)
    comparison.simulate_test_set(options)
    comparison.run_in_processes(options, store_batches, [*(("all", seed) for seed in SEEDS), ("few", 0), ("wide", 0)])
    comparison.train_common_stages(options, "unetr", "finder")

    ratios = [(0.85, 100), (0.75, 100), (0.75, 800), (0.5, 100), (0.25, 100), (0.1, 100)]
    tables = {
        "Table 1": {
            start: [Row(start, seed=seed) for seed in seeds]
            for start, seeds in (("scratch", SEEDS), ("MAE", [0]), ("DEMAE", SEEDS))
        },
        f"With {SUBSET_SCAN_COUNT} labelled scans": {start: [Row(start, data="few")] for start in ("scratch", "DEMAE")},
        "At ViT-B's width": {start: [Row(start, data="wide")] for start in ("scratch", "ImageNet")},
        "Table 2": {f"{ratio:.0%}, {epochs} epochs": [Row("DEMAE", ratio, epochs)] for ratio, epochs in ratios},
    }
    rows = list(dict.fromkeys(row for groups in tables.values() for group in groups.values() for row in group))
    metrics = comparison.run_in_processes(options, partial(comparison.compute_row_metrics, train_and_score), rows)
    for title, groups in tables.items():
        print_table(title, groups, metrics)


if __name__ == "__main__":
    main()
