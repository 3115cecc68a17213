"""Scans under the grid transform that Slicer's DICOM loader adds."""

from types import SimpleNamespace

import highdicom
import numpy as np
import pytest
import slicer
import vtk
from dicom_files import create_series, save_datasets
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from synthetic_case import CENTRES_MM, SCAN, TEETH_RESULT

from ToothSegLib.core.volume import Volume, create_affine
from ToothSegLib.errors import ToothSegError
from ToothSegLib.scene.coordinates import addVolumeNode, flipRasLps, getScanVolume


def add_acquisition_transform(node, slice_shifts_lps):
    """Move every slice as DICOMScalarVolumePlugin's `gridTransformFromCorners` does."""
    column_count, row_count, slice_count = node.GetImageData().GetDimensions()
    spacing = node.GetSpacing()
    image = vtk.vtkImageData()
    image.SetOrigin(*node.GetOrigin())
    image.SetDimensions(2, 2, slice_count)
    image.SetSpacing(spacing[0] * column_count, spacing[1] * row_count, spacing[2])
    image.AllocateScalars(vtk.VTK_DOUBLE, 3)
    directions = vtk.vtkMatrix4x4()
    node.GetIJKToRASDirectionMatrix(directions)
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(directions)
    transform.SetDisplacementGridData(image)
    transform_node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    transform_node.SetAndObserveTransformToParent(transform)
    node.SetAndObserveTransformNodeID(transform_node.GetID())
    slicer.util.arrayFromGridTransform(transform_node)[:] = flipRasLps(slice_shifts_lps)[:, None, None]
    assert not transform_node.IsTransformToWorldLinear()
    return transform_node


def create_rounding_errors(scan):
    return np.random.default_rng(0).uniform(-0.005, 0.005, (len(scan.voxels), 3))


def test_rounded_slice_positions_are_segmented_and_painted(driver, demo, demo_scan_node, demo_result):
    add_acquisition_transform(demo_scan_node, create_rounding_errors(demo[0]))
    driver.segment_scan(demo_scan_node)
    assert np.allclose(
        [tooth.centre_mm for tooth in driver.teeth.values()],
        [tooth.centre_mm for tooth in demo_result.teeth],
        atol=0.15,
    )
    assert driver.node.GetParentTransformNode() is None
    volume_mm3 = driver.teeth[36].volume_mm3
    driver.select_teeth(36)
    driver.paint_sphere(driver.teeth[36].centre_mm, 2, erase=True)
    assert driver.teeth[36].volume_mm3 < volume_mm3 - 10
    assert np.allclose(driver.panel.logic.getResult(driver.node).grid.affine, demo[0].affine)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(shear=st.floats(0.02, 0.5), decimal_count=st.integers(1, 3))
def test_gantry_tilt_is_fitted(small_scan_node, shear, decimal_count):
    slice_indices = np.arange(len(SCAN.voxels))
    add_acquisition_transform(small_scan_node, np.outer(slice_indices, (0, shear, 0)).round(decimal_count))
    expected = SCAN.affine.copy()
    expected[1, 0] += shear
    assert np.allclose(
        getScanVolume(small_scan_node).grid.corners_mm, Volume(SCAN.voxels, expected).grid.corners_mm, atol=0.1
    )


def test_missing_slice_is_refused_with_its_cause(small_scan_node):
    slice_count = len(SCAN.voxels)
    positions = np.delete(np.arange(slice_count + 1), slice_count // 2) * (slice_count - 1) / slice_count
    add_acquisition_transform(small_scan_node, np.outer(positions - np.arange(slice_count), (0, 0, 1)))
    with pytest.raises(ToothSegError, match="slices are probably missing"):
        getScanVolume(small_scan_node)


def test_real_warp_is_refused(driver, small_scan_node):
    add_acquisition_transform(small_scan_node, np.outer(np.sin(np.arange(len(SCAN.voxels)) / 5), (2, 0, 0)))
    driver.click_button(driver.ui.segmentButton)
    assert "warping transform" in driver.ui.runMessage.text
    assert not driver.panel.runner.isBusy


def test_dicom_seg_is_written_under_grid_and_linear_transforms(driver, tmp_path, monkeypatch):
    paths = save_datasets(create_series(SCAN), tmp_path / "dicom")
    database = SimpleNamespace(fileForInstance=lambda uid: paths[int(uid)])
    monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
    scan_node = addVolumeNode(SCAN, "Scan")
    scan_node.SetAttribute("DICOM.instanceUIDs", " ".join(map(str, range(len(paths)))))
    linear = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    add_acquisition_transform(scan_node, create_rounding_errors(SCAN)).SetAndObserveTransformNodeID(linear.GetID())
    node = driver.open_result(scan_node, TEETH_RESULT)
    assert node.GetParentTransformNode() is linear
    slicer.util.updateTransformMatrixFromArray(linear, create_affine(np.eye(3), 9))
    driver.panel.logic.exportResult(node, tmp_path / "out", formats=["dicom-seg"])
    volume = highdicom.seg.segread(tmp_path / "out" / "teeth.dcm").get_volume(combine_segments=True, relabel=True)
    centres = [volume.map_indices_to_reference(np.argwhere(volume.array == label)).mean(0) for label in (1, 2, 3)]
    assert np.allclose(centres, list(CENTRES_MM.values()), atol=0.3)
