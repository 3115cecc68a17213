"""Recovering what the reports of format 1 (ToothSeg 0.1.0 to 0.3.0) do not store."""

import csv
from collections.abc import Sequence
from itertools import permutations, product
from pathlib import Path

import numpy as np

from ..core.header import apply_grid_spacing
from ..core.volume import Array, Grid, create_affine
from ..errors import ToothSegError
from ..results.structure import Structure
from .label_maps import read_label_map
from .report import Report

FIRST_RELEASE_COLUMNS = ("number", "name", "volume_mm3", "length_mm", "doubt")
FIRST_RELEASE_STL_HEADER = b"ToothSeg, millimetres. SPACE=LPS"
# Copying a result gives its files slightly different dates.
COPY_DURATION_SECONDS = 2
# A label map's volumes differ from those of the occupancy masks by a few per cent.
VOLUME_TOLERANCE_FRACTION = 0.1
CENTRE_TOLERANCE_MM = 0.3
CENTRE_PRECISION_MM = 0.03
# The second-best orientation must have this multiple of the best one's error.
MIN_ERROR_RATIO = 3
# A fitted voxel size within this fraction of the header's was not corrected.
SPACING_TOLERANCE_FRACTION = 0.01


def is_first_release_file_modified(path: Path, report_path: Path, report: Report) -> bool:
    """Return whether a file of 0.1.0, which stored no checksums, is newer than its report or contradicts it."""
    if path.stat().st_mtime > report_path.stat().st_mtime + COPY_DURATION_SECONDS:
        return True
    teeth = report.get("teeth", ())
    if path.suffix == ".stl":
        return not path.read_bytes().startswith(FIRST_RELEASE_STL_HEADER)
    if path.suffix == ".csv":
        rows = [["" if tooth[name] is None else str(tooth[name]) for name in FIRST_RELEASE_COLUMNS] for tooth in teeth]
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
        return list(csv.reader(lines)) != [list(FIRST_RELEASE_COLUMNS), *rows]
    if path.suffix == ".gz":
        try:
            volumes = {structure.number: structure.volume_mm3 for structure in read_label_map(path)[0]}
        except ToothSegError:
            return True
        expected = {tooth["number"]: tooth["volume_mm3"] for tooth in teeth}
        return volumes.keys() != expected.keys() or any(
            abs(volumes[number] - volume) > VOLUME_TOLERANCE_FRACTION * volume for number, volume in expected.items()
        )
    return False


def estimate_corrected_affine(structures: Sequence[Structure], grid: Grid, report: Report) -> Array | None:
    """Return the affine that `--axes` and `--spacing` gave the scan, or None if the teeth do not determine it.

    `structures` and `grid` are in the frame of the scan's header, and the report's centres in the corrected frame.
    """
    reported = {tooth["number"]: tooth["centre_lps_mm"] for tooth in report["teeth"]}
    teeth = [structure for structure in structures if structure.number in reported]
    if not teeth:
        return None
    expected_mm = np.array([reported[tooth.number] for tooth in teeth])
    centre_index = (np.array(grid.shape) - 1) / 2
    indices = grid.map_lps_to_index([tooth.centre_mm for tooth in teeth])
    linear = grid.affine[:3, :3]
    fits = []
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        rotation = np.eye(3)[list(order)] * signs
        # The corrected position is linear in the three factors of the voxel size.
        design = (rotation @ linear) * (indices - centre_index)[:, None] + linear * centre_index
        factors, _, rank, _ = np.linalg.lstsq(design.reshape(-1, 3), (expected_mm - grid.affine[:3, 3]).ravel(), None)
        if rank < len(factors) or factors.min() <= 0:
            continue
        factors[np.abs(factors - 1) < SPACING_TOLERANCE_FRACTION] = 1
        scaled = apply_grid_spacing(grid, (grid.spacing_mm * factors)[::-1])
        corrected = scaled.apply_transform(create_affine(rotation, scaled.centre_mm - rotation @ scaled.centre_mm))
        errors_mm = np.linalg.norm(corrected.map_index_to_lps(indices) - expected_mm, axis=1)
        fits.append((max(float(np.median(errors_mm)), CENTRE_PRECISION_MM), corrected.affine))
    min_error_mm = min((error_mm for error_mm, _ in fits), default=np.inf)
    matches = [affine for error_mm, affine in fits if error_mm < MIN_ERROR_RATIO * min_error_mm]
    return matches[0] if len(matches) == 1 and min_error_mm < CENTRE_TOLERANCE_MM else None
