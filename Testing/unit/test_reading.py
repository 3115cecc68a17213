"""Volume files give the right voxels and geometry, or one sentence that names the cause."""

import codecs
import gzip
import re
import shutil
import struct
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ToothSegLib import ToothSegError, Volume
from ToothSegLib.cli.main import main
from ToothSegLib.core.header import apply_axes
from ToothSegLib.core.validation import validate_scan
from ToothSegLib.core.volume import create_affine
from ToothSegLib.io.images import convert_image_to_volume, convert_volume_to_image, write_volume
from ToothSegLib.io.read_options import ReadOptions
from ToothSegLib.io.scans import open_scan, read_image, read_scan
from ToothSegLib.io.volume_files.reader import verify_checksum

OBLIQUE = create_affine(Rotation.from_rotvec((0.2, -0.1, 0.3)).as_matrix()[:, ::-1] * (1.0, 0.8, 0.6), (-20, 5, 130))
SCAN = Volume(np.random.default_rng(0).integers(-1000, 3000, (20, 24, 28), np.int16), OBLIQUE)
DECOY = Volume(-SCAN.voxels, OBLIQUE)
SUFFIXES = ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd", "hdr", "img", "img.gz"]


def assert_is_scan(volume, expected=SCAN):
    assert np.array_equal(volume.voxels, expected.voxels)
    assert np.allclose(volume.affine, expected.affine, atol=1e-3)


def convert_to_nifti_affine(affine):
    return np.diag([-1, -1, 1, 1]) @ affine[:, [2, 1, 0, 3]]


def write_scan(directory, suffix, transform=None, volume=SCAN):
    """Write `volume`, and pass the file's bytes through `transform`."""
    write_volume(volume, path := directory / f"scan.{suffix}")
    if transform:
        path.write_bytes(transform(path.read_bytes()))
    return path


def write_nifti(path, qform, sform, codes):
    image = nibabel.Nifti1Image(SCAN.voxels.T, None)
    image.set_qform(convert_to_nifti_affine(qform), codes[0])
    image.set_sform(convert_to_nifti_affine(sform), codes[1])
    nibabel.save(image, path)
    return path


def truncate_bytes(content):
    return content[: len(content) * 3 // 4]


def zero_tail(content):
    return truncate_bytes(content).ljust(len(content), b"\0")


def set_field(offset, layout, *values):
    """Return a transform that overwrites a NIfTI header field."""
    field = struct.pack(layout, *values)
    return lambda content: content[:offset] + field + content[offset + len(field) :]


def replace_pattern(pattern, replacement):
    return lambda content: re.sub(pattern, replacement, content)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_is_read_from_a_file_and_a_zip(suffix, tmp_path):
    (directory := tmp_path / "Müller 歯").mkdir()
    write_volume(SCAN, directory / f"Zähne 1.{suffix}")
    (directory / "._scan.nii").write_text("macOS metadata")
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path, directory.name))
    for path in (directory / f"Zähne 1.{suffix}", directory, archive):
        assert_is_scan(read_scan(path))


