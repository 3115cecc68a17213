"""Loading the simulator's anatomy from its directory or from one `.npz` file."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from ..core.volume import Volume
from ..errors import ToothSegError


def load_anatomy(path: Path | None) -> dict[str, Volume]:
    """Load the label maps by name. Without `path` there are none."""
    if path is None:
        return {}
    if path.is_dir():
        # An .npz file must be usable where SimpleITK is not installed.
        from .anatomy_directory import read_anatomy_directory

        return read_anatomy_directory(path)
    if not is_zipfile(path):
        raise ToothSegError(f"{path} is neither an anatomy directory nor an .npz file from pack-anatomy.")
    with np.load(path) as arrays:
        names = [key.removesuffix(".voxels") for key in arrays if key.endswith(".voxels")]
        return {name: Volume(arrays[f"{name}.voxels"], arrays[f"{name}.affine"]) for name in names}


def pack_anatomy(anatomy: Mapping[str, Volume], path: Path) -> None:
    """Write the label maps to an `.npz` file, as `NAME.voxels` and `NAME.affine`."""
    arrays = {
        f"{name}.{part}": getattr(volume, part) for name, volume in anatomy.items() for part in ("voxels", "affine")
    }
    np.savez_compressed(path, **arrays)
