"""Model directories: `model.json`, and one safetensors file per network. This module does not load PyTorch."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import ToothSegError
from ..resources import RESOURCES
from .model_migration import migrate_format_1

FORMAT_VERSION = 2
DEFAULT_MODEL = "cascade"
MANIFEST_FILE = "model.json"
WEIGHTS_SUFFIX = ".safetensors"
# The only stage in a directory that pre-training wrote.
PRETRAINING_STAGE = "autoencoder"
_JSON_TYPES = {dict: "an object", list: "an array", str: "a string", int: "an integer"}


@dataclass(frozen=True, kw_only=True)
class ModelManifest:
    """The content of `model.json`.

    Attributes:
        inference: The engine's fields: spacing, normalisation, architecture, classes and thresholds.
        command: The command that trained the model.
        settings: The record of the training run. Inference does not read it.
        credits: Attributions of the training data.
        checksums: The SHA-256 of every weights file, by file name.
    """

    engine: str
    inference: dict[str, Any] = field(default_factory=dict)
    command: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    credits: list[str] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)

    @property
    def is_encoder(self) -> bool:
        """Whether the directory holds a pre-trained encoder, which cannot segment."""
        return PRETRAINING_STAGE in self.settings.get("steps", ())

    @property
    def digest(self) -> str:
        """The SHA-256 of the engine's name, its inference settings and the weights' checksums."""
        identity = {"engine": self.engine, "inference": self.inference, "sha256": self.checksums}
        return hashlib.sha256(json.dumps(identity, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def list_bundled_models() -> list[str]:
    """Return the names of the models that are installed with ToothSeg."""
    return sorted(path.parent.name for path in RESOURCES.glob(f"Models/*/{MANIFEST_FILE}"))


def find_model(name_or_directory: str | Path) -> Path:
    """Return the absolute directory of a bundled model's name or of a path."""
    if name_or_directory in list_bundled_models():
        return RESOURCES / "Models" / name_or_directory
    if not (Path(name_or_directory) / MANIFEST_FILE).is_file():
        raise ToothSegError(
            f"'{name_or_directory}' is neither a bundled model ({', '.join(list_bundled_models())}) "
            f"nor a directory with {MANIFEST_FILE}."
        )
    return Path(name_or_directory).resolve()


def get_weights_path(directory: Path, stage: str) -> Path:
    """Return the path of a stage's weights file."""
    return directory / f"{stage}{WEIGHTS_SUFFIX}"


def read_manifest(directory: Path) -> ModelManifest:
    """Read `model.json`, migrating format 1 in memory."""
    path = directory / MANIFEST_FILE
    try:
        fields = json.loads(path.read_bytes())
        if (version := _get_field(fields, "format_version", int)) > FORMAT_VERSION:
            raise ToothSegError(f"The model in {directory} has format {version} and needs a newer version of ToothSeg.")
        engine = _get_field(fields, "engine", str)
        settings = _get_field(fields, "settings", dict)
        if version == 1:
            options = _get_field({"options": {}} | settings, "options", dict)
            fields["inference"] = migrate_format_1(engine, options, get_weights_path(directory, "locator"))
            # Release 0.1.0 recorded no checksums, so the files as they are identify its models.
            if "sha256" not in fields:
                fields["sha256"] = compute_checksums(directory)
        return ModelManifest(
            engine=engine,
            inference=_get_field(fields, "inference", dict),
            command=_get_field(fields, "command", str),
            settings=settings,
            credits=_get_field(fields, "credits", list),
            checksums=_get_field(fields, "sha256", dict),
        )
    except ValueError as error:
        raise ToothSegError(f"{path} is damaged: {error}.") from error


def encode_manifest(manifest: ModelManifest) -> bytes:
    """Return the content of `model.json`, in the current format."""
    fields = {
        "format_version": FORMAT_VERSION,
        "engine": manifest.engine,
        "command": manifest.command,
        "settings": manifest.settings,
        "credits": manifest.credits,
        "sha256": manifest.checksums,
        "inference": manifest.inference,
    }
    return f"{json.dumps(fields, indent=2)}\n".encode()


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return the SHA-256 of every weights file in `directory`, by file name."""
    paths = sorted(directory.glob(f"*{WEIGHTS_SUFFIX}"))
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def compute_model_digest(directory: Path) -> str:
    """Return `ModelManifest.digest`. It uses the recorded checksums, which loading verifies."""
    return read_manifest(directory).digest


def read_verified_weights(path: Path, manifest: ModelManifest) -> bytes:
    """Return the content of a weights file, if it has the checksum that `manifest` records."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ToothSegError(f"The weights file {path} is missing or damaged: {error.strerror}.") from error
    checksum = hashlib.sha256(content).hexdigest()
    if checksum != manifest.checksums.get(path.name):
        raise ToothSegError(
            f"The weights file {path} is missing or damaged: its SHA-256 is {checksum}, "
            f"and {MANIFEST_FILE} records {manifest.checksums.get(path.name, 'none')}."
        )
    return content


def validate_weights(directory: Path) -> None:
    """Verify every weights file that the manifest lists."""
    manifest = read_manifest(directory)
    for name in manifest.checksums:
        read_verified_weights(directory / name, manifest)


def _get_field[Value](fields: object, name: str, expected_type: type[Value]) -> Value:
    value = fields.get(name) if isinstance(fields, dict) else None
    if not isinstance(value, expected_type):
        raise ValueError(f"'{name}' must be {_JSON_TYPES[expected_type]}")
    return value
