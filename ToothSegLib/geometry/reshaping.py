"""Merging, splitting and adding teeth. The functions return a new mapping from segment key to tooth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ..anatomy.fdi import (
    PRIMARY,
    PRIMARY_POSITION_COUNT,
    get_arch,
    get_opposing_tooth,
    get_predecessor,
    get_successor,
    get_tooth_position,
    is_child_dentition,
    is_right,
    is_upper,
    mirror_label,
)
from ..anatomy.labels import LABEL_TABLE, Kind
from ..core.volume import Array, Volume
from ..errors import ToothSegError
from ..results.masks import SURFACE_OCCUPANCY
from ..results.renumbering import Teeth, list_free_numbers
from ..results.structure import Tooth
from .rasterise import create_label_map, reslice_volume

# A part below this fraction of the eroded volume is a root or a cusp, not a second tooth.
MIN_PART_FRACTION = 0.12
EROSION_STEP_MM = 0.25
# A part's number is inferred from its position only, so its confidence is low enough to flag it.
SPLIT_CONFIDENCE = 0.5
# An added tooth is a duplicate if less than this fraction of it lies outside the existing teeth.
MIN_UNOCCUPIED_FRACTION = 0.5
# The arch's slope |dy/dx| increases by this amount per tooth position.
ARCH_SLOPE_PER_POSITION = 0.5


class _NumberCandidate(NamedTuple):
    """A new number for one part of a split tooth."""

    number: int
    is_for_second_part: bool


def merge_teeth(teeth: Teeth, keys: Sequence[str]) -> Teeth:
    """Replace the teeth at `keys` by their union, which has the key and the number of the largest."""
    parts = [teeth[key] for key in keys]
    largest_key = max(keys, key=lambda key: teeth[key].volume_mm3)
    largest = teeth[largest_key]
    grid = largest.mask.grid.get_covering_grid(np.concatenate([part.mask.grid.corners_mm for part in parts]))
    mask = Volume(np.max([reslice_volume(part.mask, grid) for part in parts], axis=0), grid.affine)
    merged = replace(largest, mask=mask, cut=any(part.cut for part in parts), checked=False)
    retained = {key: tooth for key, tooth in teeth.items() if key == largest_key or key not in keys}
    return retained | {largest_key: merged}


def split_tooth(teeth: Teeth, key: str) -> Teeth:
    """Split the tooth at `key` at its narrowest constriction, and number both parts by their positions."""
    tooth = teeth[key]
    part_labels = _label_two_parts(tooth.mask)
    masks = (Volume(tooth.mask.voxels * (part_labels == label), tooth.mask.affine) for label in (1, 2))
    first, second = (replace(tooth, mask=mask, confidence=SPLIT_CONFIDENCE, checked=False) for mask in masks)
    first_number, second_number = _number_parts(tooth, second.centre_mm - first.centre_mm, list_free_numbers(teeth))
    return {**teeth, key: replace(first, number=first_number), uuid4().hex: replace(second, number=second_number)}


def add_tooth(teeth: Teeth, tooth: Tooth) -> Teeth:
    """Add `tooth` under a new key, without the voxels that existing teeth occupy."""
    if tooth.number not in list_free_numbers(teeth):
        raise ToothSegError(f"Another tooth has taken the number {tooth.number} meanwhile, so click again.")
    unoccupied = create_label_map(teeth.values(), tooth.mask.grid).voxels == 0
    added = replace(tooth, mask=Volume(tooth.mask.voxels * unoccupied, tooth.mask.affine))
    if added.volume_mm3 < MIN_UNOCCUPIED_FRACTION * tooth.volume_mm3:
        raise ToothSegError("The tooth at that point already has a segment.")
    return {**teeth, uuid4().hex: added}


def _label_two_parts(mask: Volume) -> Array:
    """Erode the mask until it has two large components, and return their watershed labels, 1 and 2."""
    inside = np.pad(mask.voxels > SURFACE_OCCUPANCY, 1)
    depth_mm = ndimage.distance_transform_edt(inside, mask.grid.spacing_mm).astype(np.float32)
    for erosion_mm in np.arange(0, depth_mm.max(), EROSION_STEP_MM):
        components, component_count = ndimage.label(depth_mm > erosion_mm)
        sizes = np.bincount(components[components > 0])
        if component_count > 1 and np.sort(sizes)[-2] > MIN_PART_FRACTION * sizes.sum():
            second, first = sizes.argsort()[-2:]
            markers = (components == first) * np.uint8(1) + (components == second) * np.uint8(2)
            images = map(sitk.GetImageFromArray, (-depth_mm, markers))
            watershed = sitk.MorphologicalWatershedFromMarkers(*images, markWatershedLine=False)
            return sitk.GetArrayFromImage(watershed)[1:-1, 1:-1, 1:-1]
    raise ToothSegError("This tooth has no waist to split at; erase a gap across it under Paint, then split again.")


def _number_parts(tooth: Tooth, to_second_mm: Array, free_numbers: list[int]) -> tuple[int, int]:
    """Return both parts' numbers. One keeps the tooth's number; the new one is an adjacent number, if one is free."""
    candidates = []
    if tooth.definition.kind is Kind.TOOTH:
        is_vertical = abs(to_second_mm[2]) > np.hypot(*to_second_mm[:2])
        list_candidates = _list_vertical_candidates if is_vertical else _list_horizontal_candidates
        candidates = list_candidates(tooth.number, to_second_mm, free_numbers)
    fallback_kind = Kind.IMPLANT if tooth.definition.kind is Kind.IMPLANT else Kind.SUPERNUMERARY
    candidates += [_NumberCandidate(label, True) for label in free_numbers if LABEL_TABLE[label].kind is fallback_kind]
    for number, is_for_second_part in candidates:
        if number in free_numbers:
            return (tooth.number, number) if is_for_second_part else (number, tooth.number)
    raise ToothSegError("No number is left for another tooth, so number or delete an extra tooth first.")


def _list_vertical_candidates(number: int, to_second_mm: Array, free_numbers: list[int]) -> list[_NumberCandidate]:
    is_second_apical = bool(to_second_mm[2] > 0) == is_upper(number)
    opposing = [_NumberCandidate(get_opposing_tooth(number), not is_second_apical)]
    if number in PRIMARY:
        return [_NumberCandidate(get_successor(number), is_second_apical), *opposing]
    primary = [_NumberCandidate(fdi, not is_second_apical) for fdi in _list_predecessors(number, free_numbers)]
    # A primary tooth may have been shed, but a permanent tooth is seldom absent if its contralateral tooth is present.
    return primary + opposing if mirror_label(get_opposing_tooth(number)) in free_numbers else opposing + primary


def _list_horizontal_candidates(number: int, to_second_mm: Array, free_numbers: list[int]) -> list[_NumberCandidate]:
    slope = (get_tooth_position(number) - 1) * ARCH_SLOPE_PER_POSITION
    leftward_tangent = (1, -slope if is_right(number) else slope, 0)
    is_second_left = bool(to_second_mm @ leftward_tangent > 0)
    arch = get_arch(number)
    index = arch.index(number)
    neighbours = [
        _NumberCandidate(arch[index + step], is_second_left == (step > 0))
        for step in (1, -1)
        if 0 <= index + step < len(arch)
    ]
    return neighbours + [
        neighbour._replace(number=fdi)
        for neighbour in neighbours
        for fdi in _list_predecessors(neighbour.number, free_numbers)
    ]


def _list_predecessors(number: int, free_numbers: list[int]) -> list[int]:
    """Return the tooth's primary predecessor, if it has one and the patient is a child."""
    has_predecessor = number not in PRIMARY and get_tooth_position(number) <= PRIMARY_POSITION_COUNT
    is_child = is_child_dentition(set(PRIMARY) - set(free_numbers))
    return [get_predecessor(number)] if has_predecessor and is_child else []
