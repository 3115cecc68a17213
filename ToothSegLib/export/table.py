"""teeth.csv: one row per tooth."""

import csv
from pathlib import Path

from ..io.report import get_tooth_measurements
from .context import ExportContext

COLUMNS = ("number", "name", "volume_mm3", "length_mm", "doubt", "cut")


def write_table(context: ExportContext, path: Path) -> None:
    """Write the table. `cut` is 1 if the field of view truncates the tooth, and otherwise 0."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row | {"cut": int(row["cut_by_scan_edge"])} for row in get_tooth_measurements(context.result))
