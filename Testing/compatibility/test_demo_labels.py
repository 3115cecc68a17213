"""The demo's teeth, as 0.3.0 segmented them in float32. New weights or a new simulator may change these values."""

import pytest

# FDI number: volume in mm³, and the LPS centroid in mm.
EXPECTED_TEETH = {
    11: (608, (-3.5, -17.7, 9.5)),
    12: (317, (-8.9, -15.3, 8.3)),
    13: (598, (-13.5, -10.2, 10.4)),
    14: (575, (-17.6, -5.7, 8.8)),
    15: (504, (-20.1, 0.4, 7.6)),
    16: (970, (-22.5, 8.0, 7.4)),
    17: (760, (-24.9, 16.5, 7.5)),
    18: (710, (-26.6, 24.3, 9.0)),
    21: (614, (3.5, -17.6, 9.5)),
    22: (319, (8.8, -15.2, 8.7)),
    23: (636, (13.4, -10.1, 11.1)),
    24: (518, (17.7, -5.7, 8.6)),
    25: (520, (20.1, 0.4, 7.8)),
    26: (1018, (22.5, 8.1, 7.9)),
    27: (809, (24.9, 16.5, 7.9)),
    28: (703, (26.6, 24.3, 9.1)),
    31: (219, (2.1, -16.6, -9.1)),
    32: (306, (5.9, -15.3, -10.2)),
    33: (607, (10.8, -11.5, -12.0)),
    34: (463, (15.4, -6.9, -9.8)),
    35: (504, (19.0, -0.8, -9.3)),
    36: (1087, (23.0, 7.5, -9.0)),
    37: (954, (26.2, 18.2, -7.4)),
    38: (703, (28.4, 28.1, -4.4)),
    41: (222, (-2.1, -16.7, -8.7)),
    42: (310, (-6.0, -15.3, -9.9)),
    43: (609, (-10.7, -11.5, -11.9)),
    44: (462, (-15.3, -7.0, -9.7)),
    45: (476, (-18.9, -0.7, -9.2)),
    46: (1060, (-22.9, 7.6, -8.9)),
    47: (884, (-26.3, 18.2, -7.3)),
    48: (686, (-28.6, 28.2, -4.7)),
}
# These allow for bfloat16, which some processors use.
VOLUME_TOLERANCE = 0.03
CENTROID_TOLERANCE_MM = 0.25


def test_demo_teeth_match_the_recorded_values(demo_result):
    assert [tooth.number for tooth in demo_result.teeth] == list(EXPECTED_TEETH)
    for tooth in demo_result.teeth:
        volume_mm3, centre_mm = EXPECTED_TEETH[tooth.number]
        assert tooth.volume_mm3 == pytest.approx(volume_mm3, rel=VOLUME_TOLERANCE), tooth.number
        assert tooth.centre_mm == pytest.approx(centre_mm, abs=CENTROID_TOLERANCE_MM), tooth.number
