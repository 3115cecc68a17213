"""The greyscale frames of a DICOM file, and their geometry."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pydicom
from pydicom.multival import MultiValue

from ...core.validation import validate_voxel_count
from ...core.volume import Array
from ..containers import SourceFile

NON_SCAN_MODALITIES = ("SEG", "RTDOSE", "PR", "SR", "KO")
GREYSCALE_INTERPRETATIONS = ("MONOCHROME1", "MONOCHROME2")
LOCALIZER_IMAGE_TYPES = frozenset({"LOCALIZER", "SCOUT", "TOPOGRAM"})
RESCALE_GROUP = "PixelValueTransformationSequence"
DICOM_LOGGER_NAMES = ("pydicom", "highdicom")
PREAMBLE_BYTES = 128
DICOM_MAGIC = b"DICM"
# A file without a preamble begins with a tag of group 2 or 8.
FIRST_GROUP_PREFIXES = (b"\x02\x00", b"\x08\x00")
# The voxel limit counts a frame as at least this large, which bounds the frame count too.
MIN_COUNTED_FRAME_SIDE = 128
POSITION_DECIMALS = 3


@dataclass(frozen=True, eq=False)
class Frame:
    """One 2D image of a DICOM file.

    Attributes:
        index: The frame's index within its file.
        position_mm: The LPS centre of the first pixel.
        directions: (2, 3) unit vectors in which the row and the column index increase.
        pixel_mm: The row and the column spacing.
        image_types: The values of Image Type and Frame Type.
    """

    path: SourceFile
    index: int
    header: pydicom.Dataset
    position_mm: Array | None
    directions: Array | None
    pixel_mm: Array | None
    series_uid: str
    instance_uid: str
    image_types: frozenset[str]

    @property
    def shape(self) -> tuple[int, int]:
        """The row and column counts."""
        return self.header.Rows, self.header.Columns

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """A key that is equal for duplicates. An anonymiser may give all slices one SOP Instance UID."""
        return self.series_uid, self.instance_uid, self.index, self.get_number("InstanceNumber"), self.rounded_position

    @cached_property
    def rounded_position(self) -> tuple[float, ...] | None:
        """`position_mm` as a hashable value."""
        return None if self.position_mm is None else tuple(self.position_mm.round(POSITION_DECIMALS))

    @cached_property
    def rescale(self) -> tuple[float, float]:
        """The slope and intercept, negated for MONOCHROME1 so that higher values are denser."""
        sign = -1 if self.header.PhotometricInterpretation == "MONOCHROME1" else 1
        slope = self.get_number("RescaleSlope", RESCALE_GROUP) or 1.0
        return sign * slope, sign * self.get_number("RescaleIntercept", RESCALE_GROUP)

    @property
    def is_localizer(self) -> bool:
        """Whether the frame is marked as a scout image."""
        return not LOCALIZER_IMAGE_TYPES.isdisjoint(self.image_types)

    @property
    def frame_offsets_mm(self) -> Array | None:
        """The offset of each of the file's frames along their normal."""
        count = int(self.get_number("NumberOfFrames") or 1)
        keyword = "GridFrameOffsetVector" if self.header.get("GridFrameOffsetVector") else "SliceLocationVector"
        return _get_numbers(self.header, self.index, "PlanePositionSequence", keyword, count)

    def get_number(self, keyword: str, group: str = "PixelMeasuresSequence") -> float:
        """Return a numeric attribute of the header or of the functional group `group`, or 0 if it is absent."""
        numbers = _get_numbers(self.header, self.index, group, keyword, 1)
        return 0.0 if numbers is None else float(numbers[0])


@contextmanager
def suppress_dicom_logging() -> Iterator[None]:
    """Silence the warnings and loggers of pydicom and highdicom, which quote patient data."""
    levels = {logger: logger.level for logger in map(logging.getLogger, DICOM_LOGGER_NAMES)}
    # Child loggers inherit the level, but not `disabled`.
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def has_dicom_prefix(prefix: bytes) -> bool:
    """Return whether a file's first bytes, at least 132 of them, are those of DICOM."""
    return prefix.startswith(DICOM_MAGIC, PREAMBLE_BYTES) or prefix.startswith(FIRST_GROUP_PREFIXES)


