"""Batches for training and validation. A batch depends only on the seed and its index, so training resumes exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..core.volume import LabelledScan, Volume
from ..imaging.field import Field
from ..simulation.simulator import Simulator
from .real_scans import create_labelled_scan

type Batch = tuple[Tensor, ...]
# Returns a real image and its FDI labels.
type CaseReader = Callable[[], tuple[Volume, Volume]]

POOL_SCAN_COUNT = 40
# The pool starts with one scan and grows at this interval, so that a short run needs few scans.
POOL_GROWTH_BATCH_COUNT = 4
# `toothseg simulate` counts seeds from 0, so its scans are never training scans.
FIRST_TRAINING_SEED = 1 << 32
SEEDS_PER_PROCESS = 1 << 22
VALIDATION_SCAN_COUNT = 8
VALIDATION_BATCH_COUNT = 24


@dataclass(frozen=True)
class ScanSource:
    """The simulator, and the real cases that supply `real_fraction` of the scans."""

    simulator: Simulator
    cases: Sequence[CaseReader] = ()
    real_fraction: float = 0.0

    def sample_scan(self, seed: int, voxel_mm: float, field: Field) -> LabelledScan:
        """Return the scan of a seed. Real cases are spread evenly over the seeds, in round-robin order."""
        real_index = int(seed * self.real_fraction)
        if int((seed + 1) * self.real_fraction) > real_index:
            return create_labelled_scan(*self.cases[real_index % len(self.cases)](), voxel_mm, field)
        return self.simulator.simulate_clean_scan(seed, voxel_mm, field)


class BatchSource(Protocol):
    """One process's training batches."""

    def __getitem__(self, index: int, /) -> Batch:
        """Return the arguments of the stage's loss, on any device. The same index must give the same batch."""


class TrainingData(Protocol):
    """A factory for a stage's batch source."""

    def create_batches(self, scans: ScanSource, seed: int, rank: int, device: torch.device) -> BatchSource:
        """Return the batches of the process with `rank`, which trains on `device`."""

    def create_validation_batches(self, scans: ScanSource, device: torch.device) -> Sequence[Batch]:
        """Return a fixed set of batches. It may be empty."""


@dataclass(frozen=True, kw_only=True)
class PatchData:
    """`TrainingData` of patches that the CPU samples from a pool of scans.

    Attributes:
        sample_patch: Returns a network input and its targets.
        field: The field of view of the pooled scans.
        scan_voxel_mm: The spacing of the pooled scans.
        samples_per_scan: The number of samples after which the pool's oldest scan is replaced.
    """

    sample_patch: Callable[[Generator, LabelledScan], tuple[Tensor, ...]]
    field: Field
    scan_voxel_mm: float
    samples_per_scan: int
    batch_size: int

    def create_batches(self, scans: ScanSource, seed: int, rank: int, device: torch.device) -> "PooledBatches":
        """Return batches from a pool that no further process shares."""
        return PooledBatches(self, scans, get_first_scan_seed(seed, rank))

    def create_validation_batches(self, scans: ScanSource, device: torch.device) -> list[Batch]:
        """Return batches from the first `VALIDATION_SCAN_COUNT` scans."""
        scan_count = min(len(scans.cases) or VALIDATION_SCAN_COUNT, VALIDATION_SCAN_COUNT)
        rng = np.random.default_rng(0)
        return [
            self.sample_batch(rng, [scan] * self.batch_size)
            for scan in (scans.sample_scan(seed, self.scan_voxel_mm, self.field) for seed in range(scan_count))
            for _ in range(VALIDATION_BATCH_COUNT // scan_count)
        ]

    def sample_batch(self, rng: Generator, scans: Sequence[LabelledScan]) -> Batch:
        """Stack one sample per scan."""
        return tuple(map(torch.stack, zip(*(self.sample_patch(rng, scan) for scan in scans), strict=True)))


class PooledBatches:
    """The `BatchSource` of `PatchData`."""

    def __init__(self, data: PatchData, scans: ScanSource, first_seed: int) -> None:
        self._data = data
        self._scans = scans
        self._first_seed = first_seed
        self._pool: dict[int, LabelledScan] = {}

    def __getitem__(self, index: int) -> Batch:
        data = self._data
        rng = np.random.default_rng([self._first_seed, index])
        pool_size = min(1 + index // POOL_GROWTH_BATCH_COUNT, POOL_SCAN_COUNT)
        stop = index * data.batch_size // data.samples_per_scan + pool_size
        scan_indices = range(max(stop - POOL_SCAN_COUNT, 0), stop)
        self._pool = {scan_index: scan for scan_index, scan in self._pool.items() if scan_index in scan_indices}
        # A loss may draw random numbers too.
        torch.manual_seed(int(rng.integers(1 << 32)))
        selection = rng.choice(scan_indices, data.batch_size).tolist()
        return data.sample_batch(rng, [self._get_scan(scan_index) for scan_index in selection])

    def _get_scan(self, index: int) -> LabelledScan:
        if index not in self._pool:
            seed = self._first_seed + index
            self._pool[index] = self._scans.sample_scan(seed, self._data.scan_voxel_mm, self._data.field)
        return self._pool[index]


def get_first_scan_seed(seed: int, rank: int) -> int:
    """Return the first simulator seed of a run's process. Runs, processes and test scans use disjoint ranges."""
    return FIRST_TRAINING_SEED * (1 + seed) + SEEDS_PER_PROCESS * rank
