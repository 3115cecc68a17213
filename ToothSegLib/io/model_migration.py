"""Migration of model format 1, which stored no inference settings.

The values are those that releases 0.1.0 to 0.3.0 had in their code. They are frozen: never change them to follow a
preset or a new default.
"""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from .model_options import INFERENCE_OPTION_PATHS, apply_options

_PERMANENT = [10 * quadrant + position for quadrant in range(1, 5) for position in range(1, 9)]
_PRIMARY = [10 * quadrant + position for quadrant in range(5, 9) for position in range(1, 6)]
_FINDER = {
    "voxel_mm": 2.4,
    "architecture": {"widths": [16, 24, 32], "depths": [0, 1, 2]},
    "window_mm": [100.8, 100.8, 86.4],
}

_CASCADE_0_3: dict[str, Any] = {
    "normalisation": {"method": "tissue_dentine", "dentine_percentile": 45.0, "trusted_dentine_range": [0.75, 1.5]},
    "classes": [*_PERMANENT, *_PRIMARY, 91, 201],
    "finder": _FINDER,
    "locator": {
        "voxel_mm": 0.9,
        "architecture": {"widths": [32, 64, 80, 96], "depths": [1, 2, 3, 3]},
        "offset_unit_voxels": 4.0,
        "min_tooth_logit": -1.5,
        "peak_window": [7, 3, 3],
        "min_peak_density": 0.6,
        "min_alignment_degrees": 15.0,
    },
    "refiner": {
        "voxel_mm": 0.35,
        "architecture": {"widths": [32, 64, 80], "depths": [1, 2, 3]},
        "min_objectness": 0.7,
        "second_pass_uncertainty_mm": 0.42,
        "flag_uncertainty_mm": 0.6,
        "implant_logit_bias": 3.0,
    },
}
# Releases 0.1.0 and 0.2.0 had permanent teeth only, and did not measure boundary uncertainty.
_CASCADE_0_2 = _CASCADE_0_3 | {
    "classes": _PERMANENT,
    "locator": _CASCADE_0_3["locator"] | {"min_tooth_logit": -1.0, "peak_window": [9, 5, 5], "min_peak_density": 0.3},
    "refiner": _CASCADE_0_3["refiner"] | {"second_pass_uncertainty_mm": None, "flag_uncertainty_mm": None},
}
_LOCATOR_HEAD_CHANNELS_0_2 = 44

_SLIDING_WINDOW = {
    "normalisation": {"method": "tissue", "voxel_mm": 0.9},
    "classes": _PERMANENT,
    "finder": _FINDER,
    "voxel_mm": 0.3,
    "window_strides": [32, 32, 32],
    "mask_voxel_mm": 0.35,
    "duplicate_iou": 0.2,
}
_PAPER_PRESETS = {
    "toothnet": _SLIDING_WINDOW
    | {
        "min_objectness": 0.5,
        "architecture": {
            "window_size": 128,
            "anchor_mm": [20.0, 9.5, 9.5],
            "proposal_count": 256,
            "roi_count": 16,
            "nms_iou": 0.2,
            "width": 32,
            "shape_width": 1024,
            "trunk_strides": [2, 1, 2, 1, 1],
            "trunk_dilations": [1, 1, 1, 1, 1],
            "has_edge_network": True,
            "has_similarity": True,
            "has_relation": True,
            "similarity_uses_positions": False,
        },
    },
    "unetr": _SLIDING_WINDOW
    | {
        "blend_windows": False,
        "min_segment_mm3": 25.0,
        "architecture": {
            "window_shape": [128, 128, 128],
            "patch_size": 16,
            "width": 768,
            "depth": 12,
            "head_count": 12,
            "mlp_width": 3072,
            "decoder_widths": [16, 32, 64, 128],
            "norm": "instance",
        },
    },
}
_SWITCH_OPTIONS = ("edges", "similarity", "relation", "similarity_sees_boxes", "blend")
_COMPACT_OPTIONS: dict[str, dict[str, Any]] = {
    "toothnet": {
        "voxel_mm": 0.7,
        "window": 64,
        "window_strides": [16, 40, 40],
        "proposals": 128,
        "rois": 24,
        "least_presence": 0.85,
        "width": 16,
        "shape_width": 192,
        "trunk_strides": [2, 1, 1, 1, 1],
        "trunk_dilations": [1, 1, 2, 3, 1],
        "similarity_sees_boxes": True,
    },
    "unetr": {
        "voxel_mm": 0.9,
        "window": [48, 64, 80],
        "window_strides": [16, 24, 32],
        "blend": True,
        "smallest_mm3": 100.0,
        "patch": 8,
        "width": 192,
        "depth": 6,
        "heads": 3,
        "mlp_width": 576,
        "decoder_widths": [32, 64],
        "norm": "batch",
    },
}


def migrate_format_1(engine: str, options: Mapping[str, Any], locator_path: Path) -> dict[str, Any]:
    """Return the `inference` object of a format 1 model.

    Args:
        engine: The engine's name.
        options: The stored `--set` options.
        locator_path: The cascade's locator weights, whose head shape identifies the release.

    Raises:
        ValueError: If format 1 had no such engine or preset.
    """
    if engine == "cascade":
        is_0_2 = _read_head_channel_count(locator_path) == _LOCATOR_HEAD_CHANNELS_0_2
        return deepcopy(_CASCADE_0_2 if is_0_2 else _CASCADE_0_3)
    preset = options.get("preset", "compact")
    if engine not in _PAPER_PRESETS or preset not in ("compact", "paper"):
        raise ValueError(f"format 1 has no engine '{engine}' with the preset '{preset}'")
    preset_options = _COMPACT_OPTIONS[engine] if preset == "compact" else {}
    # Format 1 took any value for a switch, such as the string "False", and used its truth value.
    switches = {name: bool(options[name]) for name in _SWITCH_OPTIONS if name in options}
    return apply_options(
        _PAPER_PRESETS[engine], INFERENCE_OPTION_PATHS[engine], {**preset_options, **options, **switches}
    )


def _read_head_channel_count(path: Path) -> int | None:
    # A checkpoint directory has no weights, and loading reports a missing or damaged file.
    try:
        with safe_open(path, "numpy") as weights:
            return weights.get_slice("head.weight").get_shape()[0]
    except (OSError, SafetensorError):
        return None
