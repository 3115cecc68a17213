"""The format-independent description of a volume file."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from ...core.volume import Array
from ..containers import MAX_FILE_COUNT, SourceFile, resolve_sibling

MAX_HEADER_LINE_BYTES = 1 << 20
MAX_HEADER_BYTES = 1 << 25
MAX_HEADER_LINE_COUNT = 200_000
# The value of `VolumeHeader.skip_bytes` for voxels that are the last bytes of their file.
SKIP_TO_VOXELS = -1
FILE_LIST_PATTERN = re.compile(r"LIST(\s+\dD?)?")
_NUMBERED_FILES_PATTERN = re.compile(r"(.*%0?\d?d.*?)\s+(-?\d+)\s+(-?\d+)\s+(-?\d+)(\s+\d+)?")


class Encoding(Enum):
    """How the voxels are stored."""

    RAW = auto()
    DEFLATE = auto()
    TEXT = auto()
    HEX = auto()


@dataclass(frozen=True, kw_only=True)
class VolumeHeader:
    """A parsed header.

    Attributes:
        size: The length of each spatial or temporal axis, fastest first.
        component_count: The number of values in a voxel.
        affine: The 4x4 matrix from (column, row, slice) to LPS mm.
        has_orientation: Whether the file records directions in the patient.
        has_spacing: Whether the file records one unambiguous voxel size.
        orientation_conflict: How the header contradicts itself, as a clause with the remedy.
        data_files: The files with equal parts of the voxels. Empty if the voxels follow the header.
        skip_lines: The text lines before the encoded data.
        skip_encoded_bytes: The bytes before the encoded data, after those lines.
        skip_bytes: The decoded bytes before the first voxel, or `SKIP_TO_VOXELS`.
    """

    size: tuple[int, ...]
    dtype: np.dtype[Any]
    affine: Array
    has_orientation: bool
    has_spacing: bool
    component_count: int = 1
    orientation_conflict: str | None = None
    encoding: Encoding = Encoding.RAW
    data_files: Sequence[SourceFile] = ()
    skip_lines: int = 0
    skip_encoded_bytes: int = 0
    skip_bytes: int = 0
    slope: float = 1.0
    intercept: float = 0.0


def iter_header_lines(stream: io.BufferedReader) -> Iterator[bytes]:
    """Yield the lines of a text header. Raise `ValueError` past the limits on its size."""
    byte_count = 0
    for line_count, line in enumerate(iter(lambda: stream.readline(MAX_HEADER_LINE_BYTES), b""), 1):
        byte_count += len(line)
        if byte_count > MAX_HEADER_BYTES or line_count > MAX_HEADER_LINE_COUNT:
            raise ValueError("the header has no end")
        yield line


def parse_numbers(text: str) -> Array:
    """Parse numbers that are separated by white space."""
    return np.array(text.split(), float)


def resolve_data_files(header_file: SourceFile, field: str, remaining_lines: Sequence[str]) -> list[SourceFile]:
    """Resolve the data file field of a NRRD or MetaImage header: a name, `LIST`, or `FORMAT FIRST LAST STEP`."""
    if FILE_LIST_PATTERN.fullmatch(field):
        names = [name for line in remaining_lines if (name := line.strip())]
    elif match := _NUMBERED_FILES_PATTERN.fullmatch(field):
        first, last, step = map(int, match.group(2, 3, 4))
        names = [match[1] % number for number in range(first, last + (1 if step > 0 else -1), step)[:MAX_FILE_COUNT]]
    else:
        names = [field]
    if not names:
        raise ValueError("the header lists no data file")
    return [resolve_sibling(header_file, name) for name in names]
