"""Binary PLY, in LPS millimetres. VTK's writer does not report a full disk."""

from pathlib import Path

import numpy as np

from ..geometry.surface import Mesh
from .stl import HEADER_COMMENT

HEADER = """ply
format binary_little_endian 1.0
comment {comment}
element vertex {point_count}
property float x
property float y
property float z
element face {face_count}
property list uchar int vertex_indices
end_header
"""
FACE_DTYPE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])


def write_ply(mesh: Mesh, path: Path) -> None:
    """Write one mesh."""
    faces = np.zeros(len(mesh.faces), FACE_DTYPE)
    faces["count"] = mesh.faces.shape[1]
    faces["corners"] = mesh.faces
    header = HEADER.format(comment=HEADER_COMMENT, point_count=len(mesh.points_mm), face_count=len(faces))
    path.write_bytes(header.encode() + mesh.points_mm.astype("<f4").tobytes() + faces.tobytes())
