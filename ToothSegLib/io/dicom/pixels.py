"""Assembling a stack's voxels, one frame at a time."""

import logging
import struct
from collections import defaultdict
from pathlib import Path

import numpy as np

from ...core.stored_values import UINT16_VALUE_COUNT, fill_padding, has_wrapped_values, sample_voxels
from ...core.volume import Array, Volume
from ...errors import ToothSegError
from ..containers import STREAM_ERRORS, SourceFile
from ..read_options import ReadOptions, accept_defects
from ..rescale import create_rescaled_volume
from ..zero_fill import find_zero_fill
from .decoding import iter_pixel_arrays
from .frames import Frame, suppress_dicom_logging
from .stacks import Stack

logger = logging.getLogger(__name__)

DECODING_ERRORS = (*STREAM_ERRORS, ValueError, RuntimeError, AttributeError, LookupError, TypeError, struct.error)


@suppress_dicom_logging()
def read_volume(source: Path, stack: Stack, options: ReadOptions) -> tuple[Volume, list[str]]:
    """Read the voxels of `stack`, and return them with the defects that were accepted.

    Voxels keep their stored type if all frames have the same rescale, and are otherwise rescaled to float32.
    Missing slices are interpolated, or filled with the minimum value at either end.
    """
    is_uniform = len({(frame.rescale, frame.header.get("PixelRepresentation")) for frame in stack.frames}) == 1
    is_aligned = bool((stack.slice_indices == stack.slice_indices.round()).all())
    # Aligned frames are decoded directly into their slices, so the volume is in memory once.
    depths = np.arange(stack.grid.shape[0]) if is_aligned else np.unique(stack.slice_indices)
    indices = np.searchsorted(depths, stack.slice_indices)
    voxels, frames = _decode_stack(source, stack, indices, len(depths), is_uniform)

    # An intact header before every blank slice shows that the slice was written as such.
    is_multi_frame = any(frame.index for frame in stack.frames)
    zero_fill = find_zero_fill(voxels, sorted(frames), may_end_between_slices=is_multi_frame)
    frames = {index: frame for index, frame in frames.items() if index not in zero_fill.damaged_indices}
    expected_count = len(set(indices.tolist()))
    defects = []
    if len(frames) < expected_count:
        defects = [f"{expected_count - len(frames)} of its {expected_count} slices are cut short, blank or damaged"]
    accept_defects(source, defects, options)
    if zero_fill.blank_count:
        defects.append(f"{zero_fill.blank_count} slices at its ends are blank")

    voxels = _correct_stored_values(voxels, frames, is_uniform)
    slope, intercept = stack.frames[0].rescale if is_uniform else (1.0, 0.0)
    volume = create_rescaled_volume(voxels, stack.grid.affine, slope, intercept)
    if not is_aligned or len(frames) < len(voxels):
        output = volume.voxels if is_aligned else np.empty(stack.grid.shape, voxels.dtype)
        _interpolate_slices(volume.voxels, depths, np.array(sorted(frames)), output)
        volume = Volume(output, volume.affine, volume.slope, volume.intercept)
    return volume, defects


def _decode_stack(
    source: Path, stack: Stack, indices: Array, slice_count: int, is_uniform: bool
) -> tuple[Array, dict[int, Frame]]:
    """Return the stored values, and the frame of each slice that could be decoded."""
    indices_by_file: dict[SourceFile, dict[Frame, int]] = defaultdict(dict)
    for frame, index in sorted(zip(stack.frames, indices.tolist(), strict=True), key=lambda pair: pair[0].index):
        indices_by_file[frame.path][frame] = index
    voxels = np.zeros(0)
    decoded: dict[int, Frame] = {}
    for frame_indices in indices_by_file.values():
        added: dict[int, Frame] = {}
        has_conflict = False
        try:
            for pixels, (frame, index) in zip(
                iter_pixel_arrays(list(frame_indices)), frame_indices.items(), strict=True
            ):
                if not voxels.size:
                    dtype = pixels.dtype.newbyteorder("=") if is_uniform else np.float32
                    voxels = np.zeros((slice_count, *frame.shape), dtype)
                if index in decoded or index in added:
                    has_conflict |= not np.array_equal(voxels[index], pixels)
                else:
                    voxels[index] = pixels
                    added[index] = frame
        except DECODING_ERRORS as error:
            if isinstance(error, RuntimeError) and "MemoryError" in str(error):
                raise MemoryError from error
            logger.debug("A file's pixel data is unreadable: %s", type(error).__name__)
            # An error after the last frame is a checksum failure, which invalidates all of the file's frames.
            if len(added) == len(frame_indices):
                continue
            has_conflict = False
        if has_conflict:
            raise ToothSegError(
                f"{source} has different slices at one position, so put each volume in a separate directory."
            )
        decoded |= added
    if not decoded:
        raise ToothSegError(f"{source} is cut short or damaged: none of its slices can be decoded.")
    return voxels, decoded


def _correct_stored_values(voxels: Array, frames: dict[int, Frame], is_uniform: bool) -> Array:
    """Fill declared padding and restore wrapped negative values. Frames that differ in rescale are also rescaled."""
    sample = sample_voxels(voxels)
    first = next(iter(frames.values()))
    if first.header.BitsAllocated == np.iinfo(np.uint16).bits and has_wrapped_values(sample):
        if is_uniform:
            voxels = voxels.view(np.int16)
        else:
            for pixels in voxels:
                pixels[pixels >= UINT16_VALUE_COUNT // 2] -= UINT16_VALUE_COUNT
        sample = sample_voxels(voxels)
    if "PixelPaddingValue" in first.header and (padding_range := _get_padding_range(first, sample)):
        measured = sample[(sample < padding_range[0]) | (sample > padding_range[1])]
        if len(measured):
            background = measured.min() if first.rescale[0] > 0 else measured.max()
            is_already_background = padding_range[0] == padding_range[1] and (
                (padding_range[0] < background) == (first.rescale[0] > 0)
            )
            if not is_already_background:
                fill_padding(voxels, padding_range, background)
    if not is_uniform:
        for index, frame in frames.items():
            voxels[index] = voxels[index].astype(float) * frame.rescale[0] + frame.rescale[1]
    return voxels


def _get_padding_range(frame: Frame, sample: Array) -> tuple[int, int] | None:
    """Return the declared padding range, with the signedness of the values in `sample`."""
    is_signed = sample.dtype.kind == "i" or sample.min() < 0
    values = []
    for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit"):
        value = frame.header.get(keyword)
        value = int.from_bytes(value, "little") if isinstance(value, bytes) else value
        if isinstance(value, int):
            value %= UINT16_VALUE_COUNT
            values.append(value - UINT16_VALUE_COUNT if is_signed and value >= UINT16_VALUE_COUNT // 2 else value)
    return (min(values), max(values)) if values else None


def _interpolate_slices(voxels: Array, depths: Array, valid_indices: Array, output: Array) -> None:
    """Fill `output` from the valid slices of `voxels`, which lie at the slice coordinates `depths`."""
    valid_depths = depths[valid_indices]
    background = min(voxels[index].min() for index in valid_indices)
    for depth in range(len(output)):
        if not round(valid_depths[0]) <= depth <= round(valid_depths[-1]):
            output[depth] = background
            continue
        rank = np.interp(depth, valid_depths, np.arange(len(valid_depths)))
        lower = voxels[valid_indices[int(rank)]]
        weight = rank % 1
        output[depth] = (1 - weight) * lower + weight * voxels[valid_indices[int(rank) + 1]] if weight else lower