@given(
    st.sampled_from(["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd"]),
    st.sampled_from(["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"]),
    st.integers(0, 2**31),
    st.booleans(),
)
def test_reader_agrees_with_itk(tmp_path_factory, suffix, dtype, seed, is_compressed):
    rng = np.random.default_rng(seed)
    rotations = Rotation.create_group("O") if seed % 2 else Rotation.random(24, random_state=seed)
    linear = rotations[seed // 2 % 24].as_matrix() * rng.uniform(0.5, 1, 3) * (rng.choice([-1, 1]), 1, 1)
    volume = Volume((SCAN.voxels % 100).astype(dtype), create_affine(linear, rng.normal(0, 100, 3)))
    path = tmp_path_factory.mktemp("itk") / f"scan.{suffix}"
    sitk.WriteImage(convert_volume_to_image(volume), path, useCompression=is_compressed)
    assert_is_scan(read_image(path), convert_image_to_volume(sitk.ReadImage(path)))
    assert read_image(path).voxels.dtype == dtype
    if suffix == "nii":
        path.write_bytes(set_field(254, "<h", 0)(path.read_bytes()))
        assert np.allclose(read_image(path).affine, volume.affine, atol=5e-3)


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize(
    "name", ["SCAN.NII", "a.nii.GZ", "a.nii (1).gz", "a.Nrrd", "a.MHA", "a.dcm", "a", "M\udcfcller.nii"]
)
def test_content_identifies_the_format(suffix, name, tmp_path):
    assert_is_scan(read_scan(write_scan(tmp_path, suffix).rename(tmp_path / name)))


@pytest.mark.parametrize(
    ("suffix", "decoy_suffix"),
    [("nii.gz", "nii"), ("nii", "nii.gz"), ("hdr", "nii"), ("img", "nii"), ("img.gz", "img"), ("img", "img.gz")],
)
def test_namesake_is_never_read(suffix, decoy_suffix, tmp_path):
    write_scan(tmp_path, decoy_suffix, volume=DECOY)
    path = write_scan(tmp_path, suffix)
    assert_is_scan(read_scan(path))
    assert_is_scan(read_scan(path.with_name(path.name.replace("img", "hdr"))))


@pytest.mark.parametrize(("suffix", "data_name"), [("mhd", "scan.zraw"), ("nhdr", "scan.raw.gz")])
def test_detached_header_reads_only_the_file_that_it_names(suffix, data_name, tmp_path):
    path = write_scan(tmp_path, suffix)
    (tmp_path / "scan.raw").write_bytes(DECOY.voxels.tobytes())
    assert_is_scan(read_scan(path))
    (tmp_path / data_name).unlink()
    with pytest.raises(ToothSegError, match=f"{data_name} is missing"):
        read_scan(path)


@pytest.mark.parametrize("suffix", ["mhd", "nhdr", "hdr"])
@pytest.mark.parametrize("transform", [truncate_bytes, zero_tail, lambda content: content * 2])
def test_detached_data_of_wrong_length_is_refused(suffix, transform, tmp_path):
    sitk.WriteImage(convert_volume_to_image(SCAN), path := tmp_path / f"scan.{suffix}")
    (data_path,) = set(tmp_path.iterdir()) - {path}
    data_path.write_bytes(transform(data_path.read_bytes()[:-10]) + bytes(10))
    with pytest.raises(ToothSegError, match=r"cut short|does not match"):
        read_scan(path)


@given(st.sampled_from(["nii.gz", "nrrd", "mha", "zraw", "raw.gz", "img.gz"]), st.floats(0.1, 1), st.booleans())
def test_any_corruption_of_compressed_data_is_refused(tmp_path_factory, data_suffix, fraction, is_truncated):
    path = write_scan(tmp_path_factory.mktemp("bad"), {"zraw": "mhd", "raw.gz": "nhdr"}.get(data_suffix, data_suffix))
    data_path = path.with_name(f"scan.{data_suffix}")
    content = bytearray(data_path.read_bytes())
    index = round(fraction * (len(content) - 1))
    content[index] ^= 1
    data_path.write_bytes(content[:index] if is_truncated else content)
    with pytest.raises(ToothSegError, match="cut short or damaged"):
        read_scan(path)


@pytest.mark.parametrize(
    "transform",
    [
        lambda content: b"".join(gzip.compress(content[start : start + 999]) for start in range(0, len(content), 999)),
        lambda content: gzip.compress(content) + b"trailing text",
        lambda content: gzip.compress(content) + bytes(5000),
        lambda content: gzip.compress(gzip.compress(content)),
        lambda content: content + b"trailing text",
    ],
)
def test_gzip_members_and_trailing_bytes_are_tolerated(transform, tmp_path):
    assert_is_scan(read_scan(write_scan(tmp_path, "nii", transform)))


@pytest.mark.parametrize("zeroed", [np.s_[10:], np.s_[8:10]], ids=str)
def test_zero_filled_slices_of_raw_data_are_refused_or_reported(zeroed, tmp_path):
    voxels = SCAN.voxels.copy()
    voxels[zeroed] = 0
    path = write_scan(tmp_path, "hdr", volume=Volume(voxels, OBLIQUE))
    with pytest.raises(ToothSegError, match=r"only zeros.*--fill-gaps"):
        read_scan(path)
    assert "only zeros" in open_scan(path, ReadOptions(fill_gaps=True)).note


def test_checksum_of_a_multi_layer_segmentation_is_verified(tmp_path):
    layers = sitk.Compose([convert_volume_to_image(SCAN)] * 2)
    sitk.WriteImage(layers, path := tmp_path / "teeth.seg.nrrd", useCompression=True)
    verify_checksum(path)
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(ToothSegError, match="checksum"):
        verify_checksum(path)


def test_zero_padding_is_not_taken_for_damage(tmp_path):
    rotated = ndimage.rotate(ndimage.rotate(np.abs(SCAN.voxels) + 1, 7, (0, 1), order=0), 5, (0, 2), order=0)
    for voxels in (SCAN.voxels, rotated):
        padded = Volume(np.pad(voxels, ((0, 2), (0, 0), (0, 0))), OBLIQUE)
        assert_is_scan(read_scan(write_scan(tmp_path, "nii", volume=padded)), padded)


@pytest.mark.parametrize("degrees", [-8, -2, 1, 3, 15])
@pytest.mark.parametrize("pad_width", [0, 6])
def test_scan_resampled_to_the_occlusal_plane_is_not_taken_for_damage(degrees, pad_width, tmp_path):
    voxels = np.pad(np.tile(SCAN.voxels, (1, 5, 1)), ((pad_width, pad_width), (0, 0), (0, 0)))
    rotated = Volume(ndimage.rotate(voxels, degrees, (0, 1), order=0, reshape=False), OBLIQUE)
    assert_is_scan(read_scan(write_scan(tmp_path, "nii", volume=rotated)), rotated)


def test_padding_at_one_end_is_read_and_reported(tmp_path):
    padded = Volume(np.pad(SCAN.voxels, ((0, 5), (0, 0), (0, 0))), OBLIQUE)
    stored = open_scan(write_scan(tmp_path, "nii", volume=padded), ReadOptions())
    assert_is_scan(stored.volume, padded)
    assert "5 slices at its ends are blank" in stored.note


@given(st.floats(0.15, 0.7), st.booleans())
def test_zero_fill_is_detected_on_a_zero_background(tmp_path_factory, start_fraction, is_tail):
    voxels = np.pad(SCAN.voxels, ((0, 0), (10, 10), (10, 10)))
    start = round(start_fraction * voxels.size)
    voxels.ravel()[start : None if is_tail else start + 3 * voxels[0].size] = 0
    with pytest.raises(ToothSegError, match="only zeros"):
        read_scan(write_scan(tmp_path_factory.mktemp("zeros"), "nii", volume=Volume(voxels, OBLIQUE)))


def test_label_map_with_blank_slices_is_not_taken_for_damage(tmp_path):
    labels = Volume(np.ones(SCAN.voxels.shape, np.uint8), OBLIQUE)
    labels.voxels[8:10] = 0
    assert_is_scan(read_image(write_scan(tmp_path, "nii", volume=labels)), labels)


@pytest.mark.parametrize("first_line", [b"NRRD0005\n", b"NDims = 3\n"])
def test_endless_text_header_is_refused_without_reading_it_all(first_line, tmp_path):
    # Reading to the end would report the missing gzip checksum.
    (path := tmp_path / "scan").write_bytes(gzip.compress(first_line + b"#\n" * 1_000_000)[:-8])
    with pytest.raises(ToothSegError, match="has a header that is"):
        read_scan(path)


def test_metaimage_data_that_was_gzipped_in_place_is_found(tmp_path):
    sitk.WriteImage(convert_volume_to_image(SCAN), path := tmp_path / "scan.mhd")
    (tmp_path / "scan.raw.gz").write_bytes(gzip.compress(DECOY.voxels.tobytes()))
    assert_is_scan(read_scan(path))
    (tmp_path / "scan.raw").unlink()
    assert_is_scan(read_scan(path), DECOY)


def test_negative_byte_skip_selects_the_end_of_compressed_data(tmp_path):
    write_scan(tmp_path, "nii.gz")
    transform = replace_pattern(rb"data file.*", b"byteskip: -1\ndata file: scan.nii.gz")
    assert_is_scan(read_scan(write_scan(tmp_path, "nhdr", transform, DECOY)))


@pytest.mark.parametrize(
    ("suffix", "transform"),
    [
        ("nii", set_field(40, "<5h", 4, 28, 24, 20, 0)),
        ("nii", set_field(80, "<3f", 0, 0, 0)),
        ("mhd", replace_pattern(rb"\A.*\n", codecs.BOM_UTF8)),
        ("mhd", replace_pattern(rb"\A", b"Comment = exported from a viewer\n" * 100)),
        ("mhd", replace_pattern(rb"DimSize = 28", b"DimSize = 28.0")),
        ("nhdr", replace_pattern(rb"\n", b"\r\n")),
        ("nhdr", replace_pattern(rb"data file", b"sizes:=3\nnote:=type: float\n# M\xfcller: x\ndata file")),
    ],
)
def test_header_quirks_of_other_writers_are_tolerated(suffix, transform, tmp_path):
    assert_is_scan(read_scan(write_scan(tmp_path, suffix, transform)))


@pytest.mark.parametrize(
    "image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.Nifti1Pair, nibabel.Nifti2Pair]
)
@pytest.mark.parametrize("byte_order", "<>")
def test_nifti_versions_and_byte_orders_are_read(image_class, byte_order, tmp_path):
    image = image_class(
        SCAN.voxels.T, convert_to_nifti_affine(OBLIQUE), image_class.header_class(endianness=byte_order)
    )
    image.set_data_dtype(np.int16)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"text"))
    image.to_filename(path := tmp_path / f"scan{image_class.valid_exts[0]}")
    assert_is_scan(read_scan(path))
    assert read_scan(path).voxels.dtype == np.dtype(np.int16)


