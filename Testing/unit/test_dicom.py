"""DICOM variants give the same volume, or an error that names the option which resolves them."""

import logging
import re
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from dicom_files import (
    create_concatenation,
    create_dataset,
    create_enhanced_file,
    create_image,
    create_plain_multi_frame,
    create_series,
    save_datasets,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from scipy.spatial.transform import Rotation

from ToothSegLib import ToothSegError, Volume
from ToothSegLib.core.header import apply_spacing
from ToothSegLib.core.volume import create_affine
from ToothSegLib.io.dicom.frames import suppress_dicom_logging
from ToothSegLib.io.read_options import ReadOptions
from ToothSegLib.io.scans import open_scan, read_scan

ROTATION = Rotation.from_rotvec((0.2, -0.1, 0.3)).as_matrix()[:, ::-1]
SCAN = Volume(
    np.random.default_rng(0).integers(-1000, 3000, (20, 24, 28), np.int16),
    create_affine(ROTATION * (0.5, 0.8, 0.6), (-20, 5, 130)),
)
CUBIC_SCAN = Volume(SCAN.voxels, create_affine(ROTATION * 0.4, (-20, 5, 130)))


def read_volume(path, **options):
    return open_scan(path, ReadOptions(**options)).volume


def assert_volumes_equal(volume, expected=SCAN):
    assert np.array_equal(volume.voxels, expected.voxels)
    assert np.allclose(volume.affine, expected.affine, atol=1e-3)


def set_attributes(datasets, **values):
    for dataset in datasets:
        for keyword, value in values.items():
            dataset.pop(keyword) if value is None else setattr(dataset, keyword, value)
    return datasets


@pytest.fixture(scope="module")
def disc(tmp_path_factory):
    """A viewer, an index, a scout, screenshots, a report, and some slices twice."""
    root = tmp_path_factory.mktemp("disc") / "Zähne 歯"
    data = root / ("long" * 30) / ("er" * 60) / "DATA"
    series = create_series(SCAN)
    scout = set_attributes(
        create_series(SCAN)[:1],
        SeriesInstanceUID=series[0].SeriesInstanceUID,
        ImageOrientationPatient=[0, 1, 0, 0, 0, -1],
    )
    paths = save_datasets([*series, *scout], data)
    save_datasets(series[3:9], root / "backup")
    save_datasets(
        [create_image(np.zeros((9, 9, 3), np.uint8), SeriesInstanceUID="1.2") for _ in range(9)], data, "colour"
    )
    save_datasets(
        [create_image(np.zeros((9, 9), np.uint8), SeriesInstanceUID="1.3") for _ in range(9)], data, "greyscale"
    )
    save_datasets(set_attributes(create_series(SCAN)[:1], Modality="SR", PixelData=None), data, "report")
    for name, content in (("viewer.exe", b"MZ" + bytes(5000)), ("DICOMDIR", bytes(128) + b"DICM\x02"), ("a.ini", b"")):
        (root / name).write_bytes(content)
    return {"directory": root, "DICOMDIR": root / "DICOMDIR", "slice": paths[7], "scout": paths[-1]}


@pytest.mark.parametrize("entry_point", ["directory", "DICOMDIR", "slice"])
def test_disc_is_read_from_any_entry_point(entry_point, disc):
    assert_volumes_equal(read_volume(disc[entry_point]))


def test_zipped_disc_is_read(disc, tmp_path):
    assert_volumes_equal(read_volume(Path(shutil.make_archive(tmp_path / "disc", "zip", disc["directory"]))))


def test_scout_file_does_not_select_its_series(disc):
    with pytest.raises(ToothSegError, match="2D image"):
        read_volume(disc["scout"])


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.floats(-0.5, 0.5))
def test_geometry_survives_any_rotation_and_gantry_tilt(seed, tilt):
    rng = np.random.default_rng(seed)
    linear = Rotation.random(random_state=seed).as_matrix()[:, ::-1] * rng.uniform(0.7, 1, 3)
    linear[:, 0] += tilt * linear[:, 1]
    scan = Volume(SCAN.voxels[:8], create_affine(linear, rng.normal(0, 100, 3)))
    with tempfile.TemporaryDirectory() as directory:
        save_datasets(create_series(scan), Path(directory))
        assert_volumes_equal(read_volume(Path(directory)), scan)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless])
