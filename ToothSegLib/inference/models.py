"""Loading a model from its name or directory."""

import logging
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
from torch import nn

from ..errors import ToothSegError
from ..io.model_manifest import MANIFEST_FILE, ModelManifest, find_model, get_weights_path, read_manifest
from ..networks.unet import fuse_batch_norms
from .device import choose_device
from .engine import InferenceEngine
from .registry import ENGINES
from .runner import NetworkRunner
from .serialisation import decode_settings
from .weights import assign_weights, read_weights

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """An engine with its trained networks. `digest` is `ModelManifest.digest`."""

    name: str
    engine: InferenceEngine
    runner: NetworkRunner
    digest: str

    @property
    def device(self) -> str:
        """The type of the device that ran the last network: "cpu" or "cuda"."""
        return self.runner.device_choice.device.type

    @property
    def note(self) -> str | None:
        """Why the CPU has replaced the GPU, if it has. Read it after predicting."""
        return self.runner.device_choice.note


def load_model(name_or_directory: str | Path, device: str = "auto") -> Model:
    """Load a model and verify its weights. The last model's networks are cached by digest."""
    directory = find_model(name_or_directory)
    manifest = read_manifest(directory)
    if manifest.is_encoder:
        raise ToothSegError(
            f"{directory} holds only an encoder, so first make a model of it with toothseg train --from."
        )
    device_choice = choose_device(device)
    engine, networks = _load_networks(directory, manifest.digest, device_choice.device)
    _logger.info("Loaded a %s model with digest %s for %s", manifest.engine, manifest.digest, device_choice.device)
    return Model(directory.name, engine, NetworkRunner(networks, device_choice), manifest.digest)


def import_engine_module(name: str, package: str) -> ModuleType:
    """Import the module of a registered engine from `package`."""
    if name not in ENGINES:
        raise ToothSegError(f"There is no engine '{name}': this version of ToothSeg has {', '.join(ENGINES)}.")
    try:
        return import_module(f"{package}.{name}")
    except ImportError as error:
        raise ToothSegError(f"The engine {name} needs a package that is missing ({error}).") from error


def create_engine(manifest: ModelManifest, directory: Path) -> InferenceEngine:
    """Return the engine that `manifest` describes. An error names the manifest in `directory`."""
    engine_type = import_engine_module(manifest.engine, f"{__package__}.engines").ENGINE
    try:
        return decode_settings(engine_type, manifest.inference, "inference")
    except ValueError as error:
        raise ToothSegError(f"{directory / MANIFEST_FILE} is damaged: {error}.") from error


@lru_cache(1)
def _load_networks(directory: Path, *_cache_key: object) -> tuple[InferenceEngine, dict[str, nn.Module]]:
    manifest = read_manifest(directory)
    engine = create_engine(manifest, directory)
    try:
        networks = engine.create_networks()
    except (ValueError, RuntimeError) as error:
        raise ToothSegError(f"{directory / MANIFEST_FILE} has an invalid architecture: {error}.") from error
    for stage, network in networks.items():
        path = get_weights_path(directory, stage)
        assign_weights(network, read_weights(path, manifest), path)
        fuse_batch_norms(network.eval())
        network.to(memory_format=torch.channels_last_3d)
    return engine, networks
