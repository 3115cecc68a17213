"""Drives the panel with clicks, for the tests, the benchmark and the guide's screenshots."""

import importlib.util
import sys
import time
from pathlib import Path

import numpy as np
import slicer
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from .desktop import get_desktop
from .python_qt import slot_errors

MODULE_PATH = Path(__file__).parents[2] / "ToothSeg" / "ToothSeg.py"
TIMEOUT_SECONDS = 300
POLL_INTERVAL_SECONDS = 0.005


class PanelDriver:
    """Loads the module as Slicer does, and enters it."""

    def __init__(self):
        self.desktop = get_desktop()
        spec = importlib.util.spec_from_file_location("ToothSeg", MODULE_PATH)
        self.module = importlib.util.module_from_spec(spec)
        sys.modules["ToothSeg"] = self.module
        spec.loader.exec_module(self.module)
        self.widget = self.module.ToothSegWidget()
        self.widget.setup()
        self.widget.parent.show()
        self.widget.enter()
        self.panel = self.widget.panel
        self.ui = self.panel.ui

    @property
    def teeth(self):
        """The open result's teeth, by number."""
        return {tooth.number: tooth for tooth in self.panel.review.teeth.values()}

    @property
    def structures(self):
        """The open result's structures, by label."""
        return {structure.number: structure for structure in self.panel.review.structures.values()}

    @property
    def node(self):
        """The open result's segmentation node."""
        return self.panel.review.result.node

    def get_segment_id(self, number):
        structures = self.panel.review.structures
        return next(segment_id for segment_id, structure in structures.items() if structure.number == number)

    def get_segment(self, number):
        return self.node.GetSegmentation().GetSegment(self.get_segment_id(number))

    def click_button(self, button, modifier=Qt.NoModifier):
        assert button.enabled
        QTest.mouseClick(button.real, Qt.LeftButton, modifier)
        self._raise_slot_errors()

    def select_teeth(self, *numbers):
        """Click teeth in the chart, with Ctrl after the first."""
        for index, number in enumerate(numbers):
            self.click_button(self.panel.check.chart.buttons[number], Qt.ControlModifier if index else Qt.NoModifier)

    def choose_item(self, combo_box, prefix):
        """Activate the first item whose text starts with `prefix`."""
        texts = map(combo_box.itemText, range(combo_box.count))
        combo_box.currentIndex = next(index for index, text in enumerate(texts) if text.startswith(prefix))
        combo_box.real.activated.emit(combo_box.currentIndex)
        self._raise_slot_errors()

    def press_key(self, key_sequence):
        """Trigger the Segment Editor's shortcut, if it is installed."""
        if action := self.ui.segmentEditor.real.shortcuts.get(key_sequence):
            action()
        self.process_events()

    def process_events(self):
        self.desktop.application.processEvents()
        self._raise_slot_errors()

    def wait_until(self, until=None):
        """Process events until `until()` holds or, by default, until the job ends."""
        until = until or (lambda: not self.panel.runner.isBusy)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not until():
            assert time.monotonic() < deadline
            time.sleep(POLL_INTERVAL_SECONDS)
            self.process_events()

    def segment_scan(self, scan_node):
        self.ui.scanSelector.activate_node(scan_node)
        self.click_button(self.ui.segmentButton)
        self.wait_until()

    def open_result(self, scan_node, result):
        """Add a ready-made result to the scene, select it, and return its node."""
        from ToothSegLib.scene.result_node import ResultNode

        node = ResultNode.createFromResult(scan_node, result, self.panel.review.notation).node
        self.ui.resultSelector.setCurrentNode(node)
        self.process_events()
        return node

    def add_tooth_by_click(self, point_lps):
        self.click_button(self.ui.addButton)
        selection = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
        point_list = slicer.mrmlScene.GetNodeByID(selection.GetActivePlaceNodeID())
        point_list.AddControlPointWorld(*(point_lps * (-1, -1, 1)))
        self.wait_until(lambda: not slicer.mrmlScene.IsNodePresent(point_list))
        self.wait_until()

    def paint_sphere(self, centre_lps, radius_mm, erase=False):
        """Apply one brush stroke to the editor's current segment, through the logic that Slicer's effects use."""
        from ToothSegLib.scene.coordinates import getLinearToLps
        from ToothSegLib.scene.labelmaps import getLabelmapVolume

        editor = self.ui.segmentEditor.real.logic
        editor.SaveStateForUndo()
        editor.ResetModifierLabelmapToDefault()
        modifier = getLabelmapVolume(editor.GetModifierLabelmap()).apply_transform(getLinearToLps(self.node))
        brush = modifier.crop_to_box(modifier.grid.get_bounding_box([centre_lps], radius_mm / modifier.grid.spacing_mm))
        points = brush.grid.map_index_to_lps(np.moveaxis(np.indices(brush.voxels.shape), 0, -1))
        brush.voxels[...] = np.linalg.norm(points - centre_lps, axis=-1) < radius_mm
        mode = editor.ModificationModeRemove if erase else editor.ModificationModeAdd
        editor.ModifySegmentByLabelmap(
            self.node, editor.GetCurrentSegmentID(), editor.GetModifierLabelmap(), mode, False, False
        )
        self.process_events()

    def export_result(self, directory, button=None):
        self.desktop.dialog_path = directory
        self.click_button(button or self.ui.exportAllButton)

    def reload_scene(self, path):
        """Save the scene as an .mrb, close it and load it."""
        assert slicer.mrmlScene.WriteToMRB(str(path))
        slicer.mrmlScene.Clear()
        self.process_events()
        assert not self.structures
        assert slicer.mrmlScene.ReadFromMRB(str(path), True)
        self.process_events()

    def _raise_slot_errors(self):
        if slot_errors:
            raise slot_errors.pop()
