"""Segment and number the teeth of one scan."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..export.formats import FORMATS
from ..io.console import silence_stderr
from ..io.report import format_summary
from .arguments import add_output_argument, add_overwrite_argument, add_segment_options, get_segment_options


def add_arguments(parser: ArgumentParser) -> None:
    """Add the subcommand's arguments."""
    parser.add_argument("scan", type=Path, help="a DICOM directory, zip or file, or a NIfTI, NRRD or MetaImage file")
    add_output_argument(parser, "the directory for the result; an unedited earlier result in it is replaced")
    add_overwrite_argument(parser)
    add_segment_options(parser)


def run_command(options: Namespace) -> None:
    """Segment the scan, and print a summary."""
    from ..job import Job

    job = Job(**get_segment_options(options))
    with silence_stderr():
        result = job.segment_scan(options.scan, options.out, overwrite=options.overwrite)
    processor = "GPU" if result.device == "cuda" else "CPU"
    print(f"{format_summary(result)} It took {sum(result.seconds.values()):.1f} s on the {processor}.")
    if result.note:
        print(result.note)
    previews = [FORMATS[name].file.format(case="") for name in ("html", "png") if name in job.formats]
    print(f"The result is in {options.out}.", *(f"Look at {options.out / name} first." for name in previews[:1]))
