"""Parsing MetaImage headers, attached or detached."""

import codecs
import io
import os
import re

import numpy as np

from ...core.volume import Array, create_affine
from ..containers import SourceFile, resolve_sibling
from .header import (
    MAX_HEADER_LINE_BYTES,
    SKIP_TO_VOXELS,
    Encoding,
    VolumeHeader,
    iter_header_lines,
    parse_numbers,
    resolve_data_files,
)

DTYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}


def is_metaimage(prefix: bytes) -> bool:
    """Return whether a file's first bytes are those of a MetaImage header."""
    return bool(re.search(rb"\A[^\0]*?^[ \t]*NDims\s*=", prefix.removeprefix(codecs.BOM_UTF8), re.MULTILINE))


def parse_metaimage_header(stream: io.BufferedReader, file: SourceFile) -> VolumeHeader:
    """Parse the header of `file`, and leave `stream` at its end."""
    fields: dict[str, str] = {}
    header_bytes = 0
    for line in iter_header_lines(stream):
        key, _, value = os.fsdecode(line.removeprefix(codecs.BOM_UTF8)).partition("=")
        fields[key.strip()] = value.strip()
        header_bytes += len(line)
        if "ElementDataFile" in fields:
            break
    is_attached = fields["ElementDataFile"].upper() == "LOCAL"
    list_lines = [] if is_attached else os.fsdecode(stream.read(MAX_HEADER_LINE_BYTES)).splitlines()
    data_files = [] if is_attached else resolve_data_files(file, fields["ElementDataFile"], list_lines)
    size = tuple(int(length) for length in parse_numbers(fields["DimSize"]))
    matrix = _get_numbers(fields, "TransformMatrix", "Orientation", "Rotation")
    spacing = _get_numbers(fields, "ElementSpacing", "ElementSize")
    origin = _get_numbers(fields, "Offset", "Position", "Origin")
    affine = np.eye(4)
    if len(size) >= 3:
        directions = np.eye(3) if matrix is None else matrix.reshape(len(size), -1)[:3, :3].T
        affine = create_affine(
            directions * (1 if spacing is None else spacing[:3]), 0 if origin is None else origin[:3]
        )
    is_big_endian = _get_flag(fields, "BinaryDataByteOrderMSB") or _get_flag(fields, "ElementByteOrderMSB")
    encoding = Encoding.DEFLATE if _get_flag(fields, "CompressedData") else Encoding.RAW
    data_offset = int(fields.get("HeaderSize", 0))
    return VolumeHeader(
        size=size,
        component_count=int(fields.get("ElementNumberOfChannels", 1)),
        dtype=np.dtype((">" if is_big_endian else "<") + DTYPES[fields["ElementType"].removesuffix("_ARRAY")]),
        affine=affine,
        has_orientation=matrix is not None,
        has_spacing=spacing is not None,
        encoding=encoding if _get_flag(fields, "BinaryData", default=True) else Encoding.TEXT,
        data_files=list(map(_find_data_file, data_files)),
        skip_encoded_bytes=max(data_offset - header_bytes * is_attached, 0),
        skip_bytes=SKIP_TO_VOXELS if data_offset < 0 and encoding is Encoding.RAW else 0,
    )


def _find_data_file(file: SourceFile) -> SourceFile:
    """As in ITK, a data file that was gzipped in place is still found."""
    compressed = resolve_sibling(file, f"{file.name}.gz")
    return compressed if not file.is_file() and compressed.is_file() else file


def _get_numbers(fields: dict[str, str], *synonyms: str) -> Array | None:
    return next((parse_numbers(fields[key].replace(",", ".")) for key in synonyms if key in fields), None)


def _get_flag(fields: dict[str, str], key: str, default: bool = False) -> bool:
    return fields[key].upper().startswith(("T", "1")) if key in fields else default
