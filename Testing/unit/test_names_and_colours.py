"""Tooth names, notations, colours and SNOMED codes."""

from itertools import pairwise

import numpy as np
import pytest
from pydicom.sr.codedict import codes

from ToothSegLib.anatomy.fdi import (
    ARCHES,
    NUMBERED,
    PRIMARY,
    get_opposing_tooth,
    get_successor,
    get_tooth_name,
    is_right,
    is_upper,
    mirror_label,
)
from ToothSegLib.anatomy.notation import Notation
from ToothSegLib.anatomy.palette import get_tooth_colour
from ToothSegLib.anatomy.snomed import CODES

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION_MATRICES = {
    "normal": np.eye(3),
    "protan": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deutan": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.011820, 0.042940, 0.968881]],
    "tritan": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.303900]],
}
MIN_DELTA_E = 25
RGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def compute_lab_colour(number, vision_matrix):
    linear = (vision_matrix @ (np.array(get_tooth_colour(number)) / 255) ** 2.2).clip(0, 1)
    x, y, z = np.cbrt(RGB_TO_XYZ @ linear / RGB_TO_XYZ.sum(1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISION_MATRICES)
def test_adjacent_opposing_and_successor_colours_are_distinguishable(vision):
    pairs = [pair for arch in ARCHES for pair in pairwise(arch)] + [(fdi, get_opposing_tooth(fdi)) for fdi in NUMBERED]
    pairs += [(fdi, get_successor(fdi)) for fdi in PRIMARY]
    colours = {fdi: compute_lab_colour(fdi, VISION_MATRICES[vision]) for fdi in NUMBERED}
    assert [(a, b) for a, b in pairs if np.linalg.norm(colours[a] - colours[b]) < MIN_DELTA_E] == []


@pytest.mark.parametrize(
    ("fdi", "universal", "palmer"),
    [
        (18, "#1", "UR8"),
        (11, "#8", "UR1"),
        (21, "#9", "UL1"),
        (38, "#17", "LL8"),
        (33, "#22", "LL3"),
        (48, "#32", "LR8"),
        (55, "A", "URE"),
        (61, "F", "ULA"),
        (75, "K", "LLE"),
        (83, "R", "LRC"),
    ],
)
def test_notation_codes(fdi, universal, palmer):
    assert [notation.format_code(fdi) for notation in Notation] == [str(fdi), universal, palmer]


@pytest.mark.parametrize("notation", Notation)
def test_notation_codes_are_unique(notation):
    assert len({notation.format_code(fdi) for fdi in NUMBERED}) == 52


def test_names_match_dicom_codes_sides_and_jaws():
    meanings = {
        code.value: code.meaning.lower() for cid in (codes.cid4018, codes.cid4019) for code in cid.concepts.values()
    }
    for fdi in NUMBERED:
        name = get_tooth_name(fdi).lower().replace("upper", "maxillary").replace("lower", "mandibular")
        # The standard's text for one tooth lacks the word "incisor".
        assert set(name.replace("primary", "deciduous").split()) - {"incisor"} <= set(meanings[str(CODES[fdi])].split())
        assert (is_right(mirror_label(fdi)), is_upper(mirror_label(fdi))) == (not is_right(fdi), is_upper(fdi))
        assert (is_right(get_opposing_tooth(fdi)), is_upper(get_opposing_tooth(fdi))) == (
            is_right(fdi),
            not is_upper(fdi),
        )
