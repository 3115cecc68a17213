"""`ToothSegLogic`, and opening and exporting results through it."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer
from synthetic_case import CENTRES_MM, SCAN, TEETH_RESULT

from ToothSegLib.core.header import apply_axes
from ToothSegLib.core.volume import Grid, Volume, create_affine
from ToothSegLib.errors import OverwriteError, ToothSegError
from ToothSegLib.export.context import ExportContext
from ToothSegLib.export.exporter import export_result
from ToothSegLib.export.result_directory import ResultDirectory
from ToothSegLib.io.images import write_volume
from ToothSegLib.io.result_reader import read_result
from ToothSegLib.results.structure import Tooth
from ToothSegLib.scene.coordinates import addVolumeNode, getScanVolume

GUIDE_PATH = Path(__file__).resolve().parents[2] / "docs" / "slicer-guide.md"


def write_result(result, directory):
    export_result(ExportContext(result), ResultDirectory(directory), ("nifti", "seg.nrrd"))


def test_guide_example_corrects_segments_exports_and_reopens(driver, demo, tmp_path, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", GUIDE_PATH.read_text(encoding="utf-8"), re.DOTALL)
    addVolumeNode(apply_axes(demo[0], "RPI"), "Scan")
    monkeypatch.chdir(tmp_path)
    variables = {"slicer": slicer}
    exec(example, variables)
    assert len(capsys.readouterr().out.splitlines()) == 32
    assert sorted(path.name for path in tmp_path.glob("teeth/stl/*")) == ["A17_36+0.2mm.stl", "A17_37+0.2mm.stl"]
    assert [tooth.number for tooth in variables["logic"].getResult(variables["reopenedNode"]).teeth] == [36, 37]
    assert not driver.desktop.questions


def test_header_correction_makes_a_copy(driver, small_scan_node):
    corrected = driver.panel.logic.correctHeader(small_scan_node, spacing=(0.2, 0.3, 0.4))
    assert np.allclose(getScanVolume(corrected).grid.spacing_mm, (0.4, 0.3, 0.2))
    assert np.allclose(getScanVolume(small_scan_node).affine, SCAN.affine)


@pytest.mark.parametrize("name", ["", "report.json", "teeth.seg.nrrd", "labels.nii.gz"])
def test_panel_opens_every_kind_of_result(driver, small_scan_node, name, tmp_path):
    write_result(TEETH_RESULT, tmp_path)
    driver.desktop.dialog_path = tmp_path / name
    driver.click_button(driver.ui.openFileButton if name else driver.ui.openDirectoryButton)
    assert np.allclose([tooth.centre_mm for tooth in driver.teeth.values()], list(CENTRES_MM.values()), atol=0.3)
    assert (list(driver.teeth), driver.panel.review.result.scanNode) == (list(CENTRES_MM), small_scan_node)
    assert len(driver.desktop.questions) == 1


@pytest.mark.parametrize("soft_teeth", [(), TEETH_RESULT.teeth])
@pytest.mark.parametrize("voxel_mm", [0.25, 0.5])
def test_binary_mask_keeps_its_volume_when_opened_and_exported(driver, voxel_mm, soft_teeth, tmp_path):
    # The boundaries of these voxels pass through the voxel centres of the 0.25 mm grid.
    grid = Grid.from_centre((13, 0, 0), (32, 32, 32), voxel_mm)
    is_inside = np.linalg.norm(np.indices(grid.shape) - 15.5, axis=0) * voxel_mm < 3
    sphere = Tooth(38, Volume(is_inside * np.uint8(255), grid.affine))
    write_result(replace(TEETH_RESULT, structures=(*soft_teeth, sphere)), tmp_path / "source")
    node = driver.panel.logic.openResult(tmp_path / "source")
    exported = driver.panel.logic.exportResult(node, tmp_path / "out", formats=["seg.nrrd"])
    reopened = read_result((tmp_path / "out/teeth.seg.nrrd").rename(tmp_path / "copy.seg.nrrd"))
    assert [exported[38].volume_mm3, reopened[38].volume_mm3] == pytest.approx([sphere.volume_mm3] * 2, rel=0.015)


def test_opened_tooth_keeps_a_second_component(driver, tmp_path):
    tooth = TEETH_RESULT[36]
    voxels = np.concatenate([tooth.mask.voxels] * 2)
    write_result(replace(TEETH_RESULT, structures=(Tooth(36, Volume(voxels, tooth.mask.affine)),)), tmp_path)
    opened = driver.panel.logic.getResult(driver.panel.logic.openResult(tmp_path))
    assert opened[36].volume_mm3 == pytest.approx(2 * tooth.volume_mm3, rel=0.1)


def test_panel_names_the_values_that_it_does_not_open(driver, small_scan_node, tmp_path):
    labels = np.zeros(SCAN.grid.shape, np.uint8)
    labels[5:9, 5:9, 5:9] = 3
    labels[15:19, 5:9, 5:9] = 36
    write_volume(Volume(labels, SCAN.affine), tmp_path / "foreign.nii.gz")
    driver.desktop.dialog_path = tmp_path / "foreign.nii.gz"
    driver.click_button(driver.ui.openFileButton)
    assert (len(driver.panel.review.structures), "left out: 3." in driver.ui.checkMessage.text) == (1, True)


def test_unreadable_result_leaves_the_open_one(small_case, tmp_path):
    node = small_case.node
    small_case.desktop.dialog_path = tmp_path
    small_case.click_button(small_case.ui.openDirectoryButton)
    assert small_case.ui.checkMessage.styleSheet
    assert slicer.util.getNodesByClass("vtkMRMLSegmentationNode") == [node]


def test_result_of_another_scan_is_refused(driver, tmp_path):
    write_result(TEETH_RESULT, tmp_path)
    distant_scan = addVolumeNode(SCAN.apply_transform(create_affine(np.eye(3), 200)), "Patient B")
    with pytest.raises(ToothSegError, match="another scan"):
        driver.panel.logic.openResult(tmp_path, distant_scan)


def test_result_with_a_corrected_header_opens_on_a_corrected_copy(driver, tmp_path):
    stored_scan = apply_axes(SCAN, "RPI")
    write_result(replace(TEETH_RESULT, stored_affine=stored_scan.affine), tmp_path)
    node = driver.panel.logic.openResult(tmp_path, addVolumeNode(stored_scan, "Stored"))
    result = driver.panel.logic.getResult(node)
    assert np.allclose(result.grid.affine, SCAN.affine)
    assert np.allclose(result[37].centre_mm, CENTRES_MM[37], atol=0.1)


def test_version_digest_and_note_survive_saving_and_reach_the_report(small_case, tmp_path):
    small_case.reload_scene(tmp_path / "case.mrb")
    small_case.export_result(tmp_path / "out")
    exported = read_result(tmp_path / "out")
    for field in ("model", "device", "version", "model_digest", "note", "edited"):
        assert getattr(exported, field) == getattr(TEETH_RESULT, field)
    assert json.loads((tmp_path / "out" / "report.json").read_bytes())["note"] == TEETH_RESULT.note


def test_result_is_edited_until_the_edit_is_undone(small_case):
    driver = small_case
    driver.select_teeth(36)
    driver.paint_sphere(CENTRES_MM[36], 1, erase=True)
    assert driver.panel.logic.getResult(driver.node).edited
    driver.click_button(driver.ui.undoButton)
    assert not driver.panel.logic.getResult(driver.node).edited


def test_edited_file_is_replaced_only_on_request(small_case, tmp_path):
    driver = small_case
    driver.export_result(tmp_path)
    table_path = tmp_path / "teeth.csv"
    table_path.write_text("edited")
    with pytest.raises(OverwriteError):
        driver.panel.logic.exportResult(driver.node, tmp_path)
    driver.desktop.confirm_result = False
    driver.export_result(tmp_path)
    assert "would be lost" in driver.desktop.questions[-1]
    assert (table_path.read_text(), driver.ui.exportMessage.text) == ("edited", "Nothing was exported.")
    driver.desktop.confirm_result = True
    driver.export_result(tmp_path)
    assert table_path.read_text().startswith("number,")
