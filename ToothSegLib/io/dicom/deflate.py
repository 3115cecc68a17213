"""Inflating a DICOM file in the deflated transfer syntax, which pydicom would do without a size limit."""

import io
import zlib
from typing import BinaryIO

from pydicom import uid
from pydicom.filereader import read_dataset, read_preamble

from ..containers import CHUNK_BYTES

DEFLATED_UID = uid.DeflatedExplicitVRLittleEndian.encode()
INFLATED_UID = uid.ExplicitVRLittleEndian.encode().ljust(len(DEFLATED_UID), b"\0")
FILE_META_GROUP = 2
# The transfer syntax is the fourth element after the preamble, so it lies within these bytes.
PREFIX_BYTES = 512
MAX_HEADER_BYTES = 1 << 26


def inflate_if_deflated(stream: BinaryIO, pixel_bytes: int = 0) -> BinaryIO:
    """Return `stream`, or for a deflated file an uncompressed copy of its header and first `pixel_bytes` bytes."""
    is_deflated = DEFLATED_UID in stream.read(PREFIX_BYTES)
    stream.seek(0)
    if not is_deflated:
        return stream
    read_preamble(stream, force=True)
    read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != FILE_META_GROUP)
    meta_bytes = stream.tell()
    stream.seek(0)
    content = io.BytesIO()
    content.write(stream.read(meta_bytes).replace(DEFLATED_UID, INFLATED_UID))
    decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
    while not decompressor.eof and content.tell() < MAX_HEADER_BYTES + pixel_bytes:
        compressed = decompressor.unconsumed_tail or stream.read(CHUNK_BYTES)
        if not content.write(decompressor.decompress(compressed, CHUNK_BYTES)) and not compressed:
            break
    content.seek(0)
    return content