@pytest.mark.parametrize(("slope", "intercept"), [(2, -1000), (-0.5, 3), (0, 7), (np.nan, np.nan)])
def test_nifti_rescale_is_carried_with_integer_voxels(slope, intercept, tmp_path):
    path = write_scan(tmp_path, "nii", set_field(112, "<2f", slope, intercept))
    scan = read_scan(path)
    assert scan.voxels.dtype == np.int16
    assert scan.slope > 0
    assert np.allclose(scan.apply_rescale().voxels, nibabel.load(path).get_fdata().T)
    assert np.array_equal(read_image(path).voxels, scan.apply_rescale().voxels)


@pytest.mark.parametrize(("unit_code", "mm_per_unit"), [(1, 1000), (3, 0.001)])
def test_nifti_units_are_converted(unit_code, mm_per_unit, tmp_path):
    volume = SCAN.apply_transform(create_affine(np.eye(3) / mm_per_unit))
    assert_is_scan(read_scan(write_scan(tmp_path, "nii", set_field(123, "B", unit_code), volume)))


@pytest.mark.parametrize("qform_code", range(6))
@pytest.mark.parametrize("sform_code", range(1, 6))
def test_sform_takes_precedence_unless_the_qform_contradicts_it(qform_code, sform_code, tmp_path):
    codes = qform_code, sform_code
    unregistered = create_affine(Rotation.from_rotvec((0.1, 0, 0.1)).as_matrix(), 30) @ OBLIQUE
    assert_is_scan(read_scan(write_nifti(tmp_path / "a.nii", unregistered, OBLIQUE, codes)))
    for axes in ("RPS", "RAS", "SPR"):
        path = write_nifti(tmp_path / "a.nii", apply_axes(SCAN, axes).affine, OBLIQUE, codes)
        assert_is_scan(open_scan(path, ReadOptions(oriented=bool(qform_code))).volume)
        if qform_code:
            with pytest.raises(ToothSegError, match=f"two orientations.*--axes LPS if the sform.*--axes {axes} if"):
                read_scan(path)


