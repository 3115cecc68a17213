"""Loading and encoding a network's weights. Nothing is unpickled."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from ..errors import ToothSegError
from ..io.model_manifest import ModelManifest, read_verified_weights


def read_weights(path: Path, manifest: ModelManifest, prefix: str = "") -> dict[str, Tensor]:
    """Verify a weights file against `manifest`, and return the tensors under `prefix`, without that prefix."""
    try:
        state = load(read_verified_weights(path, manifest))
    except SafetensorError as error:
        raise ToothSegError(f"The weights file {path} is missing or damaged: {error}.") from error
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}


def assign_weights(network: nn.Module, state: Mapping[str, Tensor], path: Path) -> None:
    """Copy `state` into `network`. An error names `path` and the first key that does not match."""
    expected_state = network.state_dict()
    for key in sorted(expected_state.keys() | state.keys()):
        actual, expected = (
            f"shape {tuple(tensors[key].shape)}" if key in tensors else "no tensor"
            for tensors in (state, expected_state)
        )
        if actual != expected:
            raise ToothSegError(f"Cannot load {path}: {key} has {actual}, expected {expected}.")
    network.load_state_dict(state)


def encode_weights(network: nn.Module) -> bytes:
    """Return a safetensors file in float16, except for the vectors, some of which need more range."""
    state = network.state_dict()
    return save({key: (tensor.half() if tensor.ndim > 1 else tensor).contiguous() for key, tensor in state.items()})
