"""The choice that appears when a scan's teeth contradict its header."""

from collections.abc import Callable, Sequence

import slicer
from slicer.i18n import tr as _

from ..core.header import DEFAULT_AXES
from ..errors import ToothSegError
from ..scene.coordinates import Node
from ..scene.logic import ToothSegLogic
from ..scene.views import showScan
from .messages import MessageLine, Widget

AXES_TITLES = (_("Correct it, and keep left and right"), _("Correct it, and exchange left and right"))
SPACING_CHOICE = "spacing"


class HeaderRow:
    """Corrects a header, then calls `segmentScan(scanNode, trustHeader)`."""

    def __init__(
        self, ui: Widget, logic: ToothSegLogic, line: MessageLine, segmentScan: Callable[[Node, bool], None]
    ) -> None:
        self.ui = ui
        self._logic = logic
        self._segmentScan = segmentScan
        self._scanNode: Node = None
        self.ui.headerButton.connect("clicked()", line.wrapWithErrorDisplay(self._applyChoice))
        self.hideChoices()

    def hideChoices(self) -> None:
        """Withdraw the offer."""
        self.ui.headerRow.visible = False
        self._scanNode = None

    def showChoices(self, scanNode: Node, axes: Sequence[str]) -> None:
        """Offer the two `axes` of a `HeaderError` or, if there are none, a field for the voxel size."""
        choices = (
            dict(zip(AXES_TITLES, axes, strict=True)) if axes else {_("Enter the true voxel size"): SPACING_CHOICE}
        )
        self.ui.headerComboBox.clear()
        for title, choice in (choices | {_("The scan is right as it is"): DEFAULT_AXES}).items():
            self.ui.headerComboBox.addItem(title, choice)
        self.ui.headerRow.visible = True
        self.ui.spacingEdit.visible = not axes
        self._scanNode = scanNode

    def _applyChoice(self) -> None:
        choice = self.ui.headerComboBox.currentData
        scanNode = self._scanNode
        if not slicer.mrmlScene.IsNodePresent(scanNode):
            raise ToothSegError(_("The scan was deleted meanwhile, so load it again."))
        if choice == SPACING_CHOICE:
            scanNode = self._logic.correctHeader(scanNode, spacing=self._parseSpacing())
        elif choice != DEFAULT_AXES:
            scanNode = self._logic.correctHeader(scanNode, axes=choice)
        self.ui.scanSelector.setCurrentNode(scanNode)
        showScan(scanNode)
        self._segmentScan(scanNode, choice == DEFAULT_AXES)

    def _parseSpacing(self) -> list[float]:
        text = self.ui.spacingEdit.text
        try:
            return [float(word) for word in text.replace(",", ".").split()]
        except ValueError as error:
            message = _("'{text}' is no voxel size, so type it in millimetres, as in 0.3.")
            raise ToothSegError(message.format(text=text)) from error
