"""Running the pending cases of a batch, and keeping its summary current."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import ToothSegError
from ..io.model_manifest import find_model
from ..io.staging import create_overwrite_error, stage_files
from ..io.tables import get_column_names, write_records
from ..job import Job
from .case_results import PENDING, CaseResult, describe_settings, load_cached_result, process_case
from .cohort import SUMMARY_FILE, Case, list_cases
from .workers import CaseProcessor

WRITE_INTERVAL_SECONDS = 5

type Executor = Callable[[CaseProcessor, Sequence[Case]], Iterable[tuple[Case, CaseResult]]]

logger = logging.getLogger(__name__)


class BatchSummary:
    """The state of a batch: a row for every case, and the cases that are pending."""

    def __init__(self, job: Job, input_directory: Path, output_directory: Path, overwrite: bool = False) -> None:
        # Workers may have another working directory.
        job = replace(job, model=find_model(job.model)) if Path(job.model).is_dir() else job
        settings = describe_settings(job)
        self._process_case = partial(process_case, job, settings, overwrite)
        self.path = output_directory / SUMMARY_FILE
        if self.path.is_file() and not overwrite and not _is_summary(self.path):
            raise create_overwrite_error([self.path], "is not from ToothSeg")
        self.rows = {
            case: load_cached_result(case, settings, overwrite) or CaseResult.from_status(case, PENDING)
            for case in list_cases(input_directory, output_directory)
        }
        self.pending_cases = [case for case, row in self.rows.items() if row.status == PENDING]

    def process_pending_cases(self, executor: Executor, on_case_finished: Callable[[], object]) -> None:
        """Run the pending cases, and write the summary at intervals and at the end."""
        self._write_summary()
        write_time = time.monotonic()
        try:
            for case, row in executor(self._process_case, self.pending_cases):
                self.rows[case] = row
                if row.traceback:
                    logger.error("The case in row %d failed with %s", list(self.rows).index(case) + 1, row.traceback)
                on_case_finished()
                if time.monotonic() > write_time + WRITE_INTERVAL_SECONDS:
                    self._try_write_summary()
                    write_time = time.monotonic()
        finally:
            self._write_summary()

    def _try_write_summary(self) -> None:
        """A spreadsheet that has the summary open must not stop the batch."""
        try:
            self._write_summary()
        except ToothSegError:
            logger.warning("The summary could not be updated")

    def _write_summary(self) -> None:
        with stage_files(self.path.parent, back_up=True) as staging_directory:
            write_records(CaseResult, self.rows.values(), staging_directory / self.path.name)


def _is_summary(path: Path) -> bool:
    """A spreadsheet may have changed the separators and quoting, or added columns."""
    header = path.read_bytes().partition(b"\n")[0]
    return all(column.encode() in header for column in get_column_names(CaseResult).values())
