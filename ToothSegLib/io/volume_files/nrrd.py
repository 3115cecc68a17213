"""Parsing NRRD headers, attached or detached."""

import io
import os
import re
from itertools import takewhile

import numpy as np

from ...core.header import get_orientation_matrix
from ...core.volume import Array, create_affine
from ..containers import SourceFile
from .header import FILE_LIST_PATTERN, Encoding, VolumeHeader, iter_header_lines, parse_numbers, resolve_data_files

TYPE_NAMES = {
    "i1": "signed char|int8|int8_t",
    "u1": "uchar|unsigned char|uint8|uint8_t",
    "i2": "short|short int|signed short|signed short int|int16|int16_t",
    "u2": "ushort|unsigned short|unsigned short int|uint16|uint16_t",
    "i4": "int|signed int|int32|int32_t",
    "u4": "uint|unsigned int|uint32|uint32_t",
    "i8": "longlong|long long|long long int|signed long long|signed long long int|int64|int64_t",
    "u8": "ulonglong|unsigned long long|unsigned long long int|uint64|uint64_t",
    "f4": "float",
    "f8": "double",
}
DTYPES = {name: dtype for dtype, names in TYPE_NAMES.items() for name in names.split("|")}
ENCODINGS = {
    "raw": Encoding.RAW,
    "hex": Encoding.HEX,
    **dict.fromkeys(("gz", "gzip"), Encoding.DEFLATE),
    **dict.fromkeys(("txt", "text", "ascii"), Encoding.TEXT),
}
MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}
DOMAIN_KINDS = ("domain", "space", "time", "none", "???")


def is_nrrd(prefix: bytes) -> bool:
    """Return whether a file's first bytes are those of a NRRD header."""
    return prefix.startswith(b"NRRD")


def parse_nrrd_header(stream: io.BufferedReader, file: SourceFile) -> VolumeHeader:
    """Parse the header of `file`, and leave `stream` at its end."""
    fields: dict[str, str] = {}
    list_lines = []
    for line in takewhile(bool, (os.fsdecode(line).rstrip("\r\n") for line in iter_header_lines(stream))):
        if FILE_LIST_PATTERN.fullmatch(fields.get("datafile", "")):
            list_lines.append(line)
        elif match := re.fullmatch(r"([A-Za-z ]+): (.*)", line):
            fields[match[1].replace(" ", "").lower()] = match[2].strip()
    sizes = [int(size) for size in fields["sizes"].split()]
    directions = re.findall(r"none|\([^)]*\)", fields.get("spacedirections", ""))
    kinds = fields.get("kinds", "").lower().split()
    non_spatial_axes = {axis for axis, direction in enumerate(directions) if direction == "none"}
    non_spatial_axes |= {axis for axis, kind in enumerate(kinds) if kind not in DOMAIN_KINDS}
    spatial_axes = [axis for axis in range(len(sizes)) if axis not in non_spatial_axes]

    axes = _parse_space(fields.get("space", "")) if directions else None
    linear = np.eye(3)
    has_spacing = False
    if len(spatial_axes) >= 3 and directions:
        linear = np.stack([_parse_vector(directions[axis]) for axis in spatial_axes[:3]], 1)
        has_spacing = True
    elif len(spatial_axes) >= 3 and "spacings" in fields:
        spacing = np.abs(parse_numbers(fields["spacings"])[spatial_axes[:3]])
        has_spacing = bool((spacing > 0).all())
        linear = np.diag(np.where(spacing > 0, spacing, 1))
    unit = next(iter(re.findall(r'"([^"]*)"', fields.get("spaceunits", ""))), "mm")
    to_lps = create_affine(get_orientation_matrix(axes or "LPS") * MM_PER_UNIT.get(unit, 1))
    return VolumeHeader(
        size=tuple(sizes[axis] for axis in spatial_axes),
        component_count=int(np.prod([sizes[axis] for axis in non_spatial_axes])),
        dtype=np.dtype((">" if fields.get("endian", "").lower() == "big" else "<") + DTYPES[fields["type"].lower()]),
        affine=to_lps @ create_affine(linear, _parse_vector(fields.get("spaceorigin", "(0,0,0)"))),
        has_orientation=axes is not None,
        has_spacing=has_spacing,
        encoding=ENCODINGS[fields["encoding"].lower()],
        data_files=resolve_data_files(file, fields["datafile"], list_lines) if "datafile" in fields else (),
        skip_lines=int(fields.get("lineskip", 0)),
        skip_bytes=int(fields.get("byteskip", 0)),
    )


def _parse_vector(text: str) -> Array:
    return np.resize(parse_numbers(text.strip("()").replace(",", " ")), 3)


def _parse_space(space: str) -> str | None:
    """Return the axes code of an anatomical space, such as "RAS" for "right-anterior-superior"."""
    match = re.match(r"(l|r)(?:eft|ight)?[- ]?(a|p)(?:nterior|osterior)?[- ]?(s)", space.lower())
    return "".join(match.groups()).upper() if match else None
