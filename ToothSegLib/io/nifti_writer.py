"""Writing a .nii.gz completely. ITK's NIfTI writer does not report a failed write, as on a full disk."""

import os
from pathlib import Path

from ..core.volume import Volume
from .images import write_volume

NIFTI_HEADER_BYTE_COUNT = 352
# A gzip stream ends with its uncompressed size, modulo 2**32.
SIZE_FIELD_BYTE_COUNT = 4


def write_compressed_nifti(volume: Volume, path: Path) -> None:
    """Write `volume`, and raise OSError if the file is truncated."""
    write_volume(volume, path)
    expected_size = (NIFTI_HEADER_BYTE_COUNT + volume.voxels.nbytes) % 2**32
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - SIZE_FIELD_BYTE_COUNT, 0))
        if int.from_bytes(file.read(), "little") != expected_size:
            raise OSError(f"{path.name} could not be written completely, so the disk may be full")
