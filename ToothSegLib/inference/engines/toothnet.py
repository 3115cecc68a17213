"""ToothNet's inference: detection in sliding windows (section 3.3)."""

from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor, nn

from ...core.volume import Volume
from ...networks.toothnet.detector import Detector, DetectorArchitecture
from ...progress import Progress
from ...results.candidate import Prediction
from ..runner import NetworkRunner
from ..stitching import SlidingWindowConfig, WindowDetection


@dataclass(frozen=True, kw_only=True)
class ToothNetEngine(SlidingWindowConfig):
    """An `InferenceEngine` that keeps the detections whose P_cls is at least `min_objectness`."""

    min_objectness: float
    architecture: DetectorArchitecture

    @property
    def window_shape(self) -> tuple[int, ...]:
        """The detector's input shape."""
        return (self.architecture.window_size,) * 3

    def create_detector(self) -> Detector:
        """Return an untrained detector, which contains the edge network."""
        return Detector(self.architecture, self.voxel_mm, len(self.classes))

    def create_networks(self) -> dict[str, nn.Module]:
        """Return the finder and the detector."""
        return {"finder": self.finder.create_network(), "detector": self.create_detector()}

    def predict_scan(self, runner: NetworkRunner, scan: Volume, progress: Progress) -> Prediction:
        """Return the permanent teeth in `scan`."""
        return self.predict_in_windows(runner, scan, progress, self._detect_teeth, self.window_shape)

    def _detect_teeth(self, runner: NetworkRunner, image: Tensor) -> Iterable[WindowDetection]:
        detections = map(WindowDetection, *(output.numpy() for output in runner.run_network("detector", image)))
        return (detection for detection in detections if detection.objectness >= self.min_objectness)


ENGINE = ToothNetEngine
