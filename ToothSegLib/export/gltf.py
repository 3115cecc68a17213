"""All structures, named and coloured, in one binary glTF file. It is in metres, with y up and z anterior."""

import json
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.labels import LABEL_TABLE
from ..anatomy.notation import Notation
from ..core.volume import Array
from ..version import SOFTWARE
from .context import ExportContext

LPS_MM_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) / 1000
FLOAT_COMPONENT = 5126
UNSIGNED_INT_COMPONENT = 5125
VERTEX_BUFFER = 34962
INDEX_BUFFER = 34963
GAMMA = 2.2
MAX_COLOUR_VALUE = 255
CONTAINER_VERSION = 2
CHUNK_ALIGNMENT = 4
FILE_HEADER = struct.Struct("<4sII")
CHUNK_HEADER = struct.Struct("<I4s")


def write_gltf(context: ExportContext, path: Path) -> None:
    """Write one node per structure, or no file if there is none."""
    if not context.meshes:
        return
    collections: dict[str, list[Any]] = defaultdict(list)
    buffer = bytearray()

    def add_item(collection: str, item: Any) -> int:
        collections[collection].append(item)
        return len(collections[collection]) - 1

    def add_accessor(values: Array, target: int, **fields: Any) -> int:
        view = {"buffer": 0, "byteOffset": len(buffer), "byteLength": values.nbytes, "target": target}
        buffer.extend(values.tobytes())
        return add_item("accessors", {"bufferView": add_item("bufferViews", view), "count": len(values), **fields})

    for number, mesh in context.meshes.items():
        name = Notation.FDI.format_title(number)
        points = (mesh.points_mm @ LPS_MM_TO_GLTF.T).astype("<f4")
        bounds = {"min": points.min(0).tolist(), "max": points.max(0).tolist()}
        linear_colour = (np.array(LABEL_TABLE[number].colour) / MAX_COLOUR_VALUE) ** GAMMA
        material = {"baseColorFactor": [*linear_colour, 1], "metallicFactor": 0}
        positions = add_accessor(points, VERTEX_BUFFER, type="VEC3", componentType=FLOAT_COMPONENT, **bounds)
        indices = mesh.faces.astype("<u4").ravel()
        primitive = {
            "attributes": {"POSITION": positions},
            "indices": add_accessor(indices, INDEX_BUFFER, type="SCALAR", componentType=UNSIGNED_INT_COMPONENT),
            "material": add_item("materials", {"name": name, "pbrMetallicRoughness": material}),
        }
        add_item("nodes", {"name": name, "mesh": add_item("meshes", {"name": name, "primitives": [primitive]})})
    add_item("scenes", {"nodes": list(range(len(collections["nodes"])))})
    add_item("buffers", {"byteLength": len(buffer)})
    document = json.dumps({"asset": {"version": "2.0", "generator": SOFTWARE}, "scene": 0, **collections}).encode()
    document += b" " * (-len(document) % CHUNK_ALIGNMENT)
    chunks = CHUNK_HEADER.pack(len(document), b"JSON") + document + CHUNK_HEADER.pack(len(buffer), b"BIN\0") + buffer
    path.write_bytes(FILE_HEADER.pack(b"glTF", CONTAINER_VERSION, FILE_HEADER.size + len(chunks)) + chunks)
