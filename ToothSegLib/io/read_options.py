"""The options that resolve an ambiguous or incomplete scan."""

from dataclasses import dataclass

from ..core.header import Spacing, apply_grid_spacing
from ..core.validation import validate_grid
from ..core.volume import Grid
from ..errors import ToothSegError
from .containers import SourceFile

AXES_ADVICE = "so left and right are unknown; say where its columns, rows and slices run with --axes, as in LPS"
SPACING_ADVICE = "so give its voxel size with --spacing MM"


@dataclass(frozen=True)
class ReadOptions:
    """What the user states about a scan.

    Attributes:
        series: The volume to read, counting from 1.
        spacing: The voxel size in mm, which the caller applies after reading.
        fill_gaps: Accept a volume with missing or damaged slices.
        oriented: The user gives the axes, so the file need not record them.
    """

    series: int | None = None
    spacing: Spacing | None = None
    fill_gaps: bool = False
    oriented: bool = False


DEFAULT_READ_OPTIONS = ReadOptions()


def validate_recorded_grid(grid: Grid, options: ReadOptions) -> None:
    """Check that `grid` is within the limits once `options.spacing` is applied."""
    validate_grid(grid if options.spacing is None else apply_grid_spacing(grid, options.spacing))


def accept_defects(source: SourceFile, defects: list[str], options: ReadOptions) -> list[str]:
    """Return `defects` if `options.fill_gaps` accepts them, and otherwise raise an error that names the first.

    A defect is a clause on missing or damaged data. It names no file, since it may be stored in a result.
    """
    if defects and not options.fill_gaps:
        raise ToothSegError(
            f"{source} is incomplete: {defects[0]}, so export or copy the scan again, or add --fill-gaps to go on "
            "without those parts."
        )
    return defects