@pytest.mark.parametrize("qform_code", range(1, 6))
def test_qform_is_used_without_an_sform(qform_code, tmp_path):
    assert_is_scan(read_scan(write_nifti(tmp_path / "a.nii", OBLIQUE, np.eye(4), (qform_code, 0))))


def test_nifti_gantry_tilt_is_kept(tmp_path):
    tilted = OBLIQUE @ create_affine([[1, 0, 0], [0.3, 1, 0], [0, 0, 1]])
    assert_is_scan(read_scan(write_nifti(tmp_path / "a.nii", OBLIQUE, tilted, (1, 1))), Volume(SCAN.voxels, tilted))


NRRD_HEADER = (
    "NRRD0005\n# note\ntype: int16\ndimension: 3\nspace: {space}\nsizes: 28 24 20\nendian: big\n"
    "space directions: (0.6, 0,0) (0,0.8,0.1) (0,0,1)\nspace origin: (1,2,3)\n{fields}\n"
)
META_HEADER = (
    "ObjectType = Image\r\nNDims = 3\r\nDimSize = 28 24 20\r\nElementType = MET_SHORT\r\nElementByteOrderMSB = True\r\n"
    "Orientation = 0 1 0 -1 0 0 0 0 1\r\nPosition = 1 2 3\r\nElementSize = 0.6 0.8 1\r\n{fields}\r\n"
)
SLICE_NAMES = "\n".join(f"s{index:02}.raw" for index in range(20))
TEXT_HEADERS = [
    ("nhdr", "RAS", "encoding: raw\nline skip: 1\nbyte skip: 3\ndata file: prefixed.raw"),
    ("nhdr", "left-anterior-superior", "encoding: raw\nbyte skip: -1\ndata file: prefixed.raw"),
    ("nhdr", "right-anterior-superior", "encoding: ascii\ndata file: values.txt"),
    ("nhdr", "LPS", "encoding: hex\ndata file: values.hex"),
    ("nhdr", "LPS", "encoding: raw\ndata file: s%02d.raw 0 19 1"),
    ("nhdr", "LPS", f"encoding: raw\ndata file: LIST\n{SLICE_NAMES}"),
    ("mhd", "", "HeaderSize = -1\nElementDataFile = prefixed.raw"),
    ("mhd", "", "HeaderSize = 8\nElementDataFile = prefixed.raw"),
    ("mhd", "", "ElementDataFile = s%02d.raw 0 19 1"),
    ("mhd", "", f"ElementDataFile = LIST\n{SLICE_NAMES}"),
]


