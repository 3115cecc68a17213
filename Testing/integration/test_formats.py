"""Each format, read back by third-party code, has every structure at its position."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from dicom_files import create_series
from oblique_scans import CENTRES_MM, SCAN, STRUCTURES, TEETH, TILTED_SCAN, export_from_dicom

from ToothSegLib import Grid, Result, ToothSegError
from ToothSegLib.anatomy.labels import LABEL_TABLE
from ToothSegLib.anatomy.notation import Notation
from ToothSegLib.export.formats import FORMATS, parse_formats
from ToothSegLib.io.slicer_segments import get_segments_grid, read_segmentation
from ToothSegLib.io.slicer_tags import TERM, create_segment_tags, get_segment_label, resolve_segment_label
from ToothSegLib.results.structure import create_structure

SPHERE_MM3 = 4 / 3 * np.pi * 3**3


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory):
    return export_from_dicom(create_series(SCAN), tmp_path_factory.mktemp("formats"), tuple(FORMATS), STRUCTURES)


def read_centres(image):
    statistics = sitk.LabelShapeStatisticsImageFilter()
    statistics.Execute(image)
    return {number: statistics.GetCentroid(number) for number in statistics.GetLabels()}


@pytest.mark.parametrize("suffix", ["stl", "obj", "ply"])
def test_meshes_are_in_lps_millimetres(suffix, result_directory):
    stems = {number: str(number) for number in CENTRES_MM} | {1: "mandible", 3: "left_mandibular_canal", 136: "pulp_36"}
    for structure in STRUCTURES:
        path = result_directory / suffix / f"{stems[structure.number]}.{suffix}"
        mesh = trimesh.load(path)
        assert mesh.is_watertight
        assert b"SPACE=LPS" in path.read_bytes()[:100]
        assert np.allclose(mesh.center_mass, structure.centre_mm, atol=0.05)
        assert structure not in TEETH or mesh.volume == pytest.approx(SPHERE_MM3, rel=0.05)


def test_gltf_is_in_metres_upright_named_and_coloured(result_directory):
    meshes = trimesh.load(result_directory / "teeth.glb").geometry
    mesh = meshes["36 Lower left first molar"]
    assert len(meshes) == len(STRUCTURES)
    assert "Mandible" in meshes
    assert mesh.volume == pytest.approx(SPHERE_MM3 * 1e-9, rel=0.05)
    assert np.allclose(mesh.bounds.mean(0), (0.006, -0.003, -0.005), atol=1e-4)
    colour = 255 * (mesh.visual.material.baseColorFactor[:3] / 255) ** (1 / 2.2)
    assert np.allclose(colour, LABEL_TABLE[36].colour, atol=2)


@pytest.mark.parametrize("scan", [SCAN, TILTED_SCAN])
def test_label_maps_are_positioned_even_for_a_tilted_gantry(scan, tmp_path):
    directory = export_from_dicom(create_series(scan), tmp_path, ["nifti", "seg.nrrd"])
    assert {path.name for path in directory.glob("*.nii.gz")} == {"labels.nii.gz"}
    for name in ("labels.nii.gz", "teeth.seg.nrrd"):
        centres = read_centres(sitk.ReadImage(directory / name))
        assert np.allclose(list(centres.values()), list(CENTRES_MM.values()), atol=0.15)


def test_each_layer_has_a_label_map_and_a_segment_layer(result_directory):
    segments = sitk.ReadImage(result_directory / "teeth.seg.nrrd")
    expected = {structure.number: structure.centre_mm for structure in STRUCTURES}
    for index, (stem, numbers) in enumerate({"labels": list(CENTRES_MM), "jaws": [1, 3], "pulp": [136]}.items()):
        for image in (
            sitk.ReadImage(result_directory / f"{stem}.nii.gz"),
            sitk.VectorIndexSelectionCast(segments, index),
        ):
            centres = read_centres(image)
            assert list(centres) == numbers
            assert all(np.allclose(centres[number], expected[number], atol=0.2) for number in numbers)
    structures = read_segmentation(result_directory / "teeth.seg.nrrd").structures
    assert [structure.number for structure in structures] == sorted(structure.number for structure in STRUCTURES)


def test_segments_keep_the_grid_of_a_fine_scan():
    grid = Grid.from_centre(0, (200, 200, 200), 0.15)
    assert get_segments_grid(Result(TEETH, grid, "", "")) is grid


def test_every_label_survives_its_tags():
    for number in LABEL_TABLE:
        assert get_segment_label(create_segment_tags(create_structure(number, TEETH[0].mask), Notation.FDI)) == number


@pytest.mark.parametrize("tagged", [None, 136, 36])
def test_pulp_that_names_its_tooth_is_not_the_tooth(tagged):
    term = create_segment_tags(STRUCTURES[-2], Notation.FDI)[TERM]
    assert "Pulp" in term
    assert resolve_segment_label(term.removesuffix("^^~^^") + "SCT^866006002^Molar~^^", tagged) == 136


def test_report_and_table_list_the_structures(result_directory):
    report = json.loads((result_directory / "report.json").read_text())
    assert [row["number"] for row in report["teeth"]] == list(CENTRES_MM)
    rows = [(row["key"], row["layer"], row["parent"]) for row in report["structures"]]
    assert rows == [("mandible", "jaws", None), ("left_mandibular_canal", "jaws", None), ("pulp_36", "pulp", 36)]
    assert report["voxel_size_mm"] == pytest.approx([0.7] * 3, abs=1e-4)
    assert "<td>Left mandibular canal</td>" in (result_directory / "report.html").read_text()


def test_table_marks_cut_teeth(tmp_path):
    Result((TEETH[0], replace(TEETH[1], cut=True)), SCAN.grid, "", "").save(tmp_path, formats=["csv"])
    assert [line[-2:] for line in (tmp_path / "teeth.csv").read_text().splitlines()[1:]] == [",0", ",1"]


def test_html_is_self_contained_and_escapes_text(result_directory):
    page = (result_directory / "report.html").read_text()
    assert "<script" not in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:", "#doub"}
    assert (page.count('class="missing"'), page.count("<figure")) == (52 - 3, 4)


def test_only_the_dicom_seg_names_the_patient(result_directory):
    names = [path.name for path in result_directory.rglob("*.*") if re.search(b"P4711|ller\\^Zo", path.read_bytes())]
    assert names == ["teeth.dcm"]


def test_every_format_accepts_a_result_without_teeth(tmp_path):
    directory = export_from_dicom(create_series(SCAN), tmp_path, tuple(FORMATS), ())
    names = {"labels.nii.gz", "masks.npz", "overview.png", "report.html", "teeth.csv", "teeth.seg.nrrd"}
    assert json.loads((directory / "report.json").read_text())["files"].keys() == names


def test_formats_may_be_separated_by_commas_and_must_be_known():
    assert parse_formats(["HTML,stl", "ply"]) == parse_formats("ply, stl html") == ("stl", "html", "ply")
    with pytest.raises(ToothSegError, match="no format 'step'"):
        parse_formats(["step"])
