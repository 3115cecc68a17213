"""The public `Result`, and loading one."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import SimpleITK as sitk
from PIL import Image

from ..anatomy.labels import Layer
from ..core.volume import Volume
from ..errors import ToothSegError, translate_memory_errors
from ..export.context import ExportContext
from ..export.exporter import export_result
from ..export.formats import DEFAULT_FORMATS, FORMATS, parse_formats, requires_dicom
from ..export.overview import draw_result
from ..export.result_directory import ResultDirectory
from ..export.scan_source import ScanReference, attach_scan
from ..export.stored_options import ExportOptions, read_export_options
from ..geometry.surface import Mesh
from ..io.images import convert_volume_to_image
from ..io.report import get_tooth_measurements
from ..io.result_files import ResultFiles
from ..io.result_reader import read_result_source
from ..results import result as base


@dataclass(frozen=True, eq=False, repr=False)
class Result(base.Result):
    """The segmentation of one scan. `result[36]` is a structure by its label, and `36 in result` tests for one.

    Attributes:
        structures: Every structure, in order of label. `teeth` has only the teeth and implants.
        grid: The scan's grid, with any header correction.
        model: The model's name.
        model_digest: The SHA-256 that identifies the model, if it is known.
        version: The version of ToothSeg that segmented the scan, if it is known.
        device: "cpu" or "cuda".
        seconds: The duration of each stage.
        note: Anything unusual in the run.
        edited: Whether a user has corrected the structures.
    """

    _: KW_ONLY
    _scan: ScanReference | Volume | None = None
    _source: ResultFiles | None = None

    def to_table(self) -> list[dict[str, Any]]:
        """Return one row per tooth, with the fields of report.json's `teeth`. `pandas.DataFrame` accepts it."""
        return get_tooth_measurements(self)

    @translate_memory_errors()
    def to_label_image(self, layer: str = Layer.TEETH.value) -> sitk.Image:
        """Return the label map of the layer "labels" (the teeth), "jaws" or "pulp", as its file would hold it."""
        if layer not in Layer:
            raise ToothSegError(
                f"There is no layer '{layer}'; the choices are: {', '.join(item.value for item in Layer)}."
            )
        return convert_volume_to_image(ExportContext(self).create_label_map(Layer(layer)))

    @translate_memory_errors()
    def to_meshes(self, offset_mm: float = 0.0) -> dict[int, Mesh]:
        """Return each structure's surface by label, with `points_mm` (point, 3) in LPS and `faces` (triangle, 3)."""
        return ExportContext(self, offset_mm=offset_mm).meshes

    @translate_memory_errors()
    def draw_overview(self, scan: str | PathLike[str] | None = None, series: int | None = None) -> Image.Image:
        """Return the overview image. Its slices need the scan, which a loaded result has only if `scan` is given."""
        return draw_result(self._attach_scan(ExportContext(self, source=self._source), scan, series))

    @translate_memory_errors()
    def save(
        self,
        out: str | PathLike[str],
        *,
        formats: Iterable[str] | None = None,
        teeth: Iterable[int] | None = None,
        offset_mm: float | None = None,
        case_code: str | None = None,
        scan: str | PathLike[str] | None = None,
        series: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the result's files. `formats`, `offset_mm` and `case_code` default to those it was loaded with.

        Args:
            out: The output directory. If the result was loaded from it, its edited label files are kept.
            formats: The formats to write.
            teeth: The labels to export, if not all. A selection gets a DICOM SEG only if `formats` names it.
            offset_mm: The distance by which meshes are grown.
            case_code: A prefix for the file names.
            scan: The scan's path, for the slices in images and for a DICOM SEG.
            series: Which of several volumes at `scan` to read, counting from 1.
            overwrite: Replace files even if a user edited or created them.

        Raises:
            OverwriteError: Such files exist, and `overwrite` is not set.
        """
        defaults = read_export_options(self._source) if self._source else ExportOptions()
        result = self if teeth is None else self.select(teeth)
        default_names = defaults.formats
        # A selection is for another person, and a DICOM SEG names the patient.
        if result.excluded_numbers and requires_dicom(default_names):
            default_names = tuple(name for name in default_names if not FORMATS[name].needs_dicom) or DEFAULT_FORMATS
        names = parse_formats(default_names if formats is None else formats)
        directory = ResultDirectory(Path(out), defaults.case_code if case_code is None else case_code)
        context = ExportContext(
            result,
            offset_mm=defaults.offset_mm if offset_mm is None else offset_mm,
            source=self._source,
        )
        scan_path = getattr(self._scan, "path", None) if scan is None else Path(scan)
        directory.validate_replacement(names, scan_path, overwrite=True)
        if scan is not None or any(FORMATS[name].uses_scan for name in names):
            context = self._attach_scan(context, scan, series)
        export_result(context, directory, names, overwrite=overwrite)

    def _attach_scan(
        self, context: ExportContext, scan: str | PathLike[str] | None, series: int | None
    ) -> ExportContext:
        if scan is not None:
            return attach_scan(context, Path(scan), series)
        if isinstance(self._scan, Volume):
            return replace(context, scan=self._scan)
        if self._scan and self._scan.is_current():
            return attach_scan(context, self._scan.path, self._scan.series)
        return context


@translate_memory_errors()
def load_result(source: str | PathLike[str], *, scheme: str | None = None, flip: Sequence[str] = ()) -> Result:
    """Load a result, with any edits to its label map or .seg.nrrd.

    Args:
        source: A result directory of any release, a report.json, a .seg.nrrd or an FDI label map.
        scheme: The meaning of a label map's values: "fdi", "sts" or "toothfairy". Without it, only teeth and pulps are
            read, because other programs use the values 1 to 6 for other structures.
        flip: The LPS axes, of "xyz", that a label file's header has reversed.

    Raises:
        ToothSegError: The source cannot be used. The message is one sentence that names the cause.
    """
    result, files = read_result_source(Path(source).absolute(), scheme, flip)
    return Result(**vars(result), _source=files)
