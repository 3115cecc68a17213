"""Slicer's .seg.nrrd, with one layer per layer of the label table."""

import json
from pathlib import Path

import numpy as np

from ..anatomy.notation import Notation
from ..core.volume import Grid, Volume
from ..geometry.layers import rasterise_layer
from ..geometry.vtk_arrays import REVERSE_INDEX
from ..io.images import write_volume
from ..io.report import get_provenance
from ..io.slicer_segments import PROVENANCE_FIELD, get_segments_grid
from ..io.slicer_tags import PAINTING_MARGIN_MM, create_segment_tags
from ..results.structure import Structure, Tooth
from .context import ExportContext

LPS_TO_RAS = np.diag([-1, -1, 1, 1])
MAX_COLOUR_VALUE = 255


def write_segments(context: ExportContext, path: Path) -> None:
    """Write the structures as tagged segments, in the frame of the scan's header."""
    result = context.result
    grid = get_segments_grid(result)
    structures = result.stored_structures
    header = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
        PROVENANCE_FIELD: json.dumps(get_provenance(result)),
    }
    if grid.shape != result.stored_grid.remove_shear().shape:
        header["Segmentation_ConversionParameters"] = f"Reference image geometry|{_format_painting_geometry(grid)}|&"
    for index, structure in enumerate(structures):
        fields = _describe_segment(structure, grid) | {"Layer": context.layers.index(structure.definition.layer)}
        header |= {f"Segment{index}_{name}": str(value) for name, value in fields.items()}
    layers = [rasterise_layer(structures, layer, grid).voxels for layer in context.layers]
    write_volume(Volume(np.stack(layers, -1) if len(layers) > 1 else layers[0], grid.affine), path, header)


def _describe_segment(structure: Structure, grid: Grid) -> dict[str, object]:
    box = grid.get_bounding_box(structure.mask.grid.corners_mm)
    return {
        "ID": f"Tooth_{structure.number}" if isinstance(structure, Tooth) else structure.definition.key,
        "Name": Notation.FDI.format_title(structure.number),
        "Color": " ".join(f"{channel / MAX_COLOUR_VALUE:.6f}" for channel in structure.definition.colour),
        "LabelValue": structure.number,
        "Extent": " ".join(f"{axis.start} {axis.stop - 1}" for axis in box[::-1]),
        "Tags": "".join(f"{name}:{value}|" for name, value in create_segment_tags(structure, Notation.FDI).items()),
    }


def _format_painting_geometry(grid: Grid) -> str:
    """Serialise the region that the Segment Editor can paint: an index-to-RAS matrix, and the padded extent."""
    margins = np.round(PAINTING_MARGIN_MM / grid.spacing_mm).astype(int)
    extent = np.stack([-margins, grid.shape + margins - 1], 1)[::-1]
    values = (*(LPS_TO_RAS @ grid.affine @ REVERSE_INDEX).ravel().tolist(), *extent.ravel().tolist())
    return "".join(f"{value};" for value in values)
