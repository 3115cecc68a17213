"""Reading structures from a label map."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..anatomy.label_schemes import SCHEMES, convert_layers
from ..anatomy.labels import LABEL_TABLE
from ..core.volume import Box, Grid, Volume
from ..errors import ToothSegError
from ..results.masks import MAX_OCCUPANCY
from ..results.structure import Structure, create_structure
from .scans import read_image

DEFAULT_SCHEME = "fdi"
MAX_LISTED_VALUE_COUNT = 5


def extract_mask(labels: Volume, box: Box, values: Iterable[int]) -> Volume:
    """Return the binary mask of `values` in `box`, with an empty border so that interpolation finds every side."""
    foreground = np.pad(np.isin(labels.voxels[box], list(values)), 1)
    grid = labels.grid.crop_to_box(tuple(slice(axis.start - 1, axis.stop + 1) for axis in box))
    return Volume(foreground * np.uint8(MAX_OCCUPANCY), grid.affine)


def read_label_map(path: Path, scheme: str = DEFAULT_SCHEME) -> tuple[tuple[Structure, ...], Grid]:
    """Return a label map's structures, in order of label, and its grid.

    A tooth includes any pulp in the same map, and pontics are ignored. A structure at the grid's boundary is `cut`.
    """
    if scheme not in SCHEMES:
        raise ToothSegError(f"There is no label scheme '{scheme}'; the choices are: {', '.join(SCHEMES)}.")
    labels = read_image(path)
    try:
        layers = [labels] if scheme == DEFAULT_SCHEME else list(convert_layers(labels, scheme).values())
        structures = [structure for layer in layers for structure in _extract_structures(layer)]
    except ToothSegError as error:
        raise ToothSegError(f"{path} is not a label map that ToothSeg can read: {str(error).rstrip('.')}.") from error
    return tuple(sorted(structures, key=lambda structure: structure.number)), labels.grid


def _extract_structures(labels: Volume) -> list[Structure]:
    values = np.unique(labels.voxels[labels.voxels != 0]).tolist()
    if unknown := [f"{value:g}" for value in values if value not in SCHEMES[DEFAULT_SCHEME]]:
        raise ToothSegError(f"the {DEFAULT_SCHEME} scheme has no label {', '.join(unknown[:MAX_LISTED_VALUE_COUNT])}")
    labels = Volume(labels.voxels.astype(np.min_scalar_type(int(max(values, default=0))), copy=False), labels.affine)
    boxes = {value: box for value, box in enumerate(ndimage.find_objects(labels.voxels), 1) if box}
    return [_extract_structure(labels, boxes, value) for value in boxes if value in LABEL_TABLE]


def _extract_structure(labels: Volume, boxes: dict[int, Box], number: int) -> Structure:
    values = [number, *(value for value in boxes if value in LABEL_TABLE and LABEL_TABLE[value].parent == number)]
    box = tuple(
        slice(min(axis.start for axis in axes), max(axis.stop for axis in axes))
        for axes in zip(*(boxes[value] for value in values), strict=True)
    )
    is_cut = any(axis.start == 0 or axis.stop == size for axis, size in zip(box, labels.voxels.shape, strict=True))
    return replace(create_structure(number, extract_mask(labels, box, values)), cut=is_cut)
