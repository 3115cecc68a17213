"""Pack an anatomy directory into one file, for training on a machine without SimpleITK."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_output_argument, add_overwrite_argument


def add_arguments(parser: ArgumentParser) -> None:
    """Add the subcommand's arguments."""
    parser.add_argument("anatomy", type=Path, help="the anatomy directory")
    add_output_argument(parser, "the .npz file to write")
    add_overwrite_argument(parser)


def run_command(options: Namespace) -> None:
    """Write the archive."""
    from ..io.anatomy import load_anatomy, pack_anatomy
    from ..io.staging import stage_files

    anatomy = load_anatomy(options.anatomy)
    with stage_files(options.out.parent, overwrite=options.overwrite, record_checksums=False) as staging_directory:
        pack_anatomy(anatomy, staging_directory / options.out.name)
