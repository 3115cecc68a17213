"""The panel's settings, as stored in the module's parameter node and so in a saved scene."""

from dataclasses import dataclass

import slicer

from ..export.formats import DEFAULT_FORMATS
from ..io.model_manifest import DEFAULT_MODEL
from .coordinates import Node

# Slicer's views show more than the overview image would.
DEFAULT_SCENE_FORMATS = tuple(name for name in DEFAULT_FORMATS if name != "png")
REFERENCE_ROLE_BY_FIELD = {"scanNode": "Scan", "regionNode": "Region", "resultNode": "Result"}


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """The choices in the panel.

    Attributes:
        model: The name of a bundled model, or the path of a model directory.
        device: "auto" or "cpu".
        formats: The names of the export formats.
        offsetMm: The distance by which exported meshes are grown.
    """

    scanNode: Node = None
    regionNode: Node = None
    resultNode: Node = None
    model: str = DEFAULT_MODEL
    device: str = "auto"
    formats: tuple[str, ...] = DEFAULT_SCENE_FORMATS
    offsetMm: float = 0.0


def readParameters(node: Node) -> Parameters:
    """Return the values of a parameter node, with defaults for what it lacks."""
    defaults = Parameters()
    return Parameters(
        **{field: node.GetNodeReference(role) for field, role in REFERENCE_ROLE_BY_FIELD.items()},
        model=node.GetParameter("Model") or defaults.model,
        device=node.GetParameter("Device") or defaults.device,
        formats=tuple(node.GetParameter("Formats").split()) if node.HasParameter("Formats") else defaults.formats,
        offsetMm=float(node.GetParameter("OffsetMm") or defaults.offsetMm),
    )


def writeParameters(node: Node, parameters: Parameters) -> None:
    """Store `parameters` in a parameter node, with one modified event."""
    with slicer.util.NodeModify(node):
        for field, role in REFERENCE_ROLE_BY_FIELD.items():
            referenced = getattr(parameters, field)
            node.SetNodeReferenceID(role, referenced and referenced.GetID())
        node.SetParameter("Model", parameters.model)
        node.SetParameter("Device", parameters.device)
        node.SetParameter("Formats", " ".join(parameters.formats))
        node.SetParameter("OffsetMm", str(parameters.offsetMm))
