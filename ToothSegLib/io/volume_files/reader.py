"""Reading a NIfTI, NRRD or MetaImage file. The content identifies the format, so a wrong name does no harm."""

import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...core.stored_values import is_label_map
from ...core.validation import validate_voxel_count
from ...core.volume import Grid, Volume, create_affine
from ...errors import ToothSegError
from ..containers import STREAM_ERRORS, SourceFile, read_to_end
from ..read_options import AXES_ADVICE, SPACING_ADVICE, ReadOptions, accept_defects, validate_recorded_grid
from ..rescale import create_rescaled_volume
from ..zero_fill import find_zero_fill
from .header import Encoding, VolumeHeader
from .metaimage import is_metaimage, parse_metaimage_header
from .nifti import find_pair_file, is_nifti, parse_nifti_header
from .nrrd import is_nrrd, parse_nrrd_header
from .streams import inflate_stream, open_decompressed
from .voxels import read_voxels

type HeaderParser = Callable[[io.BufferedReader, SourceFile], VolumeHeader]

VOLUME_SUFFIX_PATTERN = re.compile(r"\.(nii|nii\.gz|seg\.nrrd|nrrd|nhdr|mha|mhd)$", re.IGNORECASE)
# Also matches a suffix that a browser has split, as in "scan.nii (1).gz".
_ANY_SUFFIX_PATTERN = re.compile(r"\.(nii|nrrd|mha|hdr|gz)(?![a-z0-9])", re.IGNORECASE)
PREFIX_BYTES = 8192
_PARSERS = ((is_nifti, parse_nifti_header), (is_nrrd, parse_nrrd_header), (is_metaimage, parse_metaimage_header))
_PARSE_ERRORS = (ValueError, LookupError, OverflowError, TypeError)


def is_volume_file(file: SourceFile) -> bool:
    """Return whether `file` has the suffix or the header of a volume file. A detached data file has neither."""
    return bool(VOLUME_SUFFIX_PATTERN.search(file.name)) or has_volume_header(file)


def has_volume_header(file: SourceFile) -> bool:
    """Return whether the content of `file` begins like a NIfTI, NRRD or MetaImage header."""
    try:
        with open_decompressed(file) as stream:
            return _select_parser(stream) is not None
    except (*STREAM_ERRORS, OSError):
        # A volume file that is damaged near its start is still one.
        return ".nii" in file.name.lower()


def is_pair_data_file(file: SourceFile) -> bool:
    """Return whether `file` is the `.img` file of a NIfTI or Analyze pair."""
    return file.name.lower().endswith((".img", ".img.gz")) and not has_volume_header(file)


def remove_volume_suffix(name: str) -> str:
    """Return a volume file's name without its format and compression suffixes."""
    stem, match_count = VOLUME_SUFFIX_PATTERN.subn("", name)
    return stem if match_count else _ANY_SUFFIX_PATTERN.sub("", name)


def list_data_files(file: SourceFile) -> Sequence[SourceFile]:
    """List the existing data files of a detached header. An unreadable header has none."""
    try:
        with open_decompressed(file) as stream:
            return [data_file for data_file in _parse_header(stream, file).data_files if data_file.is_file()]
    except (*STREAM_ERRORS, OSError, ToothSegError):
        return []


def read_volume_file(file: SourceFile, options: ReadOptions) -> tuple[Volume, list[str]]:
    """Read a volume file, or either file of a `.hdr` and `.img` pair, and return it with the accepted defects.

    Raises:
        ToothSegError: The file is incomplete or corrupt, or its geometry is unknown or contradictory.
    """
    is_pair_data = is_pair_data_file(file)
    header_file = find_pair_file(file, "hdr") if is_pair_data else file
    if header_file is None:
        raise ToothSegError(f"{file} holds only voxels, and the .hdr file of the same name is missing.")
    try:
        with open_decompressed(header_file) as stream:
            header = _parse_header(stream, header_file)
            grid = _get_grid(header, file, options)
            header = replace(header, data_files=[file]) if is_pair_data else header
            voxels, has_checksum = read_voxels(header, file, stream)
    except (*STREAM_ERRORS, ValueError) as error:
        raise _create_checksum_error(file) from error
    defects = [] if has_checksum else _check_zero_fill(file, header, Volume(voxels, grid.affine), options)
    return create_rescaled_volume(voxels, grid.affine, header.slope, header.intercept), defects


