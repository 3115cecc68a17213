"""One NIfTI label map per layer."""

from pathlib import Path

from ..anatomy.labels import Layer
from ..io.nifti_writer import write_compressed_nifti
from .context import ExportContext


def write_label_map(context: ExportContext, layer: Layer, path: Path) -> None:
    """Write the labels of one layer on the scan's grid."""
    write_compressed_nifti(context.create_label_map(layer), path)
