"""A DICOM volume with damaged or absent parts is refused, or reported if `fill_gaps` accepts it."""

import hashlib
import tracemalloc
import zipfile

import numpy as np
import pytest
from dicom_files import (
    create_concatenation,
    create_enhanced_file,
    create_plain_multi_frame,
    create_series,
    save_datasets,
)
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.fileset import FileSet

from ToothSegLib import ToothSegError, Volume
from ToothSegLib.io.read_options import ReadOptions
from ToothSegLib.io.scans import open_scan

SCAN = Volume(np.random.default_rng(0).integers(-1000, 3000, (24, 20, 22), np.int16), np.eye(4)[[2, 1, 0, 3]])
PIXEL_BYTES = SCAN.voxels[0].nbytes
NAME_FORMATS = {
    "suffix": "{:04}.dcm".format,
    "no suffix": "IM{}".format,
    "uneven step": lambda index: str(11675 + 30 * index + index // 4),
    "uid": lambda index: f"1.2.840.{index**3}.{index * 7919 % 101}",
    "random": lambda index: hashlib.sha256(bytes([index])).hexdigest()[:12],
}
DAMAGE = {
    "empty": lambda content: b"",
    "zero-filled": lambda content: bytes(len(content)),
    "truncated meta": lambda content: content[:200],
    "truncated header": lambda content: content[: -PIXEL_BYTES - 100],
    "no pixel data": lambda content: content[: -PIXEL_BYTES - 12],
    "truncated pixels": lambda content: content[:-100],
    "zero-filled after meta": lambda content: content[:400].ljust(len(content), b"\0"),
    "error page": lambda content: b"<html>504 Gateway Timeout</html>",
}


def write_series(directory, datasets=None, name_format="suffix"):
    directory.mkdir(exist_ok=True)
    paths = []
    for index, dataset in enumerate(datasets or create_series(SCAN)):
        paths.append(directory / NAME_FORMATS[name_format](index))
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def assert_incomplete(path, message=""):
    with pytest.raises(ToothSegError, match=f"is incomplete.*{message}.*--fill-gaps"):
        open_scan(path, ReadOptions())
    stored = open_scan(path, ReadOptions(fill_gaps=True))
    assert message in stored.note
    return stored.volume


def assert_complete(path, expected=SCAN):
    stored = open_scan(path, ReadOptions())
    assert np.array_equal(stored.volume.voxels, expected.voxels)
    assert stored.note is None


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("damaged_range", [np.s_[:3], np.s_[10:11], np.s_[-1:], np.s_[12:]], ids=str)
def test_damaged_files_are_detected_at_any_index(damage, damaged_range, tmp_path):
    for path in write_series(tmp_path)[damaged_range]:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    volume = assert_incomplete(tmp_path)
    assert np.array_equal(volume.voxels[round(volume.grid.map_lps_to_index((0, 0, 5))[0])], SCAN.voxels[5])


@pytest.mark.parametrize("blank_range", [np.s_[10:11], np.s_[:8], np.s_[12:]], ids=str)
def test_blank_slices_inside_a_series_or_across_a_jaw_are_refused(blank_range, tmp_path):
    for path in write_series(tmp_path)[blank_range]:
        path.write_bytes(path.read_bytes()[:-PIXEL_BYTES] + bytes(PIXEL_BYTES))
    assert_incomplete(tmp_path, "cut short, blank or damaged")


@pytest.mark.parametrize("pad_widths", [(0, 1), (5, 0), (4, 4)], ids=str)
def test_padded_series_is_read_and_reported(pad_widths, tmp_path):
    voxels = np.pad(SCAN.voxels, (pad_widths, (0, 0), (0, 0)))
    write_series(tmp_path, create_series(Volume(voxels, SCAN.affine)))
    stored = open_scan(tmp_path, ReadOptions())
    assert np.array_equal(stored.volume.voxels, voxels)
    assert f"{sum(pad_widths)} slices at its ends are blank" in stored.note


def test_masked_series_with_a_gap_between_the_jaws_is_complete(tmp_path):
    masked = Volume(np.zeros_like(SCAN.voxels), SCAN.affine)
    for box in (np.s_[:10, 5:10, 5:10], np.s_[13:, 5:10, 5:10]):
        masked.voxels[box] = SCAN.voxels[box]
    write_series(tmp_path, create_series(masked))
    assert_complete(tmp_path, masked)


def test_gap_in_frame_offsets_is_detected(tmp_path):
    offsets = [*range(10), *range(13, 24)]
    dataset = create_plain_multi_frame(Volume(SCAN.voxels[offsets], SCAN.affine), GridFrameOffsetVector=offsets)
    save_datasets([dataset], tmp_path)
    volume = assert_incomplete(tmp_path, "slices are missing")
    assert np.array_equal(volume.voxels[offsets], SCAN.voxels[offsets])
    assert np.allclose(volume.affine, SCAN.affine)


def test_truncated_deflated_file_is_detected(tmp_path):
    datasets = create_series(SCAN)
    for dataset in datasets:
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    path = write_series(tmp_path, datasets)[-1]
    assert_complete(tmp_path)
    path.write_bytes(path.read_bytes()[:-100])
    assert_incomplete(tmp_path, "1 of its 24 slices")


def test_deflated_file_is_inflated_only_as_far_as_its_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr("ToothSegLib.io.dicom.deflate.MAX_HEADER_BYTES", 1 << 16)
    dataset = create_enhanced_file(SCAN)
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.DataSetTrailingPadding = bytes(1 << 25)
    save_datasets([dataset], tmp_path)
    tracemalloc.start()
    try:
        assert_complete(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < len(dataset.DataSetTrailingPadding) / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name_format", NAME_FORMATS)
def test_empty_files_are_detected_under_any_naming_scheme(name_format, tmp_path):
    paths = write_series(tmp_path / "series", name_format=name_format)
    for path in paths[-4:]:
        path.write_bytes(b"")
    with zipfile.ZipFile(tmp_path / "series.zip", "w") as archive:
        for path in paths:
            archive.write(path, f"export\\{path.name}")
    for path in (tmp_path / "series", paths[0], tmp_path / "series.zip"):
        assert_incomplete(path, "4 of its 24 files are empty, damaged or unreadable")


@pytest.mark.parametrize("name_format", NAME_FORMATS)
def test_unrelated_empty_files_are_ignored(name_format, tmp_path):
    paths = write_series(tmp_path, name_format=name_format)
    (tmp_path / "backup").mkdir()
    for name in ("notes.txt", "empty.dcm", "9999.dcm", "lock", "DICOMDIR", f"backup/{paths[3].name}"):
        (tmp_path / name).touch()
    (tmp_path / "0024.txt").write_text("notes")
    (tmp_path / "Thumbs.db").write_bytes(bytes(9000))
    assert_complete(tmp_path)


def test_damage_inside_a_second_series_is_ignored(tmp_path):
    paths = write_series(tmp_path, [*create_series(SCAN), *create_series(SCAN, 2)])
    paths[30].write_bytes(b"")
    assert_complete(paths[0])
    assert_incomplete(paths[-1])


def test_partly_zero_filled_slice_is_interpolated_on_request(tmp_path):
    path = write_series(tmp_path)[10]
    path.write_bytes(path.read_bytes()[: -PIXEL_BYTES // 2] + bytes(PIXEL_BYTES // 2))
    volume = assert_incomplete(tmp_path, "1 of its 24 slices")
    assert np.allclose(volume.voxels[10], SCAN.voxels[[9, 11]].mean(0), atol=1)


def test_blank_end_slices_on_a_zero_background_are_only_reported(tmp_path):
    voxels = SCAN.voxels.clip(0).astype(np.uint16)
    voxels[-2:] = 0
    write_series(tmp_path, create_series(Volume(voxels, SCAN.affine)))
    assert "2 slices at its ends are blank" in open_scan(tmp_path, ReadOptions()).note
    voxels[12:] = 0
    write_series(tmp_path, create_series(Volume(voxels, SCAN.affine)))
    assert_incomplete(tmp_path, "12 of its 24 slices")


@pytest.mark.parametrize("is_zero_filled", [False, True])
def test_multi_frame_file_without_its_end_is_detected(is_zero_filled, tmp_path):
    (path,) = save_datasets([create_enhanced_file(SCAN)], tmp_path)
    lost_bytes = 6 * PIXEL_BYTES
    path.write_bytes(path.read_bytes()[:-lost_bytes] + bytes(lost_bytes * is_zero_filled))
    assert np.array_equal(assert_incomplete(path, "6 of its 24 slices").voxels[:18], SCAN.voxels[:18])


def test_zero_filled_jpeg_frame_is_detected(tmp_path):
    datasets = create_series(SCAN)
    for dataset in datasets:
        dataset.compress(uid.JPEGLSLossless)
    encoded = next(generate_frames(datasets[9].PixelData, number_of_frames=1))
    datasets[9].PixelData = encapsulate([encoded[:-20] + bytes(20)])
    write_series(tmp_path, datasets)
    assert_incomplete(tmp_path, "1 of its 24 slices")


@pytest.mark.parametrize(
    ("part_indices", "has_total"), [((0,), True), ((1, 2), True), ((0, 1), True), ((0,), False), ((1, 2), False)]
)
def test_missing_concatenation_part_is_detected(part_indices, has_total, tmp_path):
    parts = [part for index, part in enumerate(create_concatenation(SCAN, 3)) if index in part_indices]
    for part in parts * (not has_total):
        del part.InConcatenationTotalNumber
    paths = save_datasets(parts, tmp_path)
    for path in (tmp_path, paths[0]):
        assert_incomplete(path, f"only {len(parts)} of the")


@pytest.mark.parametrize("keyword", ["ImagesInSeries", "NumberOfSeriesRelatedInstances"])
def test_declared_image_count_is_checked(keyword, tmp_path):
    datasets = create_series(SCAN)
    for dataset in datasets:
        setattr(dataset, keyword, len(datasets))
    paths = write_series(tmp_path, datasets)
    assert_complete(tmp_path)
    paths[-1].unlink()
    assert_incomplete(tmp_path, "only 23 of the 24 images")


def test_cropped_export_that_inherits_its_acquisition_count_is_read_and_reported(tmp_path):
    datasets = create_series(SCAN)
    for dataset in datasets:
        dataset.ImagesInAcquisition = 400
    write_series(tmp_path, datasets)
    assert "only 24 of the 400 images" in open_scan(tmp_path, ReadOptions()).note


def test_dicomdir_image_count_is_checked(tmp_path):
    file_set = FileSet()
    for dataset in create_series(SCAN):
        dataset.update({"StudyDate": "20200101", "StudyTime": "1200", "StudyID": "1"})
        file_set.add(dataset)
    file_set.write(tmp_path)
    assert_complete(tmp_path / "DICOMDIR")
    paths = sorted(tmp_path.rglob("IM*"))
    paths[-1].unlink()
    for path in (tmp_path, tmp_path / "DICOMDIR", paths[0].parent, paths[0]):
        assert_incomplete(path, "only 23 of the 24 images that its DICOMDIR lists")


@pytest.fixture(scope="module", params=["slices", "multi-frame"])
def stored_archive(request, tmp_path_factory):
    """An uncompressed zip of files that are larger than any read buffer."""
    directory = tmp_path_factory.mktemp("archive")
    scan = Volume(np.random.default_rng(0).integers(-1000, 3000, (8, 300, 300), np.int16), SCAN.affine)
    with zipfile.ZipFile(directory / "scan.zip", "w") as archive:
        for path in save_datasets(
            create_series(scan) if request.param == "slices" else [create_enhanced_file(scan)], directory
        ):
            archive.write(path, path.name)
    return directory / "scan.zip", scan


@given(st.integers(0, 7), st.integers(0, 299))
def test_zip_checksum_covers_every_pixel(stored_archive, slice_index, row):
    path, scan = stored_archive
    content = bytearray(path.read_bytes())
    content[content.index(scan.voxels[slice_index, row].tobytes())] ^= 1
    path.with_name("corrupt.zip").write_bytes(content)
    with pytest.raises(ToothSegError, match="damaged"):
        open_scan(path.with_name("corrupt.zip"), ReadOptions())
