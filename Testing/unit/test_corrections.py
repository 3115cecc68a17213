"""Renumbering, merging, splitting and adding teeth, and review reasons."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import create_sphere_mask, create_teeth

from ToothSegLib import Tooth, ToothSegError
from ToothSegLib.anatomy.fdi import LABELS, PERMANENT
from ToothSegLib.anatomy.notation import Notation
from ToothSegLib.geometry.reshaping import add_tooth, merge_teeth, split_tooth
from ToothSegLib.io.slicer_tags import TERM, create_segment_tags, resolve_segment_label
from ToothSegLib.results.renumbering import STEP_LEFT, STEP_RIGHT, renumber_tooth, shift_numbers, swap_sides
from ToothSegLib.results.review import ReviewReason, get_review_reason
from ToothSegLib.results.structure import BoundaryQuality


def list_numbers(teeth):
    return [tooth.number for tooth in teeth.values()]


@given(st.lists(st.sampled_from(LABELS), min_size=1, unique=True), st.data())
def test_corrections_preserve_tooth_count_and_unique_numbers(initial_numbers, data):
    teeth = create_teeth(initial_numbers)
    keys = st.sampled_from(list(teeth))
    for _ in range(4):
        teeth = renumber_tooth(teeth, data.draw(keys), data.draw(st.sampled_from(LABELS)))
        with suppress(ToothSegError):
            teeth = shift_numbers(teeth, data.draw(st.sets(keys, max_size=3)), data.draw(st.sampled_from([-1, 1])))
        teeth = swap_sides(teeth)
        assert len(set(list_numbers(teeth))) == len(teeth) == len(initial_numbers)


def test_shift_propagates_to_gap_across_midline():
    teeth = create_teeth([13, 12, 11, 21, 23, 31])
    assert list_numbers(shift_numbers(teeth, ["was 12"], STEP_LEFT)) == [13, 11, 21, 22, 23, 31]


def test_shift_past_end_of_arch_raises():
    with pytest.raises(ToothSegError, match="no gap"):
        shift_numbers(create_teeth([47, 48]), ["was 47"], STEP_RIGHT)


def test_displaced_tooth_is_flagged():
    teeth = renumber_tooth(create_teeth([14, 15]), "was 14", 15)
    assert list_numbers(teeth) == [15, 14]
    assert get_review_reason(teeth["was 15"]) is ReviewReason.UNCERTAIN_NUMBER


@pytest.mark.parametrize(
    ("retained", "absorbed", "position_mm"),
    [(36, 37, (1, 7, 0)), (46, 47, (-1, 7, 0)), (11, 21, (7, 0, 0)), (26, 36, (0, 0, -7)), (43, 13, (0, 0, 7))],
)
def test_split_reverses_merge_and_numbers_parts_by_position(retained, absorbed, position_mm):
    used_numbers = [number for number in PERMANENT if number not in (retained, absorbed)]
    teeth = create_teeth(used_numbers) | {
        "a": Tooth(retained, create_sphere_mask(radius=4.2)),
        "b": Tooth(absorbed, create_sphere_mask(position_mm, 3.8)),
    }
    merged = merge_teeth(teeth, ["b", "a"])
    assert sorted(list_numbers(merged)) == sorted([*used_numbers, retained])
    parts = {tooth.number: tooth for tooth in split_tooth(merged, "a").values()}
    assert np.allclose(parts[retained].centre_mm, 0, atol=0.3)
    assert np.allclose(parts[absorbed].centre_mm, position_mm, atol=0.3)


@pytest.mark.parametrize("number", [75, 35])
def test_split_separates_primary_tooth_from_successor(number):
    teeth = create_teeth([73, 74, 85]) | {
        "a": Tooth(number, create_sphere_mask(radius=4.2)),
        "b": Tooth(91, create_sphere_mask((0, 0, -7), 3.8)),
    }
    parts = {tooth.number: tooth for tooth in split_tooth(merge_teeth(teeth, ["a", "b"]), "a").values()}
    assert parts[35].centre_mm[2] < -5 < parts[75].centre_mm[2]


@pytest.mark.parametrize(("retained", "absorbed", "position_mm"), [(11, 41, (0, 0, -7)), (36, 75, (-1, -7, 0))])
def test_split_in_child_assigns_missing_number(retained, absorbed, position_mm):
    used_numbers = [31, 35, 37, 73, 74, 85]
    teeth = create_teeth(used_numbers) | {
        "a": Tooth(retained, create_sphere_mask(radius=4.2)),
        "b": Tooth(91, create_sphere_mask(position_mm, 3.8)),
    }
    parts = {tooth.number: tooth for tooth in split_tooth(merge_teeth(teeth, ["a", "b"]), "a").values()}
    assert np.allclose(parts[absorbed].centre_mm, position_mm, atol=0.3)


def test_new_implant_gets_free_label():
    assert list_numbers(renumber_tooth(create_teeth([36, 201]), "was 36", 201)) == [202, 201]


def test_germ_is_measured_vertically_and_horizontal_tooth_along_its_axis():
    germ, horizontal = (
        Tooth(38, create_sphere_mask().apply_transform(np.diag([1.2, scale, 0.8, 1]))) for scale in (1.3, 2.2)
    )
    assert (germ.length_mm, horizontal.length_mm) == pytest.approx((6.4, 17.6), abs=0.6)


def test_terminology_entry_overrides_tagged_kind():
    implant, molar = (
        create_segment_tags(Tooth(number, create_sphere_mask()), Notation.FDI)[TERM] for number in (201, 36)
    )
    assert [resolve_segment_label(implant, tagged) for tagged in (36, 203, None)] == [201, 203, None]
    assert resolve_segment_label(molar, 201) == 36


def test_developing_tooth_in_child_is_not_flagged():
    germ = Tooth(35, create_sphere_mask(radius=3.5))
    assert get_review_reason(germ, [34, 75]) is ReviewReason.TOO_SMALL
    assert get_review_reason(germ, [73, 74, 75]) is None


def test_split_without_constriction_raises():
    with pytest.raises(ToothSegError, match="no waist"):
        split_tooth({"a": Tooth(11, create_sphere_mask())}, "a")


def test_added_tooth_excludes_occupied_voxels():
    teeth = {"a": Tooth(11, create_sphere_mask())}
    overlapping = Tooth(21, create_sphere_mask((6, 0, 0)))
    (added,) = (tooth for tooth in add_tooth(teeth, overlapping).values() if tooth.number == 21)
    assert np.linalg.norm(added.points_mm, axis=1).min() > 3.9
    with pytest.raises(ToothSegError, match="already has a segment"):
        add_tooth(teeth, Tooth(21, create_sphere_mask((1, 0, 0))))


def test_review_reason_applies_until_tooth_is_checked():
    typical = Tooth(11, create_sphere_mask(radius=5))
    assert get_review_reason(typical) is None
    for expected, tooth in {
        ReviewReason.SUPERNUMERARY: replace(typical, number=91),
        ReviewReason.UNCERTAIN_NUMBER: replace(typical, confidence=0.4),
        ReviewReason.METAL_ARTEFACT: replace(typical, boundary_quality=BoundaryQuality.HIDDEN_BY_METAL),
        ReviewReason.UNCERTAIN_BOUNDARY: replace(typical, boundary_quality=BoundaryQuality.UNCERTAIN),
        ReviewReason.UNCERTAIN_IMPLANT: replace(typical, number=201, confidence=0.55),
        ReviewReason.TOO_LONG: replace(
            typical, mask=create_sphere_mask(radius=3.2).apply_transform(np.diag([1, 1, 5.5, 1]))
        ),
        ReviewReason.TOO_LARGE: replace(typical, mask=create_sphere_mask(radius=7.5)),
        ReviewReason.TOO_SMALL: replace(typical, mask=create_sphere_mask(radius=3)),
    }.items():
        assert get_review_reason(tooth) is expected
        assert get_review_reason(replace(tooth, checked=True)) is None
