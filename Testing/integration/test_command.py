"""What every subcommand shares: the version, the log, and the message about memory."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import ToothSegLib
from ToothSegLib import OutOfMemoryError, ToothSegError, job
from ToothSegLib.cli.main import COMMANDS, main
from ToothSegLib.errors import OUT_OF_MEMORY_MESSAGE, is_out_of_memory

IMPOSSIBLE_BYTE_COUNT = 2**58


def raise_error(error):
    raise error


def report_allocation_failure_as_damage():
    try:
        sitk.Image([2**19] * 3, sitk.sitkUInt8)
    except RuntimeError as error:
        raise ToothSegError("The scan is damaged.") from error


ALLOCATION_FAILURES = {
    "numpy": lambda: np.empty(IMPOSSIBLE_BYTE_COUNT, np.uint8),
    "torch": lambda: torch.empty(IMPOSSIBLE_BYTE_COUNT, dtype=torch.uint8),
    "itk": report_allocation_failure_as_damage,
    "thread": lambda: raise_error(RuntimeError("can't start new thread")),
    "import": lambda: raise_error(ImportError("libtorch_cpu.so: failed to map segment from shared object")),
    "system": lambda: raise_error(OSError(errno.ENOMEM, "Nicht genügend Speicher")),
}


@pytest.mark.parametrize("library", ALLOCATION_FAILURES)
def test_allocation_failure_gives_one_sentence(library, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(job, "open_scan", lambda *_: ALLOCATION_FAILURES[library]())
    assert main(["segment", "scan.nii", "-o", str(tmp_path)]) == 1
    assert capsys.readouterr().err == f"toothseg: {OUT_OF_MEMORY_MESSAGE}\n"
    with pytest.raises(OutOfMemoryError):
        ToothSegLib.segment("scan.nii")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_memory_shortage_in_vtk_raises_and_does_not_abort():
    # The label map fits in the limit, but VTK's resampled copy of the mask does not.
    program = """
import resource, numpy as np, pytest
from ToothSegLib import Grid, OutOfMemoryError, Result, Tooth, Volume

tooth = Tooth(11, Volume(np.full((4, 4, 4), 255, np.uint8), np.diag([250, 250, 250, 1])))
result = Result((tooth,), Grid((800, 800, 800), np.eye(4)), "", "")
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 800_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
pytest.raises(OutOfMemoryError, result.to_label_image)
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)


def test_other_errors_are_not_attributed_to_memory():
    assert not any(map(is_out_of_memory, [RuntimeError("bad header"), ToothSegError("bad_alloc.nii is damaged.")]))


def test_version_is_reported_and_stored(demo_result, demo_output_directory, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"toothseg {ToothSegLib.__version__}\n"
    report = json.loads((demo_output_directory / "report.json").read_text())
    assert (report["version"], len(report["model_digest"])) == (ToothSegLib.__version__, 64)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_verbose(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "--verbose" in capsys.readouterr().out


@pytest.mark.parametrize("is_verbose", [False, True])
def test_log_survives_the_silenced_stderr_and_has_no_paths(is_verbose, tmp_path, capfd):
    main(["segment", str(tmp_path / "Doe.nii"), "-o", str(tmp_path), *["--verbose"] * is_verbose])
    log, _, message = capfd.readouterr().err.partition("toothseg: ")
    assert ("Reading the scan" in log, "Doe" in log, "Doe" in message) == (is_verbose, False, True)