def test_compressed_slices_are_decoded(syntax, tmp_path):
    datasets = [*create_series(SCAN), create_enhanced_file(SCAN)]
    for dataset in datasets:
        dataset.compress(syntax)
    for path in save_datasets(datasets, tmp_path)[-2:]:
        assert_volumes_equal(read_volume(path))


def test_slices_without_preamble_or_unique_uids_are_read(tmp_path):
    for index, dataset in enumerate(set_attributes(create_series(SCAN), SOPInstanceUID="1.2.3", InstanceNumber=None)):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(index), implicit_vr=True, little_endian=True)
    assert_volumes_equal(read_volume(tmp_path))


def test_slices_with_separate_series_uids_are_grouped(tmp_path):
    save_datasets(
        [set_attributes([dataset], SeriesInstanceUID=uid.generate_uid())[0] for dataset in create_series(SCAN)],
        tmp_path,
    )
    assert_volumes_equal(read_volume(tmp_path))


def test_per_frame_rescale_is_applied(tmp_path):
    stored = Volume((SCAN.voxels + 1024).astype(np.uint16), SCAN.affine)
    slopes = 1 + np.arange(20) % 3 / 2
    datasets = create_series(stored)
    file = create_enhanced_file(stored)
    for dataset, groups, slope in zip(datasets, file.PerFrameFunctionalGroupsSequence, slopes, strict=True):
        dataset.update(rescaling := create_dataset(RescaleIntercept=-1024, RescaleSlope=slope))
        groups.PixelValueTransformationSequence = [rescaling]
    for path in (save_datasets(datasets, tmp_path / "slices")[0], *save_datasets([file], tmp_path)):
        assert_volumes_equal(read_volume(path), Volume(stored.voxels * slopes[:, None, None] - 1024, SCAN.affine))


def test_negative_slope_keeps_integer_voxels_and_polarity(tmp_path):
    save_datasets(
        set_attributes(create_series(Volume(-SCAN.voxels, SCAN.affine)), RescaleIntercept=7, RescaleSlope=-0.7),
        tmp_path,
    )
    assert read_volume(tmp_path).voxels.dtype == np.int16
    assert np.ptp(read_volume(tmp_path).voxels - SCAN.voxels) == 0
    assert np.allclose(read_volume(tmp_path).apply_rescale().voxels, 0.7 * SCAN.voxels + 7, atol=1e-3)


@pytest.mark.parametrize("tags", [{"SpacingBetweenSlices": 0}, {"SOPClassUID": "1.2.3.4"}])
def test_attributes_that_itk_rejects_are_tolerated(tags, tmp_path):
    save_datasets(set_attributes(create_series(SCAN), **tags), tmp_path)
    assert_volumes_equal(read_volume(tmp_path))


def test_instance_numbers_never_replace_positions(tmp_path):
    datasets = set_attributes(create_series(SCAN), SpacingBetweenSlices=0.5)
    set_attributes(datasets[-1:], ImagePositionPatient=None)
    save_datasets(datasets, tmp_path)
    with pytest.raises(ToothSegError, match=r"1 of its 20 slices have no position.*--fill-gaps"):
        read_volume(tmp_path)
    assert_volumes_equal(read_volume(tmp_path, fill_gaps=True), Volume(SCAN.voxels[:-1], SCAN.affine))
    save_datasets(set_attributes(datasets, ImagePositionPatient=[0, 0, 0]), tmp_path)
    with pytest.raises(ToothSegError, match=r"either way.*--axes"):
        read_volume(tmp_path)


@pytest.mark.parametrize("tags", [{"SpacingBetweenSlices": -0.5}, {"SliceLocationVector": list(-0.5 * np.arange(20))}])
def test_negative_frame_step_is_preserved(tags, tmp_path):
    backwards = Volume(SCAN.voxels, SCAN.affine @ np.diag([-1, 1, 1, 1]))
    (path,) = save_datasets([create_plain_multi_frame(backwards, **tags)], tmp_path)
    assert_volumes_equal(read_volume(path), backwards)
    assert_volumes_equal(read_volume(path, spacing=(0.6, 0.8, 0.5)), backwards)


