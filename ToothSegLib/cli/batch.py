"""Segment every scan in a directory. Run the same command again to resume."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ..errors import ToothSegError
from .arguments import add_output_argument, add_overwrite_argument, add_segment_options, get_segment_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the subcommand's arguments."""
    parser.add_argument("directory", type=Path, help="a directory of scans: files, zips or directories")
    add_output_argument(parser, "receives a directory for each scan, and summary.csv")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_overwrite_argument(parser)
    add_segment_options(parser)


def run_command(options: Namespace) -> None:
    """Process the pending cases, and raise ToothSegError if any case has failed."""
    from tqdm import tqdm

    from ..batch import workers
    from ..batch.case_results import FAILED
    from ..batch.summary import BatchSummary
    from ..job import Job

    summary = BatchSummary(Job(**get_segment_options(options)), options.directory, options.out, options.overwrite)
    executor = partial(workers.run_on_cluster, options.scheduler) if options.scheduler else workers.run_locally
    with tqdm(total=len(summary.pending_cases), unit="scan") as progress_bar:
        summary.process_pending_cases(executor, progress_bar.update)
    case_count = len(summary.rows)
    failure_count = sum(row.status == FAILED for row in summary.rows.values())
    print(f"{case_count - failure_count} of {case_count} scans have a result", end="")
    print(f", {case_count - len(summary.pending_cases)} of them from before. See {summary.path}.")
    if failure_count:
        raise ToothSegError(f"{failure_count} failed, and the summary gives each one's cause.")
