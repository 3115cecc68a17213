"""Measure and export a saved result or a label map, with any edits."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from itertools import chain
from pathlib import Path

from ..anatomy.labels import LABEL_TABLE
from ..export.formats import FORMATS
from ..io.console import silence_stderr
from ..results.result import format_tooth_count
from .arguments import add_label_options, add_output_argument, add_overwrite_argument


def add_arguments(parser: ArgumentParser) -> None:
    """Add the subcommand's arguments."""
    parser.add_argument("source", type=Path, help="a result's directory or report, a .seg.nrrd or an FDI label map")
    add_output_argument(parser, "the directory for the files, which may be the source")
    parser.add_argument(
        "--formats", nargs="+", metavar="FORMAT", help=f"of {', '.join(FORMATS)}; default: the source's"
    )
    parser.add_argument(
        "--teeth", nargs="+", type=_parse_labels, metavar="FDI", help="only these, as in 36 37 mandible"
    )
    parser.add_argument("--offset", type=float, metavar="MM", help="grow the meshes; default: the source's offset")
    parser.add_argument("--case-code", metavar="CODE", help="a prefix for the file names; default: the source's")
    parser.add_argument("--scan", type=Path, help="the scan, for slices in the images and for a DICOM SEG")
    parser.add_argument("--series", type=int, metavar="N", help="which of the scan's volumes")
    add_label_options(parser)
    parser.set_defaults(scheme=None)
    add_overwrite_argument(parser)


def run_command(options: Namespace) -> None:
    """Load the source, export it, and print a summary."""
    from ..api import load_result

    with silence_stderr():
        result = load_result(options.source, scheme=options.scheme, flip=options.flip)
        if options.teeth:
            result = result.select(chain.from_iterable(options.teeth))
        result.save(
            options.out,
            formats=options.formats,
            offset_mm=options.offset,
            case_code=options.case_code,
            scan=options.scan,
            series=options.series,
            overwrite=options.overwrite,
        )
    print(
        f"Exported {format_tooth_count(result.teeth)}{', with corrections,' if result.edited else ''} to {options.out}."
    )
    if result.note:
        print(result.note)


def _parse_labels(text: str) -> list[int]:
    labels = {name: value for value, definition in LABEL_TABLE.items() for name in (str(value), definition.key)}
    try:
        return [labels[name] for name in text.lower().replace(",", " ").split()]
    except KeyError as error:
        raise ArgumentTypeError(f"{error} is neither an FDI number nor the name of a structure") from error
