"""The `--set` names that change inference settings, and their paths in `model.json`'s `inference` object."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

INFERENCE_OPTION_PATHS = {
    "toothnet": {
        "voxel_mm": "voxel_mm",
        "window": "architecture.window_size",
        "window_strides": "window_strides",
        "least_presence": "min_objectness",
        "proposals": "architecture.proposal_count",
        "rois": "architecture.roi_count",
        "edges": "architecture.has_edge_network",
        "similarity": "architecture.has_similarity",
        "relation": "architecture.has_relation",
        "width": "architecture.width",
        "shape_width": "architecture.shape_width",
        "trunk_strides": "architecture.trunk_strides",
        "trunk_dilations": "architecture.trunk_dilations",
        "similarity_sees_boxes": "architecture.similarity_uses_positions",
    },
    "unetr": {
        "voxel_mm": "voxel_mm",
        "window": "architecture.window_shape",
        "window_strides": "window_strides",
        "blend": "blend_windows",
        "smallest_mm3": "min_segment_mm3",
        "patch": "architecture.patch_size",
        "width": "architecture.width",
        "depth": "architecture.depth",
        "heads": "architecture.head_count",
        "mlp_width": "architecture.mlp_width",
        "decoder_widths": "architecture.decoder_widths",
        "norm": "architecture.norm",
    },
}


def apply_options(fields: Mapping[str, Any], paths: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of nested `fields`, with every option that has a dotted path in `paths` assigned there."""
    result = deepcopy(dict(fields))
    for name in options.keys() & paths.keys():
        *parent_keys, key = paths[name].split(".")
        parent = result
        for parent_key in parent_keys:
            parent = parent[parent_key]
        parent[key] = options[name]
    return result
