"""Checking, correcting and exporting a result, on Slicer's real scene."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from meshes import read_stls

from ToothSegLib.anatomy.palette import get_tooth_colour
from ToothSegLib.results.review import ReviewReason


def get_surface_centre_ras(driver, number):
    surface = vtk.vtkPolyData()
    assert driver.node.GetClosedSurfaceRepresentation(driver.get_segment_id(number), surface)
    assert surface.GetNumberOfPolys() > 1000
    return np.array(surface.GetCenter())


def get_term_code(segment):
    text = vtk.reference("")
    entry = slicer.vtkSlicerTerminologyEntry()
    segment.GetTag(slicer.vtkSegment.GetTerminologyEntryTagName(), text)
    assert slicer.modules.terminologies.logic().DeserializeTerminologyEntry(str(text), entry)
    return entry.GetTypeObject().GetCodeValue()


def test_11_is_on_the_patients_right_in_the_scene(driver_with_result):
    """In RAS, x increases to the patient's right."""
    assert get_surface_centre_ras(driver_with_result, 11)[0] > 0 > get_surface_centre_ras(driver_with_result, 21)[0]
    assert get_surface_centre_ras(driver_with_result, 11)[2] > get_surface_centre_ras(driver_with_result, 41)[2]


def test_name_colour_and_term_follow_the_number(driver_with_result):
    driver = driver_with_result
    segment = driver_with_result.get_segment(11)
    assert len({get_term_code(driver.get_segment(number)) for number in driver.teeth}) == 32
    assert (segment.GetName(), get_term_code(segment)) == ("11 Upper right central incisor", "422653006")
    driver.choose_item(driver.ui.notationComboBox, "Universal")
    driver.select_teeth(11)
    driver.choose_item(driver.ui.numberComboBox, "#7 ")
    driver.click_button(driver.ui.renumberButton)
    assert (segment.GetName(), get_term_code(segment)) == ("#7 Upper right lateral incisor", "424877001")
    assert np.allclose(np.multiply(segment.GetColor(), 255), get_tooth_colour(12))
    assert "The tooth that was #7 is now #8" in driver.ui.correctMessage.text


def test_selecting_centres_isolates_and_aligns_the_views(driver_with_result):
    driver = driver_with_result
    driver.click_button(driver.ui.isolateCheckBox)
    driver.click_button(driver.ui.alignCheckBox)
    driver.select_teeth(13)
    centre, axis = (vector * (-1, -1, 1) for vector in (driver.teeth[13].centre_mm, driver.teeth[13].axis))
    planes = {
        name: slicer.util.arrayFromVTKMatrix(view.GetSliceNode().GetSliceToRAS())
        for name, view in driver.desktop.slices.items()
    }
    assert all(np.allclose(plane[:3, 3], centre) for plane in planes.values())
    assert np.allclose(driver.desktop.camera.GetFocalPoint(), centre)
    assert np.allclose([planes["Green"][:3, 1], planes["Yellow"][:3, 1]], axis)
    assert driver.node.GetDisplayNode().GetVisibleSegmentIDs() == (driver.get_segment_id(13),)
    driver.click_button(driver.ui.isolateCheckBox)
    driver.click_button(driver.ui.alignCheckBox)
    assert len(driver.node.GetDisplayNode().GetVisibleSegmentIDs()) == 32
    assert driver.desktop.slices["Green"].GetSliceNode().GetOrientation() == "Coronal"


def test_the_chart_and_table_show_gaps_flags_and_truncated_teeth(driver_with_result):
    driver = driver_with_result
    chart = driver_with_result.panel.check.chart.buttons
    table = driver_with_result.ui.toothTable
    changes = {11: {"cut": True}, 24: {"confidence": 0.3, "checked": False}, 46: {"number": 91, "checked": False}}
    driver.panel.review.applyCorrection(
        lambda teeth: {
            tooth_id: replace(tooth, **{"checked": True} | changes.get(tooth.number, {}))
            for tooth_id, tooth in teeth.items()
        }
    )
    assert [chart[number].toolTip.split()[-1] for number in (11, 24, 46)] == ["present", "doubtful", "missing"]
    assert [table.item(0, 2).text(), table.item(1, 2).text()] == ["", f"{driver.teeth[12].length_mm:.1f}"]
    for expected in (
        "24 Upper left first premolar. Its number is uncertain",
        f"91 Extra tooth. {ReviewReason.SUPERNUMERARY.value}",
    ):
        driver.click_button(driver.ui.nextFlaggedButton)
        assert driver.ui.checkMessage.text.startswith(expected)
        driver.click_button(driver.ui.acceptButton)
    assert not driver.ui.nextFlaggedButton.enabled
    table.selectRow(2)
    assert (
        driver.panel.review.selectedIds == [driver.get_segment_id(13)] == [driver.ui.segmentEditor.currentSegmentID()]
    )


