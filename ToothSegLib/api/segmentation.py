"""One call from a scan to its teeth."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import SimpleITK as sitk

from ..core.header import Spacing
from ..core.volume import Volume
from ..errors import translate_memory_errors
from ..export.formats import DEFAULT_FORMATS, parse_formats
from ..export.scan_source import ScanReference, crop_for_preview
from ..io.images import convert_image_to_volume
from ..io.model_manifest import DEFAULT_MODEL
from ..job import Job
from ..progress import Progress
from .result import Result


@translate_memory_errors()
def segment(
    scan: str | PathLike[str] | sitk.Image | Volume,
    out: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] = DEFAULT_MODEL,
    device: str = "auto",
    formats: Iterable[str] = DEFAULT_FORMATS,
    axes: str | None = None,
    spacing: Spacing | None = None,
    series: int | None = None,
    fill_gaps: bool = False,
    trust_header: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Segment and number the teeth of a scan.

    Args:
        scan: A DICOM directory, zip or file, a NIfTI, NRRD or MetaImage file, or an image in memory.
        out: The directory for the result's files. Without it, nothing is written.
        model: A bundled model's name, or a model directory.
        device: "auto", "cpu" or "cuda".
        formats: The formats to write to `out`.
        axes: The true directions of the header's x, y and z, such as "LPI".
        spacing: The true voxel size in mm: one value, or those of a column, a row and a slice.
        series: Which of several volumes to read, counting from 1.
        fill_gaps: Accept missing or damaged slices, which the note then reports.
        trust_header: Continue even if the teeth contradict the header.
        overwrite: Replace files in `out` even if a user edited or created them.
        progress: Called with a stage's name and its completed fraction. It may raise to cancel.

    Raises:
        ToothSegError: The input cannot be used. The message is one sentence that names the cause.

    >>> result = segment("scan.nii.gz", "teeth")
    >>> {tooth.number: tooth.volume_mm3 for tooth in result.teeth}
    """
    name_or_directory = model if isinstance(model, str) else Path(model)
    job = Job(name_or_directory, device, parse_formats(formats), axes, spacing, series, fill_gaps, trust_header)
    output_directory = None if out is None else Path(out)
    if isinstance(scan, sitk.Image):
        scan = convert_image_to_volume(scan)
    result = job.segment_scan(
        scan if isinstance(scan, Volume) else Path(scan), output_directory, progress, overwrite=overwrite
    )
    # A scan on disk is read again on demand, so that a list of results stays small.
    scan_source = (
        crop_for_preview(scan, result) if isinstance(scan, Volume) else ScanReference.from_path(Path(scan), series)
    )
    return Result(**vars(result), _scan=scan_source)
