"""Decoding a volume file's voxels directly into their array."""

import io
from itertools import islice

import numpy as np

from ...core.volume import Array
from ...errors import ToothSegError
from ..containers import CHUNK_BYTES, SourceFile, get_file_size, read_to_end
from .header import MAX_HEADER_LINE_BYTES, SKIP_TO_VOXELS, Encoding, VolumeHeader
from .streams import GZIP_MAGIC, inflate_stream, is_inflated

# Bounds the memory that a text or hex encoding takes.
MAX_TEXT_BYTES_PER_VOXEL = 32


def read_voxels(header: VolumeHeader, file: SourceFile, stream: io.BufferedReader) -> tuple[Array, bool]:
    """Read the voxels, given `stream` at the end of the header of `file`.

    Returns:
        The (slice, row, column) array in native byte order, and whether a checksum covered it.
    """
    voxels = np.empty(header.size[2::-1], header.dtype)
    slice_bytes = voxels[0].nbytes
    if voxels.size % (len(header.data_files) or 1):
        raise ToothSegError(f"{file} lists {len(header.data_files)} data files, which cannot hold equal parts of it.")
    parts = voxels.reshape(len(header.data_files) or 1, -1)
    has_checksum = False
    if not header.data_files:
        has_checksum = _read_part(header, file, stream, parts[0], slice_bytes)
    for data_file, part in zip(header.data_files, parts, strict=False):
        if not data_file.is_file():
            raise ToothSegError(f"{file} is only a header, and its data file {data_file.name} is missing.")
        with data_file.open("rb") as data_stream:
            has_checksum = _read_part(header, data_file, data_stream, part, slice_bytes)
    if not header.dtype.isnative:
        voxels = voxels.byteswap(inplace=True).view(header.dtype.newbyteorder())
    return voxels, has_checksum


def _read_part(
    header: VolumeHeader, file: SourceFile, stream: io.BufferedReader, part: Array, slice_bytes: int
) -> bool:
    """Fill `part` from `stream`, and return whether a compressed stream's checksum covered it."""
    for _ in range(header.skip_lines):
        if not stream.readline(MAX_HEADER_LINE_BYTES):
            break
    _skip_bytes(stream, header.skip_encoded_bytes)
    is_gzip_file = file.name.lower().endswith(".gz") and stream.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
    if header.encoding is Encoding.DEFLATE or (header.data_files and is_gzip_file):
        stream = inflate_stream(stream)
    if header.skip_bytes != SKIP_TO_VOXELS:
        _skip_bytes(stream, header.skip_bytes)
    elif not is_inflated(stream):
        _skip_bytes(stream, get_file_size(file) - part.nbytes - stream.tell())

    if header.encoding is Encoding.TEXT:
        part[:] = np.fromstring(_read_text(stream, part.size).replace(",", " "), sep=" ").reshape(part.shape)
    elif header.encoding is Encoding.HEX:
        part[:] = np.frombuffer(bytes.fromhex("".join(_read_text(stream, part.size).split())), part.dtype, part.size)
    elif stream.readinto(part.view(np.uint8).data) < part.nbytes:
        raise ToothSegError(f"{file} is cut short or damaged: it holds fewer voxels than its header claims.")
    elif header.skip_bytes == SKIP_TO_VOXELS:
        _shift_to_end(stream, part.view(np.uint8))
    if (header.data_files or is_inflated(stream)) and len(stream.read(slice_bytes)) == slice_bytes:
        if not is_inflated(stream):
            raise ToothSegError(f"{file} does not match its header: it holds more voxels than the header claims.")
        raise ToothSegError(f"{file} is cut short or damaged: it decodes to more voxels than its header claims.")
    read_to_end(stream)
    return is_inflated(stream)


def _read_text(stream: io.BufferedReader, voxel_count: int) -> str:
    # A single read would allocate the limit, whatever the file's size.
    chunks = iter(lambda: stream.read(CHUNK_BYTES), b"")
    return b"".join(islice(chunks, MAX_TEXT_BYTES_PER_VOXEL * voxel_count // CHUNK_BYTES + 1)).decode()


def _shift_to_end(stream: io.BufferedReader, content: Array) -> None:
    """Make `content`, which was just read, the last bytes of a compressed stream, whose length was unknown."""
    remainder = np.frombuffer(stream.read(content.size), np.uint8)
    if stream.peek(1):
        raise ValueError("the data is over twice as long as the voxels")
    if remainder.size:
        content[: -remainder.size] = content[remainder.size :]
        content[-remainder.size :] = remainder


def _skip_bytes(stream: io.BufferedReader, byte_count: int) -> None:
    while byte_count > 0 and (chunk := stream.read(min(byte_count, CHUNK_BYTES))):
        byte_count -= len(chunk)
