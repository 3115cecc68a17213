"""The source images of a DICOM SEG.

highdicom accepts either single frames or one multi-frame file, and copies their attributes unchecked. So every slice is
presented to it as a single-frame placeholder with valid attributes, and the true references are restored afterwards.
"""

import re
from contextlib import suppress
from copy import deepcopy

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import CTImageStorage

from ..errors import ToothSegError
from ..io.dicom.frames import Frame, suppress_dicom_logging
from ..io.dicom.stacks import Stack

UTF_8_CHARACTER_SET = "ISO_IR 192"
DATE_PATTERN = r"[12]\d{3}(0[1-9]|1[0-2])[0-3]\d"
TIME_PATTERN = r"[0-2]\d([0-5]\d){0,2}(\.\d+)?"
# These attributes must be present, and valid or empty. Anonymisers remove or corrupt them.
OPTIONAL_VALUE_PATTERNS = {
    **dict.fromkeys(("PatientID", "PatientName", "AccessionNumber", "StudyID", "PositionReferenceIndicator"), ".*"),
    "PatientBirthDate": DATE_PATTERN,
    "PatientSex": "[MFO]",
    "StudyDate": DATE_PATTERN,
    "StudyTime": TIME_PATTERN,
}
REQUIRED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID", "FrameOfReferenceUID")
# The tag groups of the patient, study and clinical trial attributes.
COPIED_GROUPS = (0x0008, 0x0010, 0x0012, 0x0020, 0x0032, 0x0038)
COPIED_KEYWORDS = ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod")
SPACING_DECIMAL_COUNT = 6
COSINE_DECIMAL_COUNT = 8


class SourceImages:
    """The frame nearest to each slice of a stack's grid. Raises ToothSegError if a SEG cannot refer to them."""

    @suppress_dicom_logging()
    def __init__(self, stack: Stack) -> None:
        for frame in stack.frames:
            if missing := [keyword for keyword in REQUIRED_UIDS if not frame.header.get(keyword)]:
                raise ToothSegError(
                    f"The scan's DICOM files have no {missing[0]}, which a DICOM SEG must refer to, "
                    "so choose another format."
                )
        self.grid = stack.grid
        farthest_first = np.argsort(-np.abs(stack.slice_indices - stack.slice_indices.round()), kind="stable")
        self.frames = {round(stack.slice_indices[index]): stack.frames[index] for index in farthest_first}
        self._has_positions = len({str(frame.position_mm) for frame in stack.frames}) > 1
        self._template = self._create_template(stack.frames[0].header)

    def create_placeholder(self, slice_index: int) -> Dataset:
        """Return a single-frame header whose instance UID encodes `slice_index`."""
        position_mm = self.frames[slice_index].position_mm
        if position_mm is None or not self._has_positions:
            position_mm = self.grid.map_index_to_lps((slice_index, 0, 0))
        placeholder = Dataset()
        placeholder.update(self._template)
        placeholder.add_new("SOPInstanceUID", "UI", f"2.25.{slice_index}")
        placeholder.add_new("ImagePositionPatient", "DS", position_mm.round(SPACING_DECIMAL_COUNT).tolist())
        return placeholder

    def restore_references(self, segmentation: Dataset) -> None:
        """Replace each reference to a placeholder with one to the scan's file and frame."""
        instances: dict[str, dict[str, Dataset]] = {}
        # Frames of one slice share their reference, so all are resolved before any is changed.
        frames = [self.frames[get_slice_index(groups)] for groups in segmentation.PerFrameFunctionalGroupsSequence]
        for groups, frame in zip(segmentation.PerFrameFunctionalGroupsSequence, frames, strict=True):
            reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
            reference.update(_create_reference(frame))
            if int(frame.header.get("NumberOfFrames") or 1) > 1:
                reference.ReferencedFrameNumber = frame.index + 1
            series = instances.setdefault(frame.header.SeriesInstanceUID, {})
            series[frame.header.SOPInstanceUID] = _create_reference(frame)
        segmentation.SourceImageSequence = [item for series in instances.values() for item in series.values()]
        segmentation.ReferencedSeriesSequence = []
        for series_uid, series in instances.items():
            item = Dataset()
            item.SeriesInstanceUID = series_uid
            item.ReferencedInstanceSequence = list(series.values())
            segmentation.ReferencedSeriesSequence.append(item)

    def _create_template(self, header: Dataset) -> Dataset:
        template = Dataset()
        tags = [tag for tag in header.keys() if tag.group in COPIED_GROUPS]  # noqa: SIM118
        for tag in tags + [Tag(keyword) for keyword in COPIED_KEYWORDS]:
            # pydicom raises errors of every type for a damaged element, which is then omitted.
            with suppress(Exception):
                template.add(deepcopy(header[tag]))
        # Text is decoded from the source's character set, and written as UTF-8.
        template.decode()
        template.SpecificCharacterSet = UTF_8_CHARACTER_SET
        for keyword, pattern in OPTIONAL_VALUE_PATTERNS.items():
            if keyword not in template or not re.fullmatch(pattern, str(template.get(keyword) or "")):
                setattr(template, keyword, "")
        template.SOPClassUID = CTImageStorage
        template.Rows, template.Columns = self.grid.shape[1:]
        # The source's recorded distance between slices may be wrong.
        step_mm, *pixel_mm = self.grid.remove_shear().spacing_mm.round(SPACING_DECIMAL_COUNT).tolist()
        template.update(highdicom.PixelMeasuresSequence(pixel_mm, step_mm, step_mm)[0])
        cosines = (self.grid.affine[:3, :3] / self.grid.spacing_mm).T[[2, 1]]
        template.ImageOrientationPatient = cosines.ravel().round(COSINE_DECIMAL_COUNT).tolist()
        return template


def get_slice_index(frame_groups: Dataset) -> int:
    """Return the slice index of the placeholder that a segmentation frame's functional groups refer to."""
    return int(frame_groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID.split(".")[-1])


def _create_reference(frame: Frame) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = frame.header.SOPClassUID
    reference.ReferencedSOPInstanceUID = frame.header.SOPInstanceUID
    return reference
