"""Results with bone, teeth and pulps, which overlap across layers."""

import numpy as np
import pytest
import slicer
import vtk
from synthetic_case import CENTRES_MM, LAYERED_RESULT, LEFT_CANAL, MANDIBLE

from ToothSegLib.anatomy.labels import LABEL_TABLE
from ToothSegLib.anatomy.notation import Notation
from ToothSegLib.core.volume import Grid
from ToothSegLib.io.result_reader import read_result
from ToothSegLib.io.slicer_tags import TERM, create_segment_tags
from ToothSegLib.results.structure import create_structure
from ToothSegLib.scene.jobs import ScanJob


def get_volumes(driver):
    return {number: structure.volume_mm3 for number, structure in driver.structures.items()}


def get_pulp_positions(driver):
    """Return the number of the original tooth in which every pulp lies, by the pulp's label."""
    return {
        label: min(CENTRES_MM, key=lambda number: np.linalg.norm(CENTRES_MM[number] - pulp.centre_mm))
        for label, pulp in driver.structures.items()
        if pulp.definition.parent
    }


def renumber_tooth(driver, number, new_title):
    driver.select_teeth(number)
    driver.choose_item(driver.ui.numberComboBox, new_title)
    driver.click_button(driver.ui.renumberButton)


def test_structures_keep_their_volume_colour_term_and_opacity(layered_case):
    driver = layered_case
    for expected in LAYERED_RESULT.structures:
        definition = expected.definition
        segment = driver.get_segment(expected.number)
        expected_mm3 = expected.mask.voxels.sum() / 255 * expected.mask.grid.voxel_mm3
        assert driver.structures[expected.number].volume_mm3 == pytest.approx(expected_mm3, rel=0.15)
        assert np.allclose(np.multiply(segment.GetColor(), 255), definition.colour)
        text = vtk.reference("")
        entry = slicer.vtkSlicerTerminologyEntry()
        segment.GetTag(TERM, text)
        assert slicer.modules.terminologies.logic().DeserializeTerminologyEntry(str(text), entry)
        assert entry.GetTypeObject().GetCodeValue() == str(definition.snomed_type[0])
        assert entry.GetTypeModifierObject().GetCodeMeaning() == (definition.snomed_modifier or (0, None))[1]
        opacity = driver.node.GetDisplayNode().GetSegmentOpacity3D(driver.get_segment_id(expected.number))
        assert (opacity < 0.5) == (expected.number == MANDIBLE)


def test_corrections_keep_a_users_names_colours_and_opacities(layered_case):
    driver = layered_case
    display = driver.node.GetDisplayNode()
    display.SetSegmentOpacity3D(driver.get_segment_id(MANDIBLE), 1)
    segment = driver.get_segment(36)
    segment.SetName("Donor tooth")
    segment.SetColor(0, 0, 1)
    driver.select_teeth(36)
    driver.click_button(driver.ui.acceptButton)
    driver.choose_item(driver.ui.notationComboBox, "Palmer")
    assert (segment.GetName(), segment.GetColor()) == ("Donor tooth", (0, 0, 1))
    assert driver.get_segment(35).GetName().startswith("LL5 ")
    assert display.GetSegmentOpacity3D(driver.get_segment_id(MANDIBLE)) == 1


def test_layered_segmentation_file_loaded_by_slicer_has_translucent_bone(layered_case, tmp_path):
    driver = layered_case
    expected_volumes = get_volumes(driver)
    driver.panel.logic.exportResult(driver.node, tmp_path, formats=["seg.nrrd"])
    node = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "teeth.seg.nrrd"))
    driver.ui.resultSelector.setCurrentNode(node)
    assert get_volumes(driver) == pytest.approx(expected_volumes)
    assert node.GetDisplayNode().GetSegmentOpacity3D(driver.get_segment_id(MANDIBLE)) < 0.5


@pytest.mark.parametrize("name", ["report.json", "teeth.seg.nrrd"])
def test_export_reopens_with_the_same_voxels(layered_case, small_scan_node, name, tmp_path):
    driver = layered_case
    expected_volumes = get_volumes(driver)
    driver.panel.logic.exportResult(driver.node, tmp_path, formats=["seg.nrrd"])
    driver.ui.resultSelector.setCurrentNode(driver.panel.logic.openResult(tmp_path / name, small_scan_node))
    assert get_volumes(driver) == pytest.approx(expected_volumes)


def test_chart_and_table_list_teeth_only(layered_case):
    assert (list(layered_case.teeth), layered_case.ui.toothTable.rowCount) == ([35, 36, 37], 3)
    assert layered_case.ui.checkMessage.text.startswith("Teeth: 3. Other structures: 5.")


