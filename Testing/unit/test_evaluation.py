"""Matching, metrics and tables of an evaluation."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from shapes import create_sphere_mask, get_voxel_centres

from ToothSegLib import Grid, Tooth, Volume
from ToothSegLib.anatomy.label_schemes import convert_layers
from ToothSegLib.anatomy.labels import Layer
from ToothSegLib.evaluation.matching import match_teeth
from ToothSegLib.evaluation.output import write_evaluation
from ToothSegLib.evaluation.structures import DetectionStatus, score_structures
from ToothSegLib.evaluation.summary import summarise_all_teeth, summarise_by_type, summarise_matches
from ToothSegLib.geometry.rasterise import create_label_map
from ToothSegLib.results.structure import create_structure

GRID = Grid((40, 50, 220), np.array([[0, 0, 0.25, -6], [0, 0.25, 0, -6], [0.3, 0, 0, -6], [0, 0, 0, 1]]))


def create_sphere(x, number, radius=4):
    return create_structure(number, create_sphere_mask((x, 0, 0), radius))


@pytest.fixture(scope="module")
def matches():
    """One exact, one too large, one misnumbered, one missed and one false positive."""
    reference = create_label_map(
        [create_sphere(0, 11), create_sphere(10, 21), create_sphere(20, 22), create_sphere(30, 23)], GRID
    )
    return match_teeth(
        "=cmd|x",
        [create_sphere(42, 28), create_sphere(20, 24), create_sphere(10, 21, radius=4.6), create_sphere(0, 11)],
        reference,
    )


def test_teeth_are_matched_by_overlap_and_measured_in_millimetres(matches):
    assert [(match.reference_label, match.predicted_label) for match in matches] == [
        (11, 11),
        (21, 21),
        (22, 24),
        (23, None),
        (None, 28),
    ]
    assert (matches[0].dice, matches[0].assd_mm, matches[0].hd95_mm) == (1, 0, 0)
    assert matches[1].dice == pytest.approx(2 * 4**3 / (4**3 + 4.6**3), abs=0.01)
    assert 0.45 < matches[1].assd_mm < matches[1].hd95_mm < 0.8


def test_accuracies_precision_and_recall(matches):
    overall = summarise_matches("all", matches)
    assert (overall.detection_accuracy, overall.identification_accuracy) == (4 / 5, 2 / 5)
    assert overall.precision == overall.recall == overall.f1 == 3 / 4
    assert overall.dice == pytest.approx((2 + matches[1].dice) / 4)
    assert {group.group: group.tooth_count for group in summarise_by_type(matches)}["upper central incisor"] == 2


def test_implant_never_matches_tooth():
    reference = create_label_map(
        [create_sphere(0, 11), create_sphere(10, 201), create_sphere(20, 202), create_sphere(30, 91)], GRID
    )
    matches = match_teeth(
        "a", [create_sphere(0, 201), create_sphere(10, 21), create_sphere(20, 203), create_sphere(30, 92)], reference
    )
    assert {(match.reference_label, match.predicted_label) for match in matches} == {
        (11, None),
        (None, 201),
        (201, None),
        (None, 21),
        (202, 203),
        (91, 92),
    }
    assert (summarise_all_teeth(matches).tooth_count, summarise_all_teeth(matches).false_positive_count) == (2, 1)
    assert summarise_all_teeth(matches).identification_accuracy == 1 / 3


@pytest.mark.parametrize(("fdi", "apex_mm", "occlusal_mm"), [(11, 1.5, 0), (41, 0, 1.5)])
def test_apex_and_occlusal_errors_are_separate(fdi, apex_mm, occlusal_mm):
    elongated = Volume(
        create_sphere_mask(radius=2.5).voxels, np.diag([1, 1, 2, 1]) @ create_sphere_mask(radius=2.5).affine
    )
    reference = create_label_map([Tooth(fdi, elongated)], GRID)
    height = np.where(reference.voxels > 0, get_voxel_centres(GRID)[..., 2], np.nan)
    shortened = height < np.nanmax(height) - 1.35
    (match,) = match_teeth("a", [Tooth(fdi, Volume(shortened * np.uint8(255), GRID.affine))], reference)
    assert (match.apex_error_mm, match.occlusal_error_mm) == pytest.approx((apex_mm, occlusal_mm), abs=0.05)


def test_flags_are_scored_separately_for_correct_and_incorrect_teeth():
    reference = create_label_map([create_sphere(0, 31), create_sphere(10, 32), create_sphere(20, 41)], GRID)
    predicted = [
        create_sphere(0, 31),
        replace(create_sphere(10, 33), confidence=0.2),
        create_sphere(20, 41),
        create_sphere(40, 42),
    ]
    overall = summarise_all_teeth(match_teeth("a", predicted, reference))
    assert (overall.incorrect_flagged_fraction, overall.correct_flagged_fraction) == (0.5, 0)


@pytest.mark.parametrize(("reference_labels", "predicted"), [([], []), ([11], []), ([], [11])])
def test_empty_reference_or_prediction_is_scored(reference_labels, predicted, tmp_path):
    matches = match_teeth(
        "a",
        [create_sphere(0, fdi) for fdi in predicted],
        create_label_map([create_sphere(0, fdi) for fdi in reference_labels], GRID),
    )
    assert (summarise_matches("", matches).tooth_count, summarise_matches("", matches).false_positive_count) == (
        len(reference_labels),
        len(predicted),
    )
    write_evaluation(matches, tmp_path)


def test_tables_and_plots_are_written_with_formulas_escaped(matches, tmp_path):
    write_evaluation(matches, tmp_path)
    with (tmp_path / "matches.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["case"] == "'=cmd|x"
    assert len(Image.open(tmp_path / "by_number.png").getcolors(1 << 24)) > 50


@pytest.fixture(scope="module")
def references():
    """A mandible, a canal and a sinus, and a tooth with its pulp inside the mandible."""
    layers = {
        Layer.BONE: [create_sphere(0, 1), create_sphere(10, 3, radius=2), create_sphere(20, 5)],
        Layer.TEETH: [create_sphere(0, 36, radius=3)],
        Layer.INTERNAL: [create_sphere(0, 136, radius=1.5)],
    }
    return {layer: create_label_map(structures, GRID) for layer, structures in layers.items()}


@pytest.fixture(scope="module")
def structures():
    """An oversized mandible, a canal on the incorrect side, an exact sinus, a tooth and an exact pulp."""
    spheres = [(0, 1, 4.6), (10, 4, 2), (20, 5, 4), (0, 36, 3), (0, 136, 1.5)]
    return [create_sphere(*sphere) for sphere in spheres]


def test_structures_are_scored_by_label_in_overlapping_layers(structures, references):
    scores = {score.label: score for score in score_structures("a", structures, references)}
    assert {label: score.status for label, score in scores.items()} == {
        1: DetectionStatus.MATCHED,
        3: DetectionStatus.MISSED,
        4: DetectionStatus.FALSE_POSITIVE,
        5: DetectionStatus.MATCHED,
        136: DetectionStatus.MATCHED,
    }
    assert scores[1].dice == pytest.approx(2 * 4**3 / (4**3 + 4.6**3), abs=0.01)
    assert 0.45 < scores[1].assd_mm < scores[1].hd95_mm < 0.8
    assert [(scores[label].dice, scores[label].hd95_mm) for label in (3, 4, 5, 136)] == [(0, None)] * 2 + [(1, 0)] * 2


def test_unlabelled_layers_and_unpredictable_labels_are_not_scored(structures, references):
    assert score_structures("a", structures, {Layer.TEETH: references[Layer.TEETH]}) == []
    assert [score.label for score in score_structures("a", [], references, labels=[1, 2, 36])] == [1]


def test_structure_table_is_written_only_if_there_are_scores(matches, structures, references, tmp_path):
    write_evaluation(matches, tmp_path / "teeth")
    write_evaluation(matches, tmp_path / "all", score_structures("a", structures, references))
    assert not (tmp_path / "teeth" / "structures.csv").exists()
    assert "a,3,Left mandibular canal,missed,0.0,,\n" in (tmp_path / "all" / "structures.csv").read_text("utf-8-sig")
    for name in ("matches.csv", "summary.csv", "by_number.csv", "by_type.csv"):
        assert (tmp_path / "teeth" / name).read_bytes() == (tmp_path / "all" / name).read_bytes()


@pytest.mark.parametrize(
    ("scheme", "values", "expected"),
    [
        (
            "toothfairy",
            [1, 2, 3, 4, 5, 6, 7, 36, 136, 9, 103, 0],
            {
                Layer.BONE: [1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 0, 0],
                Layer.TEETH: [0, 0, 0, 0, 0, 0, 0, 36, 36, 36, 0, 0],
                Layer.INTERNAL: [0, 0, 0, 0, 0, 0, 0, 0, 136, 0, 0, 0],
            },
        ),
        ("fdi", [6, 175, 233], {Layer.BONE: [6, 0, 0], Layer.TEETH: [0, 75, 233], Layer.INTERNAL: [0, 175, 0]}),
        ("fdi", [1, 0], {Layer.BONE: [1, 0], Layer.TEETH: [0, 0]}),
        ("sts", [11, 0], {Layer.TEETH: [11, 0]}),
    ],
)
def test_label_map_is_split_into_its_labelled_layers(scheme, values, expected):
    layers = convert_layers(Volume(np.tile(values, (3, 3, 1)), np.eye(4)), scheme)
    assert {layer: volume.voxels[1, 1].tolist() for layer, volume in layers.items()} == expected
