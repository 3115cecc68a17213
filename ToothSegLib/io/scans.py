"""Finding and reading the scan at a path."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..anatomy.labels import Layer
from ..core.validation import validate_scan
from ..core.volume import Array, Volume
from ..errors import ToothSegError
from .containers import ARCHIVE_SUFFIXES, SourceFile, list_files, open_archive, resolve_sibling
from .read_options import DEFAULT_READ_OPTIONS, ReadOptions, accept_defects, validate_recorded_grid
from .result_files import LABEL_MAP_FILES
from .volume_files.reader import has_volume_header, is_pair_data_file, is_volume_file, read_volume_file

if TYPE_CHECKING:
    from .dicom.frames import Frame
    from .dicom.inventory import Inventory
    from .dicom.stacks import Stack

logger = logging.getLogger(__name__)

RESULT_SUFFIXES = (LABEL_MAP_FILES[Layer.TEETH], ".seg.nrrd")
ZIP_MAGIC = b"PK\x03\x04"
MAX_LISTED_VOLUMES = 20


@dataclass(frozen=True)
class StoredScan:
    """A scan with its stored geometry.

    Attributes:
        stack: The DICOM frames that it was assembled from.
        note: Sentences on missing or damaged parts that were accepted.
        assumed_direction: The LPS unit vector in which the slices were stacked, if the files do not record it.
    """

    volume: Volume
    stack: "Stack | None" = None
    note: str | None = None
    assumed_direction: Array | None = None


def read_scan(path: Path) -> Volume:
    """Read and validate a scan. Its voxels are the stored values, and `Volume` carries their rescale."""
    return validate_scan(open_scan(path, DEFAULT_READ_OPTIONS).volume)


def read_image(path: Path) -> Volume:
    """Read any 3D image, such as a label map, with its rescale applied."""
    return open_scan(path, DEFAULT_READ_OPTIONS).volume.apply_rescale()


def open_scan(path: Path, options: ReadOptions) -> StoredScan:
    """Read a volume file, a zip, a directory, a DICOMDIR, or the series of one DICOM file."""
    if not path.exists():
        raise ToothSegError(f"The scan {path} does not exist.")
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        directory = path if path.is_dir() else path.parent
        return _read_container(directory, list_files(directory), options)
    if has_volume_header(path):
        return _read_file(path, options)
    if _is_zip(path):
        with open_archive(path) as members:
            return _read_container(path, members, options)
    if path.name.lower().endswith(ARCHIVE_SUFFIXES):
        raise ToothSegError(f"{path} is an archive, but not a zip, so unpack it first.")
    return _read_series_of_file(path, options)


def is_scan_file(file: SourceFile) -> bool:
    """Return whether `file` is a volume file other than one of ToothSeg's results."""
    # A scan may be named like another layer's label map, so that name counts only beside the teeth's label map.
    for name in LABEL_MAP_FILES.values():
        if (
            file.name.endswith(name)
            and resolve_sibling(file, file.name.removesuffix(name) + RESULT_SUFFIXES[0]).is_file()
        ):
            return False
    return not file.name.endswith(RESULT_SUFFIXES) and is_volume_file(file)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as stream:
        return path.suffix.lower() == ".zip" or stream.read(len(ZIP_MAGIC)) == ZIP_MAGIC


def _read_file(file: SourceFile, options: ReadOptions) -> StoredScan:
    volume, defects = read_volume_file(file, options)
    return StoredScan(volume, note=_format_note(defects))


def _format_note(defects: Sequence[str]) -> str | None:
    return f"The scan may be incomplete: {'; '.join(defects)}." if defects else None


# The functions below import pydicom late, since it would add a tenth to the run time for other formats.
def _read_container(path: Path, files: Sequence[SourceFile], options: ReadOptions) -> StoredScan:
    from .dicom.grouping import group_frames
    from .dicom.inventory import read_inventory

    inventory = read_inventory(files)
    if volumes := group_frames(inventory.frames):
        return _read_dicom(path, volumes, inventory, options)
    if volume_files := list(filter(is_scan_file, files)):
        titles = [str(file.relative_to(path) if isinstance(file, Path) else file.path) for file in volume_files]
        return _read_file(volume_files[_select_volume(path, titles, options.series)], options)
    if any(file.name.lower().endswith(ARCHIVE_SUFFIXES) for file in files):
        raise ToothSegError(f"{path} holds archives but no scan, so unpack them or give one of them.")
    damaged_count = len(inventory.damaged_files)
    damage = f"; {damaged_count} of its files are empty, damaged or unreadable" if damaged_count else ""
    raise ToothSegError(f"{path} holds no series of DICOM slices, and no NIfTI, NRRD or MetaImage file{damage}.")


def _read_series_of_file(path: Path, options: ReadOptions) -> StoredScan:
    from .dicom.frames import is_dicom
    from .dicom.grouping import MIN_SLICE_COUNT, group_frames
    from .dicom.inventory import read_inventory

    inventory = read_inventory([path])
    if not inventory.frames:
        if not is_dicom(path) or is_pair_data_file(path):
            return _read_file(path, options)
        raise ToothSegError(f"{path} is damaged or holds no greyscale image, so give the directory of the export.")
    if len(inventory.frames) < MIN_SLICE_COUNT or "ConcatenationUID" in inventory.frames[0].header:
        inventory = read_inventory(list_files(path.parent, recursive=False))
    volumes = [frames for frames in group_frames(inventory.frames) if any(frame.path == path for frame in frames)]
    if not volumes:
        raise ToothSegError(f"{path} is a single 2D image with no series beside it, but a 3D scan is needed.")
    return _read_dicom(path, volumes, inventory, options)


def _read_dicom(
    path: Path, volumes: Sequence[Sequence["Frame"]], inventory: "Inventory", options: ReadOptions
) -> StoredScan:
    from .dicom.completeness import compare_acquisition_count, find_missing_files
    from .dicom.grouping import describe_volume
    from .dicom.pixels import read_volume
    from .dicom.stacks import build_stack

    frames = volumes[_select_volume(path, list(map(describe_volume, volumes)), options.series)]
    defects = accept_defects(path, find_missing_files(frames, inventory), options)
    defects = defects or compare_acquisition_count(frames, inventory)
    stack = build_stack(path, frames, options)
    validate_recorded_grid(stack.grid, options)
    volume, pixel_defects = read_volume(path, stack, options)
    defects += [*stack.defects, *pixel_defects]
    logger.debug("Read %d DICOM frames with %d accepted defects", len(stack.frames), len(defects))
    return StoredScan(volume, stack, _format_note(defects), stack.assumed_direction)


def _select_volume(path: Path, titles: Sequence[str], series: int | None) -> int:
    if (series is None and len(titles) == 1) or series in range(1, len(titles) + 1):
        return (series or 1) - 1
    listing = "; ".join(f"{number}: {title}" for number, title in enumerate(titles[:MAX_LISTED_VOLUMES], 1))
    count = "1 volume" if len(titles) == 1 else f"{len(titles)} volumes"
    raise ToothSegError(f"{path} holds {count}, so choose one with --series N ({listing}).")