@pytest.mark.parametrize("is_reloaded", [False, True])
@pytest.mark.parametrize(
    ("painted_label", "centre_mm", "overwritten"),
    [
        (36, (-3, 0, 0), {35}),
        (136, (-4.5, 0, 0), {135}),
        (MANDIBLE, (8, 0, -5), {LEFT_CANAL}),
        (MANDIBLE, (7, 0, 0), set()),
    ],
)
def test_brush_overwrites_within_its_layer_only(
    layered_case, painted_label, centre_mm, overwritten, is_reloaded, tmp_path
):
    driver = layered_case
    before = get_volumes(driver)
    if is_reloaded:
        # Saving packs the segments into shared labelmaps.
        driver.reload_scene(tmp_path / "case.mrb")
        assert get_volumes(driver) == before
    driver.ui.segmentEditor.setCurrentSegmentID(driver.get_segment_id(painted_label))
    driver.paint_sphere(np.array(centre_mm), 1.5)
    after = get_volumes(driver)
    assert {number for number in before if after[number] > before[number]} == {painted_label}
    assert {number for number in before if after[number] < before[number]} == overwritten
    assert driver.ui.segmentEditor.currentSegmentID() == driver.get_segment_id(painted_label)
    for button, expected in ((driver.ui.undoButton, before), (driver.ui.redoButton, after)):
        driver.click_button(button)
        driver.process_events()
        assert get_volumes(driver) == expected


def test_jaw_can_be_painted_far_from_the_teeth(layered_case):
    driver = layered_case
    driver.ui.segmentEditor.setCurrentSegmentID(driver.get_segment_id(MANDIBLE))
    driver.paint_sphere(np.array([0, 0, -28]), 2)
    assert driver.structures[MANDIBLE].points_mm[:, 2].min() == pytest.approx(-30, abs=0.3)


def test_pulp_follows_renumbering_and_undo(layered_case):
    driver = layered_case
    renumber_tooth(driver, 35, "36")
    assert get_pulp_positions(driver) == {135: 36, 136: 35, 137: 37}
    assert driver.get_segment(136).GetName() == LABEL_TABLE[136].name
    driver.click_button(driver.ui.swapButton)
    assert get_pulp_positions(driver) == {145: 36, 146: 35, 147: 37}
    assert {MANDIBLE, LEFT_CANAL} <= driver.structures.keys()
    for _ in range(2):
        driver.click_button(driver.ui.undoButton)
    assert get_pulp_positions(driver) == {135: 35, 136: 36, 137: 37}


def test_pulp_follows_the_terminology_picker(layered_case):
    driver = layered_case
    third_molar = create_structure(38, driver.teeth[37].mask)
    driver.get_segment(37).SetTag(TERM, create_segment_tags(third_molar, Notation.FDI)[TERM])
    driver.process_events()
    assert get_pulp_positions(driver) == {135: 35, 136: 36, 138: 37}


def test_pulp_is_deleted_with_its_tooth(layered_case):
    layered_case.select_teeth(36)
    layered_case.click_button(layered_case.ui.deleteButton)
    assert list(layered_case.structures) == [MANDIBLE, LEFT_CANAL, 35, 37, 135, 137]


def test_pulps_are_merged_and_split_with_their_teeth(layered_case):
    driver = layered_case
    before = get_volumes(driver)
    driver.select_teeth(36, 37)
    driver.click_button(driver.ui.mergeButton)
    (merged,) = driver.teeth.keys() - {35}
    assert get_volumes(driver)[100 + merged] == pytest.approx(before[136] + before[137])
    driver.click_button(driver.ui.splitButton)
    assert len(driver.teeth) == 3
    for number, tooth in driver.teeth.items():
        assert np.allclose(driver.structures[100 + number].centre_mm, tooth.centre_mm, atol=0.2)


def test_pulp_of_an_unnumbered_tooth_is_kept_as_a_plain_segment(layered_case):
    driver = layered_case
    segment = driver.get_segment(136)
    renumber_tooth(driver, 36, "91")
    assert 136 not in driver.structures
    assert driver.node.GetSegmentation().GetSegmentIdBySegment(segment)
    driver.click_button(driver.ui.undoButton)
    assert get_pulp_positions(driver) == {135: 35, 136: 36, 137: 37}


def test_isolating_a_tooth_hides_the_remaining_pulps(layered_case):
    driver = layered_case
    driver.click_button(driver.ui.isolateCheckBox)
    driver.select_teeth(36)
    expected_ids = set(map(driver.get_segment_id, (MANDIBLE, LEFT_CANAL, 36, 136)))
    assert set(driver.node.GetDisplayNode().GetVisibleSegmentIDs()) == expected_ids


def test_region_keeps_bones_and_its_teeth_with_their_pulps(driver, small_scan_node):
    job = ScanJob(small_scan_node, Grid.from_centre(CENTRES_MM[36], (1, 1, 1), 2))
    structures = job.createResultNode(LAYERED_RESULT, Notation.FDI).readStructures()
    assert [structure.number for structure in structures.values()] == [MANDIBLE, LEFT_CANAL, 36, 136]


def test_export_writes_every_layer_or_the_selection_with_its_pulps(layered_case, tmp_path):
    driver = layered_case
    driver.export_result(tmp_path / "all")
    expected_names = {f"{structure.definition.key}.stl" for structure in LAYERED_RESULT.structures}
    assert {path.name for path in tmp_path.glob("all/stl/*")} == expected_names
    exported = {structure.number: structure.volume_mm3 for structure in read_result(tmp_path / "all").structures}
    assert exported == pytest.approx(get_volumes(driver))
    driver.select_teeth(36)
    driver.export_result(tmp_path / "selected", driver.ui.exportSelectedButton)
    assert {path.name for path in tmp_path.glob("selected/stl/*")} == {"36.stl", "pulp_36.stl"}
