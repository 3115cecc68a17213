"""Attaching a file's rescale slope and intercept to its stored values."""

import numpy as np

from ..core.volume import Array, Volume


def create_rescaled_volume(voxels: Array, affine: Array, slope: float, intercept: float) -> Volume:
    """Create a volume with a positive slope, so that denser is brighter. A negative one inverts `voxels` in place."""
    if slope > 0:
        return Volume(voxels, affine, slope, intercept)
    if voxels.dtype.kind == "f":
        return Volume(np.negative(voxels, out=voxels), affine, -slope, intercept)
    # The bitwise complement of x is `complement_of_zero - x`, and cannot overflow.
    complement_of_zero = int(~voxels.dtype.type(0))
    return Volume(np.invert(voxels, out=voxels), affine, -slope, intercept + slope * complement_of_zero)
