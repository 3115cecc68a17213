"""Invariants of the label table."""

import re

import numpy as np
import pytest
from pydicom.sr.codedict import codes
from shapes import create_sphere_mask

from ToothSegLib.anatomy.fdi import LABELS, NUMBERED, PONTIC_LABELS
from ToothSegLib.anatomy.label_schemes import CROWN
from ToothSegLib.anatomy.labels import LABEL_TABLE, PULP_OFFSET, Kind, Layer, Topology, _iter_definitions, list_labels
from ToothSegLib.anatomy.notation import Notation
from ToothSegLib.geometry.rasterise import create_label_map
from ToothSegLib.results.result import Result
from ToothSegLib.results.structure import create_structure


@pytest.mark.parametrize("attribute", ["value", "key"])
def test_values_and_keys_are_unique(attribute):
    values = [getattr(definition, attribute) for definition in _iter_definitions()]
    assert len(set(values)) == len(values)


def test_rows_fit_label_maps_and_file_names():
    for value, definition in LABEL_TABLE.items():
        assert 0 < value <= np.iinfo(np.uint8).max
        assert value not in (*PONTIC_LABELS, CROWN)
        assert re.fullmatch(r"[a-z0-9_]+", definition.key)
        assert [0 <= channel <= 255 for channel in definition.colour] == [True] * 3


def test_teeth_layer_has_released_labels_and_keys():
    assert list_labels(Layer.TEETH) == list(LABELS)
    assert all(LABEL_TABLE[label].key == str(label) for label in LABELS)
    assert [value for value, row in LABEL_TABLE.items() if row.topology is Topology.GENUS_ZERO] == list(LABELS)


def test_every_numbered_tooth_has_one_pulp():
    parents = {value: definition.parent for value, definition in LABEL_TABLE.items() if definition.parent}
    assert parents == {fdi + PULP_OFFSET: fdi for fdi in NUMBERED}
    assert list_labels(Layer.INTERNAL) == list(parents)


def test_codes_identify_every_numbered_tooth_and_bone_structure():
    rows = [LABEL_TABLE[label] for label in (*NUMBERED, *list_labels(Layer.BONE))]
    assert len({(row.snomed_type, row.snomed_modifier) for row in rows}) == len(rows)


@pytest.mark.parametrize("label", [*list_labels(Layer.BONE), 91, 111, 201])
def test_codes_have_valid_check_digits_and_sides(label):
    definition = LABEL_TABLE[label]
    assert has_valid_check_digit(definition.snomed_type[0])
    assert has_valid_check_digit(definition.snomed_category[0])
    if definition.kind in (Kind.CANAL, Kind.SINUS):
        side = getattr(codes.SCT, definition.name.split()[0])
        assert definition.snomed_modifier == (int(side.value), side.meaning)


@pytest.mark.parametrize(("label", "keyword"), [(1, "Mandible"), (2, "Maxilla"), (5, "MaxillarySinus"), (91, "Tooth")])
def test_codes_match_dicom_dictionary(label, keyword):
    assert str(LABEL_TABLE[label].snomed_type[0]) == getattr(codes.SCT, keyword).value


def test_structures_in_different_layers_overlap():
    structures = tuple(
        create_structure(label, create_sphere_mask(radius=radius)) for label, radius in ((1, 5), (36, 3), (136, 1))
    )
    grid = structures[0].mask.grid
    assert [structure.definition.layer for structure in structures] == list(Layer)
    assert Result(structures, grid, "model", "cpu").teeth == (structures[1],)
    masks = [create_label_map([structure], grid).voxels == structure.number for structure in structures]
    assert np.logical_and.reduce(masks).sum() == masks[-1].sum() > 0


def test_title_has_code_only_in_teeth_layer():
    titles = [Notation.UNIVERSAL.format_title(label) for label in (1, 11, 201)]
    assert titles == ["Mandible", "#8 Upper right central incisor", "201 Implant"]


def has_valid_check_digit(code):
    """Return whether a SNOMED CT identifier passes Verhoeff's check, a product in the dihedral group D5."""
    permutation = (1, 5, 7, 6, 2, 8, 3, 0, 9, 4)
    product = 0
    for index, digit in enumerate(map(int, reversed(str(code)))):
        for _ in range(index):
            digit = permutation[digit]
        rotation = (product + digit if product < 5 else product - digit) % 5
        product = rotation + 5 * ((product < 5) != (digit < 5))
    return product == 0
