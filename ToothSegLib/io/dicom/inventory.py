"""Reading the DICOM headers of a set of files, and recording which files are damaged."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pydicom
from pydicom import uid

from ...errors import ToothSegError
from ..containers import SourceFile
from .deflate import PREFIX_BYTES, inflate_if_deflated
from .frames import Frame, has_dicom_prefix, parse_frames, suppress_dicom_logging

logger = logging.getLogger(__name__)

# How many directories above its images a DICOMDIR is looked for: patient, study, series and one more.
MAX_DICOMDIR_DEPTH = 5


@dataclass
class Inventory:
    """What a set of files contains.

    Attributes:
        frames: All greyscale frames.
        damaged_files: Empty, zero-filled and unreadable files, with their series UID if it is legible.
        unrecognised_files: Files with content that is not DICOM.
        series_uids: The series UID of every intact DICOM file, whether or not it has frames.
        indexed_counts: The number of images that a DICOMDIR lists, by series UID.
    """

    frames: list[Frame] = field(default_factory=list)
    damaged_files: dict[SourceFile, str | None] = field(default_factory=dict)
    unrecognised_files: list[SourceFile] = field(default_factory=list)
    series_uids: dict[SourceFile, str] = field(default_factory=dict)
    indexed_counts: dict[str, int] = field(default_factory=dict)


@suppress_dicom_logging()
def read_inventory(files: Iterable[SourceFile], *, finds_dicomdir: bool = True) -> Inventory:
    """Read the headers of `files`, and with `finds_dicomdir`, any DICOMDIR in the directories above them."""
    inventory = Inventory()
    for file in files:
        _add_file(inventory, file)
    path = inventory.frames[0].path if inventory.frames else None
    if finds_dicomdir and not inventory.indexed_counts and isinstance(path, Path):
        for directory in path.absolute().parents[:MAX_DICOMDIR_DEPTH]:
            if (directory / "DICOMDIR").is_file():
                _add_file(inventory, directory / "DICOMDIR")
    return inventory


def _add_file(inventory: Inventory, file: SourceFile) -> None:
    series_uid = None
    try:
        with file.open("rb") as stream:
            prefix = stream.read(PREFIX_BYTES)
            if not any(prefix):
                raise EOFError("the file is empty or zero-filled")
            if not has_dicom_prefix(prefix):
                inventory.unrecognised_files.append(file)
                return
            stream.seek(0)
            content = inflate_if_deflated(stream)
            header = pydicom.dcmread(content, stop_before_pixels=True, force=True)
            has_pixel_data = bool(content.read(1))
        # The header must not keep a stream or an inflated copy of the file alive.
        header.buffer = None
        if "DirectoryRecordSequence" in header:
            inventory.indexed_counts |= _count_indexed_images(header)
            return
        series_uid = header.get("SeriesInstanceUID")
        frames = parse_frames(file, header)
        if not has_pixel_data and _is_image_instance(header):
            raise EOFError("the file ends before its pixel data")
        inventory.frames += frames
        inventory.series_uids[file] = str(series_uid)
    except (ToothSegError, MemoryError):
        raise
    # pydicom raises errors of every type on a damaged header.
    except Exception as error:
        logger.debug("A file's header is unreadable: %s", type(error).__name__)
        inventory.damaged_files[file] = str(series_uid) if series_uid else None


def _is_image_instance(header: pydicom.FileDataset) -> bool:
    """A header that is truncated before its SOP class counts as an image."""
    sop_class = uid.UID(str(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or ""))
    return "SeriesInstanceUID" not in header or "Image Storage" in sop_class.name


def _count_indexed_images(dicomdir: pydicom.Dataset) -> dict[str, int]:
    records = {record.seq_item_tell: record for record in dicomdir.DirectoryRecordSequence}

    def iter_children(parent: pydicom.Dataset) -> Iterator[pydicom.Dataset]:
        offset = parent.get("OffsetOfReferencedLowerLevelDirectoryEntity")
        # Removing each record bounds the walk, even if the offsets form a cycle.
        while (record := records.pop(offset, None)) is not None:
            yield record
            offset = record.get("OffsetOfTheNextDirectoryRecord")

    return {
        str(series.SeriesInstanceUID): sum(
            record.DirectoryRecordType == "IMAGE" and record.get("RecordInUseFlag") != 0
            for record in iter_children(series)
        )
        for series in dicomdir.DirectoryRecordSequence
        if series.DirectoryRecordType == "SERIES"
    }
