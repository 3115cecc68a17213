"""Checking for memory before a VTK filter runs, since VTK aborts the process when an allocation fails."""

import numpy as np

# A filter's copies and meshes, per input voxel; and an allowance for the filters of concurrent threads.
BYTES_PER_VOXEL = 8
HEADROOM_BYTES = 256 * 2**20


def require_filter_memory(voxel_count: int, extra_byte_count: int = 0) -> None:
    """Raise MemoryError unless a filter on `voxel_count` voxels and `extra_byte_count` fit. No page is touched."""
    np.empty(HEADROOM_BYTES + BYTES_PER_VOXEL * voxel_count + extra_byte_count, np.uint8)
