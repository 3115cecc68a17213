"""The clinician's complete workflow, by clicks, on Slicer's real scene and with the real worker and weights."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from meshes import is_closed_genus_zero, read_stls

from ToothSegLib.anatomy.fdi import PERMANENT, mirror_label


def get_centres(driver):
    return {number: tooth.centre_mm.round(3).tolist() for number, tooth in driver.teeth.items()}


def test_segment_correct_paint_save_reopen_and_export(driver, demo_scan_node, demo_result, tmp_path):
    ui = driver.ui
    driver.segment_scan(demo_scan_node)
    assert ui.runMessage.text.startswith("Segmented Demo in")
    assert "Teeth: 32." in ui.runMessage.text
    centres = get_centres(driver)
    volumes = {number: tooth.volume_mm3 for number, tooth in driver.teeth.items()}
    assert list(centres) == list(PERMANENT)

    def undo_and_check():
        assert get_centres(driver) != centres
        driver.click_button(ui.undoButton)
        assert get_centres(driver) == centres
        assert driver.get_segment(11).GetName() == "11 Upper right central incisor"

    driver.select_teeth(11)
    driver.choose_item(ui.numberComboBox, "12")
    driver.click_button(ui.renumberButton)
    assert get_centres(driver) == centres | {11: centres[12], 12: centres[11]}
    assert driver.get_segment(12).GetName() == "12 Upper right lateral incisor"
    undo_and_check()

    driver.click_button(ui.swapButton)
    assert get_centres(driver) == {mirror_label(number): centre for number, centre in centres.items()}
    undo_and_check()

    driver.select_teeth(36, 37)
    driver.click_button(ui.mergeButton)
    (merged,) = {36, 37} & set(driver.teeth)
    assert driver.teeth[merged].volume_mm3 == pytest.approx(volumes[36] + volumes[37])
    driver.click_button(ui.splitButton)
    for number in (36, 37):
        assert np.allclose(get_centres(driver)[number], centres[number], atol=0.4)
    driver.click_button(ui.undoButton)
    undo_and_check()

    driver.select_teeth(24)
    driver.click_button(ui.deleteButton)
    assert 24 not in driver.teeth
    driver.add_tooth_by_click(np.array(centres[24]))
    assert np.allclose(get_centres(driver)[24], centres[24], atol=0.5)
    assert driver.teeth[24].volume_mm3 == pytest.approx(volumes[24], rel=0.1)
    driver.click_button(ui.undoButton)
    undo_and_check()

    # These edits persist: 48 is deleted, 46 and 47 shift distally, a sphere is painted on 11, and 21 is accepted.
    driver.select_teeth(48)
    driver.click_button(ui.deleteButton)
    driver.select_teeth(46)
    driver.click_button(ui.shiftRightButton)
    driver.click_button(ui.undoButton)
    driver.click_button(ui.redoButton)
    driver.select_teeth(11)
    brush_centre = driver.teeth[11].points_mm[driver.teeth[11].points_mm[:, 1].argmin()]
    driver.paint_sphere(brush_centre, 2.5)
    driver.select_teeth(21)
    driver.click_button(ui.acceptButton)
    driver.choose_item(ui.notationComboBox, "Palmer")
    edited = get_centres(driver)

    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    slicer.mrmlScene.Clear()
    assert not driver.teeth
    driver.choose_item(ui.notationComboBox, "FDI")
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "case.mrb"), True)
    driver.wait_until(lambda: driver.teeth)
    assert get_centres(driver) == edited
    assert [number for number, tooth in driver.teeth.items() if tooth.checked] == [21]
    assert ui.notationComboBox.currentText == "Palmer"

    driver.export_result(tmp_path / "out")
    meshes = read_stls(tmp_path / "out")
    assert set(meshes) == set(PERMANENT) - {46}
    assert all(mesh.is_watertight and mesh.volume > 0 for mesh in meshes.values())
    assert is_closed_genus_zero(meshes[11])
    original_numbers = {number: number for number in meshes} | {47: 46, 48: 47}
    for tooth in demo_result.teeth:
        for number in (number for number in meshes if original_numbers[number] == tooth.number != 11):
            assert np.allclose(meshes[number].center_mass, tooth.centre_mm, atol=0.1)
    assert meshes[11].center_mass[0] < 0 < meshes[21].center_mass[0]
    assert meshes[11].bounds[0, 1] == pytest.approx(brush_centre[1] - 2.5, abs=0.3)
    labels = sitk.ReadImage(tmp_path / "out" / "labels.nii.gz")
    assert labels.GetSize() == demo_result.grid.shape[::-1]
    assert labels[labels.TransformPhysicalPointToIndex((brush_centre - (0, 1.5, 0)).tolist())] == 11
    with (tmp_path / "out" / "teeth.csv").open() as table:
        assert [int(row["number"]) for row in csv.DictReader(table)] == sorted(meshes)