def test_primary_teeth_get_rows_in_the_chart_and_implants_a_term(driver_with_result):
    driver = driver_with_result
    chart = driver_with_result.panel.check.chart.buttons
    assert not chart[75].visible
    for number, title in ((35, "75 Lower left primary second molar"), (36, "201 Implant")):
        driver.select_teeth(number)
        driver.choose_item(driver.ui.numberComboBox, title)
        driver.click_button(driver.ui.renumberButton)
    assert (chart[75].visible, chart[75].toolTip.split()[-1], chart[36].toolTip.split()[-1]) == (
        True,
        "present",
        "missing",
    )
    assert [get_term_code(driver.get_segment(number)) for number in (75, 201)] == ["49330006", "40388003"]
    driver.panel.review.selectTeeth([])
    assert driver.ui.checkMessage.text.startswith("Teeth: 31. Implants: 1.")


def test_a_brush_stroke_and_a_correction_undo_in_order(driver_with_result):
    driver = driver_with_result
    volume = driver_with_result.teeth[36].volume_mm3
    driver.select_teeth(36)
    driver.paint_sphere(driver.teeth[36].centre_mm, 2, erase=True)
    erased = driver.teeth[36].volume_mm3
    assert erased < volume - 10
    driver.click_button(driver.ui.deleteButton)
    for expected in (erased, volume):
        driver.click_button(driver.ui.undoButton)
        assert driver.teeth[36].volume_mm3 == expected


def test_a_gap_in_the_chart_numbers_the_added_tooth_and_air_adds_none(driver_with_result):
    driver = driver_with_result
    centre = driver_with_result.teeth[45].centre_mm
    driver.select_teeth(44, 45)
    driver.click_button(driver.ui.deleteButton)
    driver.add_tooth_by_click(np.array([0, 10, 0]))
    assert "No tooth was found" in driver.ui.correctMessage.text
    driver.select_teeth(44)
    driver.add_tooth_by_click(centre)
    assert np.allclose(driver.teeth[44].centre_mm, centre, atol=0.5)
    assert 45 not in driver.teeth


def test_a_cloned_segment_is_flagged_and_stops_the_export(driver_with_result, tmp_path):
    driver = driver_with_result
    segmentation = driver_with_result.node.GetSegmentation()
    clone = slicer.vtkSegment()
    clone.DeepCopy(driver.get_segment(11))
    segmentation.AddSegment(clone, "clone")
    driver.process_events()
    assert driver.panel.review.getReviewReasons()["clone"] is ReviewReason.DUPLICATE_NUMBER
    driver.export_result(tmp_path)
    assert "2 teeth have the FDI number 11" in driver.ui.exportMessage.text
    assert not list(tmp_path.iterdir())


def test_exporting_selected_teeth_with_a_code_and_offset_asks_before_replacing(driver_with_result, tmp_path):
    driver = driver_with_result
    driver.select_teeth(11, 36)
    driver.ui.caseCodeEdit.text = "A7"
    driver.export_result(tmp_path, driver.ui.exportSelectedButton)
    mesh_without_offset = read_stls(tmp_path)[11]
    assert not driver.desktop.questions
    driver.ui.offsetSpinBox.value = 0.3
    for driver.desktop.confirm_result, suffix in ((False, ""), (True, "+0.3mm")):
        driver.export_result(tmp_path, driver.ui.exportSelectedButton)
        assert sorted(path.name for path in tmp_path.glob("stl/*")) == [f"A7_11{suffix}.stl", f"A7_36{suffix}.stl"]
    assert np.ptp(read_stls(tmp_path)[11].bounds, axis=0) == pytest.approx(
        np.ptp(mesh_without_offset.bounds, axis=0) + 0.6, abs=0.15
    )


def test_teeth_saved_alone_reopen_and_export_without_their_scan(driver_with_result, tmp_path):
    driver = driver_with_result
    before = driver_with_result.teeth
    driver.node.GetSegmentation().AddEmptySegment("jaw", "Mandible")
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "teeth.seg.nrrd"))
    assert storage.WriteData(driver.node)
    slicer.mrmlScene.Clear()
    driver.ui.resultSelector.setCurrentNode(
        slicer.modules.segmentations.logic().LoadSegmentationFromFile(storage.GetFileName())
    )
    driver.select_teeth(36, 37)
    driver.click_button(driver.ui.mergeButton)
    driver.export_result(tmp_path)
    assert "unknown to ToothSeg: 1" in driver.ui.exportMessage.text
    meshes = read_stls(tmp_path)
    assert len(meshes) == 31
    assert np.allclose(meshes[11].center_mass, before[11].centre_mm, atol=0.1)


def test_teeth_from_a_newer_version_are_refused(driver_with_result):
    driver_with_result.get_segment(11).SetTag("ToothSeg.Format", "99")
    driver_with_result.process_events()
    assert "newer version" in driver_with_result.ui.checkMessage.text
    assert not driver_with_result.ui.exportAllButton.enabled


def test_a_scan_moved_away_from_its_teeth_stops_the_export(driver_with_result, demo_scan_node, tmp_path):
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(parent, np.eye(4) + np.eye(4, k=3))
    demo_scan_node.SetAndObserveTransformNodeID(parent.GetID())
    driver_with_result.export_result(tmp_path)
    assert "different transforms" in driver_with_result.ui.exportMessage.text
