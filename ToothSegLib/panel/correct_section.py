"""The Correct section. Every correction is one click and one undo step."""

from collections.abc import Callable
from functools import partial

import qt
from slicer.i18n import tr as _

from ..anatomy.fdi import LABELS
from ..core.volume import Array
from ..errors import ToothSegError
from ..geometry.reshaping import add_tooth, merge_teeth, split_tooth
from ..io.worker_messages import ToothAtPointRequest, ToothResponse
from ..results.renumbering import STEP_LEFT, STEP_RIGHT, list_free_numbers, renumber_tooth, shift_numbers, swap_sides
from ..scene.jobs import ScanJob, createPointRegion
from ..scene.picking import PointPicker
from ..scene.result_node import ResultNode
from ..scene.review import Review
from .messages import MessageLine, Widget, joinSentences
from .runner import POLL_INTERVAL_MS, JobRunner


class CorrectSection:
    """Applies corrections to the selected teeth of `review`."""

    def __init__(self, ui: Widget, review: Review, runner: JobRunner) -> None:
        self.ui = ui
        self._review = review
        self._runner = runner
        self.line = MessageLine(self.ui.correctMessage)
        self._picker: PointPicker | None = None
        wrap = self.line.wrapWithErrorDisplay
        self._pickTimer = qt.QTimer()
        self._pickTimer.interval = POLL_INTERVAL_MS
        self._pickTimer.connect("timeout()", wrap(self._pollPicker))
        for number in LABELS:
            self.ui.numberComboBox.addItem("", number)
        self.ui.renumberButton.connect("clicked()", wrap(self._renumberTooth))
        self.ui.shiftRightButton.connect("clicked()", wrap(partial(self._shiftNumbers, STEP_RIGHT)))
        self.ui.shiftLeftButton.connect("clicked()", wrap(partial(self._shiftNumbers, STEP_LEFT)))
        self.ui.swapButton.connect("clicked()", wrap(self._swapSides))
        self.ui.mergeButton.connect("clicked()", wrap(self._mergeTeeth))
        self.ui.splitButton.connect("clicked()", wrap(self._splitTooth))
        self.ui.deleteButton.connect("clicked()", wrap(self._deleteTeeth))
        self.ui.addButton.connect("clicked()", wrap(self._startPicking))
        self.ui.undoButton.connect("clicked()", wrap(partial(self._restoreState, self.ui.segmentEditor.undo)))
        self.ui.redoButton.connect("clicked()", wrap(partial(self._restoreState, self.ui.segmentEditor.redo)))
        review.listeners.append(self._updateWidgets)

    def stopPicking(self) -> None:
        """Cancel a pending Add by click."""
        self._pickTimer.stop()
        if self._picker:
            self._picker.close()
        self._picker = None

    def _updateWidgets(self) -> None:
        review = self._review
        selectedCount = len(review.selectedIds)
        for widget in (self.ui.renumberButton, self.ui.splitButton, self.ui.numberComboBox):
            widget.enabled = selectedCount == 1
        for widget in (self.ui.shiftRightButton, self.ui.shiftLeftButton, self.ui.deleteButton):
            widget.enabled = selectedCount > 0
        for widget in (self.ui.addButton, self.ui.undoButton, self.ui.redoButton):
            widget.enabled = bool(review.result)
        self.ui.mergeButton.enabled = selectedCount > 1
        self.ui.swapButton.enabled = bool(review.teeth)
        for index, number in enumerate(LABELS):
            self.ui.numberComboBox.setItemText(index, review.notation.format_title(number))
        if selectedCount == 1:
            self.ui.numberComboBox.currentIndex = LABELS.index(review.teeth[review.selectedIds[0]].number)

    def _renumberTooth(self) -> str:
        review = self._review
        toothId = review.selectedIds[0]
        oldNumber = review.teeth[toothId].number
        freeNumbers = list_free_numbers(review.teeth)
        requestedNumber = LABELS[self.ui.numberComboBox.currentIndex]
        review.applyCorrection(lambda teeth: renumber_tooth(teeth, toothId, requestedNumber))
        newNumber = review.teeth[toothId].number
        if newNumber == oldNumber or newNumber in freeNumbers:
            message = _("{old} is now {new}.")
        else:
            message = _("{old} is now {new}. The tooth that was {new} is now {old}: check it.")
        return message.format(old=review.notation.format_code(oldNumber), new=review.notation.format_code(newNumber))

    def _shiftNumbers(self, step: int) -> str:
        review = self._review
        before = review.teeth
        review.applyCorrection(lambda teeth: shift_numbers(teeth, review.selectedIds, step))
        changes = [
            f"{review.notation.format_code(before[toothId].number)} → {review.notation.format_code(tooth.number)}"
            for toothId, tooth in review.teeth.items()
            if before[toothId].number != tooth.number
        ]
        return ", ".join(changes)

    def _swapSides(self) -> str:
        self._review.applyCorrection(swap_sides)
        return _("Left and right numbers are swapped. The shapes are not mirrored.")

    def _mergeTeeth(self) -> str:
        self._review.applyCorrection(lambda teeth: merge_teeth(teeth, self._review.selectedIds))
        return _("The teeth are merged.")

    def _splitTooth(self) -> str:
        self._review.applyCorrection(lambda teeth: split_tooth(teeth, self._review.selectedIds[0]))
        return _("The tooth is split. Check the numbers of both parts.")

    def _deleteTeeth(self) -> str:
        deletedIds = self._review.selectedIds
        self._review.applyCorrection(
            lambda teeth: {toothId: tooth for toothId, tooth in teeth.items() if toothId not in deletedIds}
        )
        return _("The selection is deleted.")

    def _restoreState(self, undoOrRedo: Callable[[], None]) -> str:
        undoOrRedo()
        self._review.refreshStructures()
        return ""

    def _startPicking(self) -> str:
        self.stopPicking()
        self.ui.segmentEditor.setActiveEffectByName("")
        self._picker = PointPicker()
        self._pickTimer.start()
        return _("Click in the centre of the missed tooth, in a slice view.")

    def _pollPicker(self) -> str | None:
        if self._picker is None or self._picker.isPending:
            return None
        pointMm = self._picker.pointMm
        self.stopPicking()
        self.line.setMessage("")
        if pointMm is not None and self._review.result:
            self._requestTooth(pointMm, self._review.result)
        return None

    def _requestTooth(self, pointMm: Array, target: ResultNode) -> None:
        job = ScanJob(target.scanNode, createPointRegion(pointMm))
        gap = self._review.selectedGap
        freeNumbers = [number for number in list_free_numbers(self._review.teeth) if gap in (None, number)]
        if not freeNumbers:
            raise ToothSegError(_("No number is free for another tooth, so delete or renumber one first."))
        request = ToothAtPointRequest(
            scan=job.scan,
            model=self.ui.modelComboBox.currentData,
            device=self.ui.deviceComboBox.currentData,
            point_mm=pointMm,
            free_numbers=freeNumbers,
        )
        self._runner.startJob(request, self.line, partial(self._addTooth, job, target))

    def _addTooth(self, job: ScanJob, target: ResultNode, response: ToothResponse) -> str:
        review = self._review
        if review.result is not target:
            raise ToothSegError(_("Another result was opened meanwhile, so the tooth was not added."))
        if response.tooth is None:
            message = _("No tooth was found at that point, so click in the centre of the tooth.")
            raise ToothSegError(joinSentences(message, response.note))
        added = job.transformStructure(response.tooth)
        review.applyCorrection(lambda teeth: add_tooth(teeth, added))
        review.selectTeeth(toothId for toothId, tooth in review.teeth.items() if tooth.number == added.number)
        return joinSentences(
            _("Added {tooth}.").format(tooth=review.notation.format_title(added.number)), response.note
        )