def test_per_frame_geometry_outside_sequences_is_read(tmp_path):
    file = create_enhanced_file(SCAN, np.arange(20)[::-1])
    orientation = file.SharedFunctionalGroupsSequence[0].pop("PlaneOrientationSequence")[0]
    for groups in file.PerFrameFunctionalGroupsSequence:
        groups.update(groups.pop("PlanePositionSequence")[0])
        groups.update(orientation)
    assert_volumes_equal(read_volume(save_datasets([file], tmp_path)[0]))


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_monochrome1_is_inverted(dtype, tmp_path):
    negative = Volume((3000 - SCAN.voxels - 2000 * (dtype is np.int16)).astype(dtype), SCAN.affine)
    save_datasets(set_attributes(create_series(negative), PhotometricInterpretation="MONOCHROME1"), tmp_path)
    assert np.ptp(read_volume(tmp_path).voxels.astype(int) - SCAN.voxels) == 0


@pytest.mark.parametrize("order", [np.arange(20), np.arange(20)[::-1], np.random.default_rng(0).permutation(20)])
def test_multi_frame_file_is_read_in_any_frame_order(order, tmp_path):
    (path,) = save_datasets([create_enhanced_file(SCAN, order)], tmp_path)
    assert_volumes_equal(read_volume(path))
    assert_volumes_equal(read_volume(tmp_path))


def test_top_level_orientation_of_multi_frame_file_is_read(tmp_path):
    file = create_enhanced_file(SCAN)
    orientation = file.SharedFunctionalGroupsSequence[0].pop("PlaneOrientationSequence")
    file.ImageOrientationPatient = orientation[0].ImageOrientationPatient
    assert_volumes_equal(read_volume(save_datasets([file], tmp_path)[0]))


@pytest.mark.parametrize(
    ("scan", "tags"),
    [(SCAN, {"SpacingBetweenSlices": 0.5, "SliceThickness": 1}), (CUBIC_SCAN, {"SliceThickness": 0.4})],
)
def test_multi_frame_file_without_positions_uses_recorded_step(scan, tags, tmp_path):
    assert_volumes_equal(read_volume(save_datasets([create_plain_multi_frame(scan, **tags)], tmp_path)[0]), scan)


@pytest.mark.parametrize("tags", [{}, {"SliceThickness": 1}, {"PixelSpacing": None, "SpacingBetweenSlices": 0.4}])
def test_unusable_spacing_requires_option(tags, tmp_path):
    (path,) = save_datasets([create_plain_multi_frame(CUBIC_SCAN, **tags)], tmp_path)
    with pytest.raises(ToothSegError, match="--spacing"):
        read_volume(path)
    assert_volumes_equal(apply_spacing(read_volume(path, spacing=0.4), 0.4), CUBIC_SCAN)


def test_missing_orientation_requires_axes(tmp_path):
    (path,) = save_datasets(
        [create_plain_multi_frame(CUBIC_SCAN, SliceThickness=0.4, ImageOrientationPatient=[0] * 6)], tmp_path
    )
    with pytest.raises(ToothSegError, match="--axes"):
        read_volume(path)
    assert np.allclose(read_volume(path, oriented=True).affine[:3, :3], 0.4 * np.eye(3)[::-1])


def test_several_volumes_are_listed_and_one_can_be_chosen(tmp_path):
    save_datasets(create_series(CUBIC_SCAN, number=7), tmp_path, "A")
    paths = save_datasets(create_series(SCAN, number=2), tmp_path, "B")
    for series in (None, 0, 3):
        with pytest.raises(ToothSegError, match=r"2 volumes.*--series.*1: 20 axial.*0\.8 mm; 2: .*0\.4 mm"):
            read_volume(tmp_path, series=series)
    assert_volumes_equal(read_volume(tmp_path, series=2), CUBIC_SCAN)
    assert_volumes_equal(read_volume(paths[0]))


