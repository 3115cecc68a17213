"""The DICOM SEG, with the latest highdicom and with the one that Slicer bundles."""

import shutil
import subprocess
import warnings

import highdicom
import numpy as np
import pydicom
import pytest
from dicom_files import create_enhanced_file, create_plain_multi_frame, create_series, save_datasets
from dicom_segmentations import read_segment_masks
from oblique_scans import SCAN, STRUCTURES, TILTED_SCAN, export_from_dicom

from ToothSegLib import ToothSegError, load_result, segment
from ToothSegLib.anatomy.notation import Notation
from ToothSegLib.export.dicom_segments import validate_dicom_source
from ToothSegLib.geometry.layers import rasterise_layer
from ToothSegLib.io.read_options import ReadOptions
from ToothSegLib.io.scans import open_scan

pytestmark = pytest.mark.both_environments


def create_anonymised_slices(scan):
    datasets = create_series(scan)
    with warnings.catch_warnings(action="ignore"):
        for dataset in datasets:
            dataset.update(
                {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "10:22:33", "SpacingBetweenSlices": 2}
            )
    datasets[20].ImageOrientationPatient[0] += 1e-6
    return datasets


def create_concatenation(scan):
    parts = [create_enhanced_file(scan, list(indices)) for indices in (range(20), range(20, 41))]
    shared_directory = {"ConcatenationUID": pydicom.uid.generate_uid(), "SeriesInstanceUID": parts[0].SeriesInstanceUID}
    for index, part in enumerate(parts):
        part.update(shared_directory | {"InConcatenationNumber": index + 1, "InConcatenationTotalNumber": 2})
        part.ConcatenationFrameOffsetNumber = 20 * index
    return parts


SOURCES = {
    "slices": (SCAN, create_series),
    "anonymised": (SCAN, create_anonymised_slices),
    "tilted": (TILTED_SCAN, create_series),
    "multi-frame": (SCAN, lambda scan: [create_enhanced_file(scan, np.random.default_rng(0).permutation(41))]),
    "plain multi-frame": (SCAN, lambda scan: [create_plain_multi_frame(scan, SliceThickness=0.7)]),
    "concatenation": (SCAN, create_concatenation),
}


@pytest.mark.parametrize("source", SOURCES)
def test_segments_match_voxel_for_voxel_and_refer_to_their_source_frames(source, tmp_path):
    scan, create_datasets = SOURCES[source]
    datasets = create_datasets(scan)
    path = export_from_dicom(datasets, tmp_path, ["dicom-seg"], STRUCTURES) / "teeth.dcm"
    stored = open_scan(tmp_path / "dicom", ReadOptions())
    validate_dicom_source(stored.stack)
    grid = stored.volume.grid
    assert np.allclose(grid.affine, scan.affine, atol=1e-3)
    masks = read_segment_masks(path, grid)
    for structure in STRUCTURES:
        expected = rasterise_layer(STRUCTURES, structure.definition.layer, grid).voxels == structure.number
        assert np.array_equal(masks[Notation.FDI.format_title(structure.number)], expected)
    segmentation = pydicom.dcmread(path)
    (measures,) = segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence
    assert (measures.SpacingBetweenSlices, measures.SliceThickness) == pytest.approx((0.7, 0.7), abs=1e-3)
    (series,) = segmentation.ReferencedSeriesSequence
    assert (series.SeriesInstanceUID, segmentation.PatientName) == (
        datasets[0].SeriesInstanceUID,
        datasets[0].PatientName,
    )
    instances = {dataset.SOPInstanceUID: dataset for dataset in datasets}
    assert {item.ReferencedSOPInstanceUID for item in series.ReferencedInstanceSequence} <= instances.keys()
    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        frames = instances[reference.ReferencedSOPInstanceUID].pixel_array.reshape(-1, *grid.shape[1:])
        index = grid.map_lps_to_index(np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float))[0]
        assert np.array_equal(frames[reference.get("ReferencedFrameNumber", 1) - 1], scan.voxels[round(index)])
    if shutil.which("dciodvfy"):
        assert "Error" not in subprocess.run(["dciodvfy", path], capture_output=True, text=True, check=False).stderr


def test_overlapping_segments_have_codes_and_open_in_highdicom(tmp_path):
    segmentation = highdicom.seg.segread(
        export_from_dicom(create_series(SCAN), tmp_path, ["dicom-seg"], STRUCTURES) / "teeth.dcm"
    )
    types = [item.SegmentedPropertyTypeCodeSequence[0] for item in segmentation.SegmentSequence]
    expected_codes = ["422653006", "866006002", "49330006", "38199008", "40388003", "91609006", "7854005", "26671000"]
    assert [item.CodeValue for item in types] == expected_codes
    assert types[6].SegmentedPropertyTypeModifierCodeSequence[0].CodeValue == "7771000"
    assert segmentation.SegmentSequence[7].AnatomicRegionSequence[0].CodeValue == "866006002"
    assert (segmentation.SegmentsOverlap, segmentation.get_volume().array.sum(-1).max()) == ("YES", 3)
    indices = [
        tuple(item.FrameContentSequence[0].DimensionIndexValues)
        for item in segmentation.PerFrameFunctionalGroupsSequence
    ]
    assert len(set(indices)) == len(indices)


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
        ("ISO_IR 144", "Иванов^Пётр"),
        ("GB18030", "王^小东"),
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 192", "Иванов^Пётр"),
    ],
)
def test_text_survives_in_any_character_set(character_set, name, tmp_path):
    datasets = create_series(SCAN)
    for dataset in datasets:
        dataset.update({"SpecificCharacterSet": character_set, "PatientName": name, "StudyDescription": name[-2:]})
    segmentation = pydicom.dcmread(export_from_dicom(datasets, tmp_path, ["dicom-seg"]) / "teeth.dcm")
    assert (str(segmentation.PatientName), segmentation.StudyDescription) == (name, name[-2:])


@pytest.mark.parametrize("keyword", ["FrameOfReferenceUID", "StudyInstanceUID"])
def test_missing_identifier_is_named_before_any_work(keyword, tmp_path):
    datasets = create_series(SCAN)
    for dataset in datasets:
        delattr(dataset, keyword)
    save_datasets(datasets, tmp_path / "dicom")
    with pytest.raises(ToothSegError, match=f"no {keyword}"):
        segment(tmp_path / "dicom", tmp_path / "result", formats=["dicom-seg"], device="never requested")


def test_scan_that_is_not_dicom_is_refused_before_any_work(tmp_path):
    with pytest.raises(ToothSegError, match="DICOM files"):
        segment(SCAN, tmp_path, formats=["dicom-seg"], device="never requested")


@pytest.mark.parametrize("scan", [SCAN, TILTED_SCAN])
def test_loaded_result_gets_a_dicom_seg_from_its_scan(scan, tmp_path):
    directory = export_from_dicom(create_series(scan), tmp_path, ["dicom-seg"])
    load_result(directory).save(tmp_path / "lab", teeth=[36], scan=tmp_path / "dicom")
    assert ((tmp_path / "lab/teeth.dcm").exists(), (tmp_path / "lab/stl/36.stl").exists()) == (False, True)
    load_result(directory).save(tmp_path / "selection", formats=["dicom-seg"], teeth=[36], scan=tmp_path / "dicom")
    ((name, mask),) = read_segment_masks(tmp_path / "selection/teeth.dcm", scan.grid).items()
    assert np.array_equal(mask, read_segment_masks(directory / "teeth.dcm", scan.grid)[name])
