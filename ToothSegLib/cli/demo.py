"""Simulate a scan of a procedural phantom, and segment it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from . import segment
from .arguments import add_device_argument, add_formats_argument, add_model_argument, add_overwrite_argument

SCAN_FILE = "simulated-scan.nii.gz"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the subcommand's arguments."""
    parser.add_argument("-o", "--out", type=Path, default=Path("toothseg-demo"), help="default: %(default)s")
    add_overwrite_argument(parser)
    add_formats_argument(parser)
    add_model_argument(parser)
    add_device_argument(parser)


def run_command(options: Namespace) -> None:
    """Write the simulated scan and its result to the output directory."""
    from ..export.formats import parse_formats
    from ..export.result_directory import ResultDirectory
    from ..io.nifti_writer import write_compressed_nifti
    from ..io.staging import stage_files
    from ..simulation.demo import simulate_demo_scan

    ResultDirectory(options.out).validate_replacement(parse_formats(options.formats), overwrite=options.overwrite)
    print(f"Simulating the scan {options.out / SCAN_FILE}", flush=True)
    with stage_files(options.out, overwrite=options.overwrite) as staging_directory:
        write_compressed_nifti(simulate_demo_scan()[0], staging_directory / SCAN_FILE)
    segment.run_command(Namespace(scan=options.out / SCAN_FILE, **vars(options)))
