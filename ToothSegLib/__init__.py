"""Tooth segmentation and FDI numbering for cone-beam CT."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.volume import Grid, Volume
from .errors import HeaderError, OutOfMemoryError, OverwriteError, ToothSegError, translate_memory_errors
from .results.structure import Structure, Tooth
from .version import VERSION

if TYPE_CHECKING:
    from .api import Result, load_result, segment

__version__ = VERSION
__all__ = [
    "Grid",
    "HeaderError",
    "OutOfMemoryError",
    "OverwriteError",
    "Result",
    "Structure",
    "Tooth",
    "ToothSegError",
    "Volume",
    "load_result",
    "segment",
]
# Training must also run on machines without SimpleITK and VTK, which the API needs.
_API_NAMES = ("Result", "load_result", "segment")

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name not in _API_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with translate_memory_errors():
        return getattr(import_module(".api", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_API_NAMES})
