"""Joint numbering of the arches."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from ToothSegLib.anatomy.fdi import (
    CLASSES,
    LOWER_ARCH,
    NUMBERED,
    PERMANENT,
    PRIMARY,
    SUPERNUMERARY,
    UPPER_ARCH,
    get_arch,
    get_successor,
    is_upper,
)
from ToothSegLib.anatomy.numbering import number_teeth


def get_centre(fdi):
    """Return a position on a half ellipse, which deliberately differs from the reference arch."""
    if fdi in PRIMARY:
        return get_centre(get_successor(fdi)) * (1, 1, 0.3)
    angle = (get_arch(fdi).index(fdi) - 7.5) / 7.5 * np.pi / 2
    return np.array([29 * np.sin(angle), -42 * np.cos(angle), 10 if is_upper(fdi) else -10])


def create_probabilities(probability_by_label):
    return np.array([probability_by_label.get(fdi, 0.0) for fdi in CLASSES])


def assign_numbers(teeth, overrides=None):
    class_probabilities = [(overrides or {}).get(fdi, create_probabilities({fdi: 1})) for fdi in teeth]
    return number_teeth(np.array([get_centre(fdi) for fdi in teeth]), np.array(class_probabilities))


@given(st.lists(st.sampled_from(NUMBERED), min_size=1, unique=True), st.tuples(*[st.floats(-23, 23)] * 3))
def test_confident_numbers_are_invariant_to_gaps_and_rotation(teeth, rotation_degrees):
    centres = Rotation.from_rotvec(rotation_degrees, degrees=True).apply([get_centre(fdi) for fdi in teeth]) + 300
    assert number_teeth(centres, np.array([create_probabilities({fdi: 1}) for fdi in teeth])) == teeth


@given(st.integers(0, 60), st.integers(0, 2**32 - 1))
def test_numbers_are_unique_for_any_probabilities(tooth_count, seed):
    rng = np.random.default_rng(seed)
    numbers = number_teeth(rng.normal(0, 20, (tooth_count, 3)), rng.dirichlet([0.1] * len(CLASSES), tooth_count))
    assigned = [number for number in numbers if number != SUPERNUMERARY]
    assert len(numbers) == tooth_count
    assert len(set(assigned)) == len(assigned)
    assert set(assigned) <= set(NUMBERED)


def test_neighbours_correct_misclassified_tooth():
    assert assign_numbers(UPPER_ARCH, {14: create_probabilities({15: 0.8, 14: 0.2})}) == list(UPPER_ARCH)


def test_tooth_classified_into_opposite_jaw_is_corrected():
    assert assign_numbers(PERMANENT, {23: create_probabilities({33: 0.9, 23: 0.1})}) == list(PERMANENT)


def test_gap_width_resolves_ambiguous_number():
    teeth = [fdi for fdi in LOWER_ARCH if fdi not in (36, 38)]
    assert assign_numbers(teeth, {37: create_probabilities({36: 0.55, 37: 0.45})}) == teeth


def test_primary_tooth_and_successor_get_different_numbers():
    teeth = [*LOWER_ARCH[2:-2], 85, 84, 83, 73, 74, 75]
    assert assign_numbers(teeth, {74: create_probabilities({34: 0.7, 74: 0.3})}) == teeth


def test_ambiguous_adult_premolar_stays_permanent():
    assert assign_numbers(PERMANENT, {35: create_probabilities({75: 0.6, 35: 0.4})}) == list(PERMANENT)


def test_supernumerary_tooth_does_not_fill_gap():
    teeth = [fdi for fdi in UPPER_ARCH if fdi != 21]
    centres = np.array([*map(get_centre, teeth), get_centre(21) + np.array([-1, 7, 3])])
    class_probabilities = np.array(
        [*(create_probabilities({fdi: 1}) for fdi in teeth), create_probabilities({91: 0.97, 21: 0.03})]
    )
    assert number_teeth(centres, class_probabilities) == [*teeth, SUPERNUMERARY]


def test_seventeenth_tooth_in_arch_is_supernumerary():
    centres = np.array([*map(get_centre, UPPER_ARCH), get_centre(11) + np.array([1, 8, 0])])
    class_probabilities = np.array(
        [*(create_probabilities({fdi: 1}) for fdi in UPPER_ARCH), create_probabilities({11: 0.5, 21: 0.5})]
    )
    assert number_teeth(centres, class_probabilities) == [*UPPER_ARCH, SUPERNUMERARY]