@pytest.mark.parametrize(("suffix", "space", "fields"), TEXT_HEADERS)
def test_text_header_variants_agree_with_itk(suffix, space, fields, tmp_path):
    stored = SCAN.voxels.astype(">i2")
    (tmp_path / "prefixed.raw").write_bytes(b"line\nabc" + stored.tobytes())
    (tmp_path / "values.txt").write_text(" ".join(map(str, stored.ravel())))
    (tmp_path / "values.hex").write_text(stored.tobytes().hex("\n", 32))
    for name, pixels in zip(SLICE_NAMES.split(), stored, strict=True):
        (tmp_path / name).write_bytes(pixels.tobytes())
    path = tmp_path / f"scan.{suffix}"
    path.write_bytes((NRRD_HEADER if space else META_HEADER).format(space=space, fields=fields).encode())
    expected_affine = convert_image_to_volume(sitk.ReadImage(path)).affine
    if space == "left-anterior-superior":
        # SimpleITK 2.5 negates x for this space, where the specification requires y.
        expected_affine = create_affine([[0, 0, 0.6], [0, -0.8, 0], [1, 0.1, 0]], (1, -2, 3))
    assert_is_scan(read_scan(path), Volume(SCAN.voxels, expected_affine))


@pytest.mark.parametrize("suffix", ["nii", "mha"])
def test_fourth_axis_of_length_one_is_dropped(suffix, tmp_path):
    sitk.WriteImage(sitk.JoinSeries([convert_volume_to_image(SCAN)]), tmp_path / f"scan.{suffix}")
    assert_is_scan(read_scan(tmp_path / f"scan.{suffix}"))


def test_nan_voxels_get_the_minimum_value(tmp_path):
    volume = Volume(np.where(SCAN.voxels < 0, np.nan, SCAN.voxels + 5.0), OBLIQUE)
    voxels = read_scan(write_scan(tmp_path, "nrrd", volume=volume)).voxels
    assert (voxels[SCAN.voxels < 0] == voxels[SCAN.voxels >= 0].min()).all()


def test_bright_padding_and_wrapped_values_are_corrected_in_any_volume():
    assert_is_scan(validate_scan(Volume(SCAN.voxels.view(np.uint16), OBLIQUE)))
    padded = np.pad(SCAN.voxels, ((2, 2), (2, 2), (0, 0)), constant_values=32767)
    expected = np.where(padded == 32767, SCAN.voxels.min(), padded)
    assert np.array_equal(validate_scan(Volume(padded, OBLIQUE)).voxels, expected)
    assert padded[0, 0, 0] == 32767


