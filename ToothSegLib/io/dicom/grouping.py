"""Grouping DICOM frames into volumes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ...core.volume import Array
from .frames import Frame, suppress_dicom_logging

# Fewer frames than this are scouts or screenshots.
MIN_SLICE_COUNT = 8
GEOMETRY_TOLERANCE = 1e-3
# Without a recorded orientation, the row index increases posteriorly and the column index to the left.
DEFAULT_DIRECTIONS = np.array([[0.0, 1, 0], [1, 0, 0]])


@suppress_dicom_logging()
def group_frames(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Return the frames of each volume, in the order of their series numbers."""
    groups_by_key: dict[object, list[list[Frame]]] = defaultdict(list)
    series_sizes = Counter(frame.series_uid for frame in frames)
    for frame in frames:
        # Some anonymisers give each slice a separate series UID.
        series = frame.series_uid if series_sizes[frame.series_uid] > 1 else frame.path.parent
        groups = groups_by_key[series, frame.shape, frame.is_localizer]
        if not (group := next((group for group in groups if _has_same_geometry(group[0], frame)), [])):
            groups.append(group)
        group.append(frame)
    volumes = [
        volume
        for groups in groups_by_key.values()
        for group in groups
        for volume in _split_acquisitions(_remove_duplicates(group))
        if len(volume) >= MIN_SLICE_COUNT
    ]
    # Screenshots and panoramic images have no orientation.
    volumes = [volume for volume in volumes if volume[0].directions is not None] or volumes
    volumes = [volume for volume in volumes if not volume[0].is_localizer] or volumes
    return sorted(volumes, key=lambda volume: volume[0].get_number("SeriesNumber"))


@suppress_dicom_logging()
def describe_volume(frames: Sequence[Frame]) -> str:
    """Describe a volume's size. The series description is omitted, because it may name the patient."""
    first = frames[0]
    pixel_size = "" if first.pixel_mm is None else f" of {first.pixel_mm[0]:g} mm"
    plane = ("sagittal", "coronal", "axial")[np.abs(get_normal(first)).argmax()]
    slice_count = len({frame.identity for frame in frames})
    return f"{slice_count} {plane} slices with {first.shape[1]} x {first.shape[0]} pixels{pixel_size}"


def get_normal(frame: Frame) -> Array:
    """Return the LPS unit normal that makes (column, row, slice) right-handed."""
    row_direction, column_direction = DEFAULT_DIRECTIONS if frame.directions is None else frame.directions
    return np.cross(column_direction, row_direction)


def _has_same_geometry(first: Frame, second: Frame) -> bool:
    pairs = (first.directions, second.directions), (first.pixel_mm, second.pixel_mm)
    return all(a is b if a is None or b is None else np.abs(a - b).max() < GEOMETRY_TOLERANCE for a, b in pairs)


def _remove_duplicates(frames: list[Frame]) -> list[Frame]:
    """Single-frame files with a position are all kept, so that their pixels can be compared."""
    unique_frames: dict[object, Frame] = {}
    for frame in frames:
        is_compared = frame.position_mm is not None and frame.get_number("NumberOfFrames") <= 1
        unique_frames[frame if is_compared else frame.identity] = frame
    return list(unique_frames.values())


def _split_acquisitions(frames: list[Frame]) -> list[list[Frame]]:
    """A series may hold several acquisitions at the same positions, or several multi-frame files."""
    if len({frame.rounded_position for frame in frames}) == len(frames):
        return [frames]
    acquisitions = defaultdict(list)
    for frame in frames:
        is_multi_frame = frame.get_number("NumberOfFrames") > 1
        file_key = frame.header.get("ConcatenationUID") or frame.path
        acquisitions[file_key if is_multi_frame else frame.get_number("AcquisitionNumber")].append(frame)
    are_volumes = all(len(acquisition) >= MIN_SLICE_COUNT for acquisition in acquisitions.values())
    return list(acquisitions.values()) if are_volumes else [frames]
