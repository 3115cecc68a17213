"""Timings through the Python API. Every function is called in a separate process."""

import shutil
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import median
from time import perf_counter

import numpy as np
import torch
from dicom_files import create_series, save_datasets
from toothseg import segment
from toothseg.export.context import ExportContext
from toothseg.export.exporter import export_result
from toothseg.export.formats import FORMATS
from toothseg.export.result_directory import ResultDirectory
from toothseg.imaging.field import Field
from toothseg.io.images import write_volume
from toothseg.io.read_options import ReadOptions
from toothseg.io.scans import open_scan, read_scan
from toothseg.simulation.simulator import Simulator
from toothseg.simulation.traits import Trait
from toothseg.training.batches import ScanSource
from toothseg.training.loop import StageRun, train_stage
from toothseg.training.plans import create_engine_plan

from ..stress_scans import crop_near_tooth, resample_image
from .timing import time_warm_call

TRAINING_STEP_COUNT = 8


def write_scans(directory, seed):
    """Write a small field, a complete head and a 0.1 mm scan as NIfTI, and the head as zipped DICOM too."""
    simulator = Simulator({}, excluded_traits=(Trait.NO_DENTAL_REGION, Trait.TOOTHLESS, Trait.FEW_TEETH))
    small_field, _ = crop_near_tooth(
        np.random.default_rng(seed), *simulator.simulate_scan(seed, voxel_mm=0.3), half_width_mm=25
    )
    head, _ = simulator.simulate_scan(seed + 1, voxel_mm=0.5, field=Field.HEAD)
    teeth, _ = simulator.simulate_scan(seed + 2, voxel_mm=0.3, field=Field.TEETH)
    scans = {
        "small-field": resample_image(small_field, spacing_mm=0.15),
        "whole-head": resample_image(head, spacing_mm=0.4),
        "0.1-mm": resample_image(teeth, spacing_mm=0.1),
    }
    for name, scan in scans.items():
        write_volume(scan, directory / f"{name}.nii.gz")
    save_datasets(create_series(scans["whole-head"]), directory / "dicom")
    shutil.make_archive(directory / "whole-head-dicom", "zip", directory / "dicom")
    shutil.rmtree(directory / "dicom")


def time_api(path, model):
    """Return the warm seconds from a volume in memory to a label map and meshes."""
    volume = read_scan(path)

    def segment_and_mesh():
        result = segment(volume, model=model)
        return result.to_label_image(), result.to_meshes()

    return time_warm_call(segment_and_mesh)


def time_formats(path, output_directory):
    """Return the warm seconds to export every format separately."""
    stored = open_scan(path, ReadOptions())
    result = segment(stored.volume)

    def export_format(name):
        export_result(ExportContext(result, stored.volume, stored.stack), ResultDirectory(output_directory), [name])

    names = [name for name in FORMATS if stored.stack or name != "dicom-seg"]
    return {name: time_warm_call(partial(export_format, name), run_count=1) for name in names}


def time_training(engine, output_directory):
    """Return, for every stage, the seconds to simulate a scan and the seconds of a step with its sampling."""
    simulator = Simulator({}, excluded_traits=(Trait.NO_DENTAL_REGION,))
    stages = create_engine_plan(engine).stages
    return {
        name: _time_stage(stage, simulator, output_directory / f"{engine}-{name}.pt") for name, stage in stages.items()
    }


def _time_stage(stage, simulator, checkpoint_path):
    scan_seconds = time_warm_call(
        partial(simulator.simulate_clean_scan, 0, stage.data.scan_voxel_mm, stage.data.field), run_count=1
    )
    short_stage = replace(stage, step_count=TRAINING_STEP_COUNT)
    timestamps = []
    run = StageRun(checkpoint_path, torch.device("cpu"), lambda *_: timestamps.append(perf_counter()))
    train_stage(
        short_stage, stage.create_network(), stage.data.create_batches(ScanSource(simulator), 0, 0, run.device), run
    )
    return scan_seconds, median(end - start for start, end in pairwise(timestamps))
