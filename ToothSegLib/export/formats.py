"""The table of output formats. A format's module is imported only when it is written."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from ..errors import ToothSegError


@dataclass(frozen=True)
class Format:
    """One output format.

    Attributes:
        title: The name in the panel.
        file: The template of the relative path. With {key} there is one file per structure, and with {layer} one per
            layer.
        writer: "module.function" in this package. It is called with (mesh, path) if `file` has {key}, with
            (context, layer, path) if it has {layer}, and otherwise with (context, path).
        uses_scan: Whether the file depends on the scan as well as on the result.
        needs_dicom: Whether the file refers to the scan's DICOM files.
    """

    title: str
    file: str
    writer: str
    _: KW_ONLY
    uses_scan: bool = False
    needs_dicom: bool = False


FORMATS = {
    "stl": Format("STL", "stl/{case}{key}{offset}.stl", "stl.write_stl"),
    "nifti": Format("Label map", "{case}{layer}.nii.gz", "nifti.write_label_map"),
    "csv": Format("Table", "{case}teeth.csv", "table.write_table"),
    "png": Format("Picture", "{case}overview.png", "overview.write_overview", uses_scan=True),
    "html": Format("HTML report", "{case}report.html", "html_report.write_html_report", uses_scan=True),
    "seg.nrrd": Format("Slicer segments", "{case}teeth.seg.nrrd", "slicer_segments.write_segments"),
    "dicom-seg": Format(
        "DICOM SEG", "{case}teeth.dcm", "dicom_segments.write_dicom_segments", uses_scan=True, needs_dicom=True
    ),
    "obj": Format("OBJ", "obj/{case}{key}{offset}.obj", "obj.write_obj"),
    "ply": Format("PLY", "ply/{case}{key}{offset}.ply", "ply.write_ply"),
    "gltf": Format("glTF", "{case}teeth{offset}.glb", "gltf.write_gltf"),
}
DEFAULT_FORMATS = ("stl", "nifti", "csv", "png")
DICOM_REQUIRED_MESSAGE = "A DICOM SEG refers to its scan's DICOM files, so give those or choose another format."


def requires_dicom(names: Iterable[str]) -> bool:
    """Return whether any of the named formats refers to the scan's DICOM files."""
    return any(FORMATS[name].needs_dicom for name in names)


def parse_formats(names: str | Iterable[str]) -> tuple[str, ...]:
    """Return the format names in the table's order. Commas or spaces may separate them, in any case."""
    words = ",".join([names] if isinstance(names, str) else names).lower().replace(",", " ").split()
    if unknown := set(words) - set(FORMATS):
        raise ToothSegError(f"There is no format '{min(unknown)}'; the choices are: {', '.join(FORMATS)}.")
    return tuple(name for name in FORMATS if name in words)
