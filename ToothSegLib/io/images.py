"""Converting between volumes and SimpleITK images, whose index is (column, row, slice)."""

import locale
import sys
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk

from ..core.volume import Array, Volume, create_affine
from ..errors import ToothSegError, is_out_of_memory


def get_image_affine(image: sitk.Image | sitk.ImageFileReader) -> Array:
    """Return the 4x4 matrix from (slice, row, column) to LPS mm."""
    dimension = image.GetDimension()
    linear = np.reshape(image.GetDirection(), (dimension, dimension))[:3, :3] * image.GetSpacing()[:3]
    return create_affine(linear[:, ::-1], image.GetOrigin()[:3])


def get_voxel_view(image: sitk.Image) -> Array:
    """Return a read-only view that keeps `image` alive. A copy would double a large scan's memory."""
    view = sitk.GetArrayViewFromImage(image)
    return np.asarray(SimpleNamespace(__array_interface__=view.__array_interface__, owners=(view, image)))


def convert_image_to_volume(image: sitk.Image) -> Volume:
    """Convert `image` without copying its voxels."""
    return Volume(get_voxel_view(image), get_image_affine(image))


def convert_volume_to_image(volume: Volume) -> sitk.Image:
    """Copy `volume` into an image, with its rescale applied."""
    image = sitk.GetImageFromArray(volume.apply_rescale().voxels)
    spacing = volume.grid.spacing_mm
    image.SetSpacing(spacing[::-1].tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing)[:, ::-1].ravel().tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    return image


def get_itk_file_name(path: Path) -> str:
    """Return `path` as a name that SimpleITK can open.

    SimpleITK passes UTF-8 to the C runtime. On Windows, a non-ASCII path therefore sets the process's `LC_CTYPE`
    to UTF-8.
    """
    name = str(path)
    # SimpleITK aborts the process on a surrogate escape.
    if name.encode(errors="ignore").decode() != name:
        raise ToothSegError(f"The name {name!a} is not valid Unicode, so rename it.")
    if sys.platform == "win32" and not str(path.absolute()).isascii():
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
    return name


def raise_if_out_of_memory(error: RuntimeError) -> None:
    """Raise `MemoryError` if `error` reports a failed allocation, as SimpleITK's do."""
    if is_out_of_memory(error):
        raise MemoryError from error


def write_volume(volume: Volume, path: Path, fields: Mapping[str, str] | None = None) -> None:
    """Write `volume` compressed, in the format of the suffix of `path`. `fields` are added to the header."""
    try:
        image = convert_volume_to_image(volume)
        for name, value in (fields or {}).items():
            image.SetMetaData(name, value)
        sitk.WriteImage(image, get_itk_file_name(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise_if_out_of_memory(error)
        raise OSError(f"{path.name} could not be written") from error
