"""Segmenting one scan, from its files to the result's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .core.header import DEFAULT_AXES, Spacing, apply_spacing, get_array_spacing, get_orientation_matrix
from .core.validation import validate_scan
from .core.volume import Volume
from .errors import translate_memory_errors
from .export.context import ExportContext
from .export.exporter import WRITING_STAGE, export_result
from .export.formats import requires_dicom
from .export.result_directory import ResultDirectory
from .export.scan_source import crop_for_preview
from .io.model_manifest import find_model
from .io.read_options import ReadOptions
from .io.scans import StoredScan, open_scan
from .progress import Progress, StageTimer
from .results.result import Result


@dataclass(frozen=True)
class Job:
    """The settings of `segment`, which are validated on construction."""

    model: str | Path
    device: str
    formats: tuple[str, ...]
    axes: str | None
    spacing: Spacing | None
    series: int | None
    fill_gaps: bool
    trust_header: bool

    def __post_init__(self) -> None:
        find_model(self.model)
        get_orientation_matrix(self.axes or DEFAULT_AXES)
        get_array_spacing(1 if self.spacing is None else self.spacing)

    @translate_memory_errors()
    def segment_scan(
        self,
        scan: Path | Volume,
        output_directory: Path | None,
        progress: Progress | None = None,
        *,
        overwrite: bool = False,
        fingerprint: Sequence[str] | None = None,
    ) -> Result:
        """Segment `scan` and, given `output_directory`, export the result. See `export_result` for the keywords."""
        timer = StageTimer(progress)
        directory = None if output_directory is None else ResultDirectory(output_directory)
        if directory:
            directory.validate_replacement(self.formats, scan if isinstance(scan, Path) else None, overwrite)
        context = self._create_export_context(scan, timer, will_export=directory is not None)
        if directory:
            timer(WRITING_STAGE, 0)
            export_result(context, directory, self.formats, overwrite=overwrite, fingerprint=fingerprint)
        return replace(context.result, seconds=timer.seconds)

    def _create_export_context(self, scan: Path | Volume, timer: StageTimer, will_export: bool) -> ExportContext:
        """The scan's memory is released on return, before its label map is allocated."""
        timer("Reading the scan", 0)
        read_options = ReadOptions(self.series, self.spacing, self.fill_gaps, oriented=bool(self.axes))
        stored = open_scan(scan, read_options) if isinstance(scan, Path) else StoredScan(scan)
        if will_export and requires_dicom(self.formats):
            from .export.dicom_segments import validate_dicom_source

            validate_dicom_source(stored.stack)
        volume = validate_scan(stored.volume if self.spacing is None else apply_spacing(stored.volume, self.spacing))

        timer("Loading the model", 0)
        # PyTorch takes a second to import, which bad input should not have to wait for.
        from .inference.models import load_model
        from .pipeline import segment_volume

        model = load_model(self.model, self.device)
        result = segment_volume(volume, model, timer, self.axes, self.trust_header, stored.assumed_direction)
        result = replace(result, note=" ".join(filter(None, (stored.note, result.note))) or None)
        if not np.allclose(result.grid.affine, stored.volume.affine):
            result = replace(result, stored_affine=stored.volume.affine)
        context = ExportContext(result, crop_for_preview(volume, result) if will_export else None, stored.stack)
        # Importing PyTorch leaves a reference cycle that retains this frame.
        del stored, volume
        return context
