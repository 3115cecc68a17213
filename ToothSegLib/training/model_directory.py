"""The output directory of a training run."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torch import nn

from ..errors import ToothSegError
from ..inference.weights import encode_weights
from ..io.model_manifest import (
    MANIFEST_FILE,
    WEIGHTS_SUFFIX,
    ModelManifest,
    compute_checksums,
    encode_manifest,
    get_weights_path,
    read_manifest,
)
from .ledger import OutputLedger, write_atomically

CHECKPOINT_DIRECTORY = "checkpoints"
LEDGER_FILE = "written.sha256"
PREVIEW_FILE = "reconstruction.png"
# The key of the real data's checksum, which only the manifest beside the checkpoints has.
DATA_CHECKSUM_KEY = "checksum"


class ModelDirectory:
    """A model in training. Only the run that started in it may continue, and it replaces only its unedited files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._checkpoints = path / CHECKPOINT_DIRECTORY
        self.ledger = OutputLedger(self._checkpoints / LEDGER_FILE)

    def get_checkpoint_path(self, stage: str) -> Path:
        """Return the path of a stage's checkpoint."""
        return self._checkpoints / f"{stage}.pt"

    def start_run(self, manifest: ModelManifest, stages: Iterable[str], data_checksum: int | None) -> None:
        """Record a new run, or validate that this is the recorded one. Its step counts may differ."""
        if data_checksum is not None:
            manifest = replace(manifest, settings={**manifest.settings, DATA_CHECKSUM_KEY: data_checksum})
        output_paths = [self.path / MANIFEST_FILE, *(get_weights_path(self.path, stage) for stage in stages)]
        run_path = self._checkpoints / MANIFEST_FILE
        if run_path.exists():
            if _get_run_identity(read_manifest(self._checkpoints)) != _get_run_identity(manifest):
                raise ToothSegError(
                    f"{self.path} holds a run with a different engine, seed or data, so choose a new directory."
                )
            if not self.ledger.path.exists() and json.loads(run_path.read_bytes())["format_version"] == 1:
                self._record_format_1_outputs(manifest)
            self.ledger.validate_replaceable(output_paths)
        elif (self.path / MANIFEST_FILE).exists():
            raise ToothSegError(
                f"{self.path} holds a finished model, which training would overwrite, so choose a new directory."
            )
        else:
            self.ledger.validate_replaceable([*output_paths, *self._checkpoints.glob("*.pt")])
            self._checkpoints.mkdir(parents=True, exist_ok=True)
            write_atomically(run_path, encode_manifest(manifest))

    def save_weights(self, stage: str, network: nn.Module) -> None:
        """Write a stage's weights file."""
        self.ledger.write_file(get_weights_path(self.path, stage), encode_weights(network))

    def save_manifest(self, manifest: ModelManifest, stages: Iterable[str]) -> None:
        """Write `model.json`, with the checksums of the stages' weights files."""
        checksums = compute_checksums(self.path)
        names = sorted(get_weights_path(self.path, stage).name for stage in stages)
        manifest = replace(manifest, checksums={name: checksums[name] for name in names})
        self.ledger.write_file(self.path / MANIFEST_FILE, encode_manifest(manifest))

    def _record_format_1_outputs(self, run_manifest: ModelManifest) -> None:
        """Start the ledger of a run that predates it, with the files that show no sign of an edit."""
        paths = [*self.path.glob(f"*{WEIGHTS_SUFFIX}"), *self.path.glob(PREVIEW_FILE)]
        with suppress(FileNotFoundError):
            saved = read_manifest(self.path)
            checksums = compute_checksums(self.path)
            paths = [path for path in paths if saved.checksums.get(path.name) == checksums.get(path.name)]
            saved = replace(
                saved, settings={DATA_CHECKSUM_KEY: run_manifest.settings.get(DATA_CHECKSUM_KEY)} | saved.settings
            )
            if _get_run_identity(saved) == _get_run_identity(run_manifest) and saved.credits == run_manifest.credits:
                paths.append(self.path / MANIFEST_FILE)
        for path in paths:
            self.ledger.record_file(path, path.read_bytes())


def _get_run_identity(manifest: ModelManifest) -> object:
    """Return what a resumed run must repeat: everything but the step counts."""
    command = re.sub(r" --(steps( \w+=\d+)+|epochs \d+)", "", manifest.command)
    return command, {DATA_CHECKSUM_KEY: None, **manifest.settings, "steps": None}
