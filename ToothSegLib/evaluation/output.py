"""An evaluation's tables and plots."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ..io.staging import stage_files
from ..io.tables import write_records
from .matching import Match
from .structures import StructureScore
from .summary import GroupMetrics, summarise_all_teeth, summarise_by_number, summarise_by_type

STRUCTURES_FILE = "structures.csv"
PLOT_TITLES = {
    "dice": "Dice",
    "f1": "Detection F1",
    "identification_accuracy": "Identification",
    "assd_mm": "ASSD, mm",
    "hd95_mm": "HD95, mm",
}
FIGURE_WIDTH_INCHES = 13
FIGURE_MARGIN_INCHES = 1.2
ROW_HEIGHT_INCHES = 0.22
GRID_OPACITY = 0.3


def write_evaluation(
    matches: Sequence[Match],
    output_directory: Path,
    structure_scores: Sequence[StructureScore] = (),
    *,
    overwrite: bool = False,
) -> None:
    """Write the teeth's tables and plots, and structures.csv if there are any `structure_scores`."""
    with stage_files(output_directory, overwrite=overwrite, obsolete_names=[STRUCTURES_FILE]) as staging_directory:
        write_records(Match, matches, staging_directory / "matches.csv")
        write_records(GroupMetrics, [summarise_all_teeth(matches)], staging_directory / "summary.csv")
        for stem, groups in (("by_number", summarise_by_number(matches)), ("by_type", summarise_by_type(matches))):
            write_records(GroupMetrics, groups, staging_directory / f"{stem}.csv")
            _plot_groups(groups).savefig(staging_directory / f"{stem}.png")
        if structure_scores:
            write_records(StructureScore, structure_scores, staging_directory / STRUCTURES_FILE)


def _plot_groups(groups: Sequence[GroupMetrics]) -> Figure:
    figure = Figure((FIGURE_WIDTH_INCHES, FIGURE_MARGIN_INCHES + ROW_HEIGHT_INCHES * len(groups)), layout="constrained")
    subplots = figure.subplots(1, len(PLOT_TITLES), sharey=True)
    for axes, (metric, title) in zip(subplots, PLOT_TITLES.items(), strict=True):
        axes.plot([getattr(group, metric) for group in groups], [group.group for group in groups], "o")
        axes.set_title(title)
        axes.grid(alpha=GRID_OPACITY)
        axes.yaxis.set_inverted(True)
    return figure
