"""The module's life cycle: the version check, error display, translation, the Segment Editor and the self-test."""

import ast
import logging
import re
import string
from pathlib import Path

import pytest
import slicer
from PySide6 import QtWidgets
from synthetic_case import CENTRES_MM, TEETH_RESULT

from ToothSegLib.anatomy.notation import Notation
from ToothSegLib.panel import self_test
from ToothSegLib.scene.result_node import ResultNode

ROOT = Path(__file__).resolve().parents[2]
SOURCE_PATHS = [
    ROOT / "ToothSeg" / "ToothSeg.py",
    *ROOT.glob("ToothSegLib/scene/*.py"),
    *(path for path in ROOT.glob("ToothSegLib/panel/*.py") if path.name != "self_test.py"),
]


def test_older_slicer_is_told_the_required_version(driver, monkeypatch):
    monkeypatch.setattr(slicer.app, "minorVersion", 10)
    widget = driver.module.ToothSegWidget()
    for method in (widget.setup, widget.enter, widget.exit, widget.cleanup):
        method()
    (label,) = widget.parent.real.findChildren(QtWidgets.QLabel)
    assert label.text() == "ToothSeg needs 3D Slicer 5.12 or later, but this is 5.10."


@pytest.mark.parametrize("control", ["chart", "table", "isolateCheckBox", "alignCheckBox"])
def test_unexpected_error_is_shown_and_logged_without_its_message(small_case, control, monkeypatch, caplog):
    def raise_error(*_):
        raise OSError("/scans/Jane Doe")

    driver = small_case
    for name in ("centreViews", "alignSlices"):
        monkeypatch.setattr(f"ToothSegLib.panel.check_section.{name}", raise_error)
    monkeypatch.setattr(driver.panel.review, "showTeeth", raise_error)
    if control == "chart":
        driver.select_teeth(36)
    elif control == "table":
        driver.ui.toothTable.selectRow(0)
    else:
        driver.click_button(getattr(driver.ui, control))
    assert "OSError: /scans/Jane Doe" in driver.ui.checkMessage.text
    assert "Unexpected OSError at messages.py" in caplog.text
    assert "Jane" not in caplog.text
    caplog.clear()


def test_log_names_no_scan_directory_or_case_code(driver, small_scan_node, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    driver.open_result(None, TEETH_RESULT)
    driver.ui.caseCodeEdit.text = "Doe1970"
    driver.export_result(tmp_path / "Jane")
    driver.export_result(tmp_path / "Jane")
    (tmp_path / "Jane" / "Doe1970_teeth.csv").write_text("edited")
    driver.export_result(tmp_path / "Jane")
    assert len(driver.desktop.questions) == 3
    assert "Replace" in caplog.text
    assert not re.search("Jane|Doe1970|Patient A", caplog.text)


def test_messages_are_translated_with_reordered_placeholders(small_case):
    small_case.desktop.translations = {"{old} is now {new}.": "{new} war {old}."}
    small_case.select_teeth(37)
    small_case.choose_item(small_case.ui.numberComboBox, "38")
    small_case.click_button(small_case.ui.renumberButton)
    assert small_case.ui.correctMessage.text == "38 war 37."


@pytest.mark.parametrize("path", SOURCE_PATHS, ids=lambda path: path.name)
def test_every_sentence_is_one_translatable_literal_with_named_placeholders(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    calls = [(ast.unparse(node.func), node) for node in nodes if isinstance(node, ast.Call)]
    translated = [call.args[0] for name, call in calls if name == "_"]
    for literal in translated:
        assert isinstance(literal, ast.Constant)
        assert literal.value == literal.value.strip()
        assert all(
            field.isidentifier() for _, field, *_ in string.Formatter().parse(literal.value) if field is not None
        )
    docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
    log_messages = [call.args[0] for name, call in calls if name.startswith("logger.")]
    sentences = [
        node
        for node in nodes
        if isinstance(node, ast.Constant) and re.search(r"^[A-Z]\w* \w+.*[.?]$", str(node.value), re.DOTALL)
    ]
    assert [node.value for node in sentences if node not in translated + docstrings + log_messages] == []


def test_editor_shortcuts_work_only_while_the_module_is_entered(small_case):
    driver = small_case
    editor = driver.ui.segmentEditor.real
    driver.select_teeth(36)
    driver.click_button(driver.ui.deleteButton)
    driver.press_key("Ctrl+Z")
    assert 36 in driver.teeth
    editor.setActiveEffectByName("Paint")
    driver.press_key("Esc")
    assert not editor.logic.GetSegmentEditorNode().GetActiveEffectName()
    editor.setActiveEffectByName("Paint")
    driver.widget.exit()
    assert (editor.shortcuts, editor.observes_views) == ({}, False)


def test_editor_has_a_segment_only_when_the_chart_has_one_tooth(small_case):
    driver = small_case
    editor = driver.ui.segmentEditor
    assert (editor.currentSegmentID(), driver.panel.review.selectedIds) == ("", [])
    for numbers, is_paintable in (((36,), True), ((35, 36), False), ((37,), True), ((11,), False)):
        driver.select_teeth(*numbers)
        assert editor.currentSegmentID() == (driver.get_segment_id(numbers[0]) if is_paintable else "")


def test_chart_follows_the_editor(small_case):
    small_case.select_teeth(35)
    small_case.press_key("W")
    assert small_case.panel.review.selectedIds == [small_case.get_segment_id(36)]


def test_result_selected_during_a_batch_reaches_the_editor(small_case, small_scan_node):
    scene = slicer.mrmlScene
    node = ResultNode.createFromResult(small_scan_node, TEETH_RESULT, Notation.FDI).node
    scene.StartState(scene.BatchProcessState)
    small_case.ui.resultSelector.setCurrentNode(node)
    scene.EndState(scene.BatchProcessState)
    small_case.process_events()
    assert small_case.node is node is small_case.ui.segmentEditor.real.logic.GetSegmentationNode()


def run_self_test(driver, monkeypatch):
    monkeypatch.setattr(slicer.util, "getModuleWidget", lambda _: driver.widget)
    test = driver.module.ToothSegTest()
    test.runTest()
    assert "passed" in test.displayed_text


@pytest.mark.parametrize("has_torch", [True, False])
def test_self_test_keeps_the_users_work_and_installs_nothing(small_case, has_torch, monkeypatch):
    driver = small_case
    driver.desktop.is_testing = True
    driver.desktop.package_versions = {} if has_torch else {"torch": None}
    driver.select_teeth(35)
    driver.click_button(driver.ui.deleteButton)
    driver.ui.caseCodeEdit.text = "A7"
    driver.choose_item(driver.ui.modelComboBox, "unetr")
    nodes = slicer.util.getNodesByClass("vtkMRMLDisplayableNode")
    parameters = driver.panel.logic.getParameters()
    run_self_test(driver, monkeypatch)
    assert slicer.util.getNodesByClass("vtkMRMLDisplayableNode") == nodes
    assert driver.panel.logic.getParameters() == parameters
    assert (driver.teeth.keys(), driver.ui.caseCodeEdit.text) == (CENTRES_MM.keys() - {35}, "A7")
    assert driver.node.GetDisplayVisibility()
    assert driver.desktop.python_commands == []


def test_self_test_times_out(driver, monkeypatch):
    monkeypatch.setattr(self_test, "JOB_TIMEOUT_SECONDS", 0)
    with pytest.raises(AssertionError, match="did not respond"):
        run_self_test(driver, monkeypatch)
    assert not driver.panel.runner.isBusy