def test_two_scans_in_one_series_are_never_mixed(tmp_path):
    second_scan = Volume(-SCAN.voxels, SCAN.affine)
    datasets = set_attributes(
        [*create_series(SCAN), *create_series(second_scan)], SeriesInstanceUID="1.2.3", SOPInstanceUID="1.2"
    )
    save_datasets(datasets, tmp_path)
    with pytest.raises(ToothSegError, match="different slices at one position"):
        read_volume(tmp_path)
    set_attributes(datasets[20:], AcquisitionNumber=2)
    assert_volumes_equal(read_volume(save_datasets(datasets, tmp_path)[-1]), second_scan)


def test_duplicate_with_new_uids_is_dropped(tmp_path):
    save_datasets(set_attributes([*create_series(SCAN), *create_series(SCAN)], SeriesInstanceUID="1.2.3"), tmp_path)
    assert_volumes_equal(read_volume(tmp_path))


def test_missing_slices_are_filled_only_on_request(tmp_path):
    paths = save_datasets(create_series(SCAN), tmp_path)
    paths[9].unlink()
    with pytest.raises(ToothSegError, match=r"missing.*--fill-gaps"):
        read_volume(tmp_path)
    filled = SCAN.voxels.copy()
    filled[9] = (SCAN.voxels[8] + SCAN.voxels[10]) / 2
    assert_volumes_equal(read_volume(tmp_path, fill_gaps=True), Volume(filled, SCAN.affine))


@pytest.mark.parametrize("retained_fraction", [0.1, 0.5, 0.98])
def test_truncated_slice_is_refused(retained_fraction, tmp_path):
    path = save_datasets(create_series(SCAN), tmp_path)[9]
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(ToothSegError, match="damaged"):
        read_volume(tmp_path)


@pytest.mark.parametrize("tags", [{"Rows": 60000, "Columns": 60000}, {"NumberOfFrames": 10**8}])
def test_oversized_header_is_refused_before_decoding(tags, tmp_path, monkeypatch):
    monkeypatch.delattr("ToothSegLib.io.dicom.decoding.iter_pixels")
    save_datasets(set_attributes(create_series(SCAN), **tags), tmp_path)
    with pytest.raises(ToothSegError, match="past the limit"):
        read_volume(tmp_path)


def test_uniform_rescale_is_carried_with_integer_voxels(tmp_path):
    save_datasets(set_attributes(create_series(SCAN), RescaleIntercept=-1000, RescaleSlope=2), tmp_path)
    volume = read_scan(tmp_path)
    assert_volumes_equal(volume)
    assert volume.voxels.dtype == np.int16
    derived = apply_spacing(volume.crop_to_box(np.s_[1:3, 0:4, 0:5]).apply_transform(np.eye(4)), 1)
    assert np.array_equal(derived.apply_rescale().voxels, 2 * SCAN.voxels[1:3, :4, :5] - 1000)


@pytest.mark.parametrize("slice_index", [0, 7, 30])
@pytest.mark.parametrize("scout_count", [1, 9])
def test_axial_localizers_in_the_series_are_ignored(slice_index, scout_count, tmp_path):
    datasets = create_series(SCAN)
    scouts = set_attributes(
        create_series(Volume(-SCAN.voxels, SCAN.affine))[:scout_count],
        SeriesInstanceUID=datasets[0].SeriesInstanceUID,
        ImageType=["DERIVED", "SECONDARY", "LOCALIZER"],
        ImagePositionPatient=SCAN.grid.map_index_to_lps((slice_index, 3, 0)).round(4).tolist(),
    )
    save_datasets([*datasets, *scouts], tmp_path)
    assert_volumes_equal(read_volume(tmp_path))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("is_multi_frame", [False, True])
