"""Loading models, their stored settings, the engine interface and the choice of device."""

import csv
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from model_files import CPU, copy_model, edit_manifest
from shapes import create_sphere_mask

from ToothSegLib import Grid, ToothSegError, Volume, segment
from ToothSegLib.anatomy.labels import LABEL_TABLE, Topology
from ToothSegLib.cli.main import main
from ToothSegLib.inference.device import DeviceChoice, choose_device
from ToothSegLib.inference.models import Model, load_model
from ToothSegLib.inference.runner import NetworkRunner
from ToothSegLib.io.images import write_volume
from ToothSegLib.io.model_manifest import compute_model_digest, find_model
from ToothSegLib.pipeline import segment_tooth_at, segment_volume
from ToothSegLib.progress import StageTimer
from ToothSegLib.results.candidate import Candidate, Prediction
from ToothSegLib.results.structure import Structure

INCISOR_REGION = np.s_[0:999, 0:70, 90:150]
FALLBACK_NOTE = "The GPU failed (CUDA out of memory), so the CPU was used."


@dataclass(frozen=True)
class FakeEngine:
    prediction: Prediction
    classes: tuple[int, ...] = ()

    def predict_scan(self, runner, scan, progress):
        return self.prediction


@pytest.fixture
def failing_gpu(monkeypatch):
    """A GPU that passes the test convolution, and then has no memory for a network."""
    run_on_device = NetworkRunner._run_on_device

    def run_on_cpu_only(runner, *arguments):
        if runner.device_choice.device.type == "cuda":
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.")
        return run_on_device(runner, *arguments)

    monkeypatch.setattr(NetworkRunner, "_run_on_device", run_on_cpu_only)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("ToothSegLib.inference.device.probe_device", lambda _: None)


def test_engine_structures_reach_result_with_topology_of_their_rows(monkeypatch):
    new_row = replace(LABEL_TABLE[1], value=250, key="hyoid", name="Hyoid", topology=Topology.GENUS_ZERO)
    monkeypatch.setattr("ToothSegLib.results.structure.LABEL_TABLE", {**LABEL_TABLE, 250: new_row})
    grid = Grid.from_points([(0, 0, 0)], 0.5, 14)
    large, small, at_edge = (
        create_sphere_mask(*sphere, grid) for sphere in [((0, 0, 0), 4), ((9, 0, 0), 2), ((0, 13, 0), 3)]
    )
    two_components = Volume(np.maximum(large.voxels, small.voxels), grid.affine)
    structures = [
        Structure(250, two_components),
        Structure(1, two_components, confidence=0.8),
        Structure(2, at_edge),
        Structure(3, Volume(0 * large.voxels, grid.affine)),
    ]
    engine = FakeEngine(Prediction(candidates=[Candidate(two_components, {36: 1.0}, 1.0)], structures=structures))
    scan = Volume(np.random.default_rng(0).normal(size=grid.shape), grid.affine)
    model = Model("fake", engine, NetworkRunner({}, DeviceChoice(CPU)), "digest")
    result = segment_volume(scan, model, StageTimer(), trust_header=True)
    mandible, maxilla, tooth, hyoid = result.structures
    assert [structure.number for structure in result.structures] == [1, 2, 36, 250]
    assert result.teeth == (tooth,)
    assert np.array_equal(mandible.mask.voxels, two_components.voxels)
    assert (mandible.confidence, mandible.cut, maxilla.cut, hyoid.name) == (0.8, False, True, "Hyoid")
    assert [tooth.volume_mm3, hyoid.volume_mm3] == pytest.approx([Structure(1, large).volume_mm3] * 2, rel=0.03)


