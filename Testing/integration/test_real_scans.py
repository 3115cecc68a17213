"""The bundled models on real scans, scored by the tools that accompany the scans."""

import runpy
from collections import Counter

import pytest
from meshes import is_closed_genus_zero, read_stls

from ToothSegLib import HeaderError, segment


def score_model(model, shared_directory, tmp_path):
    """Return the summed scores of all scans, after asserting that every tooth has a closed genus-0 mesh."""
    score_labels = runpy.run_path(str(shared_directory / "tools" / "score_chart.py"))["score"]
    totals = Counter()
    for chart in sorted(shared_directory.glob("scans/*.tsv")):
        directory = tmp_path / chart.stem
        result = segment(chart.with_suffix(".nii.gz"), directory, model=model, formats=("nifti", "stl"))
        totals += score_labels(directory / "labels.nii.gz", chart)[0]
        meshes = read_stls(directory)
        assert list(meshes) == [tooth.number for tooth in result.teeth]
        assert all(map(is_closed_genus_zero, meshes.values()))
        totals["meshes"] += len(meshes)
    assert min(totals["teeth"], totals["meshes"]) > 100
    return totals


@pytest.mark.parametrize(
    ("model", "min_found_fraction", "min_numbered_fraction"), [("toothnet", 0.92, 0.88), ("unetr", 0.9, 0.85)]
)
def test_published_architectures_find_and_number_real_teeth(
    model, min_found_fraction, min_numbered_fraction, shared_directory, tmp_path
):
    totals = score_model(model, shared_directory, tmp_path)
    assert totals["found"] >= min_found_fraction * totals["teeth"]
    assert totals["numbered"] >= min_numbered_fraction * totals["teeth"]


def test_default_model_finds_and_numbers_real_teeth(shared_directory, tmp_path):
    totals = score_model("cascade", shared_directory, tmp_path)
    assert totals["numbered"] >= 0.98 * totals["teeth"]
    assert totals["roots_in"] >= 0.97 * totals["roots"]
    assert totals["others_out"] == totals["others"]
    assert list(read_stls(tmp_path / "ct-toothless")) == [201, 202, 203, 204]


def test_inverted_scan_is_refused_despite_high_confidence(shared_directory):
    with pytest.raises(HeaderError, match="upside down"):
        segment(shared_directory / "scans" / "ct-mandible.nii.gz", axes="RPI")
