"""The worker process, and the messages between it and Slicer."""

import io
import os
import pickletools
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import slicer
from synthetic_case import CENTRES_MM, LAYERED_RESULT, SCAN, create_sphere

from ToothSegLib.cli import worker
from ToothSegLib.core.validation import validate_scan
from ToothSegLib.errors import ToothSegError
from ToothSegLib.io.worker_messages import (
    Envelope,
    SegmentResponse,
    ToothAtPointRequest,
    ToothResponse,
    receive_message,
    send_message,
)
from ToothSegLib.progress import StageTimer
from ToothSegLib.scene.coordinates import getScanVolume

ROOT = Path(__file__).resolve().parents[2]
FALLBACK_NOTE = "The GPU failed (out of memory), so the CPU took over."
SLICER_SCRIPT = """
import sys, time
sys.path.insert(0, sys.argv[1])
from fakes.panel_driver import PanelDriver
import numpy as np, slicer
user = PanelDriver()
slicer.util.addVolumeFromArray(np.indices((99, 99, 99))[0].astype(np.int16))
user.click_button(user.ui.segmentButton)
user.wait_until(lambda: user.ui.progressBar.format == "Loading the model")
print(user.panel.runner.worker.process.popen.pid, flush=True)
time.sleep(300)
"""


def encode_message(message):
    stream = io.BytesIO()
    send_message(stream, Envelope(7, message))
    return stream.getvalue()


def test_message_carries_every_structure():
    received = receive_message(io.BytesIO(encode_message(SegmentResponse(LAYERED_RESULT)))).message.result
    assert (received.note, received.model_digest) == (LAYERED_RESULT.note, LAYERED_RESULT.model_digest)
    for structure, expected in zip(received.structures, LAYERED_RESULT.structures, strict=True):
        assert (type(structure), structure.number) == (type(expected), expected.number)
        assert np.array_equal(structure.mask.voxels, expected.mask.voxels)
        assert np.array_equal(structure.mask.affine, expected.mask.affine)


def test_message_names_no_private_numpy_module():
    tooth = create_sphere(36, (0, 0, 0), 2)
    strided_mask = replace(tooth.mask, voxels=tooth.mask.voxels[::2, :, ::-1])
    encoded = encode_message(ToothResponse(replace(tooth, mask=strided_mask, confidence=np.float32(0.5)), None))
    names = {argument for _, argument, _ in pickletools.genops(encoded) if isinstance(argument, str)}
    assert {name for name in names if name.startswith("numpy")} == {"numpy"}
    assert np.array_equal(receive_message(io.BytesIO(encoded)).message.tooth.mask.voxels, strided_mask.voxels)


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.999])
def test_truncated_message_ends_the_stream(fraction):
    encoded = encode_message(SegmentResponse(LAYERED_RESULT))
    assert receive_message(io.BytesIO(encoded[: int(fraction * len(encoded))])) is None


def test_killing_slicer_ends_the_worker_and_leaves_no_file(tmp_path):
    command = [sys.executable, "-c", SLICER_SCRIPT, str(ROOT)]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=ROOT / "Testing", env=environment, stdout=subprocess.PIPE) as slicer_process:
        try:
            worker_process = psutil.Process(int(slicer_process.stdout.readline()))
        finally:
            slicer_process.kill()
    _, running = psutil.wait_procs([worker_process], timeout=10)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in running)
    # The scene's cache manager creates this marker.
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [".slicer-cache"]


def test_output_during_start_up_does_not_corrupt_the_messages(driver, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os; os.write(1, b'Loading a plug-in\\nwithout a newline')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    driver.panel.logic.stopWorker()
    constant_scan = slicer.util.addVolumeFromArray(np.zeros((20, 20, 20), np.int16))
    with pytest.raises(ToothSegError) as expected:
        validate_scan(getScanVolume(constant_scan))
    with pytest.raises(ToothSegError, match=re.escape(str(expected.value))):
        driver.panel.logic.segmentScan(constant_scan)
    driver.panel.logic.stopWorker()


def test_worker_reads_the_fallback_note_after_add_by_click(monkeypatch):
    model = SimpleNamespace(note=None)
    monkeypatch.setattr("ToothSegLib.inference.models.load_model", lambda *_: model)
    monkeypatch.setattr("ToothSegLib.pipeline.segment_tooth_at", lambda *_: setattr(model, "note", FALLBACK_NOTE))
    request = ToothAtPointRequest(scan=SCAN, model="cascade", device="auto", point_mm=np.zeros(3), free_numbers=[11])
    assert worker._handle_request(request, StageTimer()) == ToothResponse(None, FALLBACK_NOTE)


@pytest.mark.parametrize("tooth", [create_sphere(38, (13, 0, 0), 2), None])
def test_panel_shows_the_fallback_note_of_add_by_click(small_case, tooth, monkeypatch):
    monkeypatch.setattr(small_case.panel.runner.worker, "submitRequest", lambda _: None)
    monkeypatch.setattr(small_case.panel.runner.worker, "pollResponse", lambda: ToothResponse(tooth, FALLBACK_NOTE))
    small_case.add_tooth_by_click(CENTRES_MM[37])
    assert small_case.ui.correctMessage.text.endswith(FALLBACK_NOTE)
    assert (38 in small_case.teeth) == (tooth is not None)
