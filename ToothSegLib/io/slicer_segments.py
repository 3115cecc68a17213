"""Reading structures from a .seg.nrrd, as Slicer or ToothSeg saves it."""

import json
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ..anatomy.fdi import NUMBERED
from ..anatomy.notation import Notation
from ..core.volume import Grid, Volume, create_affine
from ..errors import ToothSegError
from ..results.result import Result
from ..results.structure import Structure
from .images import convert_image_to_volume, get_itk_file_name
from .label_maps import extract_mask
from .slicer_tags import PREFIX, SEGMENT_VOXEL_MM, create_tagged_structure, get_segment_label
from .volume_files.reader import verify_checksum

SEGMENTS_SUFFIX = ".seg.nrrd"
# A header field with `get_provenance` as JSON. Slicer drops it on saving.
PROVENANCE_FIELD = "ToothSeg_Provenance"
SPACING_TOLERANCE_MM = 1e-4


@dataclass(frozen=True)
class LabelFile:
    """The content of a .seg.nrrd or a label map. `structures` is in order of label, and `note` names any omissions."""

    structures: tuple[Structure, ...]
    grid: Grid
    provenance: dict[str, Any]
    note: str


def get_segments_grid(result: Result) -> Grid:
    """Return the grid of a result's .seg.nrrd, in the frame of the scan's header.

    It is the scan's grid, unless that is coarser than the panel's. Then it is a box around the structures, on an
    axis-aligned grid through the origin, so that voxels stay the same when structures are added or removed.
    """
    if not result.structures or result.grid.spacing_mm.max() <= SEGMENT_VOXEL_MM + SPACING_TOLERANCE_MM:
        return result.stored_grid.remove_shear()
    corners_mm = [
        corner
        for structure in result.structures
        for corner in product(*zip(structure.points_mm.min(0), structure.points_mm.max(0), strict=True))
    ]
    margin_mm = max(np.linalg.norm(structure.mask.grid.spacing_mm) for structure in result.structures)
    origin_grid = Grid((1, 1, 1), create_affine(SEGMENT_VOXEL_MM * np.eye(3)[::-1]))
    grid = origin_grid.get_covering_grid(corners_mm, margin_mm / SEGMENT_VOXEL_MM + 1)
    if result.stored_affine is None:
        return grid
    return grid.apply_transform(result.stored_affine @ np.linalg.inv(result.grid.affine))


def read_segmentation(path: Path) -> LabelFile:
    """Read the segments that are structures, and ignore empty ones and all others."""
    verify_checksum(path)
    try:
        image = sitk.ReadImage(get_itk_file_name(path))
        header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
        volume = convert_image_to_volume(image)
        layers = volume.voxels.reshape(*volume.voxels.shape[:3], -1)
        structures, omitted_count = _extract_structures(header, Volume(layers, volume.affine))
        provenance = json.loads(header.get(PROVENANCE_FIELD, "{}"))
    except (RuntimeError, LookupError, ValueError) as error:
        raise ToothSegError(f"The segmentation {path} is truncated or damaged.") from error
    numbers = [structure.number for structure in structures]
    if repeated := [number for number in numbers if numbers.count(number) > 1]:
        raise ToothSegError(f"{path} has several segments with the number {repeated[0]}, so renumber them.")
    note = f"Segments without a ToothSeg tag or a listed SNOMED code were left out: {omitted_count}."
    return LabelFile(structures, Grid(layers.shape[:3], volume.affine), provenance, note if omitted_count else "")


def _extract_structures(header: dict[str, str], layers: Volume) -> tuple[tuple[Structure, ...], int]:
    """Return the structures and the number of other non-empty segments. `layers` is (slice, row, column, layer)."""
    boxes = [ndimage.find_objects(layer) for layer in np.moveaxis(layers.voxels, -1, 0)]
    structures = []
    omitted_count = 0
    for key in filter(re.compile(r"Segment\d+_Tags").fullmatch, header):
        tags = dict(tag.split(":", 1) for tag in header[key].split("|") if ":" in tag)
        layer_index, value = (int(header[key.replace("Tags", field)]) for field in ("Layer", "LabelValue"))
        if not (box := dict(enumerate(boxes[layer_index], 1)).get(value)):
            continue
        if label := get_segment_label(tags):
            _validate_name(header.get(key.replace("Tags", "Name"), ""), label, tags)
            mask = extract_mask(Volume(layers.voxels[..., layer_index], layers.affine), box, [value])
            structures.append(create_tagged_structure(tags, mask))
        else:
            omitted_count += 1
    return tuple(sorted(structures, key=lambda structure: structure.number)), omitted_count


def _validate_name(name: str, label: int, tags: dict[str, str]) -> None:
    """A user who types another FDI number as a tooth's name expects that to renumber it."""
    match = re.match(r"\d\d\b", name)
    if not match or tags.get(PREFIX + "Notation") != Notation.FDI.value or label not in NUMBERED:
        return
    if int(match[0]) in NUMBERED and match[0] not in (str(label), tags.get(PREFIX + "FDI")):
        raise ToothSegError(
            f"The segment of tooth {label} is named {match[0]}, which does not renumber it, so renumber it in the "
            "ToothSeg panel or choose the tooth in Slicer's terminology picker."
        )
