"""Distinguishing zero-filled data, as an interrupted copy into a preallocated file leaves it, from zero padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from ..core.volume import Array

# Of a slice's pixels. A masked object tapers to less than this before its blank slices.
MIN_NONZERO_FRACTION = 0.1
# Of a slice's pixels: the nonzero ones that a truncated slice lacks, compared with its neighbour.
MIN_LOST_PIXEL_FRACTION = 0.02
MIN_END_JUMP_RATIO = 4
# Adjacent intact slices have nonzero counts within this ratio.
MIN_COUNT_RATIO = 0.9
# A resampled volume's padding has an oblique edge, which lowers the count in these last rows.
EDGE_ROW_COUNT = 4
# Padding to a fixed size is thinner than this fraction of the slices, or at both ends within this ratio.
MAX_PADDING_FRACTION = 0.1
MAX_PADDING_ASYMMETRY = 4
# More blank slices at one end could hide a jaw, so they count as damage wherever they begin.
MAX_ONE_SIDED_FRACTION = 0.25


@dataclass(frozen=True)
class ZeroFill:
    """The slices that hold zeros in place of measurements.

    Attributes:
        damaged_indices: The slices that are partly or completely zero-filled.
        blank_count: The number of blank end slices that are more likely padding.
        is_one_sided: Whether many of those are at one end, so that lost data would look the same.
    """

    damaged_indices: frozenset[int] = frozenset()
    blank_count: int = 0
    is_one_sided: bool = False


def find_zero_fill(voxels: Array, indices: Sequence[int], *, may_end_between_slices: bool) -> ZeroFill:
    """Classify the slices of `voxels` that have the sorted `indices`.

    Args:
        voxels: Stored values, in (slice, row, column) order.
        indices: The slices that were read.
        may_end_between_slices: Whether an interrupted copy can plausibly stop at a slice boundary. If so, fewer
            blank slices at one end count as damage.
    """
    slices = [voxels[index] for index in indices]
    ends = list(map(_get_data_end, slices))
    ranks = range(len(slices))
    truncated = _find_truncated_slices(slices, ends, ranks) | _find_truncated_slices(slices, ends, ranks[::-1])
    blank_runs = [list(run) for has_data, run in groupby(ranks, lambda rank: ends[rank] > 0) if not has_data]
    end_runs = [run for run in blank_runs if run[0] == 0 or run[-1] == ranks[-1]]
    damaged = set(truncated)
    blank_count = 0
    has_one_sided_run = False
    for run in blank_runs:
        opposite_count = sum(map(len, end_runs)) - len(run)
        is_one_sided = len(run) > max(MAX_PADDING_FRACTION * len(slices), MAX_PADDING_ASYMMETRY * opposite_count)
        is_long = len(run) > MAX_ONE_SIDED_FRACTION * len(slices)
        is_suspect = run not in end_runs or (is_one_sided and (may_end_between_slices or is_long))
        # The adjacent slice may itself be almost completely zero-filled.
        neighbours = slices[max(run[0] - 2, 0) : run[0]] + slices[run[-1] + 1 : run[-1] + 3]
        if truncated & {run[0] - 1, run[-1] + 1} or (is_suspect and any(map(_is_dense, neighbours))):
            damaged.update(run)
        elif run in end_runs:
            blank_count += len(run)
            has_one_sided_run |= is_one_sided
    return ZeroFill(frozenset(indices[rank] for rank in damaged), blank_count, has_one_sided_run)


def _find_truncated_slices(slices: Sequence[Array], ends: Sequence[int], ranks: range) -> set[int]:
    """Compare every slice with the two intact ones that precede it in the order of `ranks`."""
    truncated = set()
    intact: list[int] = []
    for rank, next_rank in pairwise(ranks):
        pixels = slices[rank]
        end = ends[rank]
        if not end:
            continue
        # A rotated volume's padding grows from slice to slice, or removes complete rows, as a mask does.
        is_padding = 0 < ends[next_rank] < end or (ends[next_rank] <= end and end % pixels.shape[1] == 0)
        # The data must end abruptly, where that of the preceding slices ends at a steady index.
        is_abrupt = len(intact) > 1 and ends[intact[-1]] - end > max(
            MIN_LOST_PIXEL_FRACTION * pixels.size, MIN_END_JUMP_RATIO * abs(ends[intact[-1]] - ends[intact[-2]])
        )
        if is_abrupt and not is_padding and _is_truncated(pixels, slices[intact[-1]], end):
            truncated.add(rank)
        else:
            intact.append(rank)
    return truncated


def _is_truncated(pixels: Array, neighbour: Array, end: int) -> bool:
    """Return whether `pixels` is like `neighbour` up to the flat index `end`, after which only that has data."""
    values = pixels.ravel()
    expected = neighbour.ravel()
    edge = np.s_[max(end - EDGE_ROW_COUNT * pixels.shape[1], 0) : end]
    return bool(
        _is_dense(neighbour)
        and np.count_nonzero(expected[end:]) > MIN_LOST_PIXEL_FRACTION * pixels.size
        and all(
            np.count_nonzero(values[part]) >= MIN_COUNT_RATIO * np.count_nonzero(expected[part])
            for part in (np.s_[:end], edge)
        )
    )


def _is_dense(pixels: Array) -> bool:
    return bool(np.count_nonzero(pixels) > MIN_NONZERO_FRACTION * pixels.size)


def _get_data_end(pixels: Array) -> int:
    """Return the flat index after the last nonzero pixel."""
    if pixels[-1, -1]:
        return pixels.size
    rows = np.flatnonzero(pixels.any(1))
    return int(rows[-1] * pixels.shape[1] + np.flatnonzero(pixels[rows[-1]])[-1] + 1) if len(rows) else 0
