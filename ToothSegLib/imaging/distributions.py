"""Immutable probability distributions, which name the simulator's and the augmentations' random ranges."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..core.volume import Array


@dataclass(frozen=True)
class Uniform:
    """The uniform distribution on [low, high)."""

    low: float
    high: float

    def sample_value(self, rng: Generator) -> float:
        """Sample one value."""
        return rng.uniform(self.low, self.high)

    def sample_array(self, rng: Generator, count: int) -> Array:
        """Sample `count` independent values."""
        return rng.uniform(self.low, self.high, count)


@dataclass(frozen=True)
class LogUniform:
    """The distribution on [low, high) whose logarithm is uniform. Both bounds are positive."""

    low: float
    high: float

    def sample_value(self, rng: Generator) -> float:
        """Sample one value."""
        return float(np.exp(rng.uniform(np.log(self.low), np.log(self.high))))


@dataclass(frozen=True)
class Normal:
    """The normal distribution."""

    mean: float
    std: float

    def sample_value(self, rng: Generator) -> float:
        """Sample one value."""
        return rng.normal(self.mean, self.std)


@dataclass(frozen=True)
class NormalVector:
    """Independent normal components, one per element of `std`, each clipped to [-limit, limit]."""

    std: tuple[float, ...]
    mean: tuple[float, ...] | float = 0
    limit: float = np.inf

    def sample_value(self, rng: Generator) -> Array:
        """Sample one vector."""
        return np.clip(rng.normal(self.mean, self.std), -self.limit, self.limit)


@dataclass(frozen=True)
class Choice[T]:
    """A categorical distribution over `values`, which are equally likely unless `probabilities` is given."""

    values: tuple[T, ...]
    probabilities: tuple[float, ...] | None = None

    def sample_value(self, rng: Generator) -> T:
        """Sample one of `values`."""
        return self.values[rng.choice(len(self.values), p=self.probabilities)]


RANDOM_SIGN = Choice((-1, 1))
