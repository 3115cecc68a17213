"""The ToothNet paper's Tables 1-4 at compact size, with the engine's raw numbers."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from toothseg.io.model_manifest import get_weights_path
from toothseg.training.plans import create_engine_plan

from . import comparison
from .comparison import StoredBatches, print_table

SEEDS = (0, 1, 2)
ROI_COUNTS = (32, 16, 12, 8)
# The paper's similarity matrix uses features only, and its P_cls threshold is 0.5.
PAPER_OPTIONS = {"similarity_sees_boxes": False, "least_presence": 0.5}


class Row(NamedTuple):
    """A seed, and `--set` options."""

    edges: bool = True
    similarity: bool = False
    relation: bool = False
    rois: int = 32
    seed: int = 0


def get_batches(options, seed):
    return StoredBatches(options.out / "examples" / str(seed), options.steps)


def store_batches(options, seed):
    stage = create_engine_plan("toothnet").stages["detector"]
    get_batches(options, seed).write_batches(stage, comparison.create_training_scans(options), seed)


def train_and_score(options, row, directory):
    settings = row._asdict() | PAPER_OPTIONS
    torch.manual_seed(settings.pop("seed"))
    stage = replace(create_engine_plan("toothnet", settings).stages["detector"], step_count=options.steps)
    network = stage.create_network()
    if row.edges:
        network.edge.load_state_dict(load_file(get_weights_path(directory, "edge")))
    cost = comparison.measure_training(stage, network, get_batches(options, row.seed), directory / "detector.pt")
    return cost | comparison.save_and_score(options, directory, "toothnet", settings, "detector", network)


def main():
    options = comparison.parse_options(__doc__, step_count=3000)
    comparison.simulate_test_set(options)
    comparison.run_in_processes(options, store_batches, SEEDS)
    comparison.train_common_stages(options, "toothnet", "finder", "edge")

    base = [Row(edges=False, seed=seed) for seed in SEEDS]
    full = [Row(similarity=True, relation=True, rois=16, seed=seed) for seed in SEEDS]
    filters = {
        f"{name}, {roi_count} RoIs": [Row(similarity=name == "SM", rois=roi_count)]
        for roi_count in ROI_COUNTS
        for name in ("NMS", "SM")
    }
    rows = [row for pair in zip(base, full, strict=True) for row in pair] + [row for (row,) in filters.values()]
    metrics = comparison.run_in_processes(options, partial(comparison.compute_row_metrics, train_and_score), rows)
    print_table("Table 1", {"bNet": base, "bENet": [Row()], "fullNet": full}, metrics)
    print_table("Table 2", filters, metrics)
    print_table("Table 3", filters, metrics, ("minutes", "gigabytes"))
    print_table("Table 4", {"bESNet": [Row(similarity=True, rois=16)], "fullNet": full}, metrics)


if __name__ == "__main__":
    main()
