"""The finder's default settings and training stage, which all tooth engines share."""

from functools import partial

from numpy.random import Generator
from torch import Tensor

from ...core.volume import LabelledScan
from ...imaging.field import Field
from ...imaging.patches import Patch
from ...inference.finder import FinderConfig
from ...networks.unet import UNet, UNetArchitecture
from ..batches import PatchData
from ..losses import compute_mask_loss
from ..samples import read_image_and_occupancy, sample_random_point
from ..stage import Stage

DEFAULT_FINDER = FinderConfig(
    voxel_mm=2.4,
    architecture=UNetArchitecture(widths=(16, 24, 32), depths=(0, 1, 2)),
    # Large enough for any dentition, even an open or tilted one.
    window_mm=(100.8, 100.8, 86.4),
)
PATCH_SHAPE = (48, 48, 48)
CENTRED_PROBABILITY = 0.6
CENTRE_SIGMA_MM = 20


def create_finder_stage(config: FinderConfig) -> Stage:
    """Return the stage that trains a tooth mask on patches from anywhere in the head."""
    data = PatchData(
        sample_patch=partial(_sample_patch, config.voxel_mm),
        field=Field.HEAD,
        scan_voxel_mm=2.0,
        samples_per_scan=50,
        batch_size=4,
    )
    return Stage(create_network=config.create_network, compute_losses=_compute_losses, data=data, step_count=1200)


def _sample_patch(voxel_mm: float, rng: Generator, scan: LabelledScan) -> tuple[Tensor, ...]:
    is_centred = rng.random() < CENTRED_PROBABILITY
    centre = rng.normal(0, CENTRE_SIGMA_MM, 3) if is_centred else sample_random_point(rng, scan.image.grid)
    return read_image_and_occupancy(
        rng, Patch.sample_geometry(rng, scan.image.grid, centre, PATCH_SHAPE, voxel_mm), scan
    )


def _compute_losses(network: UNet, image: Tensor, occupancy: Tensor) -> dict[str, Tensor]:
    return {"mask": compute_mask_loss(network(image)[0][:, 0], occupancy)}