def test_inference_imports_no_training_module():
    script = """
import sys
from ToothSegLib import pipeline
from ToothSegLib.inference.models import load_model
for name in ("cascade", "toothnet", "unetr"):
    load_model(name, "cpu")
prefixes = tuple(f"ToothSegLib.{name}" for name in ("training", "simulation", "imaging.patches", "imaging.degrade"))
print([name for name in sys.modules if name.startswith(prefixes)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=find_model("cascade").parents[2]) == b"[]\n"


def test_inference_reads_stored_spacing_classes_and_thresholds(demo, tmp_path):
    directory = copy_model("cascade", tmp_path)
    scan = demo[0].crop_to_box(INCISOR_REGION)

    def predict_candidates(edit):
        edit_manifest(directory, lambda fields: edit(fields["inference"]))
        model = load_model(directory, "cpu")
        return model.engine.predict_scan(model.runner, scan, StageTimer()).candidates

    def swap_last_classes(inference):
        inference["classes"][-2:] = [201, 91]

    candidates = predict_candidates(lambda inference: inference["refiner"].update(voxel_mm=0.5))
    assert candidates[0].mask.grid.spacing_mm == pytest.approx([0.5] * 3)
    assert predict_candidates(lambda inference: inference["refiner"].update(min_objectness=1)) == []
    edit_manifest(directory, lambda fields: swap_last_classes(fields["inference"]))
    assert load_model(directory, "cpu").engine.tooth_types.index_by_class[201] == 13


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fields: fields["inference"]["locator"].pop("voxel_mm"), "inference.locator.voxel_mm is missing"),
        (lambda fields: fields["inference"].update(spacing=1), "inference.spacing is unknown"),
        (lambda fields: fields["inference"]["finder"].update(voxel_mm=-1), "voxel_mm is -1, expected a value above 0"),
        (lambda fields: fields["inference"]["normalisation"].update(method="ct"), 'is "ct", expected "tissue_dentine"'),
        (lambda fields: fields["inference"].update(classes=[7]), r"classes is \[7\], expected"),
        (
            lambda fields: fields["inference"]["finder"]["architecture"].update(widths=[8, 24, 32]),
            r"finder.safetensors: down.0.0.conv.weight has shape \(16, 1, 4, 4, 4\), expected shape \(8, 1, 4, 4, 4\)",
        ),
        (lambda fields: fields["inference"]["finder"]["architecture"].update(depths=[1]), "invalid architecture"),
        (lambda fields: fields["sha256"].pop("finder.safetensors"), "records none"),
        (lambda fields: fields.update(settings=[]), "'settings' must be an object"),
        (lambda fields: fields.update(engine="nnunet"), "no engine 'nnunet'"),
        (lambda fields: fields.update(format_version=3), "needs a newer version"),
    ],
)
def test_invalid_manifest_field_is_named(edit, message, tmp_path):
    directory = copy_model("cascade", tmp_path)
    edit_manifest(directory, edit)
    with pytest.raises(ToothSegError, match=message):
        load_model(directory, "cpu")


def test_unknown_model_name_is_reported():
    with pytest.raises(ToothSegError, match="'cascades' is neither a bundled model"):
        load_model("cascades")


def test_changed_weight_byte_is_detected_by_every_command(demo_path, tmp_path, capsys):
    directory = copy_model("cascade", tmp_path)
    content = bytearray((directory / "refiner.safetensors").read_bytes())
    content[-1] ^= 1
    (directory / "refiner.safetensors").write_bytes(content)
    output = ["-o", str(tmp_path / "out")]
    assert main(["segment", str(demo_path), *output, "--model", str(directory)]) == 1
    assert main(["train", *output, "--from", str(directory)]) == 1
    assert capsys.readouterr().err.count("refiner.safetensors is missing or damaged") == 2
    assert not (tmp_path / "out").exists()
    assert main(["doctor", "--model", str(directory)]) == 1
    (failure,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("FAULT"))
    assert "refiner.safetensors is missing or damaged" in failure


def test_digest_and_cache_depend_on_weights_and_inference_settings_only(tmp_path):
    directory = copy_model("cascade", tmp_path)
    first = load_model(directory, "cpu")
    edit_manifest(directory, lambda fields: fields.update(credits=[], command="edited"))
    assert compute_model_digest(directory) == first.digest == compute_model_digest(find_model("cascade"))
    assert load_model(directory, "cpu").runner.networks is first.runner.networks
    edit_manifest(directory, lambda fields: fields["inference"]["refiner"].update(min_objectness=0.5))
    second = load_model(directory, "cpu")
    assert second.engine.refiner.min_objectness == 0.5
    edit_manifest(directory, lambda fields: fields["sha256"].update({"finder.safetensors": "0" * 64}))
    assert len({first.digest, second.digest, compute_model_digest(directory)}) == 3


@pytest.mark.usefixtures("failing_gpu")
def test_auto_falls_back_for_one_scan_and_reports_cause(demo):
    result = segment(demo[0].crop_to_box(INCISOR_REGION), trust_header=True)
    assert (result.device, result.note) == ("cpu", FALLBACK_NOTE)
    assert len(result.teeth) > 3
    assert (load_model("cascade").device, load_model("cascade").note) == ("cuda", None)


@pytest.mark.usefixtures("failing_gpu")
def test_cuda_never_falls_back():
    with pytest.raises(ToothSegError, match=r"GPU cannot be used \(CUDA out of memory\)"):
        load_model("cascade", "cuda").runner.run_network("finder", torch.zeros(1, 1, 8, 8, 8))


@pytest.mark.usefixtures("failing_gpu")
def test_point_prompt_reports_fallback(demo):
    scan, labels = (volume.crop_to_box(INCISOR_REGION) for volume in demo)
    model = load_model("cascade")
    point_mm = labels.grid.map_index_to_lps(np.argwhere(labels.voxels == 21).mean(0))
    assert segment_tooth_at(scan, model, point_mm, [21, 36]).number == 21
    assert model.note == FALLBACK_NOTE


@pytest.fixture
def evaluate_command(demo, tmp_path):
    for name, volume in zip(("images", "labels"), demo, strict=True):
        (tmp_path / name).mkdir()
        write_volume(volume.crop_to_box(INCISOR_REGION), tmp_path / name / "case.nii")
    return ["evaluate", str(tmp_path), "-o", str(tmp_path / "scores")]


@pytest.mark.usefixtures("failing_gpu")
def test_evaluate_reports_fallback(evaluate_command, capsys):
    assert main(evaluate_command) == 0
    assert FALLBACK_NOTE in capsys.readouterr().out


def test_failed_test_convolution_is_reported(monkeypatch):
    def raise_kernel_error(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider ...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_kernel_error)
    note = "The GPU failed (CUDA error: no kernel image is available), so the CPU was used."
    assert choose_device("auto") == DeviceChoice(CPU, note=note)
    with pytest.raises(ToothSegError, match="no kernel image"):
        choose_device("cuda")


def test_driver_warning_is_reported_and_absent_gpu_is_not(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("The driver is too old", stacklevel=1))
    assert "The driver is too old" in choose_device("auto").note
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto") == DeviceChoice(CPU)
    with pytest.raises(ToothSegError, match="GPU cannot be used"):
        choose_device("cuda")


def test_evaluate_preserves_edited_table(evaluate_command, tmp_path, capsys):
    assert main(evaluate_command) == 0
    path = tmp_path / "scores" / "matches.csv"
    path.write_text("a user's notes")
    assert main(evaluate_command) == 1
    assert "matches.csv" in capsys.readouterr().err
    assert path.read_text() == "a user's notes"
    assert main([*evaluate_command, "--overwrite"]) == 0
    assert path.read_text() != "a user's notes"


def test_evaluate_scores_the_other_structures_that_the_engine_predicts(tmp_path, monkeypatch):
    grid = Grid.from_points([(0, 0, 0)], 0.5, 14)
    mandible = create_sphere_mask((0, 0, 0), 6, grid)
    labels = (mandible.voxels > 127).astype(np.uint8)
    labels[0, 0] = 2
    labels[1, 0] = 5
    for name, voxels in (("images", np.random.default_rng(0).normal(size=grid.shape)), ("labels", labels)):
        (tmp_path / name).mkdir()
        write_volume(Volume(voxels, grid.affine), tmp_path / name / "case.nii")
    engine = FakeEngine(Prediction(structures=[Structure(1, mandible)]), classes=(1, 2))
    model = Model("fake", engine, NetworkRunner({}, DeviceChoice(CPU)), "digest")
    monkeypatch.setattr("ToothSegLib.inference.models.load_model", lambda *_: model)
    assert main(["evaluate", str(tmp_path), "-o", str(tmp_path / "scores")]) == 0
    rows = csv.DictReader((tmp_path / "scores" / "structures.csv").read_text("utf-8-sig").splitlines())
    assert [(row["label"], row["status"], float(row["dice"])) for row in rows] == [
        ("1", "matched", 1),
        ("2", "missed", 0),
    ]


@pytest.fixture
def four_threads():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.usefixtures("four_threads")
def test_items_run_concurrently_in_order_and_thread_count_is_restored():
    barrier = threading.Barrier(4, timeout=60)
    fractions = []

    def get_item_and_thread_count(item):
        barrier.wait()
        return item, torch.get_num_threads()

    outputs = NetworkRunner({}, DeviceChoice(CPU)).map_items(get_item_and_thread_count, range(4), fractions.append)
    assert outputs == [(item, 1) for item in range(4)]
    assert fractions == [0, 0.25, 0.5, 0.75]
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 4


@pytest.mark.usefixtures("four_threads")
def test_cancelling_skips_the_pending_items():
    started_items = []

    def run_slowly(item):
        started_items.append(item)
        time.sleep(0.1)

    def cancel_run(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        NetworkRunner({}, DeviceChoice(CPU)).map_items(run_slowly, range(400), cancel_run)
    assert len(started_items) < 400
    assert torch.get_num_threads() == 4
