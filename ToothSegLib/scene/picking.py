"""Picking one point in a view."""

import numpy as np
import slicer
from slicer.i18n import tr as _

from ..core.volume import Array
from .coordinates import flipRasLps


class PointPicker:
    """Puts Slicer in place mode with a temporary point list."""

    def __init__(self) -> None:
        self._node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", _("Missed tooth"))
        self._node.SetSaveWithScene(False)
        self._node.CreateDefaultDisplayNodes()
        self._interaction = slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
        selection = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
        selection.SetReferenceActivePlaceNodeClassName(self._node.GetClassName())
        selection.SetActivePlaceNodeID(self._node.GetID())
        self._interaction.SwitchToSinglePlaceMode()

    @property
    def pointMm(self) -> Array | None:
        """The picked point in LPS, once there is one."""
        if not self._node.GetNumberOfDefinedControlPoints():
            return None
        return flipRasLps(np.array(self._node.GetNthControlPointPositionWorld(0)))

    @property
    def isPending(self) -> bool:
        """Whether the user has neither clicked nor left place mode."""
        isPlacing = self._interaction.GetCurrentInteractionMode() == self._interaction.Place
        return isPlacing and slicer.mrmlScene.IsNodePresent(self._node) > 0 and self.pointMm is None

    def close(self) -> None:
        """Leave place mode and remove the point list."""
        self._interaction.SwitchToViewTransformMode()
        if slicer.mrmlScene.IsNodePresent(self._node):
            slicer.mrmlScene.RemoveNode(self._node)