def verify_checksum(file: SourceFile) -> None:
    """Verify the compressed data that follows a header, for a file that SimpleITK will read, since it does not."""
    try:
        with open_decompressed(file) as stream:
            header = _parse_header(stream, file)
            is_deflated = header.encoding is Encoding.DEFLATE and not header.data_files
            read_to_end(inflate_stream(stream) if is_deflated else stream)
    except STREAM_ERRORS as error:
        raise _create_checksum_error(file) from error


def _check_zero_fill(file: SourceFile, header: VolumeHeader, stored: Volume, options: ReadOptions) -> list[str]:
    # A copy stops at a block boundary, which an attached header offsets from the slice boundaries.
    zero_fill = find_zero_fill(stored.voxels, range(len(stored.voxels)), may_end_between_slices=bool(header.data_files))
    if not (zero_fill.damaged_indices or zero_fill.is_one_sided) or is_label_map(stored):
        return []
    if zero_fill.damaged_indices:
        return accept_defects(file, ["some slices hold only zeros, as if it were cut short or damaged"], options)
    return [f"{zero_fill.blank_count} slices at its ends are blank"]


def _create_checksum_error(file: SourceFile) -> ToothSegError:
    return ToothSegError(f"{file} is cut short or damaged: its data fails the length or checksum test.")


def _select_parser(stream: io.BufferedReader) -> HeaderParser | None:
    prefix = stream.peek(PREFIX_BYTES)[:PREFIX_BYTES]
    return next((parser for is_format, parser in _PARSERS if is_format(prefix)), None)


def _parse_header(stream: io.BufferedReader, file: SourceFile) -> VolumeHeader:
    if not stream.peek(1):
        raise ToothSegError(f"{file} is empty.")
    if (parser := _select_parser(stream)) is None:
        raise ToothSegError(f"{file} is not a NIfTI, NRRD, MetaImage or DICOM image, or its header is damaged.")
    try:
        header = parser(stream, file)
        if min(header.size) < 1:
            raise ValueError("an axis has no voxels")
    except _PARSE_ERRORS as error:
        raise ToothSegError(f"{file} has a header that is cut short, damaged or of an unsupported variant.") from error
    return header


def _get_grid(header: VolumeHeader, file: SourceFile, options: ReadOptions) -> Grid:
    if len(header.size) < 3 or min(header.size[:3]) == 1:
        raise ToothSegError(f"{file} is a single 2D image, but a 3D scan is needed.")
    if header.component_count > 1 or math.prod(header.size[3:]) > 1:
        raise ToothSegError(f"{file} holds colours or several volumes, but one greyscale 3D scan is needed.")
    validate_voxel_count(header.size[2::-1])
    if not header.has_orientation and not options.oriented:
        raise ToothSegError(f"{file} records no orientation, {AXES_ADVICE}.")
    if header.orientation_conflict and not options.oriented:
        raise ToothSegError(f"{file} records two orientations: {header.orientation_conflict}.")
    if not header.has_spacing and options.spacing is None:
        raise ToothSegError(f"{file} records no voxel size, or two that differ, {SPACING_ADVICE}.")
    affine = header.affine
    if not header.has_orientation:
        affine = create_affine(np.diag(np.linalg.norm(affine[:3, :3], axis=0)))
    grid = Grid(header.size[2::-1], affine[:, [2, 1, 0, 3]])
    validate_recorded_grid(grid, options)
    return grid
