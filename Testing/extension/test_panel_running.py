"""Starting, cancelling and surviving jobs, on Slicer's real scene and with the real worker."""

import numpy as np
import pytest
import slicer
from meshes import is_closed_genus_zero, read_stls
from scipy.spatial.transform import Rotation

from ToothSegLib import Volume
from ToothSegLib.core.volume import RAS_TO_LPS, create_affine, transform_points
from ToothSegLib.scene.coordinates import addVolumeNode


def list_result_nodes():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def start_segmenting(driver):
    driver.click_button(driver.ui.segmentButton)
    driver.wait_until(lambda: driver.ui.progressBar.format == "Locating teeth" or not driver.panel.runner.isBusy)
    assert driver.ui.segmentButton.text == "Cancel"


def test_bundled_models_are_listed_and_monai_loads_in_the_worker(driver, demo_scan_node):
    assert [driver.ui.modelComboBox.itemText(index) for index in range(3)] == ["cascade", "toothnet", "unetr"]
    driver.choose_item(driver.ui.modelComboBox, "unetr")
    driver.segment_scan(demo_scan_node)
    assert (driver.node.GetAttribute("ToothSeg.Model"), 11 in driver.teeth) == ("unetr", True)


def test_a_second_run_keeps_the_worker_and_the_corrections(driver_with_result, demo_scan_node):
    driver = driver_with_result
    first_node = driver_with_result.node
    driver.select_teeth(11)
    driver.click_button(driver.ui.deleteButton)
    start_segmenting(driver)
    process = driver.panel.runner.worker.process
    driver.click_button(driver.ui.segmentButton)
    assert (driver.ui.runMessage.text, driver.ui.segmentButton.text) == ("Cancelled.", "Segment")
    driver.segment_scan(demo_scan_node)
    assert driver.panel.runner.worker.process is process
    assert [node.GetSegmentation().GetNumberOfSegments() for node in list_result_nodes()] == [31, 32]
    assert (first_node.GetDisplayVisibility(), driver.node.GetDisplayVisibility()) == (0, 1)


def test_a_crash_is_reported_and_the_next_run_restarts_the_worker(driver, demo_scan_node):
    start_segmenting(driver)
    driver.panel.runner.worker.process.popen.kill()
    driver.wait_until()
    assert "The worker was stopped" in driver.ui.runMessage.text
    driver.segment_scan(demo_scan_node)
    assert len(driver.teeth) == 32


def test_a_scan_deleted_during_the_run_gives_no_result(driver, demo_scan_node):
    start_segmenting(driver)
    slicer.mrmlScene.RemoveNode(demo_scan_node)
    driver.wait_until()
    assert "deleted" in driver.ui.runMessage.text
    assert not list_result_nodes()


def test_closing_the_scene_cancels_the_run(driver, demo_scan_node):
    start_segmenting(driver)
    slicer.mrmlScene.Clear()
    assert not driver.panel.runner.isBusy
    driver.click_button(driver.ui.segmentButton)
    assert "no scan" in driver.ui.runMessage.text


@pytest.mark.parametrize(
    ("voxels", "expected_message"),
    [
        (np.zeros((30, 30, 30), np.int16), "blank"),
        (np.indices((30, 30, 30))[0].astype(np.int16), "No teeth were found"),
    ],
)
def test_a_scan_without_teeth_is_reported(voxels, expected_message, driver):
    driver.segment_scan(slicer.util.addVolumeFromArray(voxels))
    assert expected_message in driver.ui.runMessage.text
    assert not list_result_nodes()


def test_a_region_keeps_only_its_teeth_and_keeps_them_complete(driver, demo_scan_node, demo_result):
    expected = {tooth.number: tooth for tooth in demo_result.teeth if tooth.number in (35, 36)}
    region = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    region.SetCenter(np.mean([tooth.centre_mm for tooth in expected.values()], axis=0) * (-1, -1, 1))
    region.SetSize(14, 14, 10)
    driver.ui.regionSelector.setCurrentNode(region)
    driver.segment_scan(demo_scan_node)
    assert driver.teeth.keys() == expected.keys()
    assert driver.teeth[36].volume_mm3 == pytest.approx(expected[36].volume_mm3, rel=0.05)


def test_a_scan_under_a_mirroring_transform_is_exported_in_world_coordinates(driver, demo, demo_result, tmp_path):
    # The scan is stored rotated and mirrored, and its parent transform corrects that.
    to_world = create_affine(Rotation.from_rotvec((1.5, 0.4, 0)).as_matrix() * (-1, 1, 1), (40, -30, 100))
    scan = addVolumeNode(Volume(demo[0].voxels, np.linalg.inv(to_world) @ demo[0].affine), "Rotated")
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(parent, RAS_TO_LPS @ to_world @ RAS_TO_LPS)
    scan.SetAndObserveTransformNodeID(parent.GetID())
    driver.segment_scan(scan)
    translation = create_affine(np.eye(3), (7, 0, -3))
    slicer.util.updateTransformMatrixFromArray(parent, RAS_TO_LPS @ translation @ to_world @ RAS_TO_LPS)
    driver.export_result(tmp_path)
    meshes = read_stls(tmp_path)
    for tooth in demo_result.teeth:
        assert is_closed_genus_zero(meshes[tooth.number])
        assert np.allclose(meshes[tooth.number].center_mass, transform_points(translation, tooth.centre_mm), atol=0.1)
