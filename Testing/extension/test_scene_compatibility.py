"""Scenes that earlier releases saved, and the names that a scene stores.

`data/scene-0.3.0.mrb` was saved by release 0.3.0. It has a synthetic scan and four spheres as teeth.
"""

from pathlib import Path

import numpy as np
import pytest
import slicer
import vtk

SCENE_PATH = Path(__file__).parent / "data" / "scene-0.3.0.mrb"
TOOTH_11_TAGS = {
    "ToothSeg.Format": "1",
    "ToothSeg.FDI": "11",
    "ToothSeg.Confidence": "0.9",
    "ToothSeg.Cut": "0",
    "ToothSeg.Outline": "clear",
    "ToothSeg.Checked": "1",
    "ToothSeg.Notation": "Palmer",
    "TerminologyEntry": (
        "Segmentation category and type - ToothSeg~SCT^123037004^Anatomical Structure"
        "~SCT^422653006^Upper right central incisor~^^~Anatomic codes - DICOM master list~^^~^^"
    ),
}


@pytest.fixture
def old_scene(driver):
    assert slicer.mrmlScene.ReadFromMRB(str(SCENE_PATH), True)
    driver.process_events()
    return driver


def read_tags(segment, names):
    values = {name: vtk.reference("") for name in names}
    return {name: str(value) for name, value in values.items() if segment.GetTag(name, value)}


def test_scene_of_0_3_0_opens_completely(old_scene):
    driver = old_scene
    assert {
        number: (tooth.confidence, tooth.cut, tooth.checked, tooth.boundary_quality.value, round(tooth.volume_mm3, 2))
        for number, tooth in driver.teeth.items()
    } == {
        11: (0.9, False, True, "clear", 65.19),
        21: (0.5, True, False, "hazy", 65.19),
        91: (1, False, False, "metal", 32.75),
        201: (1, False, False, "clear", 32.75),
    }
    assert np.allclose([tooth.centre_mm[0] for tooth in driver.teeth.values()], (-9, -3, 3, 9), atol=0.02)
    assert (driver.ui.notationComboBox.currentText, driver.ui.scanSelector.currentNode().GetName()) == (
        "Palmer",
        "Simulated",
    )
    result = driver.panel.logic.getResult(driver.node)
    assert (result.model, result.device, result.version, result.model_digest) == ("cascade", "cpu", None, None)
    assert not driver.desktop.questions


def test_scene_of_0_3_0_is_corrected_and_exported(old_scene, tmp_path):
    old_scene.select_teeth(21)
    old_scene.click_button(old_scene.ui.deleteButton)
    old_scene.export_result(tmp_path)
    assert sorted(path.name for path in tmp_path.glob("stl/*")) == ["11.stl", "201.stl", "91.stl"]


def test_scene_of_0_3_0_added_to_another_patient_takes_over(small_case):
    assert slicer.mrmlScene.ReadFromMRB(str(SCENE_PATH), False)
    small_case.process_events()
    assert (list(small_case.teeth), small_case.ui.scanSelector.currentNode().GetName()) == (
        [11, 21, 91, 201],
        "Simulated",
    )


def test_scene_of_0_3_0_does_not_restore_its_overwrite_mode(old_scene):
    editor_node = old_scene.ui.segmentEditor.real.logic.GetSegmentEditorNode()
    assert editor_node.GetOverwriteMode() == editor_node.OverwriteNone


def test_new_result_stores_the_tags_of_0_3_0(old_scene):
    driver = old_scene
    assert read_tags(driver.get_segment(11), TOOTH_11_TAGS) == TOOTH_11_TAGS
    driver.open_result(driver.panel.review.result.scanNode, driver.panel.logic.getResult(driver.node))
    assert read_tags(driver.get_segment(11), TOOTH_11_TAGS) == TOOTH_11_TAGS


def test_stored_attribute_and_parameter_names(small_case):
    small_case.ui.caseCodeEdit.text = "A7"
    names = ("CaseCode", "Device", "Model", "ModelDigest", "Note", "UneditedChecksum", "Version")
    assert sorted(small_case.node.GetAttributeNames()) == [f"ToothSeg.{name}" for name in names]
    parameter_node = slicer.mrmlScene.GetSingletonNode("ToothSeg", "vtkMRMLScriptedModuleNode")
    assert parameter_node.GetParameterNames() == ("Device", "Formats", "Model", "OffsetMm")
    assert parameter_node.GetNodeReference("Result") is small_case.node
    assert parameter_node.GetNodeReference("Scan") is small_case.panel.review.result.scanNode
