"""The result under review and the selection in it, which the panel's sections have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import slicer
from slicer.i18n import tr as _

from ..anatomy.notation import Notation
from ..errors import ToothSegError
from ..results.renumbering import Teeth
from ..results.review import ReviewReason, get_review_reason
from .coordinates import Node
from .layers import Structures, eraseOverwrittenVoxels, filterTeeth, getParentIds, replaceTeeth
from .result_node import ResultNode

CHANGE_EVENTS = (
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
)


class Review:
    """The open result, its structures and the selected teeth.

    Args:
        saveUndoState: The Segment Editor's method, so that corrections and painting have one history.
        scheduleRefresh: Called, often repeatedly, when the node has changed and `refreshStructures` is due.

    Attributes:
        listeners: Called after every change of the structures or the selection.
        selectedGap: A free number selected in the chart, for the next tooth that is added.
        isWriting: Whether a correction is being written, during which the node is inconsistent.
    """

    def __init__(self, saveUndoState: Callable[[], None], scheduleRefresh: Callable[[], None]) -> None:
        self._saveUndoState = saveUndoState
        self._scheduleRefresh = scheduleRefresh
        self._observerTags: list[int] = []
        self.listeners: list[Callable[[], None]] = []
        self.result: ResultNode | None = None
        self.structures: Structures = {}
        self.teeth: Teeth = {}
        self.selectedIds: list[str] = []
        self.selectedGap: int | None = None
        self.notation = Notation.FDI
        self.isWriting = False

    def openNode(self, node: Node) -> None:
        """Review a segmentation node, or nothing if `node` is None."""
        if self.result:
            for tag in self._observerTags:
                self.result.node.RemoveObserver(tag)
        self.result = node and ResultNode(node)
        self.structures = {}
        self.selectedIds = []
        self.selectedGap = None
        self._observerTags = [
            node.AddObserver(event, lambda *_event: self._scheduleRefresh()) for event in CHANGE_EVENTS if node
        ]
        self.refreshStructures()

    def refreshStructures(self) -> None:
        """Read the node, after applying the rules of `layers` to any edit made outside `applyCorrection`."""
        previous = self.structures
        self.structures = {}
        try:
            if self.result:
                self._reconcileEdits(self.result, previous)
                self.structures = self.result.readStructures()
                self.notation = self.result.notation if self.structures else self.notation
        finally:
            self.teeth = filterTeeth(self.structures)
            self.selectTeeth([toothId for toothId in self.selectedIds if toothId in self.teeth], self.selectedGap)

    def selectTeeth(self, toothIds: Iterable[str], gap: int | None = None) -> None:
        """Select teeth by segment ID, or a free number."""
        self.selectedIds = list(toothIds)
        self.selectedGap = gap
        for listener in self.listeners:
            listener()

    def applyCorrection(self, correction: Callable[[Teeth], Teeth]) -> None:
        """Apply a correction of the teeth as one undo step. A correction that raises changes nothing."""
        if self.result is None:
            raise ToothSegError(_("There are no teeth to correct, so segment a scan first."))
        self._reconcileEdits(self.result, self.structures)
        self.structures = self.result.readStructures()
        teeth = correction(filterTeeth(self.structures))
        self._saveUndoState()
        self._writeTeeth(self.result, self.structures, self.structures, teeth)
        self.structures = {}
        self.refreshStructures()

    def setNotation(self, notation: Notation) -> None:
        """Rename the open result's segments, and use `notation` for later results."""
        self.notation = notation
        if self.structures:
            self.applyCorrection(lambda teeth: teeth)
        self.selectTeeth(self.selectedIds, self.selectedGap)

    def showTeeth(self, visibleIds: Iterable[str]) -> None:
        """Show these teeth and their pulps, and hide the remaining teeth and pulps."""
        if self.result is None:
            return
        visibleIds = set(visibleIds)
        toothIdBySegment = {toothId: toothId for toothId in self.teeth} | getParentIds(self.structures)
        display = self.result.node.GetDisplayNode()
        with slicer.util.NodeModify(display):
            for segmentId, toothId in toothIdBySegment.items():
                display.SetSegmentVisibility(segmentId, toothId in visibleIds)

    def getReviewReasons(self) -> dict[str, ReviewReason]:
        """Return the reason of every flagged tooth, by segment ID."""
        countByNumber = Counter(tooth.number for tooth in self.teeth.values())
        reasons = {
            toothId: ReviewReason.DUPLICATE_NUMBER
            if countByNumber[tooth.number] > 1
            else get_review_reason(tooth, (member.number for member in self.teeth.values()))
            for toothId, tooth in self.teeth.items()
        }
        return {toothId: reason for toothId, reason in reasons.items() if reason}

    def findNextFlagged(self) -> str | None:
        """Return the segment ID of the first flagged tooth after the selection, wrapping around."""
        toothIds = list(self.teeth)
        reasons = self.getReviewReasons()
        start = toothIds.index(self.selectedIds[0]) + 1 if self.selectedIds else 0
        return next((toothId for toothId in toothIds[start:] + toothIds[:start] if toothId in reasons), None)

    def _reconcileEdits(self, result: ResultNode, previous: Structures) -> None:
        """Extend a brush stroke, or a renumbering in Slicer's terminology picker, within its undo step."""
        with self._markWriting():
            for segmentId, mask in eraseOverwrittenVoxels(previous, result.readStructures()).items():
                result.setMask(segmentId, mask)
        current = result.readStructures()
        # An undo renumbers a tooth and its pulp together. The picker renumbers the tooth alone.
        renumbered = {
            toothId: replace(current[toothId], number=previous[toothId].number)
            for pulpId, toothId in getParentIds(previous).items()
            if {pulpId, toothId} <= current.keys()
            and current[toothId].number != previous[toothId].number
            and current[pulpId].number == previous[pulpId].number
        }
        if renumbered:
            self._writeTeeth(result, current, {**current, **renumbered}, filterTeeth(current))

    def _writeTeeth(self, result: ResultNode, stored: Structures, uncorrected: Structures, teeth: Teeth) -> None:
        corrected, unlabelledIds = replaceTeeth(uncorrected, teeth)
        with self._markWriting():
            for pulpId in unlabelledIds:
                result.detachSegment(pulpId, _("Pulp of an unnumbered tooth"))
            attached = {segmentId: stored[segmentId] for segmentId in stored.keys() - unlabelledIds}
            result.writeStructures(attached, corrected, self.notation)

    @contextmanager
    def _markWriting(self) -> Iterator[None]:
        self.isWriting = True
        try:
            yield
        finally:
            self.isWriting = False
