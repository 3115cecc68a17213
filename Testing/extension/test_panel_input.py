"""Scans and labels that pass between the panel and the readers."""

import numpy as np

from ToothSegLib.anatomy.fdi import PERMANENT
from ToothSegLib.core.header import apply_axes
from ToothSegLib.io.datasets import find_cases
from ToothSegLib.io.images import write_volume


def test_the_panel_offers_to_segment_a_corrected_copy(driver, demo, demo_result):
    from ToothSegLib.scene.coordinates import addVolumeNode, getScanVolume

    driver.segment_scan(stored := addVolumeNode(apply_axes(demo[0], "RPI"), "Turned"))
    assert "upside down" in driver.ui.runMessage.text
    assert (driver.ui.headerRow.visible, driver.panel.review.result) == (True, None)
    driver.choose_item(driver.ui.headerComboBox, "Correct it, and exchange")
    driver.click_button(driver.ui.headerButton)
    driver.wait_until()
    assert (driver.ui.headerRow.visible, driver.ui.scanSelector.currentNode().GetName()) == (False, "Turned corrected")
    assert np.allclose(driver.teeth[11].centre_mm, demo_result.teeth[0].centre_mm, atol=0.3)
    assert np.allclose(getScanVolume(stored).affine, apply_axes(demo[0], "RPI").affine)


def test_teeth_corrected_in_the_panel_are_labels(driver_with_result, demo, tmp_path):
    import slicer

    driver_with_result.select_teeth(48)
    driver_with_result.click_button(driver_with_result.ui.deleteButton)
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    write_volume(demo[0], tmp_path / "images" / "a.nii")
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "labels" / "a.seg.nrrd"))
    assert storage.WriteData(driver_with_result.node)
    labels = find_cases(tmp_path)[0].read_volumes()[1].voxels
    assert np.unique(labels).tolist() == [0, *PERMANENT[:-1]]
    assert (labels == demo[1].voxels)[labels > 0].mean() > 0.9
