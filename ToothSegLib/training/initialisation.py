"""The sources of a run's initial weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from ..errors import ToothSegError
from ..inference.models import create_engine
from ..inference.weights import assign_weights, read_weights
from ..io.model_manifest import (
    PRETRAINING_STAGE,
    ModelManifest,
    find_model,
    get_weights_path,
    list_bundled_models,
    read_manifest,
    read_verified_weights,
)
from . import imagenet
from .stage import Stage

# Takes a network, all stages, and the name of the network's stage.
type WeightLoader = Callable[[nn.Module, Mapping[str, Stage], str], None]


@dataclass(frozen=True)
class WeightInitialisation:
    """Where a run starts.

    Attributes:
        manifest: The engine, settings and credits that the run inherits.
        flags: The command-line options that select this initialisation.
        load_weights: None for random weights.
    """

    manifest: ModelManifest
    flags: Mapping[str, Sequence[str]]
    load_weights: WeightLoader | None = None
    is_fine_tuning: bool = False


def initialise_randomly(engine: str) -> WeightInitialisation:
    """Return the initialisation for training from scratch."""
    return WeightInitialisation(ModelManifest(engine=engine), {"--engine": [engine]})


def initialise_from_model(name_or_directory: str) -> WeightInitialisation:
    """Return the initialisation from a model to fine-tune or from a pre-trained encoder, after verifying it."""
    directory = find_model(name_or_directory)
    manifest = read_manifest(directory)
    engine = create_engine(manifest, directory)
    for stage in [PRETRAINING_STAGE] if manifest.is_encoder else engine.create_networks():
        read_verified_weights(get_weights_path(directory, stage), manifest)
    # A directory's name is not recorded, since it may identify a patient.
    flags = {"--from": [name_or_directory if name_or_directory in list_bundled_models() else "START"]}
    if not manifest.is_encoder:
        return WeightInitialisation(manifest, flags, partial(_load_stage, directory, manifest), is_fine_tuning=True)

    def load_encoder(encoder: nn.Module) -> None:
        path = get_weights_path(directory, PRETRAINING_STAGE)
        assign_weights(encoder, read_weights(path, manifest, "encoder."), path)

    return WeightInitialisation(manifest, flags, _create_encoder_loader(load_encoder))


def initialise_from_imagenet(path: Path) -> WeightInitialisation:
    """Return the initialisation of UNETR's encoder from a 2D vision transformer's safetensors file."""

    def load_encoder(encoder: Any) -> None:
        try:
            state = imagenet.convert_vit_weights(load_file(path), encoder.state_dict(), encoder.patch_grid_shape)
            encoder.load_state_dict(state)
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise ToothSegError(f"{path} does not hold a ViT of the encoder's size.") from error

    manifest = ModelManifest(engine="unetr", settings={"options": imagenet.VIT_B_OPTIONS}, credits=[imagenet.CREDIT])
    return WeightInitialisation(manifest, {"--imagenet": ["VIT"]}, _create_encoder_loader(load_encoder))


def _load_stage(
    directory: Path, manifest: ModelManifest, network: nn.Module, stages: Mapping[str, Stage], name: str
) -> None:
    """Load from a finished model, in which a submodule's stage needs no separate file."""
    parent = next((parent for parent, stage in stages.items() if stage.submodule_stage == name), None)
    path = get_weights_path(directory, parent or name)
    state = read_weights(path, manifest, f"{name}." if parent else "")
    migrate_weights = stages[name].migrate_weights
    assign_weights(network, migrate_weights(state, network.state_dict()) if migrate_weights else state, path)


def _create_encoder_loader(load_encoder: Callable[[nn.Module], None]) -> WeightLoader:
    return lambda network, *_: load_encoder(network.get_submodule("encoder")) if hasattr(network, "encoder") else None