def test_zip_is_read_without_writing_any_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with zipfile.ZipFile(tmp_path / "scan.zip", "w") as archive:
        archive.write(write_scan(tmp_path, "nrrd"), "scan.nrrd")
        for name in ("../escaped", str(tmp_path / "absolute"), "..\\escaped"):
            archive.writestr(zipfile.ZipInfo(name), "text")
    paths = set(tmp_path.rglob("*"))
    assert_is_scan(read_scan(tmp_path / "scan.zip"))
    assert set(tmp_path.rglob("*")) == paths


@pytest.mark.parametrize("suffix", ["nii", "nii.gz"])
def test_zip_checksum_of_a_volume_file_is_verified(suffix, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "scan.zip", "w") as archive:
        archive.write(write_scan(tmp_path, suffix), f"scan.{suffix}")
    path.write_bytes(set_field(9000, "4s", b"oops")(path.read_bytes()))
    with pytest.raises(ToothSegError, match="damaged"):
        read_scan(path)


def test_file_without_orientation_is_read_with_given_axes(tmp_path):
    volume = open_scan(write_scan(tmp_path, "nii", set_field(252, "<2h", 0, 0)), ReadOptions(oriented=True)).volume
    assert np.allclose(volume.affine[:3, :3], np.diag([0.6, 0.8, 1])[:, ::-1])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_label_map_is_refused_as_a_scan(dtype, demo):
    for labels in (demo[1].voxels, demo[1].voxels * (demo[1].voxels == 36), demo[1].voxels > 0):
        with pytest.raises(ToothSegError, match=r"label map.*toothseg export"):
            validate_scan(Volume(labels.astype(dtype), demo[1].affine))


@pytest.mark.parametrize(("percentiles", "level_count"), [((1, 99.9), 256), ((90, 97), 256), ((50, 99.9), 32)])
def test_clipped_8_bit_scan_is_not_taken_for_labels(percentiles, level_count, demo):
    voxels = np.interp(demo[0].voxels, np.percentile(demo[0].voxels, percentiles), (0, level_count - 1))
    scan = Volume(voxels.astype(np.uint8), demo[0].affine)
    assert validate_scan(scan) is scan


def test_memory_error_is_not_reported_as_damage(tmp_path, monkeypatch):
    path = write_scan(tmp_path, "nii.gz")
    monkeypatch.setattr("ToothSegLib.io.volume_files.voxels.np", SimpleNamespace(empty=Mock(side_effect=MemoryError)))
    monkeypatch.setattr(sitk, "WriteImage", Mock(side_effect=RuntimeError("Failed to allocate memory for image.")))
    with pytest.raises(MemoryError):
        read_scan(path)
    with pytest.raises(MemoryError):
        write_volume(SCAN, path)


