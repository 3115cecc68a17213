"""Parsing NIfTI-1, NIfTI-2 and Analyze 7.5 headers, in either byte order."""

import io
import math
import re
import struct
from itertools import product
from typing import Any

import numpy as np

from ...core.header import get_axes_code
from ...core.volume import RAS_TO_LPS, Array, create_affine
from ..containers import SourceFile, resolve_sibling
from .header import VolumeHeader

NIFTI_1_BYTES = 348
NIFTI_2_BYTES = 540
EXTENSION_FLAG_BYTES = 4
# Each field's type and byte offset, in NIfTI-1 and then NIfTI-2.
FIELDS = {
    "dim": (("8i2", 40), ("8i8", 16)),
    "datatype": (("i2", 70), ("i2", 12)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl": (("2f4", 112), ("2f8", 176)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "codes": (("2i2", 252), ("2i4", 344)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("12f4", 280), ("12f8", 400)),
    "magic": (("S3", 344), ("S3", 4)),
}
DTYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
# RGB, RGBA and complex types.
COMPONENT_COUNTS = {128: 3, 2304: 4, 32: 2, 1792: 2}
SPATIAL_UNIT_MASK = 0b111
MM_PER_UNIT = {1: 1000.0, 3: 0.001}
ORTHOGONALITY_TOLERANCE = 1e-3
SPACING_TOLERANCE = 0.01
# A registration or a gantry tilt moves an axis by less than 45 degrees.
MIN_AXIS_COSINE = math.sqrt(0.5)
PAIR_NAME_PATTERN = re.compile(r"(.*)\.(hdr|img)(\.gz)?", re.IGNORECASE)
_LAYOUTS = {
    struct.pack(f"{byte_order}i", header_bytes): (header_bytes, byte_order)
    for header_bytes in (NIFTI_1_BYTES, NIFTI_2_BYTES)
    for byte_order in "<>"
}


def is_nifti(prefix: bytes) -> bool:
    """Return whether a file's first bytes are those of a NIfTI or Analyze header."""
    return prefix[:4] in _LAYOUTS


def find_pair_file(file: SourceFile, suffix: str) -> SourceFile | None:
    """Find the `suffix` file ("hdr" or "img") of a pair. One that is compressed like `file` takes precedence."""
    if not (match := PAIR_NAME_PATTERN.fullmatch(file.name)):
        return None
    compressions = (".gz", ".GZ", "") if match[3] else ("", ".gz", ".GZ")
    spellings = (suffix.upper(), suffix) if match[2].isupper() else (suffix, suffix.upper())
    names = (f"{match[1]}.{spelling}{compression}" for compression, spelling in product(compressions, spellings))
    return next((sibling for name in names if (sibling := resolve_sibling(file, name)).is_file()), None)


def parse_nifti_header(stream: io.BufferedReader, file: SourceFile) -> VolumeHeader:
    """Parse the header of `file`, and leave `stream` at its end."""
    header_bytes, byte_order = _LAYOUTS[stream.peek(4)[:4]]
    fields = _unpack_fields(stream.read(header_bytes), header_bytes, byte_order)
    datatype = int(fields["datatype"])
    is_single_file = fields["magic"] in (b"n+1", b"n+2")
    is_analyze = not is_single_file and fields["magic"] not in (b"ni1", b"ni2")
    offset = int(fields["vox_offset"])
    if is_single_file:
        data_files = []
        offset = max(offset - header_bytes, EXTENSION_FLAG_BYTES)
    elif PAIR_NAME_PATTERN.fullmatch(file.name):
        data_files = [find_pair_file(file, "img") or resolve_sibling(file, PAIR_NAME_PATTERN.sub(r"\1.img", file.name))]
    else:
        raise ValueError("the magic string is not that of a single file")
    slope, intercept = fields["scl"].tolist()
    is_scaled = math.isfinite(slope) and slope != 0

    spacing = np.abs(fields["pixdim"][1:4].astype(float))
    has_spacing = bool((spacing > 0).all())
    spacing = np.where(spacing > 0, spacing, 1)
    qform_code, sform_code = (0, 0) if is_analyze else fields["codes"]
    qform = _get_qform(fields, spacing) if qform_code > 0 else None
    sform = _get_sform(fields) if sform_code > 0 else None
    if sform is not None:
        affine, has_spacing = _apply_pixdim(sform, spacing) if has_spacing else (sform, True)
    elif qform is not None:
        affine = qform
    else:
        affine = create_affine(np.diag(spacing))
        has_spacing &= bool((spacing != 1).any())
    mm_per_unit = 1 if is_analyze else MM_PER_UNIT.get(int(fields["xyzt_units"]) & SPATIAL_UNIT_MASK, 1)
    size = fields["dim"][1 : fields["dim"][0] + 1].tolist()
    return VolumeHeader(
        # Some writers leave the length of an unused axis at zero.
        size=(*size[:3], *filter(None, size[3:])),
        dtype=np.dtype(byte_order + ("u1" if datatype in COMPONENT_COUNTS else DTYPES[datatype])),
        component_count=COMPONENT_COUNTS.get(datatype, 1),
        affine=create_affine(np.eye(3) * mm_per_unit) @ affine,
        has_orientation=qform is not None or sform is not None,
        has_spacing=has_spacing,
        orientation_conflict=None if qform is None or sform is None else _describe_conflict(qform, sform),
        data_files=data_files,
        skip_bytes=offset,
        slope=slope if is_scaled else 1.0,
        intercept=intercept if is_scaled and math.isfinite(intercept) else 0.0,
    )


def _unpack_fields(content: bytes, header_bytes: int, byte_order: str) -> dict[str, Any]:
    layouts = {name: versions[header_bytes == NIFTI_2_BYTES] for name, versions in FIELDS.items()}
    return {name: np.frombuffer(content, byte_order + dtype, 1, offset)[0] for name, (dtype, offset) in layouts.items()}


def _get_qform(fields: dict[str, Any], spacing: Array) -> Array | None:
    vector = fields["quatern"].astype(float)
    # As in the reference implementation, rounding errors near 180 degrees are removed.
    if (squared_scalar := 1 - vector @ vector) < np.finfo(np.float32).eps:
        vector /= np.linalg.norm(vector)
        squared_scalar = 0
    skew = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * math.sqrt(squared_scalar) * skew + 2 * skew @ skew
    linear = rotation * spacing * (1, 1, -1 if fields["pixdim"][0] < 0 else 1)
    affine = create_affine(linear, fields["qoffset"])
    return RAS_TO_LPS @ affine if np.isfinite(affine).all() else None


def _get_sform(fields: dict[str, Any]) -> Array | None:
    rows = fields["srow"].reshape(3, 4)
    affine = create_affine(rows[:, :3], rows[:, 3])
    return RAS_TO_LPS @ affine if np.isfinite(affine).all() and np.linalg.det(affine) else None


def _get_directions(affine: Array) -> Array:
    return affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)


def _apply_pixdim(sform: Array, spacing: Array) -> tuple[Array, bool]:
    """Return the affine, and whether `sform` and pixdim agree. Pixdim does not describe a sheared `sform`."""
    directions = _get_directions(sform)
    if not np.allclose(directions.T @ directions, np.eye(3), atol=ORTHOGONALITY_TOLERANCE):
        return sform, True
    affine = create_affine(directions * spacing, sform[:3, 3])
    return affine, bool(np.allclose(np.linalg.norm(sform[:3, :3], axis=0), spacing, rtol=SPACING_TOLERANCE))


def _describe_conflict(qform: Array, sform: Array) -> str | None:
    qform_directions = _get_directions(qform)
    sform_directions = _get_directions(sform)
    if (qform_directions * sform_directions).sum(0).min() > MIN_AXIS_COSINE:
        return None
    qform_axes = get_axes_code(qform_directions @ np.linalg.inv(sform_directions))
    return (
        f"its sform runs {get_axes_code(sform_directions)} and its qform {get_axes_code(qform_directions)}, so add "
        f"--axes LPS if the sform is right, or --axes {qform_axes} if the qform is"
    )
