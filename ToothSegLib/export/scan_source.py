"""Providing the scan for the images and the DICOM SEG of a result that is exported later."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..core.validation import validate_scan
from ..core.volume import Array, Grid, Volume
from ..errors import ToothSegError
from ..io.containers import list_files
from ..io.read_options import ReadOptions
from ..io.scans import open_scan
from ..results.result import Result
from .context import ExportContext

PREVIEW_MARGIN_MM = 35
MAX_PREVIEW_VOXEL_COUNT = 100_000_000
GRID_TOLERANCE_MM = 0.05


@dataclass(frozen=True)
class ScanReference:
    """A scan's path and series. `signature` holds its files' sizes and dates when the reference was created."""

    path: Path
    series: int | None
    signature: tuple[tuple[int, int], ...]

    @classmethod
    def from_path(cls, path: Path, series: int | None) -> Self:
        """Return a reference to the scan as it is now."""
        return cls(path.absolute(), series, get_file_signatures(path))

    def is_current(self) -> bool:
        """Return whether the scan's files are unchanged."""
        return bool(self.signature) and get_file_signatures(self.path) == self.signature


def get_file_signatures(path: Path) -> tuple[tuple[int, int], ...]:
    """Return the size and modification time of a file, or of each file in a directory."""
    paths = list_files(path) if path.is_dir() else filter(Path.exists, [path])
    return tuple((status.st_size, status.st_mtime_ns) for status in map(Path.stat, paths))


def crop_for_preview(scan: Volume, result: Result) -> Volume:
    """Return a copy of the part of `scan` around the teeth, in the frame of `result.grid`."""
    grid = result.grid
    points_mm = np.array([tooth.centre_mm for tooth in result.teeth]) if result.teeth else grid.corners_mm
    region = Volume(scan.voxels, grid.affine).crop_to_box(
        grid.get_bounding_box(points_mm, PREVIEW_MARGIN_MM / grid.spacing_mm)
    )
    step = math.ceil((region.voxels.size / MAX_PREVIEW_VOXEL_COUNT) ** (1 / 3))
    return Volume(region.voxels[::step, ::step, ::step].copy(), region.affine @ np.diag([step, step, step, 1]))


def attach_scan(context: ExportContext, path: Path, series: int | None = None) -> ExportContext:
    """Return the context with the scan at `path`, which must be the one that was segmented.

    A result from a lone label file may have been cropped or resampled, so it takes the scan's grid.
    """
    result = context.result
    expected = result.stored_grid
    if context.source and not context.source.read_report() and result.stored_affine is None:
        stored = open_scan(path, ReadOptions(series))
        result = replace(result, grid=stored.volume.grid)
        is_match = all(_contains_point(result.grid, structure.centre_mm) for structure in result.structures)
    else:
        # The comparison with the result's grid replaces the questions that a first reading asks.
        stored = open_scan(path, ReadOptions(series, expected.spacing_mm[::-1].tolist(), True, oriented=True))
        is_match = any(
            grid.shape == expected.shape and np.allclose(grid.corners_mm, expected.corners_mm, 0, GRID_TOLERANCE_MM)
            for grid in (stored.volume.grid, stored.volume.grid.remove_shear())
        )
        if is_match and result.stored_affine is None and stored.volume.grid.shape != expected.shape:
            result = replace(result, grid=stored.volume.grid)
    if not is_match:
        raise ToothSegError(f"The scan {path} has another size or position than the result, so it is not its scan.")
    return replace(
        context, result=result, scan=crop_for_preview(validate_scan(stored.volume), result), stack=stored.stack
    )


def _contains_point(grid: Grid, point_mm: Array) -> bool:
    index = grid.map_lps_to_index(point_mm).round()
    return bool(((index >= 0) & (index < grid.shape)).all())