def test_writing_a_non_ascii_path_on_windows_selects_utf_8(tmp_path, monkeypatch):
    monkeypatch.setattr("ToothSegLib.io.images.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("ToothSegLib.io.images.locale", locale := Mock())
    write_volume(SCAN, tmp_path / "Müller.nii.gz")
    locale.setlocale.assert_called_once_with(locale.LC_CTYPE, ".UTF-8")


def write_zip(directory, transform=bytes, file_count=1):
    with zipfile.ZipFile(path := directory / "scan.zip", "w") as archive:
        for index in range(file_count):
            archive.writestr(str(index), "text")
    path.write_bytes(transform(path.read_bytes()))
    return path


def set_zip_directory_field(offset, field):
    return replace_pattern(rb"(?s)(PK\x01\x02.{%d}).{%d}" % (offset - 4, len(field)), lambda match: match[1] + field)


def write_rar(directory):
    (directory / "scan.rar").write_bytes(b"Rar!")
    return directory / "scan.rar"


def write_orphan_img(directory):
    write_scan(directory, "hdr").unlink()
    return directory / "scan.img"


def create_file_case(suffix, transform=None, voxels=SCAN.voxels, affine=OBLIQUE):
    return lambda directory: write_scan(directory, suffix, transform, Volume(voxels, affine))


INVALID_INPUTS = {
    "missing": (lambda directory: directory / "scan.nii", "does not exist"),
    "empty directory": (lambda directory: directory, "no series"),
    "empty file": (create_file_case("nii.gz", lambda _: b""), "is empty"),
    "text": (create_file_case("nrrd", lambda _: b"Dear doctor,"), "not a NIfTI"),
    "TIFF stack": (create_file_case("tif"), "not a NIfTI"),
    **{
        f"{transform.__name__} {suffix}": (create_file_case(suffix, transform), "cut short or damaged")
        for suffix in ("nii", "nii.gz", "nrrd", "mha")
        for transform in (truncate_bytes, zero_tail)
    },
    **{
        f"truncated {suffix} header": (create_file_case(suffix, lambda content: content[:100]), "cut short")
        for suffix in ("nii", "nii.gz", "nrrd", "mha")
    },
    "truncated before gzip": (create_file_case("nii", lambda content: gzip.compress(content[:-9])), "cut short"),
    "one slice": (create_file_case("nrrd", voxels=SCAN.voxels[:1]), "2D"),
    "colour": (create_file_case("nii", set_field(70, "<h", 128)), "colours"),
    "constant": (create_file_case("nrrd", voxels=np.full((20, 20, 20), 7)), "every voxel has the value 7"),
    "NaN": (create_file_case("nrrd", voxels=np.full((20, 20, 20), np.nan)), "NaN"),
    "oversized": (create_file_case("nii", set_field(42, "<3h", 30000, 30000, 30000)), "past the limit"),
    "larger than its file": (create_file_case("nii", set_field(42, "<3h", 600, 600, 600)), "cut short"),
    "metres": (create_file_case("nrrd", affine=np.diag([0.001, 0.001, 0.001, 1])), "voxel size"),
    "micrometres": (create_file_case("nrrd", affine=np.diag([300, 300, 300, 1])), "voxel size"),
    "no orientation": (create_file_case("nii", set_field(252, "<2h", 0, 0)), "no orientation"),
    "Analyze": (create_file_case("hdr", set_field(344, "4x")), "no orientation"),
    "two voxel sizes": (create_file_case("nii", set_field(80, "<3f", 1, 1, 1)), "--spacing"),
    "NRRD without space": (
        create_file_case("nrrd", replace_pattern(rb"(?m)^(space|kinds).*\n", b"")),
        "no orientation",
    ),
    "NRRD in scanner space": (
        create_file_case("nrrd", replace_pattern(b"left-post.*", b"scanner-xyz")),
        "no orientation",
    ),
    "MetaImage without matrix": (
        create_file_case("mha", replace_pattern(rb"TransformMatrix.*\n", b"")),
        "no orientation",
    ),
    "MetaImage without spacing": (create_file_case("mha", replace_pattern(rb"ElementSpacing.*\n", b"")), "--spacing"),
    "img without hdr": (write_orphan_img, ".hdr file"),
    "rar": (write_rar, "unpack"),
    "zip without scan": (write_zip, "scan.zip holds no series"),
    "truncated zip": (lambda directory: write_zip(directory, truncate_bytes), "cut short"),
    "encrypted zip": (lambda directory: write_zip(directory, set_zip_directory_field(8, b"\x01")), "password"),
    "oversized zip": (
        lambda directory: write_zip(directory, set_zip_directory_field(24, b"\xf0" * 4), 5),
        "past the limit",
    ),
    "zip with too many files": (lambda directory: write_zip(directory, file_count=30_001), "limit of 30,000 files"),
}


@pytest.mark.parametrize("case", INVALID_INPUTS)
def test_invalid_input_prints_one_sentence_and_writes_nothing(case, tmp_path, capfd):
    write_input, expected_cause = INVALID_INPUTS[case]
    scan = write_input(tmp_path)
    capfd.readouterr()
    assert main(["segment", str(scan), "-o", str(tmp_path / "out")]) == 1
    captured = capfd.readouterr()
    (line,) = (captured.out + captured.err).splitlines()
    assert expected_cause in line.replace(str(tmp_path), "")
    assert not (tmp_path / "out").exists()