def test_decimal_commas_are_read(syntax, is_multi_frame, tmp_path):
    datasets = set_attributes(
        [create_enhanced_file(SCAN)] if is_multi_frame else create_series(SCAN), RescaleSlope=0.5, PatientWeight=70.5
    )
    for dataset in datasets:
        dataset.file_meta.TransferSyntaxUID = syntax
    for dataset, path in zip(datasets, save_datasets(datasets, tmp_path), strict=True):
        content = path.read_bytes()
        for element in dataset.iterall():
            if element.VR == "DS":
                text = "\\".join(map(str, element.value if element.VM > 1 else [element.value])).encode()
                content = re.sub(
                    rb"(?<=\0)" + re.escape(text), text.replace(b".", b",").replace(b"\\", b"\\\\"), content
                )
        assert b"0,8\\0,6" in content
        path.write_bytes(content)
    stored = open_scan(tmp_path, ReadOptions())
    assert_volumes_equal(stored.volume)
    assert stored.volume.slope == 0.5
    assert stored.stack.frames[0].header.PatientWeight == 70.5


@pytest.mark.parametrize("extra_indices", [[1.58, 2.58, 3.58, 4.58], [0.5], [7.2, 7.5, 18.8]])
def test_interleaved_slices_are_dropped(extra_indices, tmp_path):
    datasets = create_series(SCAN)
    extras = create_series(Volume(-SCAN.voxels[: len(extra_indices)], SCAN.affine))
    for extra, index in zip(extras, extra_indices, strict=True):
        extra.ImagePositionPatient = SCAN.grid.map_index_to_lps((index, 0, 0)).round(4).tolist()
    save_datasets([*datasets, *set_attributes(extras, SeriesInstanceUID=datasets[0].SeriesInstanceUID)], tmp_path)
    stored = open_scan(tmp_path, ReadOptions())
    assert_volumes_equal(stored.volume)
    assert stored.note is None


def test_slices_after_a_short_step_are_interpolated_at_their_true_positions(tmp_path):
    depths = np.array([*range(8), 7.3, 7.6, *np.arange(8.5, 18)])
    ramp = Volume(np.broadcast_to(100 * depths[:, None, None] + 5, SCAN.voxels.shape).astype(np.int16), SCAN.affine)
    datasets = create_series(ramp)
    for dataset, depth in zip(datasets, depths, strict=True):
        dataset.ImagePositionPatient = SCAN.grid.map_index_to_lps((depth, 0, 0)).round(4).tolist()
    save_datasets(datasets, tmp_path)
    volume = read_volume(tmp_path)
    true_depths = np.arange(len(volume.voxels)) * volume.grid.spacing_mm[0] / SCAN.grid.spacing_mm[0]
    assert np.allclose(volume.voxels[:, 0, 0], 100 * true_depths + 5, atol=2)


def create_corner_mask():
    rows, columns = np.indices(SCAN.voxels.shape[1:])
    return np.hypot(rows - 11.5, columns - 13.5) > 14


@pytest.mark.parametrize(
    ("padding", "declared"),
    [([65535], [65535]), ([63536], [63536]), ([4095], [4095]), ([5000, 5100], [5000, 5100]), ([65535], [])],
)
def test_bright_padding_becomes_air_and_equal_metal_is_kept(padding, declared, tmp_path):
    voxels = (SCAN.voxels + 1024).astype(np.uint16)
    corners = create_corner_mask()
    voxels[:, corners] = np.resize(padding, corners.sum())
    voxels[10, 12, 14] = padding[0]
    datasets = create_series(Volume(voxels, SCAN.affine))
    for dataset in datasets:
        for keyword, value in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), declared, strict=False):
            dataset.add_new(keyword, "US", value)
    save_datasets(datasets, tmp_path)
    result = read_scan(tmp_path).voxels
    assert (result[:, corners] == voxels[:, ~corners].min()).all()
    assert np.array_equal(result[:, ~corners], voxels[:, ~corners])


@pytest.mark.parametrize("bits_stored", [16, 12])
def test_signed_pixels_declared_unsigned_are_restored(bits_stored, tmp_path):
    save_datasets(
        set_attributes(create_series(SCAN), PixelRepresentation=0, BitsStored=bits_stored, HighBit=bits_stored - 1),
        tmp_path,
    )
    assert_volumes_equal(read_volume(tmp_path))


