"""Processing one case of a batch, or finding that its result is current."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from ..anatomy.fdi import IMPLANT_LABELS
from ..errors import OverwriteError, ToothSegError, is_out_of_memory, translate_memory_errors
from ..export.context import ExportContext
from ..export.exporter import export_result
from ..export.formats import FORMATS
from ..export.result_directory import ResultDirectory
from ..export.scan_source import attach_scan, get_file_signatures
from ..export.stored_options import read_export_options
from ..io.console import format_anonymous_traceback
from ..io.model_manifest import compute_model_digest, find_model
from ..io.report import Report
from ..io.result_reader import read_result
from ..io.transaction import lock_for_reading
from ..job import Job
from ..version import VERSION
from .cohort import Case

DONE = "done"
EDITED = "edited"
FAILED = "failed"
PENDING = "waiting"
EDITED_MESSAGE = "The result was edited or made outside a batch, so it was kept. Delete its directory for a new one."
FINGERPRINT_LENGTH = 16

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaseResult:
    """A row of the summary. `traceback` is for the log, and has no paths or messages."""

    scan_name: str = field(metadata={"column": "scan"})
    result_name: str = field(metadata={"column": "result"})
    status: str
    tooth_count: int | None = field(default=None, metadata={"column": "teeth"})
    implant_count: int | None = field(default=None, metadata={"column": "implants"})
    flagged_count: int | None = field(default=None, metadata={"column": "doubtful"})
    numbers: str = ""
    seconds: float | None = None
    message: str = ""
    traceback: str = field(default="", metadata={"column": None})

    @classmethod
    def from_status(cls, case: Case, status: str, message: str = "") -> Self:
        """Return a row without measurements."""
        return cls(case.scan_name, case.result_name if status == EDITED else "", status, message=message)

    @classmethod
    def from_report(cls, case: Case, report: Report) -> Self:
        """Return the row of a finished case."""
        teeth = report["teeth"]
        implant_count = sum(tooth["number"] in IMPLANT_LABELS for tooth in teeth)
        return cls(
            case.scan_name,
            case.result_name,
            DONE,
            tooth_count=len(teeth) - implant_count,
            implant_count=implant_count,
            flagged_count=sum(bool(tooth["doubt"]) for tooth in teeth),
            numbers=" ".join(str(tooth["number"]) for tooth in teeth),
            seconds=round(sum(report["seconds"].values()), 1),
            message=report.get("note") or "",
        )


def describe_settings(job: Job) -> str:
    """Return everything except the scan that determines a result."""
    options = {name: value for name, value in vars(job).items() if name not in ("model", "device")}
    return repr((VERSION, options, compute_model_digest(find_model(job.model))))


def load_cached_result(case: Case, settings: str, overwrite: bool = False) -> CaseResult | None:
    """Return the row of a result that is current or must be kept, or None if the case needs `process_case`."""
    directory = ResultDirectory(case.output_directory)
    with suppress(ToothSegError, OSError, LookupError, TypeError), lock_for_reading(directory.path):
        report = directory.read_report()
        row = CaseResult.from_report(case, report)
        stored_fingerprint = report.get("fingerprint")
        path_hash, files_hash, _ = fingerprint = _compute_fingerprint(case, settings)
        if stored_fingerprint and path_hash != stored_fingerprint[0] and files_hash != stored_fingerprint[1]:
            message = f"{directory.path} holds another scan's result, so it was kept. --overwrite replaces it."
            return None if overwrite else CaseResult.from_status(case, FAILED, message)
        if not stored_fingerprint or directory.is_corrected() or directory.list_edited_files():
            return None if overwrite or _has_new_label_edits(directory) else _mark_edited(row)
        is_complete = all((directory.path / name).stat().st_size for name in report["files"])
        return row if is_complete and stored_fingerprint[1:] == fingerprint[1:] else None
    return None


def process_case(job: Job, settings: str, overwrite: bool, case: Case) -> CaseResult:
    """Segment a case, or update the files of one whose labels were edited. A failure becomes a row."""
    directory = ResultDirectory(case.output_directory)
    is_update = False
    try:
        with translate_memory_errors():
            with lock_for_reading(directory.path):
                is_update = not overwrite and _has_new_label_edits(directory)
            if is_update:
                _update_edited_result(directory, case, job)
                return _mark_edited(CaseResult.from_report(case, directory.read_report()))
            fingerprint = _compute_fingerprint(case, settings)
            job.segment_scan(case.scan, directory.path, overwrite=overwrite, fingerprint=fingerprint)
            return CaseResult.from_report(case, directory.read_report())
    except Exception as error:
        is_expected = isinstance(error, ToothSegError | OSError)
        message = str(error) if is_expected else f"ToothSeg failed on it with {type(error).__name__}."
        if is_update:
            row = CaseResult.from_status(case, EDITED, f"The edited result was kept, but not measured. {message}")
        elif isinstance(error, OverwriteError) and directory.read_report():
            row = CaseResult.from_status(case, EDITED, message)
        else:
            row = CaseResult.from_status(case, FAILED, message)
        return replace(row, traceback=format_anonymous_traceback(error))


def _has_new_label_edits(directory: ResultDirectory) -> bool:
    return any(name in directory.label_layers for name in directory.list_modified_files())


def _mark_edited(row: CaseResult) -> CaseResult:
    return replace(row, status=EDITED, message=f"{EDITED_MESSAGE} {row.message}".strip())


def _update_edited_result(directory: ResultDirectory, case: Case, job: Job) -> None:
    """Export the result in place, with the options that it was made with."""
    context = ExportContext(read_result(directory.path), source=directory)
    options = read_export_options(directory)
    context = replace(context, offset_mm=options.offset_mm)
    if any(FORMATS[name].uses_scan for name in options.formats):
        try:
            context = attach_scan(context, case.scan, job.series)
        except ToothSegError as error:
            if is_out_of_memory(error):
                raise
            logger.info("Updating an edited result without its scan")
    fingerprint = directory.read_report().get("fingerprint")
    export_result(context, directory, options.formats, back_up=True, fingerprint=fingerprint)


def _compute_fingerprint(case: Case, settings: str) -> list[str]:
    """Return hashes of the scan's path, of its files' sizes and dates, and of the settings."""
    signatures = [signature for path in case.files for signature in get_file_signatures(path)]
    parts = (str(case.scan), signatures, settings)
    return [hashlib.sha256(ascii(part).encode()).hexdigest()[:FINGERPRINT_LENGTH] for part in parts]
