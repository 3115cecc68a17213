"""Executors for a batch's cases. Each yields rows as they finish, and survives the death of a worker."""

import logging
import multiprocessing
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import nullcontext
from threading import Thread

from ..errors import ToothSegError
from ..io.console import log_to_stderr, package_logger, silence_stderr
from .case_results import FAILED, CaseResult
from .cohort import Case

CRASH_MESSAGE = "The process ended while it worked on this scan: memory may be short, or the file damaged."

type CaseProcessor = Callable[[Case], CaseResult]


def run_locally(process_case: CaseProcessor, cases: Sequence[Case]) -> Iterator[tuple[Case, CaseResult]]:
    """Run the cases sequentially in a child process, since a damaged file can crash a decoder."""
    pending_cases = list(reversed(cases))
    is_verbose = package_logger.level == logging.DEBUG
    while pending_cases:
        with (
            tempfile.TemporaryDirectory(prefix="toothseg-") as temporary_directory,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker, (temporary_directory,)) as pool,
        ):
            try:
                while pending_cases:
                    case = pending_cases.pop()
                    yield case, pool.submit(_run_silently, process_case, case, is_verbose).result()
            except BrokenExecutor:
                yield case, CaseResult.from_status(case, FAILED, CRASH_MESSAGE)


def run_on_cluster(
    address: str, process_case: CaseProcessor, cases: Sequence[Case]
) -> Iterator[tuple[Case, CaseResult]]:
    """Run the cases on the Dask scheduler at `address`, which reassigns the case of a lost worker."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise ToothSegError("--scheduler needs Dask, so run pip install '.[cluster]' in the clone.") from error
    with Client(address, set_as_default=False) as client:
        futures = dict(zip(client.map(process_case, cases, pure=False), cases, strict=True))
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker:
                yield futures[future], CaseResult.from_status(futures[future], FAILED, CRASH_MESSAGE)


def _run_silently(process_case: CaseProcessor, case: Case, is_verbose: bool) -> CaseResult:
    with log_to_stderr() if is_verbose else nullcontext(), silence_stderr():
        return process_case(case)


def _start_worker(temporary_directory: str) -> None:
    """Whichever process lives longer removes `temporary_directory`, which may hold an extracted scan."""
    tempfile.tempdir = temporary_directory
    # The parent reports an interruption, and this process must not print a traceback for it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Otherwise the worker of a killed batch would keep writing during the next run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(tempfile.gettempdir(), ignore_errors=True)
        os._exit(1)
