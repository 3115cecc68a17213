"""The interface of a segmentation method. Numbering, topology repair and export are common to all engines."""

from typing import Protocol, runtime_checkable

from torch import nn

from ..core.volume import Array, Volume
from ..progress import Progress
from ..results.candidate import Candidate, Prediction
from .runner import NetworkRunner


class InferenceEngine(Protocol):
    """A frozen dataclass whose fields are the `inference` object of `model.json`."""

    @property
    def classes(self) -> tuple[int, ...]:
        """The labels that the engine can predict."""

    def create_networks(self) -> dict[str, nn.Module]:
        """Return the untrained networks, by the stage that names their weights file."""

    def predict_scan(self, runner: NetworkRunner, scan: Volume, progress: Progress) -> Prediction:
        """Return the teeth and the further structures in `scan`."""


@runtime_checkable
class PointPromptEngine(Protocol):
    """An engine that can also segment one tooth from a click."""

    def predict_at_point(self, runner: NetworkRunner, scan: Volume, point_mm: Array) -> Candidate | None:
        """Return the tooth at an LPS point, if there is one."""
