"""The options that a stored result was exported with."""

from dataclasses import dataclass

from ..io.result_files import ResultFiles
from .formats import DEFAULT_FORMATS, FORMATS
from .result_directory import ResultDirectory


@dataclass(frozen=True)
class ExportOptions:
    """The formats, mesh offset and case code of an export."""

    formats: tuple[str, ...] = DEFAULT_FORMATS
    offset_mm: float = 0.0
    case_code: str = ""


def read_export_options(files: ResultFiles) -> ExportOptions:
    """Return the options of a stored result, or the defaults if `files` has no report."""
    if not (report := files.read_report()):
        return ExportOptions()
    # Format 1 does not record its formats.
    directory = ResultDirectory(files.path, files.case_code)
    names = set(files.list_files())
    formats = report.get(
        "formats", [name for name in FORMATS if names.intersection(directory.list_matching_files([name]))]
    )
    return ExportOptions(
        tuple(name for name in FORMATS if name in formats), report.get("stl_offset_mm", 0.0), files.case_code
    )
