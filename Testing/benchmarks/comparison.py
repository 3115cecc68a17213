"""Training and scoring the rows of a paper's tables under equal conditions. Finished rows are cached."""

import argparse
import csv
import json
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

import torch
from toothseg.inference.device import CPU
from toothseg.inference.serialisation import encode_settings
from toothseg.inference.weights import encode_weights
from toothseg.io.anatomy import load_anatomy
from toothseg.io.model_manifest import ModelManifest, compute_checksums, encode_manifest, get_weights_path
from toothseg.simulation.simulator import Simulator
from toothseg.simulation.traits import Trait
from toothseg.training.batches import ScanSource
from toothseg.training.loop import StageRun, train_stage
from toothseg.training.plans import create_engine_plan

HELD_OUT = ["jaw05", "jaw14"]
TEST_SCAN_COUNT = 12
# The papers' engines have classes for permanent teeth only.
EXCLUDED_TRAITS = (Trait.CHILD, Trait.SUPERNUMERARY_TEETH, Trait.RETAINED_PRIMARY, Trait.IMPACTED_CANINES)
MIN_BASELINE_DICE = 0.7
METRICS = ("dice", "detection_accuracy", "identification_accuracy", "f1")


def parse_options(description, step_count):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("anatomy", type=Path)
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=step_count, help="per row")
    parser.add_argument("--jobs", type=int, default=2, help="the number of rows that train at once, on one core apiece")
    return parser.parse_args()


def run_toothseg(*arguments):
    subprocess.run([sys.executable, "-m", "toothseg", *map(str, arguments)], stdout=sys.stderr, check=True)


def run_in_processes(options, function, jobs):
    """Use a new process per job, so that its peak memory is measured separately."""
    with ProcessPoolExecutor(options.jobs, None, torch.set_num_threads, (1,), max_tasks_per_child=1) as pool:
        return dict(zip(jobs, pool.map(function, [options] * len(jobs), jobs), strict=True))


def create_training_scans(options):
    anatomy = {name: labels for name, labels in load_anatomy(options.anatomy).items() if name not in HELD_OUT}
    return ScanSource(Simulator(anatomy, excluded_traits=EXCLUDED_TRAITS))


@dataclass(frozen=True)
class StoredBatches:
    """Batches on disk, so that rows train on the same samples and their timings exclude simulation."""

    directory: Path
    count: int

    def write_batches(self, stage, scans, seed):
        self.directory.mkdir(parents=True, exist_ok=True)
        batches = stage.data.create_batches(scans, seed, 0, CPU)
        for index in range(self.count):
            if not (path := self.directory / f"{index}.pt").exists():
                tensors = [tensor.half() if tensor.is_floating_point() else tensor.byte() for tensor in batches[index]]
                torch.save(tensors, self.directory / "part")
                (self.directory / "part").replace(path)

    def __getitem__(self, index):
        torch.manual_seed(index)
        tensors = torch.load(self.directory / f"{index % self.count}.pt")
        return tuple(tensor.float() if tensor.is_floating_point() else tensor.long() for tensor in tensors)


def measure_training(stage, network, batches, checkpoint_path):
    """Train, and return the CPU minutes for all steps and the peak gigabytes."""
    timestamps = []
    checkpoint_path.parent.mkdir(parents=True, exist_ok=True)
    run = StageRun(checkpoint_path, CPU, lambda *_: timestamps.append(time.process_time()))
    train_stage(stage, network, batches, run)
    step_seconds = (timestamps[-1] - timestamps[0]) / (len(timestamps) - 1) if len(timestamps) > 1 else float("nan")
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {"minutes": step_seconds * stage.step_count / 60, "gigabytes": peak_bytes / 1e9}


def simulate_test_set(options):
    if not (options.out / "test" / "labels" / f"{TEST_SCAN_COUNT - 1:05}.nii.gz").exists():
        arguments = ["--anatomy", options.anatomy, "--patients", *HELD_OUT, "--field", "teeth"]
        arguments += ["--without", *(trait.value for trait in EXCLUDED_TRAITS)]
        run_toothseg("simulate", *arguments, "--count", TEST_SCAN_COUNT, "-o", options.out / "test")


def train_common_stages(options, engine, *stages):
    if not get_weights_path(options.out / "shared", stages[-1]).exists():
        arguments = ["--anatomy", options.anatomy, "--hold-out", *HELD_OUT]
        run_toothseg("train", "--engine", engine, "--only", *stages, *arguments, "-o", options.out / "shared")


def compute_row_metrics(train_and_score, options, row):
    """Return the cached result of `train_and_score`, which gets a directory with the common stages."""
    directory = options.out / "-".join(f"{name}={value}" for name, value in row._asdict().items()) / str(options.steps)
    path = directory / "figures.json"
    if not path.exists():
        ignore = shutil.ignore_patterns("checkpoints")
        shutil.copytree(options.out / "shared", directory, ignore=ignore, dirs_exist_ok=True)
        path.write_text(json.dumps(train_and_score(options, row, directory)))
    return json.loads(path.read_text())


def save_and_score(options, directory, engine, settings, stage, network):
    get_weights_path(directory, stage).write_bytes(encode_weights(network))
    inference = encode_settings(create_engine_plan(engine, settings).engine)
    checksums = compute_checksums(directory)
    manifest = ModelManifest(engine=engine, inference=inference, settings={"options": settings}, checksums=checksums)
    (directory / "model.json").write_bytes(encode_manifest(manifest))
    run_toothseg("evaluate", options.out / "test", "-o", directory / "scores", "--model", directory, "--own-numbers")
    with (directory / "scores" / "summary.csv").open(encoding="utf-8-sig") as file:
        summary = next(csv.DictReader(file))
    return {name: float(summary[name] or 0) for name in METRICS}


def print_table(title, groups, metrics_by_row, columns=METRICS):
    """Print the mean and standard deviation of every group of rows. The first group is the baseline."""
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, rows in groups.items():
        samples = [[metrics_by_row[row][column] for row in rows] for column in columns]
        cells = [f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "") for values in samples]
        print(f"| {name} | {' | '.join(cells)} |")
    baseline_rows = next(iter(groups.values()))
    if "dice" in columns and fmean(metrics_by_row[row]["dice"] for row in baseline_rows) < MIN_BASELINE_DICE:
        print(f"\nThe baseline's Dice is under {MIN_BASELINE_DICE}, so the comparison is inconclusive.")