def test_full_range_unsigned_pixels_are_unchanged(tmp_path):
    scan = Volume(((SCAN.voxels.astype(int) + 1000) * 20).clip(0, 65535).astype(np.uint16), SCAN.affine)
    save_datasets(create_series(scan), tmp_path)
    assert_volumes_equal(read_scan(tmp_path), scan)


def test_overlay_bits_are_masked(tmp_path):
    voxels = (SCAN.voxels + 1024).astype(np.uint16)
    save_datasets(
        set_attributes(create_series(Volume(voxels | 0x1000, SCAN.affine)), BitsStored=12, HighBit=11), tmp_path
    )
    assert_volumes_equal(read_volume(tmp_path), Volume(voxels, SCAN.affine))


@pytest.mark.parametrize(
    ("attributes", "is_assumed"),
    [
        ({"SliceThickness": 0.4}, True),
        ({"SpacingBetweenSlices": 0.4}, True),
        ({"SpacingBetweenSlices": -0.4}, False),
        ({"GridFrameOffsetVector": (0.4 * np.arange(20)).round(1).tolist()}, False),
    ],
)
def test_unrecorded_slice_direction_is_marked_as_assumed(attributes, is_assumed, tmp_path):
    (path,) = save_datasets([create_plain_multi_frame(CUBIC_SCAN, **attributes)], tmp_path)
    direction = open_scan(path, ReadOptions()).assumed_direction
    assert np.allclose(direction, ROTATION[:, 0]) if is_assumed else direction is None
    assert open_scan(path, ReadOptions(oriented=True)).assumed_direction is None


def test_concatenation_is_read_from_any_part(tmp_path):
    for path in save_datasets(create_concatenation(SCAN, 2), tmp_path):
        assert_volumes_equal(read_volume(path))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless])
def test_zipped_slices_are_never_written_to_a_named_file(syntax, tmp_path, monkeypatch):
    datasets = create_series(SCAN)
    for dataset in datasets * syntax.is_compressed:
        dataset.compress(syntax)
    save_datasets(datasets, tmp_path / "disc")
    archive = Path(shutil.make_archive(tmp_path / "disc", "zip", tmp_path / "disc"))
    for name in ("mkdtemp", "mkstemp", "NamedTemporaryFile"):
        monkeypatch.delattr(tempfile, name)
    assert_volumes_equal(read_volume(archive))


def test_gdcm_decodes_through_a_temporary_directory_on_other_platforms(tmp_path, monkeypatch):
    dataset = create_enhanced_file(SCAN)
    dataset.compress(uid.RLELossless)
    (path,) = save_datasets([dataset], tmp_path)
    monkeypatch.setattr("ToothSegLib.io.dicom.decoding.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert_volumes_equal(read_volume(path))
    assert list(tmp_path.iterdir()) == [path]


def test_dicom_loggers_are_silenced_and_restored(caplog):
    caplog.set_level(logging.DEBUG)
    with suppress_dicom_logging():
        for name in ("pydicom", "pydicom.pixels.utils", "highdicom.base"):
            logging.getLogger(name).error("1.2.3")
    logging.getLogger("highdicom.base").debug("restored")
    assert caplog.messages == ["restored"]


@pytest.mark.parametrize("function", ["inventory.pydicom.dcmread", "decoding.iter_pixels"])
def test_memory_error_is_not_reported_as_damage(function, tmp_path, monkeypatch):
    save_datasets(create_series(SCAN), tmp_path)
    monkeypatch.setattr(f"ToothSegLib.io.dicom.{function}", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError):
        read_volume(tmp_path)


def test_invalid_uid_is_not_quoted_in_a_warning(tmp_path, recwarn):
    datasets = create_series(SCAN)
    path = save_datasets(datasets, tmp_path)[0]
    instance_uid = datasets[0].SOPInstanceUID.encode()
    path.write_bytes(path.read_bytes().replace(instance_uid, b"x" + instance_uid[1:]))
    assert_volumes_equal(read_volume(tmp_path))
    assert not [warning for warning in recwarn if warning.category is UserWarning]
