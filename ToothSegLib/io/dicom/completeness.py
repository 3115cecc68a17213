"""Detecting the absent and damaged files of a DICOM volume."""

import re
import statistics
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from ..containers import SourceFile, get_file_size
from .frames import Frame, suppress_dicom_logging
from .inventory import Inventory

IMAGE_COUNT_KEYWORDS = ("NumberOfSeriesRelatedInstances", "ImagesInSeries", "NumberOfSlices")
# Such images inherit the counts of their source.
REFORMATTED_IMAGE_TYPES = frozenset({"REFORMATTED", "MPR", "MIP"})
# A number, or the dotted numbers of a UID.
NUMBER_PATTERN = re.compile(r"\d+(?:\.\d+)*")
FILE_SIZE_TOLERANCE_BYTES = 64
# File names are numbered if this fraction of their increments is within this ratio of the median.
MIN_REGULAR_STEP_FRACTION = 0.9
MAX_STEP_RATIO = 1.5


@suppress_dicom_logging()
def find_missing_files(frames: Sequence[Frame], inventory: Inventory) -> list[str]:
    """Describe the evidence that files of the volume `frames` are damaged or absent."""
    defects = []
    files = {frame.path for frame in frames}
    if damaged_count := _count_damaged_files(files, frames[0].series_uid, inventory):
        defects.append(f"{damaged_count} of its {len(files) + damaged_count} files are empty, damaged or unreadable")
    return defects + _find_missing_concatenation_parts(frames, inventory) or _compare_image_counts(frames, inventory)


@suppress_dicom_logging()
def compare_acquisition_count(frames: Sequence[Frame], inventory: Inventory) -> list[str]:
    """Describe a shortfall against Images in Acquisition.

    That is no proof of a loss, since an acquisition may span several series, and a cropped export inherits its count.
    """
    return _compare_declared_count(frames, inventory, ["ImagesInAcquisition"])


def _count_damaged_files(files: set[SourceFile], series_uid: str, inventory: Inventory) -> int:
    """A damaged file belongs to the volume by its series UID or, if that is illegible, by its name or size."""
    names = {file.name for file in files}
    directories = {file.parent for file in files}
    members = {
        file
        for file, damaged_uid in inventory.damaged_files.items()
        # A damaged copy of an intact file is no loss.
        if damaged_uid == series_uid and (file.parent in directories or file.name not in names)
    }
    # A truncated UID is a prefix of the complete one.
    candidates = [
        file for file, damaged_uid in inventory.damaged_files.items() if series_uid.startswith(damaged_uid or "")
    ]
    if (candidates or inventory.unrecognised_files) and len(files) > 1:
        matches = _match_by_number(files, candidates + inventory.unrecognised_files)
        candidates += [file for file in inventory.unrecognised_files if file.name.lower().endswith(".dcm")]
        members |= _match_by_appearance(files, candidates) if matches is None else matches
    return len(members)


def _get_name_template(name: str) -> str:
    return NUMBER_PATTERN.sub("#", name.lower())


def _get_file_number(name: str) -> tuple[str, int]:
    """Split `name` into its last number and the text around it."""
    match = re.fullmatch(r"(.*?)(\d+)(\D*)", name.lower())
    return (f"{match[1]}#{match[3]}", int(match[2])) if match else (name, 0)


def _match_by_number(files: set[SourceFile], candidates: Sequence[SourceFile]) -> set[SourceFile] | None:
    """Select the candidates that continue the numbering of `files`. Return None if `files` are not numbered."""
    keys = {_get_file_number(file.name) for file in files}
    templates = {template for template, _ in keys}
    numbers = sorted(number for _, number in keys)
    if len(templates) > 1 or len(numbers) < 2:
        return None
    steps = [second - first for first, second in pairwise(numbers)]
    max_step = MAX_STEP_RATIO * statistics.median(steps)
    if sum(step <= max_step for step in steps) < MIN_REGULAR_STEP_FRACTION * len(steps):
        return None
    directories = {file.parent for file in files}
    candidate_numbers = {
        file: number
        for file in candidates
        for template, number in [_get_file_number(file.name)]
        if template in templates and (file.parent in directories or (template, number) not in keys)
    }
    damaged_numbers = sorted(candidate_numbers.values())
    first = numbers[0]
    last = numbers[-1]
    for number in reversed(damaged_numbers):
        first = number if 0 < first - number <= max_step else first
    for number in damaged_numbers:
        last = number if 0 < number - last <= max_step else last
    return {file for file, number in candidate_numbers.items() if first <= number <= last}


