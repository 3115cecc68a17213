"""The files of one stored result, of any release, and which of them a user has edited."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..anatomy.labels import Layer
from ..errors import ToothSegError
from .report import CHECKSUM_FIELD, Report, compute_report_checksum, read_report
from .staging import compute_checksum

REPORT_FILE = "report.json"
MASKS_FILE = "masks.npz"
SEGMENTS_FILE = "teeth.seg.nrrd"
LABEL_MAP_FILES = {layer: f"{layer.value}.nii.gz" for layer in Layer}
MAX_CASE_CODE_LENGTH = 40
CASE_CODE_PATTERN = rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,{MAX_CASE_CODE_LENGTH - 1}}}"


class ResultFiles:
    """The result with one case code in one directory, which need not exist. Names are relative POSIX paths."""

    def __init__(self, path: Path, case_code: str = "") -> None:
        if case_code and not re.fullmatch(CASE_CODE_PATTERN, case_code):
            raise ToothSegError(
                f"A case code has up to {MAX_CASE_CODE_LENGTH} of A-Z, 0-9, dot, hyphen and underscore, "
                "and starts with a letter or digit."
            )
        self.path = path
        self.case_code = case_code
        self.prefix = case_code and f"{case_code}_"
        self.report_name = self.prefix + REPORT_FILE
        self.masks_name = self.prefix + MASKS_FILE
        # The layers that each editable label file holds.
        self.label_layers: dict[str, tuple[Layer, ...]] = {
            self.prefix + name: (layer,) for layer, name in LABEL_MAP_FILES.items()
        }
        self.label_layers[self.prefix + SEGMENTS_FILE] = tuple(Layer)

    def read_report(self) -> Report:
        """Return the report, or an empty dictionary if there is no result."""
        return read_report(self.path / self.report_name)

    def list_files(self) -> list[str]:
        """Return the result's existing files, with the report first."""
        if not (report := self.read_report()):
            return []
        names = report["files"] if "files" in report else self._iter_first_release_names(report)
        pattern = rf"(\w+/)?{re.escape(self.prefix)}\w[\w.+-]*"
        return [self.report_name, *(name for name in names if re.fullmatch(pattern, name) and self._is_file(name))]

    def list_modified_files(self) -> list[str]:
        """Return the files whose content has changed since the report was written. An empty file holds no edit."""
        report = self.read_report()
        names = [name for name in self.list_files() if (self.path / name).stat().st_size]
        return [name for name in names if self._is_modified(name, report)]

    def list_edited_files(self) -> list[str]:
        """Return the modified files, and the edited label files that an export in place has kept."""
        kept_names = set(self.read_report().get("edited_files", ())).intersection(self.list_files())
        return sorted(kept_names.union(self.list_modified_files()))

    def is_corrected(self) -> bool:
        """Return whether the stored result was exported with a user's corrections, or may have been."""
        report = self.read_report()
        # Format 1 does not record corrections. Its exports from the panel are those without the stages of a run.
        return bool(report.get("edited", report and len(report.get("seconds", ())) <= 1))

    def has_masks(self, path: Path) -> bool:
        """Return whether the stored result was exported from exactly the masks and flags in the archive at `path`."""
        return self.read_report().get("files", {}).get(self.masks_name) == compute_checksum(path)

    def _is_file(self, name: str) -> bool:
        return (self.path / name).is_file()

    def _is_modified(self, name: str, report: Report) -> bool:
        if name == self.report_name:
            return CHECKSUM_FIELD in report and report[CHECKSUM_FIELD] != compute_report_checksum(report)
        if "files" in report:
            return compute_checksum(self.path / name) != report["files"][name]
        from .legacy_results import is_first_release_file_modified

        return is_first_release_file_modified(self.path / name, self.path / self.report_name, report)

    def _iter_first_release_names(self, report: Report) -> Iterator[str]:
        """A report of 0.1.0 lists no files."""
        yield from (self.prefix + name for name in (LABEL_MAP_FILES[Layer.TEETH], "teeth.csv", "overview.png"))
        offset = format_offset_suffix(report.get("stl_offset_mm", 0))
        yield from (f"stl/{self.prefix}{tooth['number']}{offset}.stl" for tooth in report.get("teeth", ()))


def format_offset_suffix(offset_mm: float) -> str:
    """Return the suffix of a mesh's file stem, such as "+0.3mm"."""
    return f"+{offset_mm:g}mm" if offset_mm else ""


def find_results(directory: Path) -> list[ResultFiles]:
    """Return the results in a directory, starting with any that has no case code."""
    matches = (re.fullmatch(rf"({CASE_CODE_PATTERN})_{REPORT_FILE}", path.name) for path in sorted(directory.iterdir()))
    candidates = [ResultFiles(directory), *(ResultFiles(directory, match[1]) for match in matches if match)]
    return [files for files in candidates if files.read_report()]
