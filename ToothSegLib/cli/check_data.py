"""Check a directory of labelled scans, and name every file that training could not use."""

import zlib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ToothSegError
from .arguments import add_label_options

if TYPE_CHECKING:
    from ..core.volume import Volume


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the options of `toothseg check-data`."""
    parser.add_argument("data", type=Path, help="a directory of labelled scans")
    add_label_options(parser)


def run_command(options: Namespace) -> None:
    """Read every case, and print the sizes of the training and validation sets."""
    from ..io.datasets import find_cases, split_by_patient

    cases = find_cases(options.data, options.scheme, options.flip)
    validate_cases([case.read_volumes for case in cases])
    training, validation = split_by_patient(cases)
    print(f"All {len(cases)} cases are usable: {len(training)} for training and {len(validation)} for validation.")


def validate_cases(readers: Sequence[Callable[[], Sequence["Volume"]]]) -> int:
    """Print the error of every unreadable case and raise `ToothSegError`, or return the CRC-32 of all voxels."""
    from tqdm import tqdm

    error_count = 0
    checksum = 0
    for read_case in tqdm(readers, "Checking", unit="scan", leave=False):
        try:
            for volume in read_case():
                checksum = zlib.crc32(volume.voxels.ravel().data, checksum)
        except ToothSegError as error:
            tqdm.write(str(error))
            error_count += 1
    if error_count:
        raise ToothSegError(f"{error_count} of {len(readers)} cases cannot be used.")
    return checksum
