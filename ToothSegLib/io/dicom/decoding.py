"""Decoding the stored pixel values of one DICOM file."""

import io
import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import iter_pixels, pixel_array

from ...core.stored_values import MIN_WRAPPED_VALUE
from ...core.volume import Array
from ...errors import ToothSegError
from ..containers import ArchiveMember, get_file_size, read_to_end
from ..images import get_itk_file_name, raise_if_out_of_memory
from .deflate import inflate_if_deflated
from .frames import Frame

PIXEL_KEYWORDS = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
JPEG_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
JPEG_END_MARKER = b"\xff\xd9"
MAX_JPEG_TRAILER_BYTES = 64
MAX_BUFFERED_MEMBER_BYTES = 1 << 24
BITS_PER_BYTE = 8
# pydicom decodes RLE in pure Python, and Pillow has no 12-bit JPEG.
GDCM_SYNTAXES = (uid.RLELossless, uid.JPEGExtended12Bit)


def iter_pixel_arrays(frames: Sequence[Frame]) -> Iterator[Array]:
    """Yield the (row, column) stored values of `frames`, which are one file's, sorted by index.

    An archive member's checksum is verified after the last frame.
    """
    first = frames[0]
    indices = [frame.index for frame in frames]
    syntax = first.header.file_meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian
    # The unused high bits of unsigned pixels are kept, since they reveal signed values.
    options: dict[str, Any] = {"correct_unused_bits": first.header.get("PixelRepresentation") == 1}
    is_member = isinstance(first.path, ArchiveMember)
    pixel_bytes = (indices[-1] + 1) * math.prod(first.shape) * first.header.BitsAllocated // BITS_PER_BYTE
    with first.path.open("rb") as file:
        # pydicom parses a small member faster from memory.
        is_buffered = is_member and get_file_size(first.path) <= MAX_BUFFERED_MEMBER_BYTES
        stream = inflate_if_deflated(io.BytesIO(file.read()) if is_buffered else file, pixel_bytes)
        if first.header.preamble and not syntax.is_compressed:
            arrays = iter_pixels(stream, indices=indices, **options)
        else:
            dataset = pydicom.dcmread(stream, force=True)
            dataset.file_meta.TransferSyntaxUID = syntax
            is_compressed = syntax.is_compressed
            arrays = (
                _decode_frames(dataset, indices) if is_compressed else iter_pixels(dataset, indices=indices, **options)
            )
        # `iter_pixels` rewinds the stream when it finishes, so the checksum is verified before that.
        with closing(arrays):  # type: ignore[type-var]
            for _, array in zip(frames, arrays, strict=False):
                yield _mask_unused_bits(array.reshape(first.shape), first.header)
            if is_member:
                read_to_end(file)


def _mask_unused_bits(pixels: Array, header: pydicom.Dataset) -> Array:
    """Clear overlay bits, unless they are the sign extension of pixels that are wrongly declared unsigned."""
    value_count = 1 << (header.get("BitsStored") or header.BitsAllocated)
    if pixels.dtype.kind != "u" or value_count > np.iinfo(pixels.dtype).max or pixels.max() < value_count:
        return pixels
    return pixels if pixels[pixels >= value_count].min() >= MIN_WRAPPED_VALUE else pixels & (value_count - 1)


def _decode_frames(dataset: pydicom.Dataset, indices: Sequence[int]) -> Iterator[Array]:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in (*JPEG_SYNTAXES, uid.RLELossless):
        raise ToothSegError(f"The scan's compression, {syntax.name}, is unsupported, so export it uncompressed.")
    encoded_frames = list(generate_frames(dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1)))
    # The decoder gets no other attributes: GDCM would apply the rescale and validate the geometry.
    image = pydicom.Dataset()
    for keyword in PIXEL_KEYWORDS:
        setattr(image, keyword, dataset.get(keyword))
    image.SOPClassUID = uid.SecondaryCaptureImageStorage
    image.SOPInstanceUID = "1"
    image.PhotometricInterpretation = "MONOCHROME2"
    image.file_meta = pydicom.dataset.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = syntax
    uses_pydicom = syntax not in GDCM_SYNTAXES and get_decoder(syntax).is_available
    for index in indices:
        encoded = encoded_frames[index]
        # JPEG decoders fill in a truncated or zero-filled frame without an error.
        if syntax in JPEG_SYNTAXES and JPEG_END_MARKER not in encoded.rstrip(b"\0")[-MAX_JPEG_TRAILER_BYTES:]:
            raise EOFError("the frame has no end marker")
        image.PixelData = encapsulate([encoded])
        yield pixel_array(image) if uses_pydicom else _decode_with_gdcm(image)


def _decode_with_gdcm(image: pydicom.Dataset) -> Array:
    content = io.BytesIO()
    image.save_as(content, enforce_file_format=True)
    sitk.ProcessObject.GlobalWarningDisplayOff()
    with _create_transient_file(content.getvalue()) as path:
        try:
            return sitk.GetArrayFromImage(sitk.ReadImage(get_itk_file_name(path), imageIO="GDCMImageIO"))
        except RuntimeError as error:
            raise_if_out_of_memory(error)
            raise


@contextmanager
def _create_transient_file(content: bytes) -> Iterator[Path]:
    """GDCM reads only paths. On Linux the file has no name, so even a killed process leaves nothing."""
    if sys.platform == "linux":
        with tempfile.TemporaryFile() as file:
            file.write(content)
            file.flush()
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory(prefix="toothseg-") as directory:
            path = Path(directory, "frame.dcm")
            path.write_bytes(content)
            yield path