def _match_by_appearance(files: set[SourceFile], candidates: Sequence[SourceFile]) -> set[SourceFile]:
    """Select the candidates beside `files` that have their name template, name format or size."""
    directories = {file.parent for file in files}
    templates = {_get_name_template(file.name) for file in files}
    formats = {(len(file.name), Path(file.name).suffix) for file in files}
    sizes = list(map(get_file_size, files))
    return {
        file
        for file in candidates
        if file.parent in directories
        and (
            _get_name_template(file.name) in templates
            # Random names differ in their templates, but not in their length.
            or (len(templates) > 1 and formats == {(len(file.name), Path(file.name).suffix)})
            or min(sizes) - FILE_SIZE_TOLERANCE_BYTES <= get_file_size(file) <= max(sizes) + FILE_SIZE_TOLERANCE_BYTES
        )
    }


def _find_missing_concatenation_parts(frames: Sequence[Frame], inventory: Inventory) -> list[str]:
    for concatenation_uid in {frame.header.get("ConcatenationUID") for frame in frames} - {None, ""}:
        parts = [
            frame
            for frame in inventory.frames
            if frame.index == 0 and frame.header.get("ConcatenationUID") == concatenation_uid
        ]
        numbers = {int(part.get_number("InConcatenationNumber")) for part in parts}
        total = max(*numbers, *(int(part.get_number("InConcatenationTotalNumber")) for part in parts))
        # A concatenation has at least two parts, even if it does not record their total.
        total = total if any("InConcatenationTotalNumber" in part.header for part in parts) else max(total, 2)
        if len(numbers) < total and 0 not in numbers:
            return [f"only {len(numbers)} of the {total} parts of its multi-frame volume are present"]
    return []


def _compare_image_counts(frames: Sequence[Frame], inventory: Inventory) -> list[str]:
    file_count, _ = _count_series_images(frames, inventory)
    indexed_count = inventory.indexed_counts.get(frames[0].series_uid, 0)
    if indexed_count > file_count and frames[0].get_number("NumberOfFrames") <= 1:
        return [f"only {file_count} of the {indexed_count} images that its DICOMDIR lists are present"]
    return _compare_declared_count(frames, inventory, IMAGE_COUNT_KEYWORDS)


def _compare_declared_count(frames: Sequence[Frame], inventory: Inventory, keywords: Sequence[str]) -> list[str]:
    declared_count = int(max(map(frames[0].get_number, keywords)))
    if not declared_count or not REFORMATTED_IMAGE_TYPES.isdisjoint(frames[0].image_types):
        return []
    _, image_count = _count_series_images(frames, inventory)
    if declared_count > image_count:
        return [f"only {image_count} of the {declared_count} images that its headers declare are present"]
    return []


def _count_series_images(frames: Sequence[Frame], inventory: Inventory) -> tuple[int, int]:
    """Return the file count and the image count of the series of `frames`, without duplicates."""
    # An anonymiser may give each slice a separate series UID.
    series_uids = {frame.series_uid for frame in frames}
    series_frames = {frame.identity: frame for frame in inventory.frames if frame.series_uid in series_uids}.values()
    files_with_frames = {frame.path for frame in inventory.frames}
    frameless_count = sum(
        series_uid in series_uids and file not in files_with_frames
        for file, series_uid in inventory.series_uids.items()
    )
    return sum(frame.index == 0 for frame in series_frames) + frameless_count, len(series_frames) + frameless_count
