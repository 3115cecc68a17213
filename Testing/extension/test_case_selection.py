"""The scan, the result and the case code follow the patient in the slice views."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
from synthetic_case import SCAN, TEETH_RESULT

from ToothSegLib.scene.coordinates import addVolumeNode


def load_scan(name):
    """Add a volume and show it, as Slicer's loaders do."""
    node = addVolumeNode(SCAN, name)
    slicer.util.setSliceViewerLayers(node)
    return node


def get_background(driver):
    return slicer.mrmlScene.GetNodeByID(driver.desktop.slices["Red"].GetSliceCompositeNode().GetBackgroundVolumeID())


@pytest.mark.parametrize("is_entered", [True, False])
def test_new_patient_replaces_scan_result_region_and_case_code(small_case, small_scan_node, is_entered):
    driver = small_case
    first_result = driver.node
    driver.ui.caseCodeEdit.text = "A7"
    driver.ui.regionSelector.setCurrentNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode"))
    if not is_entered:
        driver.widget.exit()
    second_scan = load_scan("Patient B")
    if not is_entered:
        assert first_result.GetDisplayVisibility()
        driver.widget.enter()
    assert driver.ui.scanSelector.currentNode() is second_scan is get_background(driver)
    assert (driver.panel.review.result, driver.ui.regionSelector.currentNode()) == (None, None)
    assert (driver.ui.caseCodeEdit.text, first_result.GetDisplayVisibility()) == ("", 0)

    driver.open_result(second_scan, TEETH_RESULT)
    assert driver.ui.caseCodeEdit.text == ""
    slicer.util.setSliceViewerLayers(small_scan_node)
    assert (driver.node, driver.ui.caseCodeEdit.text, first_result.GetDisplayVisibility()) == (first_result, "A7", 1)


def test_segment_uses_and_names_the_scan_on_screen(small_case):
    gradient = np.indices((30, 30, 30))[0].astype(np.int16)
    slicer.util.setSliceViewerLayers(slicer.util.addVolumeFromArray(gradient, name="Patient B"))
    small_case.click_button(small_case.ui.segmentButton)
    small_case.wait_until()
    assert small_case.ui.runMessage.text == "No teeth were found in Patient B."


def test_export_message_does_not_outlive_its_result(small_case, tmp_path):
    small_case.export_result(tmp_path)
    assert small_case.ui.exportMessage.text.startswith("Exported")
    load_scan("Patient B")
    assert small_case.ui.exportMessage.text == ""


def test_choosing_a_scan_shows_it(small_case):
    second_scan = addVolumeNode(SCAN, "Patient B")
    small_case.ui.scanSelector.activate_node(second_scan)
    assert (get_background(small_case), small_case.panel.review.result) == (second_scan, None)


def test_change_in_one_view_is_followed(small_case):
    second_scan = addVolumeNode(SCAN, "Patient B")
    small_case.desktop.slices["Yellow"].GetSliceCompositeNode().SetBackgroundVolumeID(second_scan.GetID())
    assert small_case.ui.scanSelector.currentNode() is second_scan


def test_header_offer_is_withdrawn_for_a_new_patient(driver, small_scan_node):
    driver.panel.run.headerRow.showChoices(small_scan_node, ("RPI", "LPI"))
    load_scan("Patient B")
    assert not driver.ui.headerRow.visible


def test_result_shows_its_scan(small_case, small_scan_node):
    node = small_case.node
    load_scan("Patient B")
    small_case.ui.resultSelector.setCurrentNode(node)
    assert get_background(small_case) is small_scan_node is small_case.ui.scanSelector.currentNode()
    assert not small_case.desktop.questions


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_result_without_scan_asks_before_using_the_chosen_one(driver, small_scan_node, is_confirmed):
    driver.desktop.confirm_result = is_confirmed
    driver.open_result(None, TEETH_RESULT)
    assert len(driver.desktop.questions) == 1
    assert driver.panel.review.result.scanNode is (small_scan_node if is_confirmed else None)


def test_case_code_does_not_outlive_its_scene(small_case):
    small_case.ui.caseCodeEdit.text = "A7"
    slicer.mrmlScene.Clear()
    assert small_case.ui.caseCodeEdit.text == ""


def test_saved_scene_restores_settings(small_case, small_scan_node, tmp_path):
    driver = small_case
    ui = driver.ui
    first_result = driver.node
    first_result.SetName("First")
    driver.open_result(small_scan_node, replace(TEETH_RESULT, structures=TEETH_RESULT.teeth[:1]))
    ui.resultSelector.setCurrentNode(first_result)
    ui.regionSelector.setCurrentNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "Molars"))
    driver.choose_item(ui.modelComboBox, "unetr")
    driver.choose_item(ui.deviceComboBox, "CPU")
    driver.click_button(driver.panel.export.formatCheckBoxes["ply"])
    ui.offsetSpinBox.value = 0.3
    ui.caseCodeEdit.text = "A7"
    formats = driver.panel.export.formats
    driver.reload_scene(tmp_path / "case.mrb")
    selectors = (ui.scanSelector, ui.regionSelector, ui.resultSelector)
    assert [selector.currentNode().GetName() for selector in selectors] == ["Patient A", "Molars", "First"]
    assert (ui.modelComboBox.currentData, ui.deviceComboBox.currentData) == ("unetr", "cpu")
    assert (driver.panel.export.formats, ui.offsetSpinBox.value, ui.caseCodeEdit.text) == (formats, 0.3, "A7")
    slicer.mrmlScene.Clear()
    driver.process_events()
    assert (ui.modelComboBox.currentData, ui.offsetSpinBox.value) == ("cascade", 0)
    assert "ply" not in driver.panel.export.formats


def test_script_changes_the_panel_through_the_parameter_node(driver):
    logic = driver.module.ToothSegLogic()
    logic.setParameters(replace(logic.getParameters(), model="toothnet", formats=("obj",)))
    assert (driver.ui.modelComboBox.currentData, driver.panel.export.formats) == ("toothnet", ("obj",))


def test_teeth_of_a_deleted_scan_are_closed_when_another_scan_is_shown(small_case):
    node = small_case.node
    slicer.mrmlScene.RemoveNode(small_case.panel.review.result.scanNode)
    load_scan("Patient B")
    small_case.process_events()
    assert (small_case.panel.review.result, node.GetDisplayVisibility()) == (None, 0)
