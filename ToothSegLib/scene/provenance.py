"""How a result was produced, as attributes of its segmentation node."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..results.result import Result
from ..results.structure import Structure
from .coordinates import Node

ATTRIBUTE_BY_FIELD = {
    "model": "ToothSeg.Model",
    "device": "ToothSeg.Device",
    "version": "ToothSeg.Version",
    "model_digest": "ToothSeg.ModelDigest",
    "note": "ToothSeg.Note",
}
DEFAULT_BY_FIELD = {"model": "unknown", "device": "unknown"}
# A checksum detects edits made in any module, and is restored by undo. A node without it counts as edited.
UNEDITED_CHECKSUM_ATTRIBUTE = "ToothSeg.UneditedChecksum"


def writeProvenance(node: Node, result: Result, structures: Iterable[Structure]) -> None:
    """Store the fields of `result` that describe its run. `structures` are its structures as read from `node`."""
    for field, attribute in ATTRIBUTE_BY_FIELD.items():
        node.SetAttribute(attribute, getattr(result, field))
    node.SetAttribute(UNEDITED_CHECKSUM_ATTRIBUTE, None if result.edited else _computeChecksum(structures))


def readProvenance(node: Node, structures: Iterable[Structure]) -> dict[str, Any]:
    """Return keyword arguments of `Result` for a node and its current structures."""
    fields = {
        field: node.GetAttribute(attribute) or DEFAULT_BY_FIELD.get(field)
        for field, attribute in ATTRIBUTE_BY_FIELD.items()
    }
    return {**fields, "edited": node.GetAttribute(UNEDITED_CHECKSUM_ATTRIBUTE) != _computeChecksum(structures)}


def _computeChecksum(structures: Iterable[Structure]) -> str:
    checksum = 0
    for structure in structures:
        checksum = zlib.crc32(
            f"{structure.number} {structure.checked} {structure.mask.voxels.shape}".encode(), checksum
        )
        checksum = zlib.crc32(np.packbits(structure.mask.voxels).tobytes(), checksum)
    return str(checksum)
