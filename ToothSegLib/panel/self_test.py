"""The check to run in the desktop application, with the real widgets, launcher and packages.

It adds a scan and a result, and removes them again. The user's nodes and settings are left as they were.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import slicer
import vtk

from ..anatomy.notation import Notation
from ..core.volume import Grid, Volume
from ..io.model_manifest import DEFAULT_MODEL
from ..results.masks import MAX_OCCUPANCY
from ..results.result import Result
from ..results.structure import Tooth
from ..scene.coordinates import Node, addVolumeNode
from ..scene.packages import listMissingRequirements
from ..scene.result_node import ResultNode
from ..scene.views import getBackgroundScans
from .panel import Panel

MIN_DEMO_TOOTH_COUNT = 30
JOB_TIMEOUT_SECONDS = 300
POLL_INTERVAL_SECONDS = 0.02
# Two cubes that replace the demo's teeth on a build machine: their LPS centres, side and scan.
SYNTHETIC_CENTRES_MM = {11: (-5, 0, 0), 21: (5, 0, 0)}
SYNTHETIC_TOOTH_SHAPE = (6, 6, 6)
SYNTHETIC_SCAN_SHAPE = (32, 32, 32)


def runSelfTest(panel: Panel) -> None:
    """Segment the demo, correct it and export it, or raise `AssertionError`.

    In Slicer's testing mode without PyTorch, synthetic teeth are used and nothing is installed.
    """
    _assertTrue(not panel.runner.isBusy, "A job is running, so wait for it before the self-test.")
    parameters = panel.logic.getParameters()
    backgroundScans = getBackgroundScans()
    visibilities = {result.node: result.node.GetDisplayVisibility() for result in ResultNode.listResults()}
    addedNodes: list[Node] = []
    try:
        panel.run.selectModel(DEFAULT_MODEL)
        if slicer.app.testingEnabled() and listMissingRequirements(DEFAULT_MODEL):
            _openSyntheticResult(panel, addedNodes)
        else:
            _segmentDemo(panel, addedNodes)
        _checkCorrections(panel, addedNodes[-1])
        _checkExport(panel, addedNodes[-1])
    finally:
        panel.runner.cancelJob()
        panel.ui.resultSelector.setCurrentNode(None)
        for node in reversed(addedNodes):
            for displayNode in [node.GetNthDisplayNode(index) for index in range(node.GetNumberOfDisplayNodes())]:
                slicer.mrmlScene.RemoveNode(displayNode)
            slicer.mrmlScene.RemoveNode(node)
        for view, scanNode in backgroundScans.items():
            view.SetBackgroundVolumeID(scanNode.GetID())
        panel.logic.setParameters(parameters)
        for node, isVisible in visibilities.items():
            node.SetDisplayVisibility(isVisible)
        panel.run.line.setMessage("")


def _segmentDemo(panel: Panel, addedNodes: list[Node]) -> None:
    steps = ((panel.ui.demoButton, panel.ui.scanSelector), (panel.ui.segmentButton, panel.ui.resultSelector))
    for button, selector in steps:
        existingNodes = set(slicer.util.getNodesByClass("vtkMRMLDisplayableNode"))
        button.click()
        _waitForJob(panel)
        node = selector.currentNode()
        _assertTrue(node is not None and node not in existingNodes, f"The job failed: {panel.ui.runMessage.text}")
        addedNodes.append(node)
    toothCount = len(panel.review.teeth)
    _assertTrue(
        toothCount >= MIN_DEMO_TOOTH_COUNT, f"Found {toothCount} teeth, expected {MIN_DEMO_TOOTH_COUNT} or more."
    )


def _waitForJob(panel: Panel) -> None:
    deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
    while panel.runner.isBusy:
        if panel.runner.isInstalling:
            deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
        _assertTrue(time.monotonic() < deadline, f"The worker did not respond within {JOB_TIMEOUT_SECONDS} s.")
        slicer.app.processEvents()
        time.sleep(POLL_INTERVAL_SECONDS)


def _openSyntheticResult(panel: Panel, addedNodes: list[Node]) -> None:
    grid = Grid.from_centre((0, 0, 0), SYNTHETIC_SCAN_SHAPE, 1)
    addedNodes.append(addVolumeNode(Volume(np.zeros(grid.shape, np.int16), grid.affine), "ToothSeg self-test"))
    voxels = np.pad(np.full(SYNTHETIC_TOOTH_SHAPE, MAX_OCCUPANCY, np.uint8), 1)
    teeth = tuple(
        Tooth(number, Volume(voxels, Grid.from_centre(centreMm, voxels.shape, 1).affine))
        for number, centreMm in SYNTHETIC_CENTRES_MM.items()
    )
    addedNodes.append(
        ResultNode.createFromResult(addedNodes[0], Result(teeth, grid, "synthetic", "cpu"), Notation.FDI).node
    )
    panel.ui.resultSelector.setCurrentNode(addedNodes[-1])


def _checkCorrections(panel: Panel, resultNode: Node) -> None:
    review = panel.review
    _assertTrue(review.result is not None and review.result.node is resultNode, "The result did not open.")
    toothCount = len(review.teeth)
    panel.check.chart.buttons[11].click()
    _assertTrue([panel.ui.segmentEditor.currentSegmentID()] == review.selectedIds, "The editor ignored the chart.")
    panel.ui.deleteButton.click()
    _assertTrue(len(review.teeth) == toothCount - 1, "Delete did not remove one tooth.")
    panel.ui.undoButton.click()
    _assertTrue(len(review.teeth) == toothCount, "Undo did not restore the deleted tooth.")


def _checkExport(panel: Panel, resultNode: Node) -> None:
    with tempfile.TemporaryDirectory() as directory:
        panel.logic.exportResult(resultNode, directory)
        rightX, leftX = (_readStlCentre(Path(directory, "stl", name))[0] for name in ("11.stl", "21.stl"))
    _assertTrue(rightX < leftX, "Tooth 11 is not on the patient's right of tooth 21.")


def _readStlCentre(path: Path) -> tuple[float, float, float]:
    reader = vtk.vtkSTLReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput().GetCenter()


def _assertTrue(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