def is_dicom(file: SourceFile) -> bool:
    """Return whether `file` begins like DICOM."""
    with file.open("rb") as stream:
        return has_dicom_prefix(stream.read(PREAMBLE_BYTES + len(DICOM_MAGIC)))


def parse_frames(file: SourceFile, header: pydicom.Dataset) -> list[Frame]:
    """List the frames that `header` describes. A report or a colour image has none."""
    is_greyscale = header.get("PhotometricInterpretation") in GREYSCALE_INTERPRETATIONS
    if not is_greyscale or header.get("Modality") in NON_SCAN_MODALITIES:
        return []
    frame_count = int(header.get("NumberOfFrames") or 1)
    validate_voxel_count((frame_count, *(max(side, MIN_COUNTED_FRAME_SIDE) for side in (header.Rows, header.Columns))))
    frames = []
    for index in range(frame_count):
        position = _get_numbers(header, index, "PlanePositionSequence", "ImagePositionPatient", 3)
        cosines = _get_numbers(header, index, "PlaneOrientationSequence", "ImageOrientationPatient", 6)
        pixel_mm = _get_numbers(header, index, "PixelMeasuresSequence", "PixelSpacing", 2)
        has_spacing = pixel_mm is not None and pixel_mm.min() > 0
        frames.append(
            Frame(
                path=file,
                index=index,
                header=header,
                position_mm=position,
                directions=_get_directions(cosines),
                pixel_mm=pixel_mm if has_spacing else None,
                series_uid=str(header.get("SeriesInstanceUID")),
                instance_uid=str(header.get("SOPInstanceUID")),
                image_types=_get_image_types(header, index),
            )
        )
    return frames


def _get_image_types(header: pydicom.Dataset, index: int) -> frozenset[str]:
    values = header.get("ImageType"), _get_value(header, index, "CTImageFrameTypeSequence", "FrameType")
    return frozenset(str(item).strip().upper() for value in values if value for item in _list_items(value))


def _get_directions(cosines: Array | None) -> Array | None:
    if cosines is None or not np.cross(cosines[:3], cosines[3:]).any():
        return None
    return np.array([vector / np.linalg.norm(vector) for vector in (cosines[3:], cosines[:3])])


def _get_value(header: pydicom.Dataset, index: int, group: str, keyword: str) -> Any:
    """Search the per-frame groups, the shared groups and the top level. Some scanners omit the `group` sequence."""
    per_frame_groups = header.get("PerFrameFunctionalGroupsSequence") or ()
    shared_groups = header.get("SharedFunctionalGroupsSequence") or ()
    datasets = [
        item
        for groups in (*per_frame_groups[index : index + 1], *shared_groups)
        for item in (*(groups.get(group) or ()), groups)
    ]
    try:
        return next((item[keyword].value for item in (*datasets, header) if keyword in item and item[keyword].VM), None)
    except NotImplementedError:
        # The element's value representation is corrupt.
        return None


def _get_numbers(header: pydicom.Dataset, index: int, group: str, keyword: str, count: int) -> Array | None:
    if (value := _get_value(header, index, group, keyword)) is None:
        return None
    if _has_comma(value):
        _repair_decimal_strings(header)
        value = _get_value(header, index, group, keyword)
    try:
        numbers = np.array(value, float).reshape(count)
    except (ValueError, TypeError):
        return None
    return numbers if np.isfinite(numbers).all() else None


def _list_items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, MultiValue | list) else [value]


def _has_comma(value: Any) -> bool:
    return any(isinstance(item, str) and "," in item for item in _list_items(value))


def _repair_decimal_strings(header: pydicom.Dataset) -> None:
    """Replace the commas of all DS values in `header`, so that a DICOM SEG can copy them too."""
    for element in header.iterall():
        is_decimal_string = bool(element.keyword) and pydicom.datadict.dictionary_VR(element.tag) == "DS"
        if is_decimal_string and _has_comma(element.value):
            texts = [str(item).strip() for item in _list_items(element.value)]
            # In "0.3,0.3" and "1,0,0,0,1,0" the comma separates values.
            is_separator = len(texts) == 1 and ("." in texts[0] or texts[0].count(",") > 1)
            element.VR = "DS"
            try:
                element.value = texts[0].split(",") if is_separator else [text.replace(",", ".") for text in texts]
            except ValueError:
                element.value = None
