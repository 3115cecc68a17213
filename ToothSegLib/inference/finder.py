"""Choosing the part of a scan to search for teeth. This only saves time: it never decides that there are none."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.volume import Array, Grid, Volume
from ..imaging.intensity import compress_intensity, resample_and_normalise
from ..networks.unet import UNet, UNetArchitecture
from .runner import NetworkRunner
from .serialisation import PositiveFloat

# A high power lets a few confident voxels outweigh a large region of low probability.
PROBABILITY_EXPONENT = 3
# The dentition's radius as a fraction of the window, and the smoothing and the search radius relative to that.
RADIUS_FRACTION = 0.4
SIGMAS_PER_RADIUS = 2.5
SEARCH_RADIUS_SCALE = 1.5
MIN_PEAK_FRACTION = 0.2
EXTENT_PERCENTILES = (2, 98)


@dataclass(frozen=True, kw_only=True)
class FinderConfig:
    """The network that locates the dental region. `window_mm` is that region's maximum size, as (L, P, S)."""

    voxel_mm: PositiveFloat
    architecture: UNetArchitecture
    window_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat]

    def create_network(self) -> UNet:
        """Return a network from an image to tooth logits."""
        return UNet(1, self.architecture, fine_channels=1)

    def locate_dental_region(self, runner: NetworkRunner, scan: Volume) -> Array:
        """Return the LPS centre of the window with the highest density of teeth."""
        if (np.ptp(scan.grid.corners_mm, axis=0) <= self.window_mm).all():
            return scan.grid.centre_mm
        grid = Grid.from_points(scan.grid.corners_mm, self.voxel_mm, multiple=self.architecture.size_multiple)
        logits, _ = runner.run_network("finder", compress_intensity(resample_and_normalise(scan, grid)[0])[None, None])
        weights = logits[0, 0].double().sigmoid().numpy() ** PROBABILITY_EXPONENT + 1e-30
        radius = (RADIUS_FRACTION * np.array(self.window_mm[::-1]) / self.voxel_mm).astype(int)
        density = ndimage.gaussian_filter(weights, radius / SIGMAS_PER_RADIUS, mode="constant")
        peak_index = np.unravel_index(density.argmax(), weights.shape)
        box = grid.get_bounding_box(grid.map_index_to_lps([peak_index]), SEARCH_RADIUS_SCALE * radius)
        tooth_indices = np.argwhere(weights[box] >= MIN_PEAK_FRACTION * weights[box].max())
        return grid.crop_to_box(box).map_index_to_lps(np.percentile(tooth_indices, EXTENT_PERCENTILES, axis=0).mean(0))

    def create_window(self, scan_grid: Grid, centre_mm: Array, voxel_mm: float, size_multiple: int = 1) -> Grid:
        """Return the window nearest to `centre_mm` that lies inside the scan."""
        min_corner = scan_grid.corners_mm.min(0)
        max_corner = scan_grid.corners_mm.max(0)
        half_size = np.minimum(self.window_mm, max_corner - min_corner) / 2
        centre = np.minimum(np.maximum(centre_mm, min_corner + half_size), max_corner - half_size)
        return Grid.from_points([centre - half_size, centre + half_size], voxel_mm, multiple=size_multiple)
