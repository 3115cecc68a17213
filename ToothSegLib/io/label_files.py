"""Reading a label map or a .seg.nrrd that a user or another program may have written."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..anatomy.fdi import NUMBERED
from ..anatomy.label_validation import validate_label_layout
from ..anatomy.labels import LEFT, RIGHT, Layer
from ..core.volume import Grid, create_affine
from ..errors import ToothSegError
from ..geometry.layers import rasterise_layer
from ..results.result import Result, transform_structures
from .label_maps import DEFAULT_SCHEME, read_label_map
from .slicer_segments import SEGMENTS_SUFFIX, LabelFile, read_segmentation

# With fewer teeth, one displaced tooth could outweigh the others.
MIN_LAYOUT_TOOTH_COUNT = 4
LAYOUT_VOXEL_MM = 1


def read_structures(path: Path, layers: Collection[Layer], scheme: str = DEFAULT_SCHEME) -> LabelFile:
    """Read a .seg.nrrd, or the structures of a label map that are in `layers` or inside a tooth.

    Other values are omitted, with a note. FDI notation does not define 1 to 6, which are bones in the label table,
    other structures in other programs, and the default brush values of editors.
    """
    if path.name.lower().endswith(SEGMENTS_SUFFIX):
        return read_segmentation(path)
    structures, grid = read_label_map(path, scheme)
    accepted_layers = {*layers, Layer.INTERNAL} if Layer.TEETH in layers else layers
    accepted = tuple(structure for structure in structures if structure.definition.layer in accepted_layers)
    omitted = ", ".join(str(structure.number) for structure in structures if structure not in accepted)
    subject = "are not FDI numbers" if Layer.TEETH in layers else "belong to another layer"
    return LabelFile(accepted, grid, {}, omitted and f"Label values that {subject} were left out: {omitted}.")


def flip_axes(result: Result, axes: Sequence[str]) -> Result:
    """Return `result` with the LPS `axes`, of "xyz", reversed about the centre of its grid."""
    if unknown := set(axes) - set("xyz"):
        raise ToothSegError(f"The axes to flip must be among x, y and z, not '{min(unknown)}'.")
    matrix = np.diag([-1 if axis in axes else 1 for axis in "xyz"])
    flip = create_affine(matrix, result.grid.centre_mm - matrix @ result.grid.centre_mm)
    return replace(
        result,
        structures=transform_structures(result.structures, flip),
        grid=result.grid.apply_transform(flip),
        stored_affine=result.stored_grid.affine,
    )


def validate_layout(result: Result) -> None:
    """Raise `ToothSegError`, with a clause as its message, if the structures' positions contradict their labels."""
    teeth = [tooth for tooth in result.teeth if tooth.number in NUMBERED]
    if len(teeth) >= MIN_LAYOUT_TOOTH_COUNT:
        corners_mm = np.concatenate([tooth.mask.grid.corners_mm for tooth in teeth])
        validate_label_layout(rasterise_layer(teeth, Layer.TEETH, Grid.from_points(corners_mm, LAYOUT_VOXEL_MM, 0)))
    sided = {(item.definition.kind, item.definition.snomed_modifier): item for item in result.structures}
    for (kind, side), left in sided.items():
        if side == LEFT and (right := sided.get((kind, RIGHT))) and left.centre_mm[0] < right.centre_mm[0]:
            raise ToothSegError(f"the value {left.number}, the {left.name.lower()}, is on the patient's right")
