"""The formats that Slicer opens, and those that the panel writes from Slicer's data."""

from types import SimpleNamespace

import numpy as np
from dicom_files import create_series, save_datasets
from dicom_segmentations import read_segment_masks
from oblique_scans import CENTRES_MM, GRID, SCAN, STRUCTURES, TEETH, export_from_dicom

from ToothSegLib import Result, load_result
from ToothSegLib.core.volume import create_affine
from ToothSegLib.results.structure import BoundaryQuality


def open_segments(path):
    import slicer

    return slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))


def test_slicer_opens_the_segments_as_teeth(driver, tmp_path):
    directory = export_from_dicom(create_series(SCAN), tmp_path, ["seg.nrrd"], STRUCTURES)
    driver.ui.resultSelector.setCurrentNode(open_segments(directory / "teeth.seg.nrrd"))
    assert np.allclose([driver.teeth[number].centre_mm for number in CENTRES_MM], list(CENTRES_MM.values()), atol=0.15)
    assert (driver.teeth[36].confidence, driver.get_segment(36).GetName()) == (0.9, "36 Lower left first molar")
    assert driver.teeth[36].boundary_quality is BoundaryQuality.UNCERTAIN


def test_segments_saved_by_slicer_change_only_the_edited_structure(driver, tmp_path):
    import slicer

    directory = export_from_dicom(create_series(SCAN), tmp_path, ["seg.nrrd"], STRUCTURES)
    node = open_segments(directory / "teeth.seg.nrrd")
    geometry = slicer.vtkOrientedImageData()
    text = node.GetSegmentation().GetConversionParameter("Reference image geometry")
    assert slicer.vtkSegmentationConverter.DeserializeImageGeometry(text, geometry, False)
    assert geometry.GetExtent()[::2] == (-48, -48, -48)
    node.GetSegmentation().RemoveSegment("Tooth_75")
    assert node.GetStorageNode().WriteData(node)
    result = load_result(directory)
    remaining = [structure for structure in STRUCTURES if structure.number != 75]
    assert [structure.number for structure in result] == [structure.number for structure in remaining]
    assert all(np.array_equal(result[structure.number].mask.voxels, structure.mask.voxels) for structure in remaining)


def test_panel_writes_a_dicom_seg_in_the_frame_of_the_files(driver, tmp_path, monkeypatch):
    import slicer

    from ToothSegLib.scene.coordinates import RAS_TO_LPS, addVolumeNode
    from ToothSegLib.scene.result_node import ResultNode

    paths = save_datasets(create_series(SCAN), tmp_path / "dicom")
    scan = addVolumeNode(SCAN, "Scan")
    monkeypatch.setattr(slicer, "dicomDatabase", SimpleNamespace(fileForInstance=lambda uid: paths[int(uid)]), False)
    teeth = ResultNode.createFromResult(scan, Result(TEETH, GRID, "", ""), driver.panel.review.notation)
    driver.ui.resultSelector.setCurrentNode(teeth.node)
    for name in ("dicom-seg", "html"):
        driver.click_button(driver.panel.export.formatCheckBoxes[name])
    driver.export_result(tmp_path / "result")
    assert "through the DICOM module" in driver.ui.exportMessage.text

    scan.SetAttribute("DICOM.instanceUIDs", " ".join(map(str, range(len(paths)))))
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, RAS_TO_LPS @ create_affine(np.eye(3), 9))
    for node in (scan, teeth.node):
        node.SetAndObserveTransformNodeID(transform.GetID())
    driver.export_result(tmp_path / "result")
    masks = read_segment_masks(tmp_path / "result" / "teeth.dcm", GRID)
    centres = [GRID.map_index_to_lps(np.argwhere(mask).mean(0)) for mask in masks.values()]
    assert np.allclose(centres, list(CENTRES_MM.values()), atol=0.2)
    assert (tmp_path / "result" / "report.html").exists()

    for node in (scan, teeth.node):
        node.HardenTransform()
    driver.export_result(tmp_path / "moved")
    assert "moved or cropped" in driver.ui.exportMessage.text
