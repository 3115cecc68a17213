"""From a directory of unlabelled scans to a model."""

import json

import numpy as np
import pytest
import torch
from model_files import create_block_scan
from PIL import Image
from safetensors.torch import load_file

from ToothSegLib import ToothSegError, Volume, segment
from ToothSegLib.cli.main import main
from ToothSegLib.io.images import write_volume
from ToothSegLib.training.batches import ScanSource
from ToothSegLib.visualization.reconstruction import MASK_COLOUR

TINY = ["--set", "window=[32,32,32]", "width=24", "depth=2", "heads=2", "mlp_width=48", "decoder_widths=[8,8]"]
OPTIONS = ["--epochs", "6", "--mask-ratio", "0.5", "--loss-weight", "2", "--seed", "1", *TINY]


@pytest.fixture(scope="module")
def scan_directory(demo, tmp_path_factory):
    directory = tmp_path_factory.mktemp("Smith")
    write_volume(Volume(demo[0].voxels[::3, ::3, ::3], demo[0].affine @ np.diag([3, 3, 3, 1])), directory / "Jones.nii")
    return directory


@pytest.fixture(scope="module")
def encoder(scan_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoder")
    assert main(["pretrain", str(scan_directory), "-o", str(directory), *OPTIONS]) == 0
    return directory


def test_encoder_directory_has_no_patient_image_or_name(encoder):
    assert {path.name for path in encoder.iterdir()} == {"autoencoder.safetensors", "checkpoints", "model.json"}
    assert {path.suffix for path in (encoder / "checkpoints").iterdir()} == {".json", ".pt", ".sha256"}
    text = (encoder / "model.json").read_text()
    settings = json.loads(text)["settings"]
    assert (settings["options"]["mask_ratio"], settings["options"]["embedding_weight"]) == (0.5, 2)
    assert settings["steps"] == {"autoencoder": 3}
    assert "Smith" not in text
    assert "Jones" not in text


def test_preview_is_written_on_request_and_replaces_no_user_file(encoder, scan_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(ScanSource, "sample_scan", lambda *_: create_block_scan())
    path = tmp_path / "preview.png"
    command = ["pretrain", str(scan_directory), "-o", str(encoder), "--preview", str(path), *OPTIONS]
    assert main(command) == 0
    is_masked = (np.asarray(Image.open(path)) == MASK_COLOUR).all(-1)
    assert [column.mean() > 0.2 for column in np.array_split(is_masked, 3, axis=1)] == [False, True, False]
    path.write_text("edited")
    assert main(command) == 1
    assert path.read_text() == "edited"


def test_simulated_run_writes_preview_by_default(tmp_path, monkeypatch):
    monkeypatch.setattr(ScanSource, "sample_scan", lambda *_: create_block_scan())
    assert main(["pretrain", "-o", str(tmp_path), "--epochs", "0", *TINY]) == 0
    assert Image.open(tmp_path / "reconstruction.png").format == "PNG"


def test_pretrained_weights_initialise_segmenter(encoder, tmp_path):
    assert main(["train", "-o", str(tmp_path), "--from", str(encoder), "--steps", "finder=0", "segmenter=0"]) == 0
    pretrained = load_file(encoder / "autoencoder.safetensors")
    segmenter = load_file(tmp_path / "segmenter.safetensors")
    keys = [key for key in segmenter if key.startswith("encoder.")]
    assert len(keys) == 3 + 2 * 12 + 2
    assert all(torch.equal(pretrained[key], segmenter[key]) for key in keys)
    assert segmenter["encoder.blocks.0.mlp_norm.bias"].any()
    assert "toothseg pretrain FOLDER" in json.loads((tmp_path / "model.json").read_text())["settings"]["started_from"]


def test_encoder_is_rejected_as_model(encoder, scan_directory):
    with pytest.raises(ToothSegError, match="train --from"):
        segment(scan_directory / "Jones.nii", model=encoder)


def test_invalid_or_missing_scan_is_named_before_training(tmp_path, capsys):
    assert main(["pretrain", str(tmp_path), "-o", str(tmp_path / "out")]) == 1
    assert "no scans" in capsys.readouterr().err
    (tmp_path / "broken.nii").write_text("not a scan")
    assert main(["pretrain", str(tmp_path), "-o", str(tmp_path / "out")]) == 1
    assert "broken.nii" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
