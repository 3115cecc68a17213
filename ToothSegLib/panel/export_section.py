"""The Export section, which writes the open result with every correction and brush stroke."""

from functools import partial
from pathlib import Path

import qt
from slicer.i18n import tr as _

from ..errors import OverwriteError, ToothSegError
from ..export.formats import FORMATS
from ..export.result_directory import ResultDirectory
from ..scene.logic import ToothSegLogic
from ..scene.review import Review
from .counts import formatCounts
from .messages import MessageLine, Widget, askConfirmation, joinSentences

FORMAT_COLUMN_COUNT = 3
MAX_LISTED_FILE_COUNT = 12


class ExportSection:
    """Exports the result of `review`. The case code is stored on the result's node."""

    def __init__(self, ui: Widget, logic: ToothSegLogic, review: Review) -> None:
        self.ui = ui
        self._logic = logic
        self._review = review
        self.line = MessageLine(self.ui.exportMessage)
        self._lastDirectory = ""
        self.formatCheckBoxes = {name: qt.QCheckBox(fileFormat.title) for name, fileFormat in FORMATS.items()}
        layout = qt.QGridLayout(self.ui.formatsFrame)
        layout.setContentsMargins(0, 0, 0, 0)
        for index, checkBox in enumerate(self.formatCheckBoxes.values()):
            layout.addWidget(checkBox, *divmod(index, FORMAT_COLUMN_COUNT))
        wrap = self.line.wrapWithErrorDisplay
        self.ui.caseCodeEdit.connect("textChanged(QString)", wrap(self._storeCaseCode))
        self.ui.exportAllButton.connect("clicked()", wrap(partial(self._chooseDirectory, isSelectionOnly=False)))
        self.ui.exportSelectedButton.connect("clicked()", wrap(partial(self._chooseDirectory, isSelectionOnly=True)))
        review.listeners.append(self._updateWidgets)

    @property
    def formats(self) -> tuple[str, ...]:
        """The names of the ticked formats."""
        return tuple(name for name, checkBox in self.formatCheckBoxes.items() if checkBox.checked)

    def _updateWidgets(self) -> None:
        result = self._review.result
        caseCode = result.caseCode if result else ""
        if self.ui.caseCodeEdit.text != caseCode:
            self.ui.caseCodeEdit.text = caseCode
        self.ui.caseCodeEdit.enabled = bool(result)
        self.ui.exportAllButton.enabled = bool(self._review.structures)
        self.ui.exportSelectedButton.enabled = bool(self._review.selectedIds)

    def _storeCaseCode(self) -> None:
        if self._review.result:
            self._review.result.caseCode = self.ui.caseCodeEdit.text

    def _chooseDirectory(self, *, isSelectionOnly: bool) -> str:
        if not self.formats:
            raise ToothSegError(_("Tick at least one format."))
        chosen = qt.QFileDialog.getExistingDirectory(self.ui.exportSection, _("Export to"), self._lastDirectory)
        self._lastDirectory = chosen or self._lastDirectory
        return self._exportResult(Path(chosen), isSelectionOnly=isSelectionOnly) if chosen else ""

    def _exportResult(self, directory: Path, *, isSelectionOnly: bool) -> str:
        review = self._review
        review.refreshStructures()
        if review.result is None:
            raise ToothSegError(_("There are no teeth to export."))
        node = review.result.node
        caseCode = review.result.caseCode.strip()
        numbers = [review.teeth[toothId].number for toothId in review.selectedIds] if isSelectionOnly else None
        omittedCount = node.GetSegmentation().GetNumberOfSegments() - len(review.structures)
        resultDirectory = ResultDirectory(directory, caseCode)
        try:
            resultDirectory.validate_replacement(self.formats)
        except OverwriteError as error:
            overwrite = True
            question = _(
                "This export would replace files that were edited, hold corrections or are not from ToothSeg. "
                "Their contents would be lost. Replace them?"
            )
            names = [path.name for path in error.paths[:MAX_LISTED_FILE_COUNT]]
            isConfirmed = askConfirmation(question, "\n".join([f"{error.cause}.", *names]))
        else:
            overwrite = False
            earlierCount = len(resultDirectory.list_result_files())
            question = _("The directory has {count} files of an earlier export with this case code. Replace them all?")
            isConfirmed = not earlierCount or askConfirmation(question.format(count=earlierCount))
        if not isConfirmed:
            return _("Nothing was exported.")
        result = self._logic.exportResult(
            node,
            directory,
            formats=self.formats,
            numbers=numbers,
            offsetMm=self.ui.offsetSpinBox.value,
            caseCode=caseCode,
            overwrite=overwrite,
        )
        omitted = _("Segments left out, as empty or unknown to ToothSeg: {count}.").format(count=omittedCount)
        return joinSentences(
            _("Exported to {directory}.").format(directory=directory),
            formatCounts(result.structures),
            omitted if omittedCount else None,
        )
