"""The Python API."""

from .result import Result, load_result
from .segmentation import segment

__all__ = ["Result", "load_result", "segment"]
