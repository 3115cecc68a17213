"""The table of teeth, with their volumes and lengths."""

import qt
from slicer.i18n import tr as _

from ..scene.review import Review
from .messages import Widget

HEADINGS = (_("Tooth"), _("Volume, mm³"), _("Length, mm"), _("State"))
MIN_HEIGHT_PIXELS = 150


class ToothTable:
    """One row for every tooth of `review`, in order of number."""

    def __init__(self, widget: Widget, review: Review) -> None:
        self._widget = widget
        self._review = review
        self._rows: list[tuple[str, ...]] = []
        widget.columnCount = len(HEADINGS)
        widget.minimumHeight = MIN_HEIGHT_PIXELS
        widget.setHorizontalHeaderLabels(HEADINGS)
        widget.verticalHeader().visible = False
        widget.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.Stretch)

    def getSelectedIds(self) -> list[str]:
        """Return the segment IDs of the selected rows."""
        toothIds = list(self._review.teeth)
        return [toothIds[row] for row in sorted({item.row() for item in self._widget.selectedItems()})]

    def updateRows(self) -> None:
        """Show the teeth and the selection, without emitting signals."""
        review = self._review
        reasons = review.getReviewReasons()
        rows: list[tuple[str, ...]] = [
            (
                review.notation.format_title(tooth.number),
                f"{tooth.volume_mm3:.0f}",
                "" if tooth.length_mm is None else f"{tooth.length_mm:.1f}",
                _("doubtful") if toothId in reasons else _("checked") if tooth.checked else "",
            )
            for toothId, tooth in review.teeth.items()
        ]
        self._widget.blockSignals(True)
        if rows != self._rows:
            self._setRows(rows)
        if set(self.getSelectedIds()) != set(review.selectedIds):
            self._selectRows([row for row, toothId in enumerate(review.teeth) if toothId in review.selectedIds])
        self._widget.blockSignals(False)

    def _setRows(self, rows: list[tuple[str, ...]]) -> None:
        self._rows = rows
        self._widget.rowCount = len(rows)
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                self._widget.setItem(row, column, qt.QTableWidgetItem(text))
        for column in range(1, len(HEADINGS)):
            self._widget.resizeColumnToContents(column)

    def _selectRows(self, rows: list[int]) -> None:
        self._widget.clearSelection()
        for row in rows:
            self._widget.setRangeSelected(qt.QTableWidgetSelectionRange(row, 0, row, len(HEADINGS) - 1), True)
            self._widget.scrollToItem(self._widget.item(row, 0))
