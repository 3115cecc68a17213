"""The Check section: the chart, the table, the review flags, and the views that follow the selection."""

from dataclasses import replace

import qt
from slicer.i18n import tr as _

from ..anatomy.notation import Notation
from ..scene.review import Review
from ..scene.views import alignSlices, centreViews
from .chart import Chart
from .counts import formatCounts
from .messages import MessageLine, Widget, joinSentences
from .table import ToothTable


class CheckSection:
    """Shows the teeth of `review`, and selects among them."""

    def __init__(self, ui: Widget, review: Review) -> None:
        self.ui = ui
        self._review = review
        self.line = MessageLine(self.ui.checkMessage)
        self.chart = Chart(self.ui.chartFrame, self.line, self._handleChartClick)
        self._table = ToothTable(self.ui.toothTable, review)
        self.ui.notationComboBox.addItems([notation.value for notation in Notation])
        wrap = self.line.wrapWithErrorDisplay
        self.ui.notationComboBox.connect("activated(int)", wrap(self._changeNotation))
        self.ui.toothTable.connect("itemSelectionChanged()", wrap(self._handleTableSelection))
        self.ui.isolateCheckBox.connect("clicked()", wrap(self._updateVisibility))
        self.ui.alignCheckBox.connect("clicked()", wrap(self._updateAlignment))
        self.ui.nextFlaggedButton.connect("clicked()", wrap(self._selectNextFlagged))
        self.ui.acceptButton.connect("clicked()", wrap(self._acceptSelection))
        review.listeners.append(self._updateWidgets)

    def _updateWidgets(self) -> None:
        review = self._review
        reasons = review.getReviewReasons()
        self.chart.updateButtons(review)
        self._table.updateRows()
        self.ui.notationComboBox.currentText = review.notation.value
        self.ui.nextFlaggedButton.enabled = bool(reasons)
        self.ui.acceptButton.enabled = bool(review.selectedIds)
        if self.ui.isolateCheckBox.checked:
            self._updateVisibility()
        if len(review.selectedIds) == 1:
            (toothId,) = review.selectedIds
            title = review.notation.format_title(review.teeth[toothId].number)
            self.line.setMessage(joinSentences(f"{title}.", reasons[toothId].value if toothId in reasons else None))
        elif review.structures:
            flaggedCount = _("Doubtful: {count}.").format(count=len(reasons))
            self.line.setMessage(joinSentences(formatCounts(review.structures.values()), flaggedCount))
        else:
            self.line.setMessage("")

    def _handleChartClick(self, number: int) -> None:
        review = self._review
        clickedIds = [toothId for toothId, tooth in review.teeth.items() if tooth.number == number][:1]
        if qt.QApplication.keyboardModifiers() & qt.Qt.ControlModifier:
            toggledIds = set(review.selectedIds) ^ set(clickedIds)
            self._selectAndCentre([toothId for toothId in review.teeth if toothId in toggledIds])
        elif clickedIds:
            self._selectAndCentre(clickedIds)
        else:
            review.selectTeeth([], gap=number)

    def _handleTableSelection(self) -> None:
        self._selectAndCentre(self._table.getSelectedIds())

    def _selectAndCentre(self, toothIds: list[str]) -> None:
        self._review.selectTeeth(toothIds)
        if len(toothIds) == 1:
            if self.ui.alignCheckBox.checked:
                self._updateAlignment()
            centreViews(self._review.teeth[toothIds[0]].centre_mm)

    def _updateVisibility(self) -> None:
        isolatedIds = self._review.selectedIds if self.ui.isolateCheckBox.checked else []
        self._review.showTeeth(isolatedIds or self._review.teeth)

    def _updateAlignment(self) -> None:
        tooth = next((self._review.teeth[toothId] for toothId in self._review.selectedIds), None)
        alignSlices(tooth.axis if tooth and self.ui.alignCheckBox.checked else None)
        if tooth:
            centreViews(tooth.centre_mm)

    def _selectNextFlagged(self) -> None:
        if toothId := self._review.findNextFlagged():
            self._selectAndCentre([toothId])

    def _acceptSelection(self) -> None:
        toothIds = self._review.selectedIds
        self._review.applyCorrection(
            lambda teeth: {**teeth, **{toothId: replace(teeth[toothId], checked=True) for toothId in toothIds}}
        )

    def _changeNotation(self) -> None:
        self._review.setNotation(Notation(self.ui.notationComboBox.currentText))
