"""The documented names of the command and the Python API of 0.3.0. Later releases may only add to them."""

import inspect
import re

import numpy as np
import pytest

import ToothSegLib
from ToothSegLib.cli.main import main

READ_OPTIONS = "--formats --model --device --series --fill-gaps --spacing --axes --trust-header"
RUN_OPTIONS = "--set --anatomy --hold-out --accumulate --tensorboard --seed --device"
OPTIONS_BY_COMMAND = {
    "segment": f"-o --out {READ_OPTIONS} auto cpu cuda",
    "batch": f"-o --out --scheduler {READ_OPTIONS}",
    "demo": "-o --out --formats --model --device",
    "doctor": "--model",
    "simulate": "-o --out --anatomy --patients --count --seed --voxel --field --with --without teeth jaws head",
    "check-data": "--scheme --flip fdi sts toothfairy x y z",
    "pretrain": f"-o --out --loss-weight --mae --mask-ratio --epochs {RUN_OPTIONS}",
    "train": f"-o --out --engine --from --imagenet --data --scheme --flip --real-share --steps --only {RUN_OPTIONS} "
    "cascade toothnet unetr",
    "evaluate": "-o --out --scheme --flip --validation --own-numbers --model --device",
    "pack-anatomy": "-o --out",
}


@pytest.mark.parametrize("command", OPTIONS_BY_COMMAND)
def test_command_keeps_its_options_and_choices(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert set(OPTIONS_BY_COMMAND[command].split()) <= set(re.findall(r"[\w-]+", capsys.readouterr().out))


def test_unusable_input_gives_status_1(tmp_path):
    assert main(["segment", str(tmp_path / "absent.nii"), "-o", str(tmp_path / "result")]) == 1


def test_segment_keeps_its_parameters():
    parameters = inspect.signature(ToothSegLib.segment).parameters
    assert list(parameters)[:2] == ["scan", "out"]
    keywords = {"model", "device", "formats", "axes", "spacing", "series", "fill_gaps", "trust_header", "progress"}
    assert keywords <= parameters.keys()


def test_result_keeps_its_attributes(demo, demo_result):
    assert isinstance(demo_result, ToothSegLib.Result)
    assert isinstance(demo_result.grid, ToothSegLib.Grid)
    assert demo_result.grid.shape == demo[0].voxels.shape
    assert np.allclose(demo_result.grid.affine, demo[0].affine, atol=1e-4)
    assert (demo_result.model, demo_result.device, demo_result.note) == ("cascade", "cpu", None)
    stages = {"Reading the scan", "Loading the model", "Finding the mouth", "Locating teeth", "Outlining teeth"}
    assert stages | {"Numbering teeth", "Checking the header", "Writing files"} <= demo_result.seconds.keys()


def test_tooth_keeps_its_attributes(demo_result):
    tooth = demo_result.teeth[0]
    assert isinstance(tooth, ToothSegLib.Tooth)
    assert (tooth.number, tooth.name, tooth.cut) == (11, "Upper right central incisor", False)
    assert 0.7 < tooth.confidence <= 1
    assert 20 < tooth.length_mm < 28
    assert isinstance(tooth.mask, ToothSegLib.Volume)
    assert (tooth.mask.voxels.dtype, tooth.mask.affine.shape) == (np.uint8, (4, 4))


def test_header_error_is_a_toothseg_error_with_axes():
    error = ToothSegLib.HeaderError("cause", ("LPI", "RPI"))
    assert isinstance(error, ToothSegLib.ToothSegError)
    assert error.axes == ("LPI", "RPI")
