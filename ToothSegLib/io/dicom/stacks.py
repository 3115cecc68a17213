"""Computing the grid of a DICOM volume from its frames."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.header import get_array_spacing
from ...core.volume import Array, Grid, create_affine
from ...errors import ToothSegError
from ..read_options import AXES_ADVICE, SPACING_ADVICE, ReadOptions, accept_defects
from .frames import Frame, suppress_dicom_logging
from .grouping import DEFAULT_DIRECTIONS, get_normal, group_frames
from .inventory import read_inventory

POSITION_TOLERANCE_MM = 0.005
# In slice steps: how far rounding may move a recorded position, and how near its slice an interleaved frame must be.
SLICE_TOLERANCE = 0.4
INTERLEAVED_TOLERANCE = 0.1
CUBIC_VOXEL_TOLERANCE = 0.01


@dataclass(frozen=True)
class Stack:
    """The frames of one volume, in slice order.

    Attributes:
        slice_indices: Each frame's slice index in `grid`. Duplicates have the same one, a gap skips some, and unevenly
            spaced frames have fractional ones.
        defects: The missing parts that `fill_gaps` accepted.
        assumed_direction: The LPS unit vector of the slice axis, if the files do not record its sign.
    """

    frames: Sequence[Frame]
    slice_indices: Array
    grid: Grid
    defects: Sequence[str] = ()
    assumed_direction: Array | None = None


def group_volumes(paths: Iterable[Path]) -> list[list[Frame]]:
    """Read the headers of `paths`, and return the frames of each volume."""
    return group_frames(read_inventory(paths, finds_dicomdir=False).frames)


@suppress_dicom_logging()
def build_stack(source: Path, frames: Sequence[Frame], options: ReadOptions) -> Stack:
    """Order `frames` and compute their grid. `source` names the scan in error messages."""
    first = frames[0]
    normal = get_normal(first)
    if first.directions is None and not options.oriented:
        raise ToothSegError(f"{source} records no orientation, {AXES_ADVICE}.")
    if first.pixel_mm is None and options.spacing is None:
        raise ToothSegError(f"{source} records no pixel size, {SPACING_ADVICE}.")
    pixel_mm = get_array_spacing(options.spacing or 1)[1:] if first.pixel_mm is None else first.pixel_mm
    positioned, positions = _get_positions(frames, normal)
    defects = []
    assumed_direction = None
    if positioned and np.ptp(positions @ normal) > POSITION_TOLERANCE_MM:
        if len(positioned) < len(frames):
            defects.append(f"{len(frames) - len(positioned)} of its {len(frames)} slices have no position")
        order = np.argsort(positions @ normal, kind="stable")
        origin = positions[order[0]]
        slices, step, gap_defects = _fit_slice_indices(source, positions[order], normal, pixel_mm.min())
        defects += gap_defects
        is_needed = _select_needed_frames(slices)
        frames = [positioned[index] for index in order[is_needed]]
        slices = _round_slice_indices(slices[is_needed])
    else:
        frames = sorted(frames, key=_get_sort_key)
        origin = np.zeros(3) if frames[0].position_mm is None else frames[0].position_mm
        slices = np.arange(len(frames))
        step_mm, is_signed = _get_recorded_step(source, frames, pixel_mm, options)
        step = normal * step_mm
        assumed_direction = None if is_signed or options.oriented else normal
    accept_defects(source, defects, options)
    in_plane = (DEFAULT_DIRECTIONS if first.directions is None else first.directions) * pixel_mm[:, None]
    grid = Grid((round(slices[-1]) + 1, *first.shape), create_affine(np.stack([step, *in_plane], 1), origin))
    return Stack(frames, slices, grid, defects, assumed_direction)


def _get_positions(frames: Sequence[Frame], normal: Array) -> tuple[Sequence[Frame], Array]:
    """Return the frames that have a position, and those positions. Uneven frame offsets count as positions."""
    first = frames[0]
    offsets = first.frame_offsets_mm
    has_one_position = len({(frame.path, frame.rounded_position) for frame in frames}) == 1
    if offsets is not None and has_one_position:
        steps = np.diff(offsets)
        if np.ptp(steps) > SLICE_TOLERANCE * abs(np.median(steps)):
            depths = offsets[[frame.index for frame in frames]] - offsets[0]
            return frames, np.outer(depths, normal) + (0 if first.position_mm is None else first.position_mm)
    positioned = [frame for frame in frames if frame.position_mm is not None]
    return positioned, np.array([frame.position_mm for frame in positioned])


def _fit_slice_indices(
    source: Path, positions: Array, normal: Array, pixel_mm: float
) -> tuple[Array, Array, list[str]]:
    """Return the slice index of each sorted position, the step vector, and the defect if slices are missing.

    With gantry tilt, the step is not parallel to `normal`.
    """
    depths = (positions - positions[0]) @ normal
    gaps = np.diff(depths)
    typical_gap = np.median(gaps[gaps > POSITION_TOLERANCE_MM])
    fractions = depths / depths[-1]
    if np.abs(positions - positions[0] - fractions[:, None] * (positions[-1] - positions[0])).max() > pixel_mm:
        raise ToothSegError(f"The slices in {source} do not lie in a line, so export the scan again.")
    # Coarsely rounded positions are still evenly distributed; those around a missing slice are not.
    slices = np.concatenate([[0], (gaps > POSITION_TOLERANCE_MM).cumsum()])
    if np.abs(fractions * slices[-1] - slices).max() <= SLICE_TOLERANCE:
        return slices, (positions[-1] - positions[0]) / slices[-1], []
    slices = np.concatenate([[0], np.round(gaps / typical_gap).cumsum()])
    if np.abs(fractions * slices[-1] - slices).max() > SLICE_TOLERANCE:
        slices[-1] = round(depths[-1] / typical_gap)
    defects = []
    if gaps.max() > (1 + SLICE_TOLERANCE) * typical_gap:
        defects = [f"slices are missing (they are mostly {typical_gap:.3g} mm apart, but up to {gaps.max():.3g} mm)"]
    return fractions * slices[-1], (positions[-1] - positions[0]) / slices[-1], defects


def _select_needed_frames(slices: Array) -> Array:
    """Mask out each interleaved frame that lies between two slices which both have aligned frames."""
    is_aligned = np.abs(slices - slices.round()) <= INTERLEAVED_TOLERANCE
    aligned_slices = slices[is_aligned].round()
    return is_aligned | ~(np.isin(np.floor(slices), aligned_slices) & np.isin(np.ceil(slices), aligned_slices))


def _round_slice_indices(slices: Array) -> Array:
    """Round the indices if that moves no frame far and merges no two positions."""
    is_distinct = np.diff(slices) > INTERLEAVED_TOLERANCE
    merges_positions = (is_distinct & (np.diff(slices.round()) == 0)).any()
    is_near = np.abs(slices - slices.round()).max() <= SLICE_TOLERANCE / 2
    return slices.round() if is_near and not merges_positions else slices


def _get_sort_key(frame: Frame) -> tuple[float, ...]:
    return frame.get_number("InstanceNumber"), frame.get_number("InConcatenationNumber"), frame.index


def _get_recorded_step(
    source: Path, frames: Sequence[Frame], pixel_mm: Array, options: ReadOptions
) -> tuple[float, bool]:
    """For frames without positions, return the step in mm along their normal, and whether its sign is recorded."""
    first = frames[0]
    if any(frame.path != first.path for frame in frames) and "ConcatenationUID" not in first.header:
        numbers = np.unique([frame.get_number("InstanceNumber") for frame in frames])
        if len(numbers) != len(frames) or np.diff(numbers).max() != 1:
            raise ToothSegError(
                f"The slices in {source} have neither positions nor consecutive numbers, so their order is unknown."
            )
        if not options.oriented:
            raise ToothSegError(
                f"The slices in {source} record no positions, so they could run either way: export the scan again, or "
                "say with --axes where x, y and z run when they are stacked by number, as in LPS."
            )
    offsets = first.frame_offsets_mm
    step = first.get_number("SpacingBetweenSlices") if offsets is None else float(np.diff(offsets).mean())
    # A positive Spacing Between Slices is a distance, and says nothing about the direction.
    is_signed = step < 0 or (offsets is not None and step > 0)
    if options.spacing is not None:
        return float(np.copysign(get_array_spacing(options.spacing)[0], step or 1)), is_signed
    if step:
        return step, is_signed
    # Slices may overlap, so the thickness is used only if it makes the voxels cubic, as a CBCT's are.
    if np.allclose(first.get_number("SliceThickness"), pixel_mm, rtol=CUBIC_VOXEL_TOLERANCE):
        return first.get_number("SliceThickness"), False
    raise ToothSegError(f"{source} records no distance between its slices, {SPACING_ADVICE}.")
