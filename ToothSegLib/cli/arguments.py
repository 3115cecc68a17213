"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import ToothSegError
from ..export.formats import DEFAULT_FORMATS, FORMATS, parse_formats
from ..io.model_manifest import DEFAULT_MODEL


def add_output_argument(parser: ArgumentParser, description: str) -> None:
    """Add the required `-o`."""
    parser.add_argument("-o", "--out", type=Path, required=True, help=description)


def add_overwrite_argument(parser: ArgumentParser) -> None:
    """Add `--overwrite`."""
    parser.add_argument("--overwrite", action="store_true", help="replace files even if they were edited")


def add_model_argument(parser: ArgumentParser) -> None:
    """Add `--model`."""
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="NAME_OR_DIRECTORY", help="default: %(default)s")


def add_device_argument(parser: ArgumentParser) -> None:
    """Add `--device`."""
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="auto uses CUDA if it works")


def add_formats_argument(parser: ArgumentParser) -> None:
    """Add `--formats`."""
    choices = f"of {', '.join(FORMATS)}; default: {' '.join(DEFAULT_FORMATS)}"
    parser.add_argument("--formats", nargs="+", default=DEFAULT_FORMATS, metavar="FORMAT", help=choices)


def add_segment_options(parser: ArgumentParser) -> None:
    """Add the options that `get_segment_options` reads."""
    add_formats_argument(parser)
    add_model_argument(parser)
    add_device_argument(parser)
    group = parser.add_argument_group("when a message asks for it")
    group.add_argument("--series", type=int, metavar="N", help="which of several volumes")
    group.add_argument("--fill-gaps", action="store_true", help="accept missing or damaged slices")
    group.add_argument(
        "--spacing", type=float, nargs="+", metavar="MM", help="the voxel size; or column, row and slice"
    )
    group.add_argument("--axes", metavar="LPS", help="where the header's x, y and z really point")
    group.add_argument("--trust-header", action="store_true", help="continue although the teeth contradict it")


def get_segment_options(options: Namespace) -> dict[str, Any]:
    """Return the arguments of `Job`. An option that the command lacks is None."""
    names = ("model", "device", "axes", "spacing", "series", "fill_gaps", "trust_header")
    return {name: vars(options).get(name) for name in names} | {"formats": parse_formats(options.formats)}


def add_anatomy_argument(parser: ArgumentParser) -> None:
    """Add `--anatomy`."""
    parser.add_argument(
        "--anatomy", type=Path, help="a directory of real anatomy, or its .npz; default: procedural phantoms only"
    )


def add_label_options(parser: ArgumentParser) -> None:
    """Add `--scheme` and `--flip`."""
    parser.add_argument("--scheme", choices=("fdi", "sts", "toothfairy"), default="fdi", help="the labels' values")
    parser.add_argument(
        "--flip", nargs="+", choices=list("xyz"), default=[], help="axes that the headers have reversed"
    )


@contextmanager
def require_train_extra() -> Iterator[None]:
    """Report a failed import as a missing `train` extra."""
    try:
        yield
    except ImportError as error:
        raise ToothSegError(f"A package is missing ({error}), so run pip install '.[train]' in the clone.") from error


def parse_non_negative_int(text: str) -> int:
    """Parse an option's value, as an argparse type."""
    if int(text) < 0:
        raise ArgumentTypeError("must not be negative")
    return int(text)
